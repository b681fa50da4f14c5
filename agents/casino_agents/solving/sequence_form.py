"""The sequence form of one deal's subgames (Koller, Megiddo and von Stengel, 1996).

A *sequence* is a player's last choice, or the subgame's root if there was none. A *realization
plan* gives each sequence the probability that the player's own choices lead along it. The plan with
the best guarantee is the solution of a linear program. A pure strategy is a plan of zeros and ones,
so the best of those is the solution of the same program in integers.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from casino_agents.solving.dominance import restricted, undominated_choices
from casino_agents.solving.tree import MOVE, Indices, Level
from casino_agents.solving.values import SIGNS
from casino_env import CasinoError
from casino_env.arrays import BoolArray, Float64Array

_LEAVES_PER_PROGRAM = 2000  # small subgames share a program, since each call has its overhead
_LEAST_PROBABILITY = 1e-9  # anything smaller is the solver's rounding


class SequenceForm:
    """The subgames of one deal, as each player's realization plans and the payoffs between them.

    A plan here is one array for all the subgames, [sequences]. It is read with `by_level`.

    Args:
        levels: The deal's levels, whose first has a node for the root of each subgame.
        leaf_values: Player 0's margin, for each edge of the last level.

    Attributes:
        undominated: For each level, the choices that plans may make. A strategy must keep to these
            also where its plan says nothing, which is after a dominated move of the other player.
    """

    def __init__(self, levels: Sequence[Level], leaf_values: Float64Array) -> None:
        self._subgames = subgames = len(levels[0].information_sets)
        players = _Sequences(subgames), _Sequences(subgames)
        self.undominated = undominated_choices(levels, leaf_values)
        self._old_choices: list[Indices] = []
        # For each node reached so far: its root, and the reach probability that is due to chance.
        roots, chance_reach = np.arange(subgames), np.ones(subgames)
        reached = np.ones(subgames, np.bool_)
        for number, whole in enumerate(levels):
            level, reached, old_choices = restricted(whole, reached, self.undominated[number])
            self._old_choices.append(old_choices)
            for player, sequences in enumerate(players):
                if level.is_turn_of(player):
                    sequences.add_moves(number, level, roots)
                else:
                    sequences.last = sequences.last[level.parents]
            roots, chance_reach = roots[level.parents], chance_reach[level.parents]
            if level.act.kind != MOVE:
                chance_reach *= level.uniform()[level.choices]

        self._scale = chance_reach.max()  # the solver's tolerances expect payoffs of about 1
        weighted = leaf_values[reached] * chance_reach / self._scale
        payoffs = sparse.csr_array((weighted, (players[0].last, players[1].last)))
        self._spaces = [sequences.plan_space() for sequences in players]
        self._payoffs = payoffs[self._spaces[0].sequences][:, self._spaces[1].sequences]
        self._first_roots = np.unique(roots[::_LEAVES_PER_PROGRAM])
        self._sequences_by_level = [sequences.by_level for sequences in players]

    def equilibrium_plans(self) -> list[Float64Array]:
        """Solve every subgame by linear programming, and return each player's plan."""
        plans = [np.zeros(len(space.sequences)) for space in self._spaces]
        for low, high in pairwise([*self._first_roots, self._subgames]):
            program = self._program(0, low, high)
            result = linprog(
                program.objective,
                A_ub=program.best_response,
                b_ub=np.zeros(program.best_response.shape[0]),
                A_eq=program.plan,
                b_eq=program.totals,
                bounds=[(0 if is_plan else None, None) for is_plan in program.is_plan],
                method="highs",
            )
            if not result.success:
                raise CasinoError(f"the solver found no equilibrium of this game: {result.message}")
            plans[0][program.own] = result.x[program.is_plan]
            plans[1][program.others] = -result.ineqlin.marginals  # the dual solution
        return [np.where(plan > _LEAST_PROBABILITY, plan, 0) for plan in plans]

    def values(self, plans: Sequence[Float64Array]) -> Float64Array:
        """Return player 0's expected margin in each subgame, if both players follow their plans."""
        by_sequence = self._scale * plans[0] * (self._payoffs @ plans[1])
        return np.asarray(np.bincount(self._spaces[0].column_roots, by_sequence))

    def mixed_subgames(self, player: int, plan: Float64Array) -> Indices:
        """List the subgames in which a plan of `player` is not a pure strategy."""
        is_fractional = np.abs(plan - plan.round()) > _LEAST_PROBABILITY
        return np.unique(self._spaces[player].column_roots[is_fractional])

    def make_pure(
        self, player: int, plan: Float64Array, subgame: int, seconds: float
    ) -> tuple[float, bool]:
        """Search for a subgame's best pure strategy, and write the best one found into `plan`.

        Returns:
            A margin that no pure strategy of `player` is sure to exceed in that subgame, and
            whether the search finished. The margin is infinite if no strategy was found in time.
        """
        program = self._program(player, subgame, subgame + 1)
        result = milp(
            program.objective,
            integrality=program.is_plan,
            bounds=Bounds(np.where(program.is_plan, 0, -np.inf), np.inf),
            constraints=[
                LinearConstraint(program.best_response, ub=0),
                LinearConstraint(program.plan, program.totals, program.totals),
            ],
            options={"time_limit": seconds, "mip_rel_gap": 0},
        )
        if result.x is None:
            return np.inf, False
        plan[program.own] = result.x[program.is_plan].round()
        return float(-self._scale * result.mip_dual_bound), bool(result.success)

    def by_level(self, player: int, plan: Float64Array) -> dict[int, Float64Array]:
        """Split a plan by the levels at which `player` moves: their indices, and their choices."""
        in_order = np.empty_like(plan)
        in_order[self._spaces[player].sequences] = plan
        return {
            number: np.bincount(
                self._old_choices[number], in_order[own], len(self.undominated[number])
            ).astype(np.float64)
            for number, own in self._sequences_by_level[player].items()
        }

    def _program(self, player: int, low: int, high: int) -> "_Program":
        """Write down `player`'s program for the subgames from `low` up to `high`."""
        own, constraints, totals = self._spaces[player].block(low, high)
        others, others_constraints, others_totals = self._spaces[1 - player].block(low, high)
        against = self._payoffs[others, own] if player else self._payoffs[own, others].T
        sequences, values = constraints.shape[1], len(others_totals)
        return _Program(
            objective=np.concatenate([np.zeros(sequences), -others_totals]),
            best_response=sparse.hstack([-SIGNS[player] * against, others_constraints.T]),
            plan=sparse.hstack([constraints, sparse.csr_array((len(totals), values))]),
            totals=totals,
            is_plan=np.arange(sequences + values) < sequences,
            own=own,
            others=others,
        )


class _Program(NamedTuple):
    """The program that maximises f·v over x ≥ 0 and v, subject to Fᵀv ≤ Aᵀx and Ex = e.

    One player has the plan x and the payoffs A. Ex = e defines its plans, and Fy = f the other's.
    The entries of v are what it gets in the other's information sets, against a best response.
    """

    objective: Float64Array
    """-f, since the solvers minimise."""
    best_response: sparse.sparray
    """The matrix of Fᵀv - Aᵀx."""
    plan: sparse.sparray
    """The matrix of Ex."""
    totals: Float64Array
    """e."""
    is_plan: BoolArray
    """Which variables are those of x."""
    own: slice
    """Where x lies in the player's whole plan."""
    others: slice
    """Where y lies in the other's whole plan."""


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
