"""A move put together action by action, outside any environment."""

import operator
from typing import Any, NotRequired, TypedDict

import numpy as np

from casino_env._jit import atomic_entry
from casino_env.arrays import Array
from casino_env.encoding.observation import (
    OBSERVATION_SIZE,
    histories_of,
    pack_histories,
    write_observation,
)
from casino_env.encoding.turn import (
    NO_OPENING,
    TURN,
    UNFINISHED,
    begin_turn,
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
    STOP,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import CARD_NAMES, Cards
from casino_env.rules.state import States, copy_records


class Observation(TypedDict):
    observation: Array
    action_mask: Array
    history: NotRequired[Array]


@atomic_entry
def begin(states: States, turns: Array) -> None:
    begin_turn(states[0], turns[0])


@atomic_entry
def _take(states: States, turns: Array, action: int, picks: bool) -> Cards:
    return take_action(states[0], turns[0], action, picks)


@atomic_entry
def _finished_table(states: States, turns: Array) -> Cards:
    return richest_after(states[0], turns[0], FINISH)


@atomic_entry
def _observe(states: States, turns: Array, seat: int, vector: Array, mask: Array) -> None:
    write_observation(states[0], turns[0], seat, vector)
    if seat == states[0].turn:
        write_mask(turns[0], mask)
    else:
        mask[:] = 0


def observe_seat(states: States, turns: Array, seat: int) -> Observation:
    vector, mask = np.empty(OBSERVATION_SIZE, np.float32), np.empty(ACTION_COUNT, np.int8)
    _observe(states, turns, seat, vector, mask)
    return {"observation": vector, "action_mask": mask}


def history_of(core: Core, seat: int) -> Array:
    games, seats = np.zeros(1, np.int64), np.full(1, seat, np.int64)
    pasts = pack_histories(core.states, core.journal[np.newaxis], games, seats)
    history: Array = histories_of(pasts)[0]
    return history


def encode(view: View, history: bool = False) -> Observation:
    """The arrays that an environment would give this seat at the start of the turn."""
    if not isinstance(view, View):
        raise CasinoError(f"encode takes a View, such as game.view(0), not {type(view).__name__}")
    require_flag("history", history)
    seen = Draft(view).observe(view.seat)
    if history:
        seen["history"] = history_of(view.core, view.seat)
    return seen


def describe(action: int) -> str:
    """An action id in words."""
    number = action_id(action)
    action = require_integer("an action", action if number is None else number, 0, ACTION_COUNT - 1)
    if action >= STOP:
        return "stop" if action == STOP else "finish"
    if action >= FIRST_PICK:
        return f"pick {CARD_NAMES[action - FIRST_PICK]}"
    card, value = CARD_NAMES[card_of(action)], announced_value(action)
    return (f"trail {card}", f"capture with {card}", f"build {value} with {card}")[kind_of(action)]


def action_id(action: Any) -> int | None:
    """`action` as an int, if it is an integer of any library's kind and names an action."""
    try:
        number = operator.index(action)
    except TypeError:
        return None
    return number if 0 <= number < ACTION_COUNT and not isinstance(action, bool) else None


class Draft:
    """The turn of the seat to move, from its start or from a copy of `turns`."""

    def __init__(self, game: Situation, picks: bool = True, turns: Array | None = None) -> None:
        self._game, self._picks = game, picks
        self._turns = np.zeros(1, TURN) if turns is None else copy_records(turns)
        if turns is None:
            begin(game.core.states, self._turns)

    @property
    def offered(self) -> list[int]:
        return sorted(self._turns["legal"][0, : self._turns["legal_count"].item()].tolist())

    def observe(self, seat: int) -> Observation:
        return observe_seat(self._game.core.states, self._turns, seat)

    def take(self, action: object) -> Move | None:
        """Take an action. Returns the move that it completes, or None if picks must follow."""
        number = action_id(action)
        if number is None or number not in self.offered:
            raise self.refusal(action)
        table = _take(self._game.core.states, self._turns, number, self._picks)
        return None if table == UNFINISHED else decode_move(self._turns["opening"].item(), table)

    def refusal(self, action: object) -> IllegalMoveError:
        """The error for an action that is not on offer."""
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
        """The shortest list of actions that makes `move` from here. This uses the draft up."""
        states, (opening, table) = self._game.core.states, encode_move(move)
        if not engine.allows(states, opening, table):
            raise refusal(self._game, move)
        under_way = self._turns["opening"].item()
        actions = [opening] if under_way == NO_OPENING else []
        made = self.take(opening) if actions else None
        while made is None and under_way in (NO_OPENING, opening):
            missing = table & ~self._turns["picked"].item()
            if missing and _finished_table(states, self._turns) == table:
                actions.append(FINISH)
            else:
                # A number and its negative share only their lowest set bit.
                actions.append(
                    FIRST_PICK + (missing & -missing).bit_length() - 1 if missing else STOP
                )
            if actions[-1] not in self.offered:
                break
            made = self.take(actions[-1])
        if made != move:
            cause = "from the move under way" if self._picks else "with picks=False"
            raise IllegalMoveError(f"no actions lead to {move} {cause}; pass the Move to step")
        return actions
