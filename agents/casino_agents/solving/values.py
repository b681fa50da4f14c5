"""The values of strategies in a game tree, and best responses to them.

All values are margins of player 0, and are passed up the tree a level at a time.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.solving.tree import MOVE, Level, Tree
from casino_env.arrays import AnyArray, BoolArray, Float64Array

Profile = Sequence[Float64Array]
"""For each depth, the probability of each choice: both players' strategies, and chance's."""

SIGNS = (1, -1)
"""The factors that turn a margin of player 0 into each player's own."""


class MoveValues(NamedTuple):
    """What a level's moves are worth to a mover who goes on to play a best response."""

    margins: Float64Array
    """[choices]: the mover's expected margin."""
    is_off_path: BoolArray
    """[information sets]: the opponent never leads here, so its hands count as equally likely."""


def best_response_margin(tree: Tree, profile: Profile, player: int) -> float:
    """Return the expected margin of `player`'s best response to the other's part of `profile`."""

    def respond(depth: int, reach: Float64Array, values: Float64Array) -> Float64Array:
        return greedy_policy(tree.levels[depth], reach * values)

    return _response_margin(tree, profile, player, respond)


def best_response_values(tree: Tree, profile: Profile, player: int) -> dict[int, MoveValues]:
    """Value every move of `player` against the other's part of `profile`, by depth."""
    found = {}
    hidden_depths = {depth for deal in tree.deals for depth in tree.hidden_part(deal)}

    def respond(depth: int, reach: Float64Array, values: Float64Array) -> Float64Array:
        level = tree.levels[depth]
        is_unreached = np.bincount(level.choices, reach) == 0
        beliefs = np.where(is_unreached[level.choices], 1.0, reach)
        beliefs /= np.bincount(level.choices, beliefs)[level.choices]
        margins = SIGNS[player] * np.bincount(level.choices, beliefs * values).astype(np.float64)
        is_off_path = is_unreached[level.bounds[:-1]] & (depth in hidden_depths)
        found[depth] = MoveValues(margins, is_off_path)
        return greedy_policy(level, beliefs * values)

    _response_margin(tree, profile, player, respond)
    return found


def _response_margin(
    tree: Tree,
    profile: Profile,
    player: int,
    respond: Callable[[int, Float64Array, Float64Array], Float64Array],
) -> float:
    """Return `player`'s expected margin if it plays by `respond`, and the other by `profile`.

    `respond` gets a depth, and each edge's counterfactual reach probability and value. It returns
    the probability of each choice there.
    """
    values = tree.margins.astype(np.float64)
    for deal in reversed(tree.deals):
        reach_by_level = _counterfactual_reach_probabilities(tree, profile, deal, player)
        for depth in reversed(deal):
            level, reach = tree.levels[depth], reach_by_level.pop()
            values = edge_values(level, values)
            policy = respond(depth, reach, values) if level.is_turn_of(player) else profile[depth]
            values = node_values(level, policy, values)
    return SIGNS[player] * float(values.item())


def _counterfactual_reach_probabilities(
    tree: Tree, profile: Profile, deal: range, player: int
) -> list[Float64Array]:
    """Return how likely chance and `player`'s opponent are to lead to each edge of each level.

    The probabilities count from the roots of the deal.
    """
    by_level = []
    reach = np.ones(len(tree.levels[deal[0]].information_sets))
    for depth in deal:
        level = tree.levels[depth]
        reach = reach[level.parents]
        if not level.is_turn_of(player):
            reach *= profile[depth][level.choices]
        by_level.append(reach)
    return by_level


def solve_by_minimax(
    tree: Tree, depths: range, values: Float64Array, profile: list[Float64Array]
) -> Float64Array:
    """Solve levels at which nothing is hidden, and write their best moves into `profile`.

    `values` are those of the nodes below the last of these levels. Those of the first are returned.
    """
    for depth in reversed(depths):
        level = tree.levels[depth]
        values = edge_values(level, values)
        profile[depth] = greedy_policy(level, values) if level.act.kind == MOVE else level.uniform()
        values = node_values(level, profile[depth], values)
    return values


def mixed_profile(tree: Tree, weighted: Iterable[tuple[float, Profile]]) -> Profile:
    """Return the behaviour strategies of players who sample one of some profiles for the round.

    The tree must have been built without merging.
    """
    plans = [np.zeros(len(level.steps)) for level in tree.levels]
    for weight, profile in weighted:
        reach = np.full((2, 1), weight)  # [players, nodes]: each player's own reach probability
        for depth, level in enumerate(tree.levels):
            reach = reach[:, level.parents]
            if level.act.kind == MOVE:
                reach[level.act.player] *= profile[depth][level.choices]
                # All the edges of one choice have the same reach probability, which is added once.
                plans[depth][level.choices] += reach[level.act.player]
    return [
        behaviour_strategy(level, plan, level.uniform())
        for level, plan in zip(tree.levels, plans, strict=True)
    ]


def information_sets_that_matter(tree: Tree) -> list[BoolArray]:
    """Mark, at each depth, the information sets with several choices and an undecided margin."""
    lows = highs = tree.margins
    found: list[BoolArray] = []
    for level in reversed(tree.levels):
        first_edges = np.flatnonzero(np.diff(level.parents, prepend=-1))
        lows = np.minimum.reduceat(edge_values(level, lows), first_edges)
        highs = np.maximum.reduceat(edge_values(level, highs), first_edges)
        is_undecided = np.zeros(len(level.examples), np.bool_)
        is_undecided[level.information_sets[lows < highs]] = True
        found.insert(0, is_undecided & (np.diff(level.bounds) > 1))
    return found


# One level at a time.


def edge_values(level: Level, values_below: AnyArray) -> AnyArray:
    """Return the value of each edge, given the values of the next level's nodes."""
    return values_below if level.targets is None else values_below[level.targets]


def node_values(level: Level, policy: Float64Array, values: Float64Array) -> Float64Array:
    """Return each node's expected value, given `policy` [choices] and `values` [edges]."""
    weighted = policy[level.choices] * values
    return np.asarray(np.bincount(level.parents, weighted, len(level.information_sets)))


def greedy_policy(
    level: Level, values: Float64Array, allowed: BoolArray | None = None
) -> Float64Array:
    """Return the pure policy, [choices], that takes the first best choice of each information set.

    A choice is worth the sum of its edges' `values` to the mover. `allowed` may narrow the choices.
    """
    totals = SIGNS[level.act.player] * np.bincount(level.choices, values, len(level.steps))
    if allowed is not None:
        totals[~allowed] = -np.inf
    best = np.flatnonzero(totals == np.maximum.reduceat(totals, level.bounds[:-1])[level.owners])
    is_first_of_its_set = np.diff(level.owners[best], prepend=-1) > 0
    policy = np.zeros(len(totals))
    policy[best[is_first_of_its_set]] = 1
    return policy


def behaviour_strategy(level: Level, plan: Float64Array, fallback: Float64Array) -> Float64Array:
    """Normalise a realization plan, [choices], within each information set.

    The result is written into `fallback`, which keeps its own values where the plan never leads.
    """
    totals = np.bincount(level.owners, plan)[level.owners]
    return np.divide(plan, totals, out=fallback, where=totals > 0)
