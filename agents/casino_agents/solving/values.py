"""What strategies are worth: values passed up a tree, and best responses."""

from collections.abc import Sequence

import numpy as np

from casino_agents.solving.lines import MOVE
from casino_agents.solving.tree import Level, Tree
from casino_env.lowlevel import Array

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


def best_response_margin(tree: Tree, profile: Profile, place: int) -> float:
    """What a player at `place` can expect at most, who knows the other's strategy."""
    values = tree.margins.astype(np.float64)
    for deal in reversed(tree.deals):
        reaches = _reaches(tree, profile, deal, place)
        for depth in reversed(deal):
            level, chances, reach = tree.levels[depth], profile[depth], reaches.pop()
            values = entering(level, values)
            if _is_turn_of(level, place):
                chances = best_choices(level, reach * values)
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
