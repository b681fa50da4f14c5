"""What strategies are worth: values passed up a tree, and best responses."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.solving.tree import MOVE, Level, Tree
from casino_env.arrays import Array

Profile = Sequence[Array]
"""By depth, the chance of each choice: both players' strategies, and chance's own."""

SIGNS = (1, -1)
"""By place: values are margins of place 0."""


def entering(level: Level, values_below: Array) -> Array:
    """By edge, from the values of the next level's nodes."""
    return values_below if level.targets is None else values_below[level.targets]


def expected(level: Level, chances: Array, edge_values: Array) -> Array:
    """By node, when choices are made with these chances."""
    return np.bincount(level.parents, chances[level.choices] * edge_values, len(level.infosets))


def best_choices(level: Level, edge_values: Array) -> Array:
    """1 for the first of each information set's choices whose edges are worth most to its mover."""
    worths = SIGNS[level.act.place] * np.bincount(level.choices, edge_values, len(level.steps))
    tops = np.flatnonzero(worths == np.maximum.reduceat(worths, level.bounds[:-1])[level.owners])
    chances = np.zeros(len(worths))
    chances[tops[np.diff(level.owners[tops], prepend=-1) > 0]] = 1
    return chances


def open_infosets(tree: Tree) -> list[Array]:
    """By depth and information set: whether it has a choice, and the margin is still open there."""
    lows = highs = tree.margins
    found = list[Array]()
    for level in reversed(tree.levels):
        first_edges = np.flatnonzero(np.diff(level.parents, prepend=-1))
        lows = np.minimum.reduceat(entering(level, lows), first_edges)
        highs = np.maximum.reduceat(entering(level, highs), first_edges)
        is_open = np.zeros(len(level.examples), np.bool_)
        is_open[level.infosets[lows < highs]] = True
        found.insert(0, is_open & (np.diff(level.bounds) > 1))
    return found


def mixed_profile(tree: Tree, weighted: Iterable[tuple[float, Profile]]) -> Profile:
    """How a player behaves who draws one of these profiles for the round. No lines may meet."""
    plans = [np.zeros(len(level.steps)) for level in tree.levels]
    for weight, profile in weighted:
        reaches = np.full((2, 1), weight)  # by place and node: the chance of its own moves so far
        for depth, level in enumerate(tree.levels):
            reaches = reaches[:, level.parents]
            if level.act.kind == MOVE:
                reaches[level.act.place] *= profile[depth][level.choices]
                # All the edges of one choice have the same reach, and it is added once.
                plans[depth][level.choices] += reaches[level.act.place]
    return [
        behaviour(level, plan, level.uniform())
        for level, plan in zip(tree.levels, plans, strict=True)
    ]


def behaviour(level: Level, plan: Array, elsewhere: Array) -> Array:
    """By choice: its share of its information set's `plan`, or `elsewhere` if that has none."""
    totals = np.bincount(level.owners, plan)[level.owners]
    return np.divide(plan, totals, out=elsewhere, where=totals > 0)


def best_response_margin(tree: Tree, profile: Profile, place: int) -> float:
    """What a player at `place` can expect at most, who knows the other's strategy."""

    def choose(depth: int, reach: Array, values: Array) -> Array:
        return best_choices(tree.levels[depth], reach * values)

    return _margin_of_response(tree, profile, place, choose)


class Worths(NamedTuple):
    """Of one level, to a mover who knows the other's strategy and goes on to respond to it best."""

    margins: Array
    """By choice."""
    is_guess: Array
    """By information set: the other never comes here, so all its hands are taken as alike."""


def worths_of_choices(tree: Tree, profile: Profile, place: int) -> dict[int, Worths]:
    """By depth, for the turns of `place`."""
    found, in_the_dark = {}, {depth for deal in tree.deals for depth in tree.hidden_part(deal)}

    def choose(depth: int, reach: Array, values: Array) -> Array:
        level = tree.levels[depth]
        is_unreached = np.bincount(level.choices, reach) == 0
        beliefs = np.where(is_unreached[level.choices], 1.0, reach)
        beliefs /= np.bincount(level.choices, beliefs)[level.choices]
        margins = SIGNS[place] * np.bincount(level.choices, beliefs * values)
        found[depth] = Worths(margins, is_unreached[level.bounds[:-1]] & (depth in in_the_dark))
        return best_choices(level, beliefs * values)

    _margin_of_response(tree, profile, place, choose)
    return found


def _margin_of_response(
    tree: Tree, profile: Profile, place: int, choose: Callable[[int, Array, Array], Array]
) -> float:
    """`choose` gives the chances of `place` at a depth, from each edge's reach and value."""
    values = tree.margins.astype(np.float64)
    for deal in reversed(tree.deals):
        reaches = _reaches(tree, profile, deal, place)
        for depth in reversed(deal):
            level, chances, reach = tree.levels[depth], profile[depth], reaches.pop()
            values = entering(level, values)
            if _is_turn_of(level, place):
                chances = choose(depth, reach, values)
            values = expected(level, chances, values)
    return SIGNS[place] * float(values.item())


def _reaches(tree: Tree, profile: Profile, deal: range, place: int) -> list[Array]:
    """By level and edge: how likely chance and the other player are to go there from its root."""
    reaches, reach = [], np.ones(len(tree.levels[deal[0]].infosets))
    for depth in deal:
        level = tree.levels[depth]
        reach = reach[level.parents]
        if not _is_turn_of(level, place):
            reach *= profile[depth][level.choices]
        reaches.append(reach)
    return reaches


def _is_turn_of(level: Level, place: int) -> bool:
    return level.act.kind == MOVE and level.act.place == place
