"""Dominated moves, and the far smaller subgames that are left without them.

A choice is *dominated* if another of its information set is sure to do at least as well, whatever
the hidden cards are and however play goes on. Removing such choices changes neither a subgame's
value nor that of its best pure strategy. Most moves of Casino's last turns are dominated.
"""

from collections.abc import Sequence

import numpy as np

from casino_agents.solving.tree import MOVE, Indices, Level
from casino_agents.solving.values import greedy_policy
from casino_env.arrays import BoolArray, Float64Array


def undominated_choices(levels: Sequence[Level], leaf_values: Float64Array) -> list[BoolArray]:
    """Mark the choices to keep at each level of a deal, from the last level up.

    Each is compared with one rival only, the choice of its information set with the best guarantee.
    """
    lows = highs = leaf_values  # bounds on player 0's margin, for each edge
    kept_by_level: list[BoolArray] = []
    for level in reversed(levels):
        kept = np.ones(len(level.steps), np.bool_)
        if level.act.kind == MOVE:
            worst, best = (-highs, -lows) if level.act.player else (lows, highs)
            is_rival = greedy_policy(level, highs if level.act.player else lows) > 0
            guarantees = worst[is_rival[level.choices]]  # [nodes]
            may_beat_rival = best > guarantees[level.parents]
            kept = is_rival | (np.bincount(level.choices, may_beat_rival) > 0)
        first_edges = np.flatnonzero(np.diff(level.parents, prepend=-1))
        lows = np.minimum.reduceat(np.where(kept[level.choices], lows, np.inf), first_edges)
        highs = np.maximum.reduceat(np.where(kept[level.choices], highs, -np.inf), first_edges)
        kept_by_level.insert(0, kept)
    return kept_by_level


def restricted(level: Level, nodes: BoolArray, kept: BoolArray) -> tuple[Level, BoolArray, Indices]:
    """Cut a level down to some of its nodes, and to the `kept` ones of their choices.

    Returns:
        The smaller level, which of the old edges it has, and the old number of each of its choices.
    """
    edges = nodes[level.parents] & kept[level.choices]
    old_sets, examples, information_sets = np.unique(
        level.information_sets[nodes], return_index=True, return_inverse=True
    )
    old_choices, choices = np.unique(level.choices[edges], return_inverse=True)
    owners = np.searchsorted(old_sets, level.owners[old_choices])
    smaller = Level(
        level.act,
        information_sets,
        examples,
        bounds=np.searchsorted(owners, np.arange(len(old_sets) + 1)),
        owners=owners,
        steps=level.steps[old_choices],
        parents=(nodes.cumsum() - 1)[level.parents[edges]],
        choices=choices,
    )
    return smaller, edges, old_choices
