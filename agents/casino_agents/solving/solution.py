"""`solve`: the value of a small game, and how large it is."""

import json
import time
from dataclasses import dataclass

import numpy as np

from casino_agents.common.table import Table, Tabular
from casino_agents.solving.equilibrium import equilibrium_of
from casino_agents.solving.limits import require_solvable
from casino_agents.solving.lines import MOVE
from casino_agents.solving.values import best_response_margin
from casino_env import Rules
from casino_env.lowlevel import MAX_PLAYERS, MIN_PLAYERS, as_rules, require_integer

SOLUTION_VERSION = 1


@dataclass(frozen=True, repr=False)
class Solution(Tabular):
    """One two-player round, played for the margin. The agent `nash` plays this equilibrium."""

    rules: Rules
    value: float
    """The expected margin of the player who moves first."""
    exploitability: float
    """Of the equilibrium that was found. It is a check, and 0 but for rounding."""
    information_sets: int
    """With the lines that meet between deals counted once."""
    mixed: int
    """Those in which the equilibrium draws its move."""
    seconds: float

    def to_json(self) -> str:
        figures = vars(self) | {"rules": str(self.rules)}
        return json.dumps({"version": SOLUTION_VERSION, **figures}, indent=2)

    def tables(self) -> list[Table]:
        table = Table(
            f"An equilibrium of {self.rules}",
            ["", "one round"],
            [
                ["margin of the player who moves first", f"{self.value:+z.6f}"],
                ["exploitability, as a check", f"{self.exploitability:z.6f}"],
                ["information sets", f"{self.information_sets:,}"],
                ["those in which it mixes", f"{self.mixed:,}"],
                ["seconds", f"{self.seconds:.1f}"],
            ],
            "The agent nash plays it.",
        )
        return [table]


def solve(rules: Rules | str = "tiny", players: int = 2) -> Solution:
    """Solve one round of a small game, or say why that can't be done. See docs/solving.md."""
    rules, started = as_rules(rules), time.perf_counter()
    require_solvable(rules, require_integer("players", players, MIN_PLAYERS, MAX_PLAYERS))
    found = equilibrium_of(rules)
    tree, profile = found.tree, found.profile
    supports = [
        np.bincount(level.owners, chances > 0)
        for level, chances in zip(tree.levels, profile, strict=True)
        if level.act.kind == MOVE
    ]
    return Solution(
        rules,
        found.value,
        sum(best_response_margin(tree, profile, place) for place in (0, 1)) / 2,
        sum(map(len, supports)),
        sum(int((support > 1).sum()) for support in supports),
        time.perf_counter() - started,
    )
