"""How soon our Deep CFR and OpenSpiel's reach each exploitability on `duel`, on one core.

    python benchmarks/deep_cfr.py

Ours is a run with the default settings. OpenSpiel's walks the game in its C++ `cached_tree`, with
the best of three sets of settings that were tried. Of the many times that its average strategy is
fitted, only the last is counted. Neither is charged for measuring exploitability.
"""

import tempfile
import time
from statistics import median

import pyspiel
import torch
import tyro
from open_spiel.python import policy
from open_spiel.python.pytorch import deep_cfr

import casino_agents.integrations.openspiel  # noqa: F401 (it registers the game)
from casino_agents import train

LEVELS = (0.4, 0.2, 0.1, 0.05)
THEIR_SETTINGS = {
    "policy_network_layers": (64, 64),
    "advantage_network_layers": (64, 64),
    "num_traversals": 100,
    "learning_rate": 3e-3,
    "batch_size_advantage": 128,
    "batch_size_strategy": 256,
    "memory_capacity": 100_000,
    "policy_network_train_steps": 500,
    "advantage_network_train_steps": 50,
    "reinitialize_advantage_networks": False,
}

Curve = list[tuple[float, float]]
"""Seconds of training, and the exploitability then."""


def ours(seed: int) -> Curve:
    curve: Curve = []

    def note(metrics: dict[str, float]) -> bool:
        if "exploitability" in metrics:
            curve.append((metrics["seconds"], metrics["exploitability"]))
        return not curve or curve[-1][1] > min(LEVELS)

    quiet = {"curve_matches": 2, "final_matches": 0, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        settings = {"algorithm": "deep-cfr", "rules": "duel", "seed": seed, "evaluations": 100}
        train(out=out, callback=note, **settings, **quiet)
    return curve


def theirs(seed: int, seconds: float, **changes: object) -> Curve:
    game = pyspiel.load_game("cached_tree(game=python_casino(rules=duel))")
    table = policy.TabularPolicy(game)  # which also fills the cache
    solver = deep_cfr.DeepCFRSolver(game, num_iterations=1, seed=seed, **THEIR_SETTINGS | changes)
    # `solve` ends by fitting the average strategy, which its iterations don't need.
    fit_strategy, solver._learn_strategy_network = solver._learn_strategy_network, lambda: None
    curve: Curve = []
    spent = measured_at = 0.0
    while spent < seconds and (not curve or curve[-1][1] > min(LEVELS)):
        start = time.perf_counter()
        solver.solve()
        spent += time.perf_counter() - start
        if spent > 1.25 * measured_at:
            measured_at, start = spent, time.perf_counter()
            solver._reinitialize_policy_network()
            fit_strategy()
            curve.append((spent + time.perf_counter() - start, exploitability(solver, table)))
    return curve


def exploitability(solver: deep_cfr.DeepCFRSolver, table: policy.TabularPolicy) -> float:
    """Measure the average strategy, without the probability that it gives to illegal actions."""
    strategy = {}
    for name, state in zip(table.state_lookup, table.states, strict=True):
        weights = solver.action_probabilities(state)
        total = float(sum(weights.values()))
        strategy[name] = [(action, float(weight) / total) for action, weight in weights.items()]
    return pyspiel.exploitability(table.game, strategy)


def first_below(curve: Curve, level: float) -> float:
    return next((seconds for seconds, found in curve if found <= level), float("inf"))


def main(seeds: tuple[int, ...] = (1, 2, 3), seconds: float = 100) -> None:
    """Print the median seconds until each solver is first below each level.

    Args:
        seeds: One run of each solver for each.
        seconds: When to give up on OpenSpiel's.
    """
    torch.set_num_threads(1)
    curves = [(ours(seed), theirs(seed, seconds)) for seed in seeds]
    print(f"{'exploitability':>14}{'ours':>9}{'OpenSpiel':>11}{'ratio':>8}")
    for level in LEVELS:
        own, other = (median(first_below(pair[side], level) for pair in curves) for side in (0, 1))
        print(f"{level:>14}{own:>9.1f}{other:>11.1f}{other / own:>8.1f}")
    print(f"inf stands for more than {seconds:g} s")
    least = [f"{min(found for _, found in pair[1]):.3f}" for pair in curves]
    print(f"OpenSpiel's least, by seed: {', '.join(least)}")


if __name__ == "__main__":
    tyro.cli(main)
