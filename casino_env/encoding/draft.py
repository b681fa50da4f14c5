"""Observations and actions of a single game, for Python: `encode`, `describe` and `Draft`.

A `Draft` puts a move together action by action, outside any environment.
"""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from casino_env._jit import atomic_entry
from casino_env.arrays import Float32Array, MaskArray, RecordArray, as_int
from casino_env.encoding.face_down import refuse_history, write_seen
from casino_env.encoding.observation import (
    OBSERVATION_SIZE,
    pack_histories,
    unpack_histories,
    write_observation,
)
from casino_env.encoding.turn import (
    TURN,
    UNFINISHED,
    begin_turn,
    next_action,
    richest_after,
    take_action,
    write_mask,
)
from casino_env.errors import CasinoError, IllegalMoveError, require_flag, require_integer, shown
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import opening_fault, refusal
from casino_env.game.game import View
from casino_env.game.move import KINDS, Move, decode_move, encode_move
from casino_env.game.situation import Situation
from casino_env.rules.actions import (
    ACTION_COUNT,
    FINISH,
    FIRST_PICK,
    NO_OPENING,
    STOP,
    announced_value,
    card_of,
    describe_opening,
    kind_of,
)
from casino_env.rules.cards import CARD_NAMES, Cards
from casino_env.rules.play import Journal
from casino_env.rules.state import States, copy_records


class Observation(TypedDict):
    """What a seat is given: its observation, its action mask and, if asked for, the history."""

    observation: Float32Array
    action_mask: MaskArray
    history: NotRequired[NDArray[np.int8]]


def encode(view: View, history: bool = False, face_down: bool = False) -> Observation:
    """Return the arrays that an environment would give a view's seat at the start of the turn.

    Args:
        view: What one seat knows, such as `game.view(0)`.
        history: Whether to add the moves of this round.
        face_down: Whether to give the observation of an environment with `face_down=True`.

    Returns:
        A dictionary with `observation`, float32 `[790]`, and `action_mask`, int8 `[574]`, which is
        all zeros unless the seat is to move. If asked for, `history` is int8 `[48, 177]`.

    Raises:
        CasinoError: If `view` is not a `View`, or both `history` and `face_down` are asked for.

    Example:
        >>> from casino_env import OBSERVATION, Game, encode
        >>> arrays = encode(Game(seed=0).view(0))
        >>> arrays["observation"].shape, arrays["action_mask"].shape
        ((790,), (574,))
        >>> int(arrays["observation"].view(OBSERVATION)["hand"].sum())
        4
    """
    if not isinstance(view, View):
        raise CasinoError(f"encode takes a View, such as game.view(0), not {type(view).__name__}")
    require_flag("history", history)
    require_flag("face_down", face_down)
    refuse_history(face_down, history)
    seen = Draft(view).observe(view.seat, face_down)
    if history:
        seen["history"] = history_of(view.core, view.seat)
    return seen


def describe(action: int) -> str:
    """Return an action id in words.

    Args:
        action: An id from 0 to 573.

    Returns:
        A few words, such as "capture with 7H", "pick 3C" or "stop".

    Raises:
        CasinoError: If `action` is not an action id.

    Example:
        >>> from casino_env import describe
        >>> describe(0), describe(52), describe(573)
        ('trail AC', 'capture with AC', 'finish')
    """
    number = action_id(action)
    action = require_integer("an action", action if number is None else number, 0, ACTION_COUNT - 1)
    if action >= STOP:
        return "stop" if action == STOP else "finish"
    if action >= FIRST_PICK:
        return f"pick {CARD_NAMES[action - FIRST_PICK]}"
    return describe_opening(action)


def action_id(action: object) -> int | None:
    """Return `action` as an int if it is an action id, of any library's integer type, or None."""
    number = as_int(action)
    return number if number is not None and 0 <= number < ACTION_COUNT else None


class Draft:
    """A move that the seat to move is putting together from actions. The game doesn't change.

    Args:
        game: The position.
        picks: Whether an opening is followed by picks. If not, it makes its richest move at once.
        turns: One TURN record to go on from, which is copied. By default the turn starts anew.
    """

    def __init__(
        self, game: Situation, picks: bool = True, turns: RecordArray | None = None
    ) -> None:
        self._game, self._picks = game, picks
        self._turns = np.zeros(1, TURN) if turns is None else copy_records(turns)
        if turns is None:
            begin(game.core.states, self._turns)

    @property
    def offered(self) -> list[int]:
        """The ids of the actions that are legal now, in rising order."""
        return sorted(self._turns["legal"][0, : self._turns["legal_count"].item()].tolist())

    def observe(self, seat: int, face_down: bool = False) -> Observation:
        """Return the observation and the mask of `seat`, with the move as far as it has come."""
        return observe_seat(self._game.core, self._turns, seat, face_down)

    def take(self, action: object) -> Move | None:
        """Take an action, and return the move that it completes, or None if picks must follow."""
        number = action_id(action)
        if number is None or number not in self.offered:
            raise self.refusal(action)
        table = _take(self._game.core.states, self._turns, number, self._picks)
        return None if table == UNFINISHED else decode_move(self._turns["opening"].item(), table)

    def refusal(self, action: object) -> IllegalMoveError:
        """Return the error that says why an action is not on offer."""
        number = action_id(action)
        if number is None:
            return IllegalMoveError(
                f"an action is a whole number from 0 to {ACTION_COUNT - 1}, not {shown(action)}"
            )
        opening = self._turns["opening"].item()
        if opening != NO_OPENING:
            fault = f"'{describe(opening)}' is under way, and can't go on like that"
        elif number >= FIRST_PICK:
            fault = "no capture or build is under way"
        else:
            kind, card = KINDS[kind_of(number)], CARD_NAMES[card_of(number)]
            fault = opening_fault(self._game, kind, card, announced_value(number))
        choices = ", ".join(f"{choice} ({describe(choice)})" for choice in self.offered)
        return IllegalMoveError(
            f"action {number} ({describe(number)}) is illegal: {fault}; choose from {choices}"
        )

    def actions_for(self, move: Move) -> list[int]:
        """Take the fewest actions that make `move` from here, and return them."""
        states = self._game.core.states
        opening, table = encode_move(move)
        if not engine.allows(states, opening, table):
            raise refusal(self._game, move)
        under_way = self._turns["opening"].item()
        actions = [opening] if under_way == NO_OPENING else []
        made = self.take(opening) if actions else None
        while made is None and under_way in (NO_OPENING, opening):
            actions.append(_next_action(states, self._turns, opening, table))
            if actions[-1] not in self.offered:
                break
            made = self.take(actions[-1])
        if made != move:
            cause = "from the move under way" if self._picks else "with picks=False"
            raise IllegalMoveError(f"no actions lead to {move} {cause}; pass the Move to step")
        return actions

    def moves_after(self, action: int, moves: Iterable[Move]) -> list[Move]:
        """Return those of `moves`, which are all possible now, that an offered action leaves so."""
        if action < FIRST_PICK:
            return [move for move in moves if encode_move(move)[0] == action]
        if action == FINISH:
            richest = _finished_table(self._game.core.states, self._turns)
            return [move for move in moves if encode_move(move)[1] == richest]
        # Items are picked in card order, so a pick must be the lowest card that is missing.
        lowest_missing = 0 if action == STOP else 1 << action - FIRST_PICK
        missing = {move: encode_move(move)[1] & ~self._turns["picked"].item() for move in moves}
        return [move for move, cards in missing.items() if cards & -cards == lowest_missing]


def observe_seat(core: Core, turns: RecordArray, seat: int, face_down: bool = False) -> Observation:
    """Return the observation and mask of `seat` in a single game. Only the mover has actions."""
    vector = np.empty(OBSERVATION_SIZE, np.float32)
    mask = np.empty(ACTION_COUNT, np.int8)
    _observe(core.states, turns, seat, vector, mask)
    if face_down:  # a call of its own, since passing the journal would slow every observation
        _observe_face_down(core.states, core.journal, turns, seat, vector)
    return {"observation": vector, "action_mask": mask}


def history_of(core: Core, seat: int) -> NDArray[np.int8]:
    """Return the history of the round as `seat` recalls it, in the shape HISTORY_SHAPE."""
    games, seats = np.zeros(1, np.int64), np.full(1, seat, np.int64)
    packed = pack_histories(core.states, core.journal[np.newaxis], games, seats)
    history: NDArray[np.int8] = unpack_histories(packed)[0]
    return history


@atomic_entry
def begin(states: States, turns: RecordArray) -> None:
    """Start the turn of a single game. `states` and `turns` have one record each."""
    begin_turn(states[0], turns[0])


@atomic_entry
def _take(states: States, turns: RecordArray, action: int, picks: bool) -> Cards:
    return take_action(states[0], turns[0], action, picks)


@atomic_entry
def _next_action(states: States, turns: RecordArray, opening: int, table: Cards) -> int:
    return next_action(states[0], turns[0], opening, table)


@atomic_entry
def _finished_table(states: States, turns: RecordArray) -> Cards:
    return richest_after(states[0], turns[0], FINISH)


@atomic_entry
def _observe(
    states: States, turns: RecordArray, seat: int, vector: Float32Array, mask: MaskArray
) -> None:
    write_observation(states[0], turns[0], seat, vector)
    if seat == states[0].turn:
        write_mask(turns[0], mask)
    else:
        mask[:] = 0


@atomic_entry
def _observe_face_down(
    states: States, journal: Journal, turns: RecordArray, seat: int, vector: Float32Array
) -> None:
    write_seen(states[0], journal, turns[0], seat, True, vector)
