"""The game tree of a two-player round, as arrays, and which games are small enough to have one.

When a deal ends, every card dealt so far has been shown, and only the public position matters from
then on. So the lines of play that meet in one position can share a node, and each such node is the
root of a subgame.

A *line* is the path to a node, as a row of steps. A *step* is either a set of cards that chance
deals, or a whole move. Player 0 is the seat to move at the start, and player 1 is the other.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from casino_env import CasinoError, Game, Rules
from casino_env._jit import entry, scratch
from casino_env.arrays import AnyArray, Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import pack_views
from casino_env.encoding.turn import TURN
from casino_env.game import engine
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK, DECK_SIZE
from casino_env.rules.hidden import could_hold
from casino_env.rules.legality import TOO_MANY, list_moves
from casino_env.rules.options import deck_of, undealt_per_round
from casino_env.rules.play import ROUND_HISTORY, play_move, start_round_history
from casino_env.rules.state import STATE, States, copy_records, table_cards

Indices: TypeAlias = NDArray[np.signedinteger[Any]]
"""Numbers of nodes, edges, choices or information sets. A tree stores int32, to save memory."""

TABLE, HAND, MOVE = range(3)
"""The kinds of step: chance lays the opening table, chance deals a hand, or a player moves."""

MAX_CARDS = 12
MAX_POSITIONS = 50_000_000
MAX_HIDDEN_POSITIONS = 5_000_000
"""The limit for one subgame with undealt cards, all of which is a single linear program."""

_SAMPLED_LINES = 4096  # for estimating a tree's size
_BATCH_SIZE = 2048  # more lines would not stay in the processor's cache
_MAX_BATCH_MOVES = 1 << 20
_NOT_FOUND = -1


class Act(NamedTuple):
    """What happens at one depth of the tree, which is the same on every line."""

    kind: int
    """TABLE, HAND or MOVE."""
    player: int
    """Who gets the hand, or moves."""
    cards: int
    """How many cards are dealt."""


class Level(NamedTuple):
    """The nodes of one depth, and the edges that leave them, in the order of their nodes.

    A *choice* is an information set together with one of its steps. At a chance level, every node
    is an information set of its own.
    """

    act: Act
    information_sets: Indices
    """[nodes]: each node's information set."""
    examples: Indices
    """[information sets]: one node of each."""
    bounds: Indices
    """[information sets + 1]: set i has the choices from `bounds[i]` up to `bounds[i + 1]`."""
    owners: Indices
    """[choices]: each choice's information set."""
    steps: IntArray
    """[choices]: each choice's step."""
    parents: Indices
    """[edges]: the node that each edge leaves."""
    choices: Indices
    """[edges]: the choice that each edge makes."""
    targets: Indices | None = None
    """[edges]: the node that each edge enters. None if no lines meet, and edge i enters node i."""
    sources: Indices | None = None
    """[nodes of the next level]: one edge that enters each node. None if no lines meet."""

    @property
    def hides_cards(self) -> bool:
        """Whether some information set has more than one node."""
        return len(self.examples) < len(self.information_sets)

    def is_turn_of(self, player: int) -> bool:
        """Return whether `player` moves at this level."""
        return self.act.kind == MOVE and self.act.player == player

    def uniform(self) -> Float64Array:
        """Return the probability of each choice under the uniform random policy."""
        probabilities: Float64Array = 1 / np.diff(self.bounds)[self.owners]
        return probabilities

    def choices_in(self, information_sets: Indices) -> tuple[Indices, Indices]:
        """List every choice of some information sets.

        Returns:
            For each choice, the index of its set in the argument, and its number in this level.
        """
        return joined_ranges(self.bounds, information_sets)

    def find(self, information_sets: Indices, steps: IntArray) -> IntArray:
        """Return the choice that takes each of `steps` in the information set at the same index."""
        choices = np.full(len(steps), _NOT_FOUND, np.int64)
        _find_choices(self.bounds, self.steps, information_sets.astype(np.int64), steps, choices)
        assert (choices != _NOT_FOUND).all(), "the tree has every legal step"
        return choices


class Tree:
    """The game tree of the rest of a round, in which chance deals both hands of `start` anew.

    Args:
        start: One state, at which the tree begins.
        lays_table: Let chance lay the opening table too.
        merge: Let the lines that meet between deals share a node. Without it, every history has
            a node of its own.

    Attributes:
        levels: The level at each depth.
        deals: The depths of each deal.
        move_depths: The depth of each move.
        margins: Player 0's final margin, for each edge of the last level.
    """

    def __init__(self, start: States, *, lays_table: bool, merge: bool = True) -> None:
        self.start = start
        self.levels: list[Level] = []
        self.deals: list[range] = []
        self._digests_by_depth: dict[int, IntArray] = {}
        deals, nodes = _acts_by_deal(start, lays_table), 1
        for acts in deals:
            self._add_deal(acts, roots=nodes)
            nodes = len(self.levels[-1].parents)
            if merge and len(self.deals) < len(deals):
                nodes = self._merge_ends()
        self.margins = self.map_states(self._final_margins, len(self.levels), np.arange(nodes))
        self.move_depths = [
            depth for depth, level in enumerate(self.levels) if level.act.kind == MOVE
        ]

    def games_at(
        self, depth: int, nodes: Indices, other_dealer: bool = False
    ) -> Iterator[tuple[States, RecordArray]]:
        """Yield the states [batch] and journals [batch, 1] of some nodes, a batch at a time.

        With `other_dealer`, the two players have swapped seats.
        """
        start = copy_records(self.start)
        if other_dealer:
            start["dealer"] ^= 1
            start["turn"] ^= 1
        acts = [level.act for level in self.levels[:depth]]
        for batch in batches(len(nodes)):
            ancestors = nodes[batch]
            lines = np.empty((len(ancestors), depth), np.int64)
            for above in reversed(range(depth)):
                level = self.levels[above]
                edges = ancestors if level.sources is None else level.sources[ancestors]
                lines[:, above] = level.steps[level.choices[edges]]
                ancestors = level.parents[edges]
            yield _play_lines(start, acts, lines)

    def map_states(
        self, function: Callable[[States], AnyArray], depth: int, nodes: Indices
    ) -> AnyArray:
        """Apply a function to the states of some nodes, batch by batch, and join the results."""
        return np.concatenate([function(states) for states, _ in self.games_at(depth, nodes)])

    def hidden_part(self, deal: range) -> range:
        """Return the depths of a deal up to its last move with imperfect information."""
        last = max((depth for depth in deal if self.levels[depth].hides_cards), default=-1)
        return range(deal.start, last + 1)

    def nodes_at(self, lines: IntArray) -> Indices:
        """Return the node that each of some legal lines, [lines, depth], leads to."""
        nodes: Indices = np.zeros(len(lines), np.int64)
        for level, steps in zip(self.levels, lines.T, strict=False):
            information_sets = level.information_sets[nodes]
            choices = level.find(information_sets, np.ascontiguousarray(steps))
            first_edges = np.searchsorted(level.parents, nodes.astype(level.parents.dtype))
            edges = first_edges + choices - level.bounds[information_sets]
            nodes = edges if level.targets is None else level.targets[edges]
        return nodes

    def locate(self, states: States, moves: RecordArray) -> tuple[int, Indices]:
        """Find where a position may stand in a whole round's tree, without its full history.

        Args:
            states: One state, of which only what its mover can see is read.
            moves: The entries of a journal for the moves that are known to have led to it.

        Returns:
            The position's depth, and the information sets there that fit it. If no play leads to
            the position, there are none.
        """
        state = states[0]
        held = sum(hand.bit_count() for hand in state["hands"].tolist())
        depth = self.move_depths[-(held + DECK_SIZE - state["dealt"])]
        examples = self.levels[depth].examples
        if depth not in self._digests_by_depth:
            self._digests_by_depth[depth] = self.map_states(_position_digests, depth, examples)
        candidates = np.flatnonzero(self._digests_by_depth[depth] == _position_digests(states))
        # Lines meet between deals, so only the moves of this deal tell information sets apart.
        known = min(len(moves), 2 * state["rules"]["hand_size"] - held)
        fits = [
            _could_be(candidate, history, state, moves[len(moves) - known :])
            for batch, journals in self.games_at(depth, examples[candidates])
            for candidate, history in zip(batch, journals[:, 0], strict=True)
        ]
        return depth, candidates[np.array(fits, np.bool_)]

    def _final_margins(self, states: States) -> NDArray[np.int8]:
        first, scores = self.start["turn"].item(), states["scores"]
        return np.asarray(scores[:, first] - scores[:, 1 - first], np.int8)

    def _add_deal(self, acts: list[Act], roots: int) -> None:
        # For each player and node, a key that is equal where that player can't tell nodes apart.
        keys: list[Indices] = [np.arange(roots)] * 2
        for number, act in enumerate(acts, 1):
            movers_keys = keys[act.player] if act.kind == MOVE else np.arange(len(keys[0]))
            level = self._next_level(act, movers_keys)
            self.levels.append(level)
            if number < len(acts):
                keys = [_keys_after(level, keys[player], player) for player in (0, 1)]
        self.deals.append(range(len(self.levels) - len(acts), len(self.levels)))

    def _next_level(self, act: Act, keys: Indices) -> Level:
        """Build a level in which the nodes with equal `keys` form an information set."""
        examples, information_sets = _group(keys)
        listed = (
            _next_steps(self.start, act, states, journals)
            for states, journals in self.games_at(len(self.levels), examples)
        )
        counts, steps = map(np.concatenate, zip(*listed, strict=True))
        bounds = np.concatenate([[0], counts.cumsum()])
        owners = np.arange(len(counts), dtype=np.int32).repeat(counts)
        parents, choices = (
            array.astype(np.int32) for array in joined_ranges(bounds, information_sets)
        )
        return Level(act, information_sets, examples, bounds, owners, steps, parents, choices)

    def _merge_ends(self) -> int:
        """Let the lines that end the deal in one public position share a node; count the nodes."""
        edges = np.arange(len(self.levels[-1].parents))
        sources, targets = _group(self.map_states(_public_digests, len(self.levels), edges))
        self.levels[-1] = self.levels[-1]._replace(targets=targets, sources=sources)
        return len(sources)


@lru_cache(maxsize=2)
def tree_of(rules: Rules, merge: bool = True) -> Tree:
    """Build the tree of a whole round, in which seat 0 moves first."""
    return Tree(_round_start(rules), lays_table=True, merge=merge)


def batches(count: int) -> Iterator[slice]:
    """Cut `count` nodes into slices that are small enough to stay in the processor's cache."""
    for first in range(0, count, _BATCH_SIZE):
        yield slice(first, min(first + _BATCH_SIZE, count))


def _group(keys: Indices) -> tuple[Indices, Indices]:
    """Group equal keys. Return the index of each group's first key, and each key's group."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts.astype(np.int32), groups.astype(np.int32)


def joined_ranges(bounds: Indices, picked: Indices) -> tuple[Indices, Indices]:
    """Concatenate `range(bounds[i], bounds[i + 1])` for each i in `picked`.

    Returns:
        For each number in those ranges, the index of its i in `picked`, and the number itself.
    """
    counts = bounds[picked + 1] - bounds[picked]
    indices = np.arange(len(picked)).repeat(counts)
    return indices, np.arange(len(indices)) + (bounds[picked + 1] - counts.cumsum())[indices]


def _keys_after(level: Level, keys: Indices, player: int) -> Indices:
    """Pass a player's keys from nodes to edges. A player sees every step but the other's hand."""
    if level.is_turn_of(player):
        return level.choices
    before = keys[level.parents].astype(np.int64)
    if level.act.kind == HAND and level.act.player != player:
        return before
    distinct, steps = np.unique(level.steps, return_inverse=True)
    return np.asarray(before * len(distinct) + steps[level.choices])


def view_digests(states: States) -> IntArray:
    """Hash what each mover sees. Among a million hashes, two collide once in 30 million trees."""
    rows = np.arange(len(states), dtype=np.int64)
    return pack_views(states, np.zeros(len(states), TURN), rows).digests()


def _public_digests(states: States) -> IntArray:
    """Hash what both players see. The hands of `states` are cleared."""
    states["hands"] = 0
    return view_digests(states)


def _position_digests(states: States) -> IntArray:
    """Hash what each mover sees, less the match's score and the cards played in this deal.

    The score doesn't bear on a round's margin, and a position need not list its played cards.
    """
    states = copy_records(states)
    for field in ("scores", "rounds_played", "played", "played_last"):
        states[field] = 0
    return view_digests(states)


def _could_be(
    node: RecordArray, history: RecordArray, position: RecordArray, last_moves: RecordArray
) -> bool:
    """Return whether a node has the played cards that a position lists, and its last moves."""
    played = position["played"][[position["turn"], 1 - position["turn"]]]
    node_played = node["played"][[node["turn"], 1 - node["turn"]]]
    if (played & ~node_played).any() or position["played_last"] & ~node["played_last"]:
        return False
    end = history["move_count"]
    node_moves = history["moves"][end - len(last_moves) : end]
    return all(np.array_equal(node_moves[key], last_moves[key]) for key in ("opening", "table"))


@entry
def _find_choices(
    bounds: Indices,
    steps: IntArray,
    information_sets: IntArray,
    wanted: IntArray,
    choices: IntArray,
) -> None:
    for row, information_set in enumerate(information_sets):
        for choice in range(bounds[information_set], bounds[information_set + 1]):
            if steps[choice] == wanted[row]:
                choices[row] = choice


# Which games are small enough.


class TreeSize(NamedTuple):
    """Estimates of how many positions a tree has."""

    merged: float
    """With the lines that meet between deals counted once. It may be three times too high."""
    unmerged: float
    largest_subgame: float
    """The most that one subgame of a deal has, on average."""


def why_unsolvable(rules: Rules, players: int) -> str | None:
    """Return the reason that a game can't be solved exactly, or None if it can."""
    if players != 2:
        return f"only two players have an exact solution, and this game has {players}"
    if rules.draw:
        return "under draw the hands never run out together, so the round doesn't split into deals"
    small = "try --rules duel, bluff, micro, tiny or mini"
    if (cards := deck_of(rules).bit_count()) > MAX_CARDS:
        return f"it is too large: its deck has {cards} cards, and the limit is {MAX_CARDS}; {small}"
    if (positions := size_of(rules).merged) > MAX_POSITIONS:
        return f"it is too large: it has {beyond_the_limit(positions)}; {small}"
    positions = size_of(rules).largest_subgame
    if undealt_per_round(rules, players) and positions > MAX_HIDDEN_POSITIONS:
        size = beyond_the_limit(positions, MAX_HIDDEN_POSITIONS)
        return f"it is too large: one deal with undealt cards has {size}; {small}"
    return None


def require_solvable(rules: Rules, players: int) -> None:
    """Refuse a game that can't be solved exactly, and say why."""
    if reason := why_unsolvable(rules, players):
        raise CasinoError(f"can't solve {rules}: {reason}")


def beyond_the_limit(positions: float, most: int = MAX_POSITIONS) -> str:
    """Put a tree's size and its limit into words, for a refusal."""
    limit = most // 10**6
    return f"about {positions / 1e6:,.0f} million positions, and the limit is {limit} million"


@lru_cache(maxsize=64)
def size_of(rules: Rules) -> TreeSize:
    """Estimate the size of a round's tree without building it, by Knuth's method.

    A random line stands for as many lines as the product of the branching factors along it.
    """
    start, generator = _round_start(rules), np.random.default_rng(0)
    lines, weights = np.empty((_SAMPLED_LINES, 0), np.int64), np.ones(_SAMPLED_LINES)
    acts: list[Act] = []
    merged = unmerged = largest_subgame = 0.0
    cards_shown = 0
    for deal in _acts_by_deal(start, lays_table=True):
        roots, positions = weights.mean(), 0.0
        for act in deal:
            counts, steps = _next_steps(start, act, *_play_lines(start, acts, lines))
            chosen = counts.cumsum() - 1 - generator.integers(counts)
            lines = np.column_stack([lines, steps[chosen]])
            weights = weights * counts
            acts.append(act)
            positions += weights.mean()
        # In the trees that were counted, each card shown about doubles the positions between deals.
        merged_roots = comb(deck_of(rules).bit_count(), cards_shown) * 2**cards_shown
        merged += positions * min(1, merged_roots / roots)
        unmerged += positions
        largest_subgame = max(largest_subgame, positions / roots)
        cards_shown += sum(act.cards for act in deal)
    return TreeSize(merged, unmerged, largest_subgame)


# From lines to games, and back.


def move_steps(openings: IntArray, tables: IntArray) -> IntArray:
    """Pack each whole move into one step."""
    return np.asarray(openings << DECK_SIZE | tables)


def split_steps(steps: IntArray) -> tuple[IntArray, IntArray]:
    """Unpack steps that are moves into their openings and their table cards."""
    return steps >> DECK_SIZE, steps & DECK


def all_moves(states: States, limit: int) -> tuple[IntArray, IntArray, IntArray] | None:
    """List the legal moves of several games, or return None if they are over `limit` in all.

    Returns:
        How many moves each game has, as [games], and their openings and tables, game by game.
    """
    counts = np.empty(len(states), np.int64)
    openings, tables = np.empty((2, limit), np.int64)
    found = _list_moves(states, counts, openings, tables)
    return None if found == TOO_MANY else (counts, openings[:found], tables[:found])


def lines_of(
    states: States, histories: RecordArray, acts: Sequence[Act], first_seats: IntArray
) -> IntArray:
    """Return the lines, [games, acts], that lead to games which have all gone through `acts`.

    `first_seats` has the seat of player 0 in each game.
    """
    lines = np.zeros((len(states), len(acts)), np.int64)
    _trace_lines(states, histories, np.array(acts, np.int64), first_seats, lines)
    return lines


def _round_start(rules: Rules) -> States:
    """Return a round in which seat 0 moves first. Lines replace all the cards that it has dealt."""
    core = Game(rules, seed=0, episode="round").core
    core.states["dealer"] = 1
    engine.deal_again(*core)
    return core.states


def _acts_by_deal(start: States, lays_table: bool) -> list[list[Act]]:
    """List the acts of each deal that is left. Laying the opening table counts as a deal."""
    state, rules = start[0], start["rules"][0]
    turn, hand_size = int(state["turn"]), int(rules["hand_size"])
    deals = [[Act(TABLE, 0, int(rules["table_size"]))]] if lays_table else []
    held = [int(state["hands"][turn ^ player]).bit_count() for player in (0, 1)]
    deals.append(_acts_of_deal(held, first=0))
    for _ in range((DECK_SIZE - int(state["dealt"])) // (2 * hand_size)):
        deals.append(_acts_of_deal([hand_size, hand_size], first=int(state["dealer"] == turn)))
    return deals


def _acts_of_deal(hand_sizes: list[int], first: int) -> list[Act]:
    hands = [Act(HAND, player, size) for player, size in enumerate(hand_sizes)]
    return hands + [Act(MOVE, (first + ply) % 2, 0) for ply in range(sum(hand_sizes))]


def _play_lines(start: States, acts: Sequence[Act], lines: IntArray) -> tuple[States, RecordArray]:
    """Return the state and journal that each line leads to. The stock has a size but no order."""
    states, journals = np.empty(len(lines), STATE), np.empty((len(lines), 1), ROUND_HISTORY)
    _play(start, np.array(acts, np.int64).reshape(-1, 3), lines, states, journals)
    return states, journals


def _next_steps(
    start: States, act: Act, states: States, journals: RecordArray
) -> tuple[IntArray, IntArray]:
    """Return how many steps can follow in each game, and all those steps, game by game."""
    if act.kind == MOVE:
        if (listed := all_moves(states, _MAX_BATCH_MOVES)) is None:
            raise CasinoError("this game is too large to solve: its tables allow too many moves")
        counts, openings, tables = listed
        return counts, move_steps(openings, tables)
    counts = np.empty(len(states), np.int64)
    deck = start["rules"]["deck"].item()
    cards = [1 << card for card in range(DECK_SIZE) if deck >> card & 1]
    card_sets = np.array(list(map(sum, combinations(cards, act.cards))), np.int64)
    steps = np.empty(len(states) * len(card_sets), np.int64)
    found = _list_deals(
        states, journals, act.kind, act.player, start["turn"].item(), card_sets, counts, steps
    )
    return counts, steps[:found].copy()


@entry
def _play(
    start: States, acts: IntArray, lines: IntArray, states: States, journals: RecordArray
) -> None:
    for row in range(len(lines)):
        states[row] = start[0]
        state, journal = states[row], journals[row]
        start_round_history(state, journal)
        for depth in range(len(acts)):
            kind, player, step = acts[depth, 0], acts[depth, 1], lines[row, depth]
            if kind == MOVE:
                play_move(state, journal, step >> DECK_SIZE, step & DECK)
            elif kind == HAND:
                state.hands[start[0].turn ^ player] = step
            else:
                state.loose = journal[0].opening_table = step


@entry
def _list_moves(states: States, counts: IntArray, openings: IntArray, tables: IntArray) -> int:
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
    journals: RecordArray,
    kind: int,
    player: int,
    first_seat: int,
    card_sets: IntArray,
    counts: IntArray,
    steps: IntArray,
) -> int:
    """Write which of `card_sets` chance can deal in each game, and return how many in all."""
    found = 0
    for row in range(len(states)):
        state = states[row]
        counts[row] = 0
        gone = table_cards(state) | state.piles[0] | state.piles[1] if kind == HAND else 0
        gone |= state.hands[first_seat] if player == 1 else 0
        for cards in card_sets:
            if cards & gone:
                continue
            # Only where a line starts within a deal can a hand have a build to answer for.
            if not state.built or could_hold(state, journals[row, 0], first_seat ^ player, cards):
                steps[found] = cards
                found += 1
                counts[row] += 1
    return found


@entry
def _trace_lines(
    states: States, histories: RecordArray, acts: IntArray, first_seats: IntArray, lines: IntArray
) -> None:
    """Fill in each line backwards, so that a hand is whole again by the time that it was dealt."""
    hands = scratch(2)
    for row in range(len(states)):
        history = histories[row]
        hands[0], hands[1] = states[row].hands[0], states[row].hands[1]
        index = history.move_count
        for depth in range(len(acts) - 1, -1, -1):
            kind, seat = acts[depth, 0], first_seats[row] ^ acts[depth, 1]
            if kind == MOVE:
                index -= 1
                move = history.moves[index]
                lines[row, depth] = np.int64(move.opening) << DECK_SIZE | move.table
                hands[seat] |= 1 << card_of(move.opening)
            elif kind == HAND:
                lines[row, depth] = hands[seat]
                hands[seat] = 0
            else:
                lines[row, depth] = history.opening_table
