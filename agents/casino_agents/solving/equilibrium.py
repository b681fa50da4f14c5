"""An equilibrium of a small game, by linear programs, and `solve`."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from casino_agents.common.tables import Table, Tabular
from casino_agents.solving.tree import MOVE, Level, Tree, require_solvable, tree_of
from casino_agents.solving.values import (
    Profile,
    Worths,
    behaviour,
    best_choices,
    best_response_margin,
    entering,
    expected,
    worths_of_choices,
)
from casino_env import CasinoError, Rules
from casino_env.arrays import Array
from casino_env.errors import require_integer
from casino_env.rules.options import MAX_PLAYERS, MIN_PLAYERS, as_rules

# The games of one deal as linear programs (Koller, Megiddo and von Stengel, 1996).
#
# A *sequence* is a player's last choice, or the root if there was none. A *plan* gives each
# sequence
# the chance that the player's own choices lead along it.


_ENDS_AT_ONCE = 2000  # small games share a program, since each call has its overhead
_NOISE = 1e-9


class _Player:
    """One player's sequences and constraints, both numbered level by level after the roots."""

    def __init__(self, roots: int) -> None:
        self._roots = roots
        self.last = np.arange(roots)
        """By node of the level reached: the sequence that leads there."""
        self.roots_of_sequences = self.roots_of_constraints = np.arange(roots)
        self._entries = [(self.last, self.last, np.ones(roots))]  # a root has chance 1
        self.own: dict[int, slice] = {}
        """By level at which it moves: its sequences there."""

    def move(self, number: int, level: Level, roots_of_nodes: Array) -> None:
        """An information set's choices add up to the sequence that leads to it."""
        first, row = len(self.roots_of_sequences), len(self.roots_of_constraints)
        sets, choices = len(level.examples), len(level.steps)
        self._entries += [
            (row + level.owners, first + np.arange(choices), np.ones(choices)),
            (row + np.arange(sets), self.last[level.examples], -np.ones(sets)),
        ]
        roots = roots_of_nodes[level.examples]
        self.roots_of_constraints = np.concatenate([self.roots_of_constraints, roots])
        self.roots_of_sequences = np.concatenate([self.roots_of_sequences, roots[level.owners]])
        self.own[number], self.last = slice(first, first + choices), first + level.choices

    def by_root(self) -> "_Plans":
        """Sorted by root, so that the part of any run of roots is one block."""
        order = np.argsort(self.roots_of_sequences, kind="stable")
        row_order = np.argsort(self.roots_of_constraints, kind="stable")
        rows, columns, entries = map(np.concatenate, zip(*self._entries, strict=True))
        return _Plans(
            order,
            sparse.csr_array((entries, (rows, columns)))[row_order][:, order],
            (row_order < self._roots).astype(np.float64),
            self.roots_of_sequences[order],
            self.roots_of_constraints[row_order],
        )


class _Plans(NamedTuple):
    """The plans x of one player: those with x ≥ 0 and `constraints` @ x = `totals`."""

    sequences: Array
    constraints: Any
    totals: Array
    roots_of_sequences: Array
    roots_of_constraints: Array

    def block(self, low: int, high: int) -> tuple[slice, Any, Array]:
        """The columns, constraints and totals of the roots from `low` up to `high`."""
        columns = slice(*np.searchsorted(self.roots_of_sequences, [low, high]))
        rows = slice(*np.searchsorted(self.roots_of_constraints, [low, high]))
        return columns, self.constraints[rows, columns], self.totals[rows]


def equilibrium_plans(levels: Sequence[Level], end_values: Array) -> dict[int, Array]:
    """By level at which a player moves: the plan of each choice, in an equilibrium of each root."""
    count = len(levels[0].infosets)
    players, roots, chances = (_Player(count), _Player(count)), np.arange(count), np.ones(count)
    for number, level in enumerate(levels):
        for place, player in enumerate(players):
            if level.act.kind == MOVE and level.act.place == place:
                player.move(number, level, roots)
            else:
                player.last = player.last[level.parents]
        roots, chances = roots[level.parents], chances[level.parents]
        if level.act.kind != MOVE:
            chances *= level.uniform()[level.choices]
    # Scaled to about 1, which the solver's tolerances expect.
    payoffs = sparse.csr_array(
        (end_values * chances / chances.max(), (players[0].last, players[1].last))
    )
    first, second = (player.by_root() for player in players)
    payoffs = payoffs[first.sequences][:, second.sequences]
    plans = [np.zeros(len(player.roots_of_sequences)) for player in players]
    for low, high in pairwise([*np.unique(roots[::_ENDS_AT_ONCE]), count]):
        (rows, *own), (columns, *others) = first.block(low, high), second.block(low, high)
        found = _saddle(payoffs[rows, columns], *own, *others)
        plans[0][first.sequences[rows]], plans[1][second.sequences[columns]] = found
    return {
        number: np.where(plan[own] > _NOISE, plan[own], 0)
        for player, plan in zip(players, plans, strict=True)
        for number, own in player.own.items()
    }


def _saddle(
    payoffs: Any, constraints: Any, totals: Array, others_constraints: Any, others_totals: Array
) -> tuple[Array, Array]:
    """Maximise f·v over x ≥ 0 with Ex = e and Fᵀv ≤ Aᵀx. The dual solution is the other's plan."""
    (sequences, others_sequences), values = payoffs.shape, len(others_totals)
    result = linprog(
        np.concatenate([np.zeros(sequences), -others_totals]),
        A_ub=sparse.hstack([-payoffs.T, others_constraints.T]),
        b_ub=np.zeros(others_sequences),
        A_eq=sparse.hstack([constraints, sparse.csr_array((len(totals), values))]),
        b_eq=totals,
        bounds=[(0, None)] * sequences + [(None, None)] * values,
        method="highs",
    )
    if not result.success:
        raise CasinoError(f"the solver found no equilibrium of this game: {result.message}")
    return result.x[:sequences], -result.ineqlin.marginals


# An equilibrium of a tree, found deal by deal from the last.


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


# `solve`: the value of a small game, and how large it is.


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
