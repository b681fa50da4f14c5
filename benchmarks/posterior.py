"""How long the exact posterior takes at its worst: python benchmarks/posterior.py

The agent plays itself, and after every move each seat's posterior is computed from the agent's
name. The times are those of the processor, on one thread. It also counts the positions in which the
true hand is ruled out, as it could be if a network rounded differently in another batch.
"""

import time

import torch
import tyro

from casino_agents import make_agent, posterior
from casino_env import CasinoError, Game


def main(agent: str = "pretrained", matches: int = 2, seed: int = 0) -> None:
    """Print the slowest point of some whole matches, and how often the true hand was lost."""
    torch.set_num_threads(1)
    player = make_agent(agent, seed)
    timings, lost = [], 0
    for number in range(-1, matches):
        game = Game(seed=seed + number + 1)
        # The first game only loads the compiled code.
        while not game.over and (number >= 0 or len(game.history) < 2):
            game.play(player.choose(game.view(game.turn)))
            for seat in (0, 1):
                view, start = game.view(seat), time.process_time()
                try:
                    found = posterior(view, agent)
                    found.marginals  # noqa: B018
                except CasinoError:
                    found = {}
                seconds = time.process_time() - start
                if number >= 0:
                    timings.append((seconds, len(game.rounds), game.moves_this_round, seat))
                    lost += game.hands[1 - seat] not in found
    seconds, round_number, moves, seat = max(timings)
    mean = sum(timing[0] for timing in timings) / len(timings)
    print(f"{len(timings):,} positions, {mean:.3f} s on average")
    print(f"slowest: {seconds:.3f} s, in round {round_number} after move {moves}, for seat {seat}")
    print(f"the true hand was ruled out in {lost}")


if __name__ == "__main__":
    tyro.cli(main)
