"""The record that holds one game, and small questions about it."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import kernel
from casino_env.arrays import Array
from casino_env.rules.cards import DECK_SIZE, Card, Cards, count, has, spell, total_pips
from casino_env.rules.options import DUTIES, MAX_PLAYERS, OPTIONS, Rules, deck_of

# Records and arrays of them, whose fields only Numba can check.
State: TypeAlias = Any
States: TypeAlias = Any

NOBODY = -1
MAX_BUILDS = DECK_SIZE // 2

RULES = np.dtype([(name, np.int64 if name == "deck" else np.int16) for name in OPTIONS], align=True)
BUILD = np.dtype([("cards", np.int64), ("value", np.int64), ("owner", np.int64)], align=True)
STATE = np.dtype(
    [
        ("rules", RULES),
        ("single_round", np.bool_),
        ("over", np.bool_),
        ("players", np.int64),
        ("turn", np.int64),
        ("dealer", np.int64),
        ("last_capturer", np.int64),
        ("loose", np.int64),
        ("built", np.int64),  # every card that lies in a build
        ("hands", np.int64, MAX_PLAYERS),
        ("piles", np.int64, MAX_PLAYERS),
        ("played", np.int64, MAX_PLAYERS),  # by each seat, in this deal
        ("played_last", np.int64),  # the latest of each seat's played cards
        ("sweeps", np.int64, MAX_PLAYERS),
        ("scores", np.int64, MAX_PLAYERS),  # partners both hold the pooled score
        ("rounds_played", np.int64),
        ("page", np.int64),  # where the round in play stands in the game's journal
        ("seed", np.int64),
        ("dealt", np.int64),  # the stock is deck[dealt:]; cards not in play count as dealt
        ("deck", np.int8, DECK_SIZE),
        ("build_count", np.int64),
        ("builds", BUILD, MAX_BUILDS),
    ],
    align=True,
)


@lru_cache(maxsize=64)
def _blank(rules: Rules, players: int, single_round: bool) -> Array:
    blank = np.zeros(1, STATE)
    options = asdict(rules) | {"duty": DUTIES.index(rules.duty), "deck": deck_of(rules)}
    blank["rules"] = tuple(options.values())
    blank["players"] = players
    blank["single_round"] = single_round
    blank["last_capturer"] = NOBODY
    return blank


def blank_states(games: int, rules: Rules, players: int, single_round: bool) -> Array:
    """States that know their rules and have no cards yet."""
    return _blank(rules, players, single_round).repeat(games)


def copy_records(records: Array) -> Array:
    """A copy made as bytes, which NumPy does far faster than field by field."""
    return np.frombuffer(bytearray(records.tobytes()), records.dtype).reshape(records.shape)


def pick_records(records: Array, rows: Array) -> Array:
    """`records[rows]`, taken as bytes, which NumPy does far faster than field by field."""
    return records.view((np.void, records.itemsize))[rows].view(records.dtype)


def rules_of(states: States) -> Rules:
    """The rules of one state."""
    numbers = dict(zip(OPTIONS, states["rules"].item(), strict=True))
    typed = {name: type(getattr(Rules, name))(number) for name, number in numbers.items()}
    typed |= {"duty": DUTIES[numbers["duty"]], "deck": spell(numbers["deck"])}
    return Rules(**typed)


@kernel
def table_cards(state: State) -> Cards:
    cards: Cards = state.loose | state.built
    return cards


@kernel
def stock_size(state: State) -> int:
    return int(DECK_SIZE - state.dealt)


@kernel
def unseen_cards(state: State, seat: int) -> Cards:
    """The stock and the other hands, worked out from what `seat` can see."""
    seen: Cards = state.hands[seat] | table_cards(state)
    for owner in range(state.players):
        seen |= state.piles[owner]
    return int(state.rules.deck & ~seen)


@kernel
def cards_in_hands(state: State) -> int:
    held = 0
    for seat in range(state.players):
        held += count(state.hands[seat])
    return held


@kernel
def moves_made(state: State) -> int:
    """In this round, with any that came before the position that the game began from."""
    to_come = stock_size(state) + cards_in_hands(state)
    return int(count(state.rules.deck) - state.rules.table_size - to_come)


@kernel
def is_multiple(build: Any) -> bool:
    return bool(total_pips(build.cards) != build.value)


@kernel
def item_at(state: State, card: Card) -> Cards:
    """The table item that `card` belongs to: its build, or itself alone."""
    if has(state.built, card):
        for index in range(state.build_count):
            if has(state.builds[index].cards, card):
                return int(state.builds[index].cards)
    return 1 << card


@kernel
def seat_after(state: State, seat: int, turns: int) -> int:
    """Who plays `turns` turns after `seat`, for fewer turns than there are players."""
    players: int = state.players
    later = seat + (players - turns if state.rules.counterclockwise else turns)
    return later - players if later >= players else later


@kernel
def turns_between(state: State, seat: int, later: int) -> int:
    """How many turns after `seat` the `later` one plays: the inverse of `seat_after`."""
    turns = seat - later if state.rules.counterclockwise else later - seat
    return turns + int(state.players) if turns < 0 else turns


@kernel
def side_count(state: State) -> int:
    """Side s is led by seat s, so the first seats stand for the sides."""
    return 2 if state.rules.partnerships else int(state.players)


@kernel
def side_of(state: State, seat: int) -> int:
    return seat & 1 if state.rules.partnerships else seat


def swap_seats(states: States) -> States:
    """Copies of two-player states, in which the players have changed seats."""
    swapped = copy_records(states)
    for field in ("hands", "piles", "played", "sweeps", "scores"):
        swapped[field][:, :2] = states[field][:, 1::-1]
    swapped["turn"] ^= 1
    swapped["dealer"] ^= 1
    swapped["last_capturer"] ^= states["last_capturer"] != NOBODY
    swapped["builds"]["owner"] ^= 1
    return swapped
