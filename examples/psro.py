"""Policy-space response oracles (Lanctot et al., 2017), with the public interface alone.

Each iteration trains a best response to the population's Nash mixture, and adds it.

    python examples/psro.py --rules tiny --iterations 8
"""

import argparse
from pathlib import Path

from casino_agents import Mixture, evaluate, exploit, train

EXPLORATION = 0.25  # the weight of random, which leads it where the mixture never goes


def best_response(previous, mixture, folder, options, seed):
    """A run samples one of its opponents for each episode, just as a mixture does."""
    run = train(
        out=folder,
        resume=True,
        rules=options.rules,
        opponent=[*mixture, "random"],
        opponent_weights=[*mixture.values(), EXPLORATION],
        start_from=previous,
        steps=options.steps,
        seed=seed,
        evaluations=0,
        final_matches=0,
        progress=False,
    )
    return run.folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rules", default="tiny")
    parser.add_argument("--iterations", type=int, default=8, help="the networks to add")
    parser.add_argument("--steps", type=int, default=1_000_000, help="for each best response")
    parser.add_argument("--rounds", type=int, default=20_000, help="for each pairing")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default="runs/psro", help="a rerun goes on from it")
    options = parser.parse_args()

    population, mixture, previous = [], {}, None
    for iteration in range(options.iterations):
        folder, seed = options.out / f"member-{iteration}", 1000 * options.seed + iteration
        previous = best_response(previous, mixture, folder, options, seed)
        population.append(f"{previous}:policy=likeliest")  # a best response needs no randomness
        mixture = {population[0]: 1.0}
        if len(population) > 1:
            table = evaluate(
                population, matches=options.rounds, episode="round", rules=options.rules
            )
            mixture = {name: weight for name, weight in table.nash_mixture.items() if weight}
        line = f"{len(population)} in the population, {len(mixture)} in the mixture"
        if options.rules in ("duel", "bluff", "micro", "tiny"):
            found = exploit(Mixture(mixture), rules=options.rules, method="exact")
            line += f": exploitability {found.exploitability:.4f}"
        print(line, flush=True)
    for name, weight in mixture.items():
        print(f"{weight:.3f}  {name}")


if __name__ == "__main__":
    main()
