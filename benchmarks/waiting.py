"""How much sooner a tournament ends if the matches of an agent that waits are played at once."""

import argparse
import random
import time

from casino_agents import evaluate


class Waiting:
    """An agent that sleeps, as if for a server, and then plays at random."""

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, seed):
        """Seed the agent for a match."""
        self.rng = random.Random(seed)

    def choose(self, view):
        """Return a random legal move, after the wait."""
        time.sleep(self.seconds)
        return self.rng.choice(view.legal_moves())


def main():
    """Time one tournament with a concurrency of 1, and again with more."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.2, help="that a move takes")
    parser.add_argument("--matches", type=int, default=32)
    parser.add_argument("--episode", choices=["match", "round"], default="match")
    parser.add_argument("--concurrency", type=int, default=16)
    options = parser.parse_args()
    evaluate(Waiting(0), "greedy", matches=2)  # loads the compiled code
    times, figures = [], []
    for concurrency in (1, options.concurrency):
        started = time.perf_counter()
        results = evaluate(
            Waiting(options.seconds),
            "greedy",
            matches=options.matches,
            episode=options.episode,
            concurrency=concurrency,
        )
        times.append(time.perf_counter() - started)
        figures.append(results.to_dict() | {"seconds_per_move": None})
        print(f"{concurrency} at once: {times[-1]:.1f} s", flush=True)
    same = "the same" if figures[0] == figures[1] else "OTHER"
    print(f"{times[0] / times[1]:.1f} times as fast, with {same} results")


if __name__ == "__main__":
    main()
