"""Nash equilibria of small games, found deal by deal from the last."""

import json
import sys
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from casino_agents.common.settings import Positive, typed
from casino_agents.common.tables import Row, Table, Tabular
from casino_agents.solving.pure import best_pure_bounds
from casino_agents.solving.sequence_form import SequenceForm
from casino_agents.solving.tree import MOVE, Tree, require_solvable, tree_of
from casino_agents.solving.values import (
    MoveValues,
    Profile,
    behaviour_strategy,
    best_response_margin,
    best_response_values,
    edge_values,
    greedy_policy,
    node_values,
    solve_by_minimax,
)
from casino_env import CasinoError, Rules
from casino_env.errors import require_flag, require_integer
from casino_env.rules.options import MAX_PLAYERS, MIN_PLAYERS, as_rules

SOLUTION_VERSION = 1

_TIME_LIMIT = 60.0
_SLOW_LEAVES = 1_000_000  # a larger tree takes long enough to tell the user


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
        seconds: How long solving took, with any search for the best pure strategy.
        best_pure: A proved lower bound on the exploitability of every pure strategy, averaged over
            both seats. It is None unless it was asked for.
        best_pure_upper: The exploitability of the best pure strategy that was found. It equals
            `best_pure` unless the time limit ended the search.
    """

    rules: Rules
    value: float
    exploitability: float
    information_sets: int
    mixed: int
    seconds: float
    best_pure: float | None = None
    best_pure_upper: float | None = None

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
        rows: list[Row] = [
            ["margin of the player who moves first", f"{self.value:+z.6f}"],
            ["exploitability, as a check", f"{self.exploitability:z.6f}"],
            ["information sets", f"{self.information_sets:,}"],
            ["those in which it mixes", f"{self.mixed:,}"],
        ]
        note = "The agent nash plays it."
        if self.best_pure is not None:
            lower, upper = f"{self.best_pure:z.6f}", f"{self.best_pure_upper:z.6f}"
            rows.append(["exploitability of every pure strategy, at least", lower])
            rows.append(["exploitability of the best pure strategy found", upper])
            if lower != upper:
                note += " The time limit ended the search, and a longer one may narrow the gap."
        rows.append(["seconds", f"{self.seconds:.1f}"])
        return [Table(f"An equilibrium of {self.rules}", ["", "one round"], rows, note)]


def solve(
    rules: Rules | str = "tiny",
    players: int = 2,
    *,
    best_pure: bool = False,
    time_limit: float | None = None,
) -> Solution:
    """Find a Nash equilibrium of one round of a small game.

    Args:
        rules: The rules, or the name of a preset such as "duel", "bluff" or "tiny".
        players: The number of players. Only two have an exact solution.
        best_pure: Also find how exploitable the least exploitable pure strategy is.
        time_limit: The seconds for that search, 60 by default. If they run out, the result is a
            lower and an upper bound.

    Returns:
        The game's value and size. The agent `nash` plays the equilibrium itself.

    Raises:
        CasinoError: The game can't be solved. The message says why.

    Example:
        >>> from casino_agents import solve
        >>> solution = solve("micro")
        >>> abs(solution.exploitability) < 1e-6
        True
        >>> round(solve("duel", best_pure=True).best_pure, 4)
        0.2
    """
    started = time.perf_counter()
    rules = as_rules(rules)
    require_solvable(rules, require_integer("players", players, MIN_PLAYERS, MAX_PLAYERS))
    require_flag("best_pure", best_pure)
    if time_limit is not None and not best_pure:
        raise CasinoError("time_limit has no effect without best_pure, whose search it limits")
    seconds = _TIME_LIMIT if time_limit is None else typed("time_limit", time_limit, Positive)
    equilibrium = equilibrium_of(rules)
    tree, profile = equilibrium.tree, equilibrium.profile
    lower, upper = best_pure_bounds(tree, seconds) if best_pure else (None, None)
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
        best_pure=lower,
        best_pure_upper=upper,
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
    profile = [np.empty(0)] * len(tree.levels)
    for deal in reversed(tree.deals):
        hidden = tree.hidden_part(deal)
        values = solve_by_minimax(tree, deal[len(hidden) :], values, profile)
        if not hidden:
            continue
        levels = tree.levels[hidden.start : hidden.stop]
        form = SequenceForm(levels, edge_values(levels[-1], values))
        first, second = form.equilibrium_plans()
        plans = form.by_level(0, first) | form.by_level(1, second)
        for number, level in reversed(list(enumerate(levels))):
            values = edge_values(level, values)
            policy = level.uniform()
            if level.act.kind == MOVE:
                # Where its plan never leads, a player takes the other's hands as equally likely.
                greedy = greedy_policy(level, values, form.undominated[number])
                policy = behaviour_strategy(level, plans[number], greedy)
            values = node_values(level, policy, values)
            profile[hidden[number]] = policy
    return Equilibrium(tree, profile, float(values.item()))
