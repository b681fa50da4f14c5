"""Packed views: what the seat to move may see, as a row of bytes.

A packed view has all that an observation has, in a twelfth of the bytes, and is far quicker to
write and to read. For a network that reads the history, a PACKED_HISTORY follows in the same row.
Between a game and a network, only `pack_view` and `pack_histories` read the true state, so no
hidden card can reach the network by another way.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from casino_env._jit import entry, kernel
from casino_env.arrays import BoolArray, ByteArray, Float32Array, IntArray, MaskArray, RecordArray
from casino_env.encoding.decoding import fill_hand, offer_actions
from casino_env.encoding.face_down import cover_piles
from casino_env.encoding.observation import (
    OBSERVATION,
    OBSERVATION_SIZE,
    unpack_histories,
    write_observation,
)
from casino_env.encoding.turn import TURN, Turn, write_mask
from casino_env.errors import CasinoError
from casino_env.rules.actions import ACTION_COUNT, NO_OPENING
from casino_env.rules.cards import DECK_SIZE, count, lowest, without_lowest
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import add_build
from casino_env.rules.rng import scramble
from casino_env.rules.state import NOBODY, STATE, State, States, copy_records

# Seats count from the mover's. The rules are left out, so that a new option changes no stored row.
VIEW = np.dtype(
    [
        ("checksum", np.int64),
        ("hand", np.int64),
        ("loose", np.int64),
        ("built", np.int64),
        ("played_last", np.int64),
        ("picked", np.int64),
        ("piles", np.int64, MAX_PLAYERS),
        ("played", np.int64, MAX_PLAYERS),
        ("builds", np.int16, DECK_SIZE),  # by card: the lowest card, value and owner of its build
        ("scores", np.int32, MAX_PLAYERS),
        ("rounds_played", np.int32),
        ("opening", np.int16),
        ("legal_count", np.int16),
        ("hand_sizes", np.int8, MAX_PLAYERS),
        ("sweeps", np.int8, MAX_PLAYERS),
        ("dealer", np.int8),
        ("last_capturer", np.int8),
        ("dealt", np.int8),
        ("over", np.bool_),
    ],
    align=True,
)
_VIEW_BYTES = VIEW.itemsize
_VALUE_SHIFT, _OWNER_SHIFT = 6, 10


class PackedViews(NamedTuple):
    """The packed views of several games that share their rules.

    Args:
        rows: An array `[games, bytes]`. A row is a VIEW, and then perhaps a PACKED_HISTORY.
        blank: One state with no cards, which has the games' rules.
        face_down: Whether the rows have only the piles and played cards of the latest moves.
    """

    rows: ByteArray
    blank: States
    face_down: bool = False

    @staticmethod
    def empty(games: int) -> "PackedViews":
        """Return zeroed views, for `pack_view` and `copy_rules` to fill in."""
        return PackedViews(np.zeros((games, VIEW.itemsize), np.uint8), np.zeros(1, STATE))

    def with_rows(self, rows: ArrayLike) -> "PackedViews":
        """Return other rows `[games, bytes]` as views under the same rules.

        Raises:
            CasinoError: If a row is not a view of such a game. Compiled code would trust it.
        """
        rows = np.array(rows, order="C")
        if rows.dtype != np.uint8 or rows.shape[1:] != self.rows.shape[1:]:
            raise CasinoError(
                f"packed views are uint8 of shape (games, {self.rows.shape[1]}), "
                f"not {rows.dtype} of shape {rows.shape}"
            )
        row = _first_invalid_row(rows, copy_records(self.blank), np.empty(1, TURN))
        if row != NOBODY:
            raise CasinoError(f"row {row} is no packed view of this game, or has been changed")
        return self._replace(rows=rows)

    def later_in_move(self, places: IntArray, turns: RecordArray) -> "PackedViews":
        """Return the views at `places` as they are later, at the pick in each of `turns`."""
        rows = self.rows[places]
        _repack_turns(rows, turns, self.blank)
        return self._replace(rows=rows)

    def without_histories(self) -> "PackedViews":
        """Return the same views as they are packed for a network that doesn't read the history."""
        rows = np.array(self.rows[:, :_VIEW_BYTES], order="C")
        _renew_checksums(rows, self.blank)
        return self._replace(rows=rows)

    def picking(self) -> BoolArray:
        """Return whether each mover is in the middle of a move, `[games]`."""
        return np.array(self.rows[:, :_VIEW_BYTES].view(VIEW)["opening"][:, 0] != NO_OPENING)

    def legal_count(self) -> int:
        """Return the number of legal actions in all the views together."""
        return int(self.rows[:, :_VIEW_BYTES].view(VIEW)["legal_count"].sum())

    def digests(self) -> IntArray:
        """Return a 64-bit hash of each row, `[games]`."""
        return np.array(self.rows[:, :_VIEW_BYTES].view(VIEW)["checksum"][:, 0])

    def histories(self) -> NDArray[np.int8] | None:
        """Return the histories `[games, *HISTORY_SHAPE]`, or None if the rows have none."""
        packed = self.rows[:, _VIEW_BYTES:]
        return unpack_histories(packed) if packed.shape[1] else None

    def observed(self) -> tuple[Float32Array, MaskArray]:
        """Return the observations `[games, OBSERVATION_SIZE]` and masks `[games, ACTION_COUNT]`."""
        observations = np.empty((len(self.rows), OBSERVATION_SIZE), np.float32)
        masks = np.empty((len(self.rows), ACTION_COUNT), np.int8)
        _observe(self.rows, copy_records(self.blank), np.empty(1, TURN), observations, masks)
        if self.face_down:
            observations.view(OBSERVATION)["unseen"] = 0
        return observations, masks


def pack_views(
    states: States, turns: RecordArray, games: IntArray, histories: ByteArray | None = None
) -> PackedViews:
    """Return the movers' views of some games of a batch.

    Args:
        states: The states of the batch, `[batch]`, which share their rules.
        turns: Their TURN records, `[batch]`.
        games: The indices of the games to pack, `[games]`.
        histories: Rows from `pack_histories` to append, `[games, bytes]`, if any.
    """
    views = PackedViews.empty(len(games))
    if histories is not None:
        views = views._replace(rows=np.hstack([views.rows, histories]))
    _pack(states, turns, games, views.rows, views.blank)
    return views


def pack_face_down_views(
    states: States, journals: RecordArray, turns: RecordArray, games: IntArray
) -> PackedViews:
    """Return the movers' views of some games as `pack_views` does, with the piles face down."""
    views = PackedViews.empty(len(games))._replace(face_down=True)
    _pack_face_down(states, journals, turns, games, views.rows, views.blank, np.empty(1, STATE))
    return views


@kernel
def copy_rules(state: State, blank: State) -> None:
    """Give `blank` the rules, the number of players and the kind of episode of `state`."""
    blank.rules, blank.players, blank.single_round = state.rules, state.players, state.single_round


@kernel
def pack_view(state: State, turn: Turn, row: ByteArray) -> None:
    """Fill in the VIEW of a row, which starts as zeros."""
    view = row[:_VIEW_BYTES].view(VIEW)[0]
    view.hand, view.loose, view.built = state.hands[state.turn], state.loose, state.built
    view.played_last, view.rounds_played = state.played_last, state.rounds_played
    view.opening, view.picked = turn.opening, turn.picked
    view.legal_count = 0 if state.over else turn.legal_count
    view.dealt, view.over = state.dealt, state.over
    view.dealer = _from_mover(state, state.dealer)
    view.last_capturer = _from_mover(state, state.last_capturer)
    for seat in range(state.players):
        place = _from_mover(state, seat)
        view.piles[place], view.played[place] = state.piles[seat], state.played[seat]
        view.scores[place], view.sweeps[place] = state.scores[seat], state.sweeps[seat]
        view.hand_sizes[place] = count(state.hands[seat])
    for index in range(state.build_count):
        build = state.builds[index]
        cards = build.cards
        owner = _from_mover(state, build.owner)
        tag = lowest(cards) | build.value << _VALUE_SHIFT | owner << _OWNER_SHIFT
        while cards:
            view.builds[lowest(cards)] = tag
            cards = without_lowest(cards)
    view.checksum = _checksum(row, state.players)


@kernel
def unpack_view(row: ByteArray, state: State, turn: Turn) -> None:
    """Rebuild a packed game, with the mover in seat 0, in a state that has its rules.

    The result is that of `read_observation`, except that play keeps its direction and `turn` lists
    the legal actions.
    """
    view = row[:_VIEW_BYTES].view(VIEW)[0]
    state.turn, state.dealer, state.last_capturer = 0, view.dealer, view.last_capturer
    state.loose, state.played_last = view.loose, view.played_last
    state.dealt, state.over, state.rounds_played = view.dealt, view.over, view.rounds_played
    for seat in range(MAX_PLAYERS):
        state.piles[seat], state.played[seat] = view.piles[seat], view.played[seat]
        state.scores[seat], state.sweeps[seat] = view.scores[seat], view.sweeps[seat]
        state.hands[seat] = 0
    state.built = state.build_count = 0
    while view.built & ~state.built:
        others = view.built & ~state.built
        tag = view.builds[lowest(others)]
        cards = 0
        while others:
            cards |= (view.builds[lowest(others)] == tag) << lowest(others)
            others = without_lowest(others)
        add_build(state, cards, tag >> _VALUE_SHIFT & 0xF, tag >> _OWNER_SHIFT)
    state.hands[0] = view.hand
    for seat in range(1, state.players):
        fill_hand(state, seat, view.hand_sizes[seat])
    turn.opening, turn.picked, turn.legal_count = view.opening, view.picked, 0
    if view.legal_count:
        offer_actions(state, turn)


@kernel
def _from_mover(state: State, seat: int) -> int:
    """Return the number of `seat` when the mover is seat 0."""
    if seat == NOBODY:
        return NOBODY
    return int(seat - state.turn + state.players * (seat < state.turn))


@kernel
def _checksum(row: ByteArray, players: int) -> int:
    words, total = row.view(np.int64), players
    for index in range(1, len(words)):
        total += scramble(words[index] + index) * (2 * index + 1)
    return total


@entry
def _pack(
    states: States, turns: RecordArray, games: IntArray, rows: ByteArray, blank: States
) -> None:
    for index, game in enumerate(games):
        if index == 0:
            copy_rules(states[game], blank[0])
        pack_view(states[game], turns[game], rows[index])


@entry
def _pack_face_down(
    states: States,
    journals: RecordArray,
    turns: RecordArray,
    games: IntArray,
    rows: ByteArray,
    blank: States,
    covered: States,
) -> None:
    for index, game in enumerate(games):
        covered[0] = states[game]
        copy_rules(covered[0], blank[0])
        cover_piles(covered[0], journals[game, covered[0].page], covered[0].turn)
        pack_view(covered[0], turns[game], rows[index])


@entry
def _repack_turns(rows: ByteArray, turns: RecordArray, blank: States) -> None:
    for index in range(len(rows)):
        view, turn = rows[index, :_VIEW_BYTES].view(VIEW)[0], turns[index]
        view.opening, view.picked, view.legal_count = turn.opening, turn.picked, turn.legal_count
        view.checksum = _checksum(rows[index], blank[0].players)


@entry
def _renew_checksums(rows: ByteArray, blank: States) -> None:
    for index in range(len(rows)):
        view = rows[index, :_VIEW_BYTES].view(VIEW)[0]
        view.checksum = _checksum(rows[index], blank[0].players)


@entry
def _first_invalid_row(rows: ByteArray, states: States, turns: RecordArray) -> int:
    """Return the first row that is no view under the rules of `states[0]`, or NOBODY."""
    for index in range(len(rows)):
        view = rows[index, :_VIEW_BYTES].view(VIEW)[0]
        if view.checksum != _checksum(rows[index], states[0].players):
            return index
        unpack_view(rows[index], states[0], turns[0])
        if turns[0].legal_count != view.legal_count:  # as under other rules
            return index
    return NOBODY


@entry
def _observe(
    rows: ByteArray,
    states: States,
    turns: RecordArray,
    observations: Float32Array,
    masks: MaskArray,
) -> None:
    for index in range(len(rows)):
        unpack_view(rows[index], states[0], turns[0])
        write_observation(states[0], turns[0], 0, observations[index])
        write_mask(turns[0], masks[index])
