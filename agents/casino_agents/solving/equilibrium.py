"""An equilibrium of a tree, found deal by deal from the last."""

import sys
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from casino_agents.solving.limits import require_solvable
from casino_agents.solving.lines import MOVE
from casino_agents.solving.sequence_form import equilibrium_plans
from casino_agents.solving.tree import Level, Tree, tree_of
from casino_agents.solving.values import (
    Profile,
    Worths,
    behaviour,
    best_choices,
    entering,
    expected,
    worths_of_choices,
)
from casino_env import Rules
from casino_env.lowlevel import Array

_SLOW = 1_000_000  # ends of a tree


@dataclass(frozen=True, eq=False)
class Equilibrium:
    tree: Tree
    profile: Profile
    value: float
    """The expected margin of place 0."""

    @cached_property
    def worths(self) -> dict[int, Worths]:
        """By the depth of each move."""
        first, second = (worths_of_choices(self.tree, self.profile, place) for place in (0, 1))
        return first | second


@lru_cache(maxsize=4)
def equilibrium_of(rules: Rules) -> Equilibrium:
    require_solvable(rules, players=2)
    if len((tree := tree_of(rules)).margins) > _SLOW:
        print(f"casino: solving {rules}, which takes some seconds or minutes", file=sys.stderr)
    return solve_tree(tree)


def solve_tree(tree: Tree) -> Equilibrium:
    values, profile = tree.margins.astype(np.float64), list[Array]()
    for deal in reversed(tree.deals):
        levels = tree.levels[deal.start : deal.stop]
        # With nothing hidden, the best choice at each node is minimax, and needs no program.
        # A program's plan may even blunder there, after the other has blundered by more.
        hidden = tree.hidden_part(deal)
        plans = equilibrium_plans(levels, entering(levels[-1], values)) if hidden else {}
        for number, level in reversed(list(enumerate(levels))):
            values = entering(level, values)
            chances = _behaviour(level, plans.get(number) if number < len(hidden) else None, values)
            values = expected(level, chances, values)
            profile.insert(0, chances)
    return Equilibrium(tree, profile, float(values.item()))


def _behaviour(level: Level, plan: Array | None, edge_values: Array) -> Array:
    """Where its own plan never leads, a player takes all the other's legal hands as alike."""
    if level.act.kind != MOVE:
        return level.uniform()
    chances = best_choices(level, edge_values)
    return chances if plan is None else behaviour(level, plan, chances)
