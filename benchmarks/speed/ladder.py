"""How long each way of training takes on one core, until it is level with each rung of the ladder.

A learning rate falls to zero over a run, so an early snapshot of a long run is weaker than a short
run. Every budget therefore has a run of its own. For other budgets, recipes or seeds:

    python -m benchmarks.speed.ladder --budgets 75 150 300 --recipes default my.toml --seed 1
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed.isolation import measure
from benchmarks.speed.tables import print_table
from casino_agents.players.spec import BUILT_IN

RUNGS = "random", "greedy", "heuristic", "pretrained-v1", "search", "pretrained-v2"
"""The ladder of `casino benchmark`, and the released networks."""
BUDGETS = 1, 2, 4, 8, 15, 30, 60, 120
ROUNDS = 200, 1000, 4000
"""A pairing plays these in turn, until the margin's interval leaves out zero, or to the last."""
DEFAULT, FAST, PEER = "default", "experiments/fast.toml", "MaskablePPO"

_WARM_UP_SECONDS = 0.1
_EVALUATION_SEED = 7000


class Standing(NamedTuple):
    """How a run of so many seconds did against one rung."""

    seconds: float
    margin: float
    half_width: float

    @property
    def is_level(self) -> bool:
        return self.margin >= 0

    def __str__(self) -> str:
        when = f"{self.seconds:.1f} s" if self.is_level else f"not in {self.seconds:.0f} s"
        return f"{when} ({self.margin:+.2f} ±{self.half_width:.2f})"


def climb(
    recipe: str, budgets: Sequence[float], rungs: Sequence[str], seed: int
) -> dict[str, Standing]:
    """Return, for each rung, the shortest run that is level with it, or else the longest run."""
    trained(recipe, _WARM_UP_SECONDS, seed)  # what is loaded or compiled once is not timed
    found, left = {}, list(rungs)
    for budget in sorted(budgets):
        agent, seconds = trained(recipe, budget, seed)
        # The longest run's margin is printed even where it is far behind, so it needs more rounds.
        counts = ROUNDS[1:] if budget == max(budgets) else ROUNDS
        found |= {rung: Standing(seconds, *_margin(agent, rung, counts)) for rung in left}
        if not (left := [rung for rung in left if not found[rung].is_level]):
            break
    return found


def trained(recipe: str, budget: float, seed: int):
    """Return an agent that plays its likeliest action, and the seconds that it trained for."""
    if recipe == PEER:
        from benchmarks.speed import maskable

        return maskable.trained(budget, seed)
    from casino_agents import train

    config = None if recipe == DEFAULT else recipe
    settings = {"seconds": budget, "steps": None, "seed": seed, "workers": 1, "threads": 1}
    settings |= {"device": "cpu", "evaluations": 0, "final_matches": 0}
    with TemporaryDirectory() as folder:
        run = train(config=config, out=Path(folder, "run"), progress=False, **settings)
        return run.agent(policy="likeliest"), run.summary["seconds"]


def _margin(agent, rung: str, counts: Sequence[int]) -> tuple[float, float]:
    """Return the agent's points a round against a rung, and the half-width of their interval."""
    from casino_agents import evaluate

    game = {"rules": "classic", "players": 2, "episode": "round", "seed": _EVALUATION_SEED}
    for rounds in counts:
        (pair,) = evaluate({"run": agent}, rung, matches=rounds, progress=False, **game).pairs
        low, high = pair.margin_ci
        if not low < 0 < high:
            break
    return pair.margin, (high - low) / 2


def main(
    budgets: tuple[float, ...] = BUDGETS,
    recipes: tuple[str, ...] = (DEFAULT, FAST, PEER),
    rungs: tuple[str, ...] = RUNGS,
    seed: int = 0,
) -> None:
    """Print the seconds to each rung, with a column for each recipe.

    Args:
        budgets: The lengths of the runs, in seconds.
        recipes: Each is `default`, `MaskablePPO`, or a settings file of `casino train`.
        rungs: The opponents, by their lasting names. They are met in two-player `classic`.
        seed: The seed of every run.
    """
    if not budgets or min(budgets) <= 0:
        raise SystemExit("give one budget or more, each of over 0 seconds")
    for recipe in recipes:
        if recipe not in (DEFAULT, PEER) and not Path(recipe).is_file():
            raise SystemExit(f"a recipe is {DEFAULT}, {PEER} or a settings file, not {recipe!r}")
    if unknown := set(rungs) - set(BUILT_IN):
        raise SystemExit(f"a rung is a built-in agent, such as greedy, not {min(unknown)!r}")
    columns = [measure("ladder.climb", recipe, budgets, rungs, seed) for recipe in recipes]
    rows = [(f"`{rung}`", *(str(column[rung]) for column in columns)) for rung in rungs]
    print_table(("level with, on one core", *recipes), rows)


if __name__ == "__main__":
    import tyro

    tyro.cli(main)
