"""The tree of a two-player round, and which games are small enough to have one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from casino_env import CasinoError, Game, Rules
from casino_env._jit import entry, scratch
from casino_env.arrays import Array
from casino_env.encoding.packed import pack_views
from casino_env.encoding.turn import TURN
from casino_env.game import engine
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK, DECK_SIZE
from casino_env.rules.hidden import could_hold
from casino_env.rules.legality import TOO_MANY, list_moves
from casino_env.rules.options import deck_of
from casino_env.rules.play import PAGE, play_move, start_page
from casino_env.rules.state import STATE, States, copy_records, table_cards

# Lines of play in a two-player round, as rows of numbers, and the games that they lead to.
#
# Each step of a line is a set of cards that chance deals, or a whole move. The players are known by
# place: 0 is the seat to move at the start.


TABLE, HAND, MOVE = range(3)

_AT_ONCE = 2048  # more would not stay in the processor's cache
_ROOM = 1 << 20  # for the moves of that many


class Act(NamedTuple):
    """What every line does at one depth."""

    kind: int
    place: int
    """Who gets the hand, or moves."""
    cards: int
    """How many are dealt."""


class Options(NamedTuple):
    """The steps that can follow each of some lines, line by line."""

    counts: Array
    steps: Array


def move_steps(openings: Array, tables: Array) -> Array:
    return np.asarray(openings << DECK_SIZE | tables)


def split_steps(steps: Array) -> tuple[Array, Array]:
    return steps >> DECK_SIZE, steps & DECK


def round_start(rules: Rules) -> States:
    """A round in which seat 0 moves first. Lines replace all the cards that it has dealt."""
    core = Game(rules, seed=0, episode="round").core
    core.states["dealer"] = 1
    engine.deal_again(*core)
    return core.states


def deals_from(start: States, lays_table: bool) -> list[list[Act]]:
    """The acts of each deal that is left. Laying the opening table counts as one."""
    state, rules = start[0], start["rules"][0]
    turn, size = int(state["turn"]), int(rules["hand_size"])
    hands = [int(state["hands"][turn ^ place]).bit_count() for place in (0, 1)]
    later = _deal([size, size], first=int(state["dealer"] == turn))
    table = [Act(TABLE, 0, int(rules["table_size"]))]
    stock = DECK_SIZE - int(state["dealt"])
    return [table] * lays_table + [_deal(hands, first=0)] + [later] * (stock // (2 * size))


def _deal(hands: list[int], first: int) -> list[Act]:
    moves = [Act(MOVE, (first + ply) % 2, 0) for ply in range(sum(hands))]
    return [Act(HAND, place, size) for place, size in enumerate(hands)] + moves


def batches(count: int) -> Iterator[slice]:
    return (slice(first, min(first + _AT_ONCE, count)) for first in range(0, count, _AT_ONCE))


def play_lines(start: States, acts: Sequence[Act], lines: Array) -> tuple[States, Array]:
    """The state and the journal that each line leads to. The stock has a size but no order."""
    states, journals = np.empty(len(lines), STATE), np.empty((len(lines), 1), PAGE)
    _play(start, np.array(acts, np.int64).reshape(-1, 3), lines, states, journals)
    return states, journals


def options_after(start: States, act: Act, states: States, journals: Array) -> Options:
    counts = np.empty(len(states), np.int64)
    if act.kind == MOVE:
        openings, steps = np.empty((2, _ROOM), np.int64)
        if (found := _list_moves(states, counts, openings, steps)) == TOO_MANY:
            raise CasinoError("this game is too large to solve: its tables allow too many moves")
        return Options(counts, move_steps(openings[:found], steps[:found]))
    deck = start["rules"]["deck"].item()
    cards = [1 << card for card in range(DECK_SIZE) if deck >> card & 1]
    sets = np.array(list(map(sum, combinations(cards, act.cards))), np.int64)
    steps = np.empty(len(states) * len(sets), np.int64)
    found = _list_deals(
        states, journals, act.kind, act.place, start["turn"].item(), sets, counts, steps
    )
    return Options(counts, steps[:found].copy())


def lines_of(worlds: States, pages: Array, acts: Sequence[Act], first_seats: Array) -> Array:
    """The lines that lead to games which have all got as far as `acts` go."""
    lines = np.zeros((len(worlds), len(acts)), np.int64)
    _trace(worlds, pages, np.array(acts, np.int64), first_seats, lines)
    return lines


@entry
def _play(start: States, acts: Array, lines: Array, states: States, journals: Array) -> None:
    for row in range(len(lines)):
        states[row] = start[0]
        state, journal = states[row], journals[row]
        start_page(state, journal)
        for depth in range(len(acts)):
            kind, place, step = acts[depth, 0], acts[depth, 1], lines[row, depth]
            if kind == MOVE:
                play_move(state, journal, step >> DECK_SIZE, step & DECK)
            elif kind == HAND:
                state.hands[start[0].turn ^ place] = step
            else:
                state.loose = journal[0].opening_table = step


@entry
def _list_moves(states: States, counts: Array, openings: Array, tables: Array) -> int:
    found = 0
    for row in range(len(states)):
        counts[row] = list_moves(states[row], openings[found:], tables[found:])
        if counts[row] == TOO_MANY:
            return TOO_MANY
        found += counts[row]
    return found


@entry
def _list_deals(
    states: States,
    journals: Array,
    kind: int,
    place: int,
    first_seat: int,
    sets: Array,
    counts: Array,
    steps: Array,
) -> int:
    found = 0
    for row in range(len(states)):
        state, counts[row] = states[row], 0
        gone = table_cards(state) | state.piles[0] | state.piles[1] if kind == HAND else 0
        gone |= state.hands[first_seat] if place == 1 else 0
        for cards in sets:
            if cards & gone:
                continue
            # Only where a line starts within a deal can a hand have a build to answer for.
            if not state.built or could_hold(state, journals[row, 0], first_seat ^ place, cards):
                steps[found] = cards
                found, counts[row] = found + 1, counts[row] + 1
    return found


@entry
def _trace(worlds: States, pages: Array, acts: Array, first_seats: Array, lines: Array) -> None:
    """Backwards, so that each hand is whole again by the time that it was dealt."""
    hands = scratch(2)
    for row in range(len(worlds)):
        page = pages[row]
        hands[0], hands[1], index = worlds[row].hands[0], worlds[row].hands[1], page.move_count
        for depth in range(len(acts) - 1, -1, -1):
            kind, seat = acts[depth, 0], first_seats[row] ^ acts[depth, 1]
            if kind == MOVE:
                index -= 1
                move = page.moves[index]
                lines[row, depth] = np.int64(move.opening) << DECK_SIZE | move.table
                hands[seat] |= 1 << card_of(move.opening)
            elif kind == HAND:
                lines[row, depth], hands[seat] = hands[seat], 0
            else:
                lines[row, depth] = page.opening_table


# Which games can be solved, judged from their rules and a few random lines.


MAX_CARDS = 12
MAX_POSITIONS = 50_000_000

_SAMPLED_LINES = 4096


class Size(NamedTuple):
    """Estimates of how many positions a tree has."""

    merged: float
    """With the lines that meet between deals counted once. It may be three times too high."""
    unmerged: float


def why_unsolvable(rules: Rules, players: int) -> str | None:
    if players != 2:
        return f"only two players have an exact solution, and this game has {players}"
    if rules.draw:
        return "under draw the hands never run out together, so the round doesn't split into deals"
    small = "try --rules micro, tiny or mini"
    if (cards := deck_of(rules).bit_count()) > MAX_CARDS:
        return f"it is too large: its deck has {cards} cards, and the limit is {MAX_CARDS}; {small}"
    if (positions := size_of(rules).merged) > MAX_POSITIONS:
        return f"it is too large: it has {beyond_the_limit(positions)}; {small}"
    return None


def require_solvable(rules: Rules, players: int) -> None:
    if reason := why_unsolvable(rules, players):
        raise CasinoError(f"can't solve {rules}: {reason}")


def beyond_the_limit(positions: float) -> str:
    limit = MAX_POSITIONS // 10**6
    return f"about {positions / 1e6:,.0f} million positions, and the limit is {limit} million"


@lru_cache(maxsize=64)
def size_of(rules: Rules) -> Size:
    """Knuth's estimate: a random line stands for as many as the product of the choices on it."""
    start, generator = round_start(rules), np.random.default_rng(0)
    lines, weights = np.empty((_SAMPLED_LINES, 0), np.int64), np.ones(_SAMPLED_LINES)
    acts, merged, unmerged, shown = list[Act](), 0.0, 0.0, 0
    for deal in deals_from(start, lays_table=True):
        entrances, positions = weights.mean(), 0.0
        for act in deal:
            counts, steps = options_after(start, act, *play_lines(start, acts, lines))
            chosen = counts.cumsum() - 1 - generator.integers(counts)
            lines, weights = np.column_stack([lines, steps[chosen]]), weights * counts
            acts.append(act)
            positions += weights.mean()
        # In the trees that were counted, each card shown about doubles the positions between deals.
        layouts = comb(deck_of(rules).bit_count(), shown) * 2**shown
        merged += positions * min(1, layouts / entrances)
        unmerged += positions
        shown += sum(act.cards for act in deal)
    return Size(merged, unmerged)


# The tree of a two-player round, as arrays, level by level.
#
# When a deal ends, every card dealt so far has been shown. All that matters from then on is the
# public position, so the lines that meet in one can share a node, and each such node is the root of
# a small game of its own.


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
