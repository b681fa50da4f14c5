"""The tree of a two-player round, as arrays, level by level.

When a deal ends, every card dealt so far has been shown. All that matters from then on is the
public position, so the lines that meet in one can share a node, and each such node is the root of
a small game of its own.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from casino_agents.solving.lines import (
    HAND,
    MOVE,
    Act,
    batches,
    deals_from,
    options_after,
    play_lines,
    round_start,
)
from casino_env import Rules
from casino_env.lowlevel import DECK_SIZE, TURN, Array, States, copy_records, entry, pack_views

_NOT_FOUND = -1


class Level(NamedTuple):
    """The nodes of one depth, and the edges that leave them, node by node.

    A *choice* is an information set with one of its steps. Chance tells all its nodes apart.
    """

    act: Act
    infosets: Array
    """By node."""
    examples: Array
    """By information set: one of its nodes."""
    bounds: Array
    """Information set i has the choices from `bounds[i]` up to `bounds[i + 1]`."""
    owners: Array
    """By choice: its information set."""
    steps: Array
    """By choice."""
    parents: Array
    """By edge: the node that it leaves."""
    choices: Array
    """By edge."""
    targets: Array | None = None
    """By edge: the node that it enters. None unless lines meet there: edge i then enters node i."""
    sources: Array | None = None
    """By node of the next level: an edge that enters it. None likewise."""

    @property
    def hides_cards(self) -> bool:
        return len(self.examples) < len(self.infosets)

    def uniform(self) -> Array:
        """By choice: the same chance for all those of an information set."""
        chances: Array = 1 / np.diff(self.bounds)[self.owners]
        return chances

    def choices_in(self, infosets: Array) -> tuple[Array, Array]:
        """All the choices of `infosets`: each one's place in that list, and its number."""
        return _ranges(self.bounds, infosets)

    def find(self, infosets: Array, steps: Array) -> Array:
        """The choice that takes each step in its information set."""
        choices = np.full(len(steps), _NOT_FOUND, np.int64)
        _find(self.bounds, self.steps, infosets.astype(np.int64), steps, choices)
        assert (choices != _NOT_FOUND).all(), "the tree has every legal step"
        return choices


class Tree:
    """The rest of a round, in which chance deals both hands of `start` anew.

    Without `merge`, every history keeps a node of its own.
    """

    def __init__(self, start: States, *, lays_table: bool, merge: bool = True) -> None:
        self.start, self.levels = start, list[Level]()
        self.deals: list[range] = []
        """The depths of each deal."""
        self._digests: dict[int, Array] = {}
        nodes = 1
        for acts in (deals := deals_from(start, lays_table)):
            self._add_deal(acts, nodes)
            nodes = len(self.levels[-1].parents)
            if merge and len(self.deals) < len(deals):
                nodes = self._merge_ends()
        ends = self.games_at(len(self.levels), np.arange(nodes))
        first = start["turn"].item()
        self.margins = np.concatenate(
            [states["scores"][:, first] - states["scores"][:, 1 - first] for states, _ in ends]
        ).astype(np.int8)
        """By edge of the last level, for place 0."""
        self.move_depths = [depth for depth, one in enumerate(self.levels) if one.act.kind == MOVE]

    def games_at(
        self, depth: int, nodes: Array, other_dealer: bool = False
    ) -> Iterator[tuple[States, Array]]:
        """The states and journals of these nodes, some at a time."""
        start, acts = copy_records(self.start), [level.act for level in self.levels[:depth]]
        if other_dealer:
            start["dealer"] ^= 1
            start["turn"] ^= 1
        for part in batches(len(nodes)):
            lines, rows = np.empty((len(nodes[part]), depth), np.int64), nodes[part]
            for above in reversed(range(depth)):
                level = self.levels[above]
                edges = rows if level.sources is None else level.sources[rows]
                lines[:, above], rows = level.steps[level.choices[edges]], level.parents[edges]
            yield play_lines(start, acts, lines)

    def hidden_part(self, deal: range) -> range:
        """The depths of a deal up to its last move in the dark. The rest of it is minimax."""
        last = max((depth for depth in deal if self.levels[depth].hides_cards), default=-1)
        return range(deal.start, last + 1)

    def nodes_at(self, lines: Array) -> Array:
        """Where legal lines of one length lead."""
        nodes = np.zeros(len(lines), np.int64)
        for level, steps in zip(self.levels, lines.T, strict=False):
            infosets = level.infosets[nodes]
            choices = level.find(infosets, np.ascontiguousarray(steps))
            first_edges = np.searchsorted(level.parents, nodes.astype(level.parents.dtype))
            edges = first_edges + choices - level.bounds[infosets]
            nodes = edges if level.targets is None else level.targets[edges]
        return nodes

    def infosets_showing(self, states: States, moves: Array) -> tuple[int, Array]:
        """Find where a position may stand in a whole round's tree, without its full history.

        Args:
            states: One state, of which only what its mover can see is read.
            moves: The entries of a journal for the moves that are known to have led to it.

        Returns:
            Its depth, and the information sets there that fit it. If no play leads to the
            position, there are none.
        """
        state = states[0]
        held = sum(hand.bit_count() for hand in state["hands"].tolist())
        depth = self.move_depths[-(held + DECK_SIZE - state["dealt"])]
        examples = self.levels[depth].examples
        if depth not in self._digests:
            parts = [_position_digests(part) for part, _ in self.games_at(depth, examples)]
            self._digests[depth] = np.concatenate(parts)
        alike = np.flatnonzero(self._digests[depth] == _position_digests(states))
        # Lines meet between deals, so only the moves of this deal tell information sets apart.
        known = min(len(moves), 2 * state["rules"]["hand_size"] - held)
        played = state["played"][[state["turn"], 1 - state["turn"]]]
        fitting = []
        for found, journals in self.games_at(depth, examples[alike]):
            for one, page in zip(found, journals[:, 0], strict=True):
                its_moves = page["moves"][page["move_count"] - known : page["move_count"]]
                fitting.append(
                    not (played & ~one["played"][[one["turn"], 1 - one["turn"]]]).any()
                    and not state["played_last"] & ~one["played_last"]
                    and _steps_of(its_moves) == _steps_of(moves[len(moves) - known :])
                )
        return depth, alike[np.array(fitting, np.bool_)]

    def _add_deal(self, acts: list[Act], roots: int) -> None:
        # By place and node: a number that is equal where that player can't tell nodes apart.
        knowledge = [np.arange(roots)] * 2
        for number, act in enumerate(acts, 1):
            seen = knowledge[act.place] if act.kind == MOVE else np.arange(len(knowledge[0]))
            self.levels.append(level := self._level(act, seen))
            if number < len(acts):
                knowledge = [_learned(level, knowledge[place], place) for place in (0, 1)]
        self.deals.append(range(len(self.levels) - len(acts), len(self.levels)))

    def _level(self, act: Act, knowledge: Array) -> Level:
        examples, infosets = _classes(knowledge)
        options = (
            options_after(self.start, act, *games)
            for games in self.games_at(len(self.levels), examples)
        )
        counts, steps = map(np.concatenate, zip(*options, strict=True))
        bounds = np.concatenate([[0], counts.cumsum()])
        owners = np.arange(len(counts), dtype=np.int32).repeat(counts)
        parents, choices = (array.astype(np.int32) for array in _ranges(bounds, infosets))
        return Level(act, infosets, examples, bounds, owners, steps, parents, choices)

    def _merge_ends(self) -> int:
        """Let the lines that end the deal in one public position share a node, and count those."""
        edges = np.arange(len(self.levels[-1].parents))
        digests = [_public_digests(states) for states, _ in self.games_at(len(self.levels), edges)]
        sources, targets = _classes(np.concatenate(digests))
        self.levels[-1] = self.levels[-1]._replace(targets=targets, sources=sources)
        return len(sources)


@lru_cache(maxsize=2)
def tree_of(rules: Rules, merge: bool = True) -> Tree:
    """The whole round, in which seat 0 moves first."""
    return Tree(round_start(rules), lays_table=True, merge=merge)


def _classes(keys: Array) -> tuple[Array, Array]:
    """The place of the first of each distinct key, and each key's number among those."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts.astype(np.int32), numbers.astype(np.int32)


def _ranges(bounds: Array, picked: Array) -> tuple[Array, Array]:
    counts = bounds[picked + 1] - bounds[picked]
    places = np.arange(len(picked)).repeat(counts)
    return places, np.arange(len(places)) + (bounds[picked + 1] - counts.cumsum())[places]


def _learned(level: Level, knowledge: Array, place: int) -> Array:
    """From node to edge. A player sees every step but the dealing of the other's hand."""
    if level.act.kind == MOVE and level.act.place == place:
        return level.choices
    known: Array = knowledge[level.parents].astype(np.int64)
    if level.act.kind == HAND and level.act.place != place:
        return known
    distinct, steps = np.unique(level.steps, return_inverse=True)
    return np.asarray(known * len(distinct) + steps[level.choices])


def _public_digests(states: States) -> Array:
    """Hashes of 64 bits. Among a million, two agree by chance once in thirty million trees."""
    states["hands"] = 0
    return pack_views(
        states, np.zeros(len(states), TURN), np.arange(len(states), dtype=np.int64)
    ).digests()


def _position_digests(states: States) -> Array:
    """Hash what each mover sees, less the match's score and the cards played in this deal.

    The score doesn't bear on a round's margin, and a position need not list its played cards.
    """
    states = copy_records(states)
    for field in ("scores", "rounds_played", "played", "played_last"):
        states[field] = 0
    rows = np.arange(len(states), dtype=np.int64)
    return pack_views(states, np.zeros(len(states), TURN), rows).digests()


def _steps_of(moves: Array) -> list[tuple[int, int]]:
    return list(zip(moves["opening"].tolist(), moves["table"].tolist(), strict=True))


@entry
def _find(bounds: Array, steps: Array, infosets: Array, wanted: Array, choices: Array) -> None:
    for row, infoset in enumerate(infosets):
        for choice in range(bounds[infoset], bounds[infoset + 1]):
            if steps[choice] == wanted[row]:
                choices[row] = choice
