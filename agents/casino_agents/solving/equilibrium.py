"""Nash equilibria of small games, found deal by deal from the last.

The subgames of one deal are solved as sequence-form linear programs (Koller, Megiddo and von
Stengel, 1996). A *sequence* is a player's last choice, or the subgame's root if there was none. A
*realization plan* gives each sequence the probability that the player's own choices lead along it.
"""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from casino_agents.common.tables import Table, Tabular
from casino_agents.solving.tree import MOVE, Indices, Level, Tree, require_solvable, tree_of
from casino_agents.solving.values import (
    MoveValues,
    Profile,
    behaviour_strategy,
    best_response_margin,
    best_response_values,
    edge_values,
    greedy_policy,
    node_values,
)
from casino_env import CasinoError, Rules
from casino_env.arrays import Float64Array
from casino_env.errors import require_integer
from casino_env.rules.options import MAX_PLAYERS, MIN_PLAYERS, as_rules

SOLUTION_VERSION = 1

_SLOW_LEAVES = 1_000_000  # a larger tree takes long enough to tell the user
_LEAVES_PER_PROGRAM = 2000  # small subgames share a program, since each call has its overhead
_LEAST_PROBABILITY = 1e-9  # anything smaller is the solver's rounding


@dataclass(frozen=True, repr=False)
class Solution(Tabular):
    """The value and the size of one two-player round, played for the margin.

    The agent `nash` plays this equilibrium.

    Args:
        rules: The rules of the game.
        value: The expected margin of the player who moves first.
        exploitability: That of the equilibrium that was found, as a check. It is 0 but for
            rounding.
        information_sets: How many there are, with the lines that meet between deals counted once.
        mixed: The number of information sets in which the equilibrium randomizes.
        seconds: How long solving took.
    """

    rules: Rules
    value: float
    exploitability: float
    information_sets: int
    mixed: int
    seconds: float

    def to_json(self) -> str:
        """Serialise the solution.

        Returns:
            A JSON object with every field, and the `version` of this format.
        """
        figures = vars(self) | {"rules": str(self.rules)}
        return json.dumps({"version": SOLUTION_VERSION, **figures}, indent=2)

    def tables(self) -> list[Table]:
        """Lay the solution out for printing.

        Returns:
            One table, with a row for each figure.
        """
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
    """Find a Nash equilibrium of one round of a small game.

    Args:
        rules: The rules, or the name of a preset such as "micro", "tiny" or "mini".
        players: The number of players. Only two have an exact solution.

    Returns:
        The game's value and size. The agent `nash` plays the equilibrium itself.

    Raises:
        CasinoError: The game can't be solved. The message says why.

    Example:
        >>> from casino_agents import solve
        >>> solution = solve("micro")
        >>> abs(solution.exploitability) < 1e-6
        True
    """
    started = time.perf_counter()
    rules = as_rules(rules)
    require_solvable(rules, require_integer("players", players, MIN_PLAYERS, MAX_PLAYERS))
    equilibrium = equilibrium_of(rules)
    tree, profile = equilibrium.tree, equilibrium.profile
    support_sizes = [
        np.bincount(tree.levels[depth].owners, profile[depth] > 0) for depth in tree.move_depths
    ]
    return Solution(
        rules,
        equilibrium.value,
        exploitability=sum(best_response_margin(tree, profile, player) for player in (0, 1)) / 2,
        information_sets=sum(map(len, support_sizes)),
        mixed=sum(int((sizes > 1).sum()) for sizes in support_sizes),
        seconds=time.perf_counter() - started,
    )


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A Nash equilibrium of a game tree."""

    tree: Tree
    profile: Profile
    value: float
    """The expected margin of player 0."""

    @cached_property
    def move_values(self) -> dict[int, MoveValues]:
        """The value of every move against the equilibrium, by its depth."""
        first, second = (best_response_values(self.tree, self.profile, player) for player in (0, 1))
        return first | second


@lru_cache(maxsize=4)
def equilibrium_of(rules: Rules) -> Equilibrium:
    """Solve a whole two-player round, or refuse a game that can't be solved."""
    require_solvable(rules, players=2)
    tree = tree_of(rules)
    if len(tree.margins) > _SLOW_LEAVES:
        print(f"casino: solving {rules}, which takes some seconds or minutes", file=sys.stderr)
    return solve_tree(tree)


def solve_tree(tree: Tree) -> Equilibrium:
    """Solve a tree by backward induction: a deal's subgames give the payoffs of the deal before."""
    values = tree.margins.astype(np.float64)
    profile: list[Float64Array] = []
    for deal in reversed(tree.deals):
        levels = tree.levels[deal.start : deal.stop]
        hidden = tree.hidden_part(deal)
        plans = _equilibrium_plans(levels, edge_values(levels[-1], values)) if hidden else {}
        for number, level in reversed(list(enumerate(levels))):
            values = edge_values(level, values)
            # With nothing hidden, the best choice at each node is minimax, and needs no program.
            # A program's plan may even blunder there, after the other has blundered by more.
            plan = plans.get(number) if number < len(hidden) else None
            policy = _policy_at(level, plan, values)
            values = node_values(level, policy, values)
            profile.insert(0, policy)
    return Equilibrium(tree, profile, float(values.item()))


def _policy_at(level: Level, plan: Float64Array | None, values: Float64Array) -> Float64Array:
    """Follow `plan`. Where it never leads, take the other's legal hands as equally likely."""
    if level.act.kind != MOVE:
        return level.uniform()
    greedy = greedy_policy(level, values)
    return greedy if plan is None else behaviour_strategy(level, plan, greedy)


# The sequence-form linear programs.


class _PlanSpace(NamedTuple):
    """One player's realization plans: every x ≥ 0 with `constraints` @ x = `totals`.

    Rows and columns are sorted by root, so that any run of subgames has one block of them.
    """

    sequences: Indices
    """The sequence that each column stands for."""
    constraints: sparse.csr_array
    totals: Float64Array
    column_roots: Indices
    row_roots: Indices

    def block(self, low: int, high: int) -> tuple[slice, sparse.csr_array, Float64Array]:
        """Return the columns, constraints and totals of the roots from `low` up to `high`."""
        columns = slice(*np.searchsorted(self.column_roots, [low, high]))
        rows = slice(*np.searchsorted(self.row_roots, [low, high]))
        return columns, self.constraints[rows, columns], self.totals[rows]


class _Sequences:
    """One player's sequences and constraints, both numbered level by level after the roots."""

    def __init__(self, roots: int) -> None:
        self._roots = roots
        self.last: Indices = np.arange(roots)
        """For each node of the level reached so far, the sequence that leads there."""
        self.by_level: dict[int, slice] = {}
        """The sequences of each level at which this player moves."""
        self._sequence_roots = self._constraint_roots = np.arange(roots)
        # The rows, columns and entries of the constraints. Each root has probability 1.
        self._entries = [(self.last, self.last, np.ones(roots))]

    def add_moves(self, number: int, level: Level, node_roots: Indices) -> None:
        """Add a level's choices, which in each information set add up to the sequence before it."""
        column, row = len(self._sequence_roots), len(self._constraint_roots)
        sets, choices = len(level.examples), len(level.steps)
        self._entries += [
            (row + level.owners, column + np.arange(choices), np.ones(choices)),
            (row + np.arange(sets), self.last[level.examples], -np.ones(sets)),
        ]
        roots = node_roots[level.examples]
        self._constraint_roots = np.concatenate([self._constraint_roots, roots])
        self._sequence_roots = np.concatenate([self._sequence_roots, roots[level.owners]])
        self.by_level[number] = slice(column, column + choices)
        self.last = column + level.choices

    def plan_space(self) -> _PlanSpace:
        """Assemble the constraints, sorted by root."""
        column_order = np.argsort(self._sequence_roots, kind="stable")
        row_order = np.argsort(self._constraint_roots, kind="stable")
        rows, columns, entries = map(np.concatenate, zip(*self._entries, strict=True))
        return _PlanSpace(
            column_order,
            sparse.csr_array((entries, (rows, columns)))[row_order][:, column_order],
            (row_order < self._roots).astype(np.float64),
            self._sequence_roots[column_order],
            self._constraint_roots[row_order],
        )


def _equilibrium_plans(
    levels: Sequence[Level], leaf_values: Float64Array
) -> dict[int, Float64Array]:
    """Solve every subgame of one deal, given the value of each edge of its last level.

    Returns:
        For the index of each level at which a player moves, the realization plan of its choices.
    """
    subgames = len(levels[0].information_sets)
    players = _Sequences(subgames), _Sequences(subgames)
    # For each node reached so far: its root, and the reach probability that is due to chance.
    roots, chance_reach = np.arange(subgames), np.ones(subgames)
    for number, level in enumerate(levels):
        for player, sequences in enumerate(players):
            if level.is_turn_of(player):
                sequences.add_moves(number, level, roots)
            else:
                sequences.last = sequences.last[level.parents]
        roots, chance_reach = roots[level.parents], chance_reach[level.parents]
        if level.act.kind != MOVE:
            chance_reach *= level.uniform()[level.choices]

    # Scaled to about 1, which the solver's tolerances expect.
    payoffs = sparse.csr_array(
        (leaf_values * chance_reach / chance_reach.max(), (players[0].last, players[1].last))
    )
    first, second = (sequences.plan_space() for sequences in players)
    payoffs = payoffs[first.sequences][:, second.sequences]
    plans = np.zeros(len(first.sequences)), np.zeros(len(second.sequences))
    for low, high in pairwise([*np.unique(roots[::_LEAVES_PER_PROGRAM]), subgames]):
        rows, *first_constraints = first.block(low, high)
        columns, *second_constraints = second.block(low, high)
        found = _saddle_point(payoffs[rows, columns], *first_constraints, *second_constraints)
        plans[0][first.sequences[rows]], plans[1][second.sequences[columns]] = found
    return {
        number: np.where(plan[own] > _LEAST_PROBABILITY, plan[own], 0)
        for sequences, plan in zip(players, plans, strict=True)
        for number, own in sequences.by_level.items()
    }


def _saddle_point(
    payoffs: sparse.csr_array,
    constraints: sparse.csr_array,
    totals: Float64Array,
    others_constraints: sparse.csr_array,
    others_totals: Float64Array,
) -> tuple[Float64Array, Float64Array]:
    """Return both players' equilibrium plans. The arguments, in order, are A, E, e, F and f.

    Maximise f·v over x ≥ 0 with Ex = e and Fᵀv ≤ Aᵀx. The dual solution is the other's plan.
    """
    sequences, others_sequences = payoffs.shape
    values = len(others_totals)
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
