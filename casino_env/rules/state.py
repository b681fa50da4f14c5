"""The state of one game as a NumPy record, and the small questions that kernels ask of it.

Hands, piles and the table are sets of cards, as `cards.py` defines them. A state carries its own
rules, so a kernel reads an option as `state.rules.NAME`.
"""

from dataclasses import asdict
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import kernel
from casino_env.arrays import AnyArray, RecordArray
from casino_env.rules.cards import DECK_SIZE, Card, Cards, count, has, spell, total_pips
from casino_env.rules.options import CHOICES, MAX_PLAYERS, OPTIONS, Rules, deck_of

State: TypeAlias = Any
"""One STATE record. Only Numba can check the names of its fields."""
States: TypeAlias = RecordArray
"""An array of STATE records, `[games]`. A single game is an array of one."""

NOBODY = -1
MAX_BUILDS = DECK_SIZE // 2

# The fields of `Rules` as numbers: a choice is its index, and the deck is a set of cards.
RULES = np.dtype([(name, np.int64 if name == "deck" else np.int16) for name in OPTIONS], align=True)
BUILD = np.dtype([("cards", np.int64), ("value", np.int64), ("owner", np.int64)], align=True)
STATE = np.dtype(
    [
        ("rules", RULES),
        ("single_round", np.bool_),  # whether the episode is one round, and not a match
        ("over", np.bool_),
        ("players", np.int64),
        ("turn", np.int64),  # the seat to move
        ("dealer", np.int64),
        ("last_capturer", np.int64),  # or NOBODY
        ("loose", np.int64),  # the table cards that lie in no build
        ("built", np.int64),  # every card that lies in a build
        ("hands", np.int64, MAX_PLAYERS),
        ("piles", np.int64, MAX_PLAYERS),
        ("played", np.int64, MAX_PLAYERS),  # by each seat, in this deal
        ("played_last", np.int64),  # the latest of each seat's played cards
        ("sweeps", np.int64, MAX_PLAYERS),
        ("scores", np.int64, MAX_PLAYERS),  # partners both hold the pooled score
        ("rounds_played", np.int64),
        ("page", np.int64),  # which record of the game's `play.Journal` is the round in play
        ("seed", np.int64),
        ("dealt", np.int64),  # the stock is deck[dealt:]; cards that are never dealt count too
        ("deck", np.int8, DECK_SIZE),  # the undealt cards, those not in play, and then the others
        ("build_count", np.int64),
        ("builds", BUILD, MAX_BUILDS),  # the first `build_count` are on the table
    ],
    align=True,
)


@lru_cache(maxsize=64)
def _blank(rules: Rules, players: int, single_round: bool) -> States:
    blank = np.zeros(1, STATE)
    options = asdict(rules) | {"deck": deck_of(rules)}
    options |= {name: choices.index(options[name]) for name, choices in CHOICES.items()}
    blank["rules"] = tuple(options.values())
    blank["players"] = players
    blank["single_round"] = single_round
    blank["last_capturer"] = NOBODY
    return blank


def blank_states(games: int, rules: Rules, players: int, single_round: bool) -> States:
    """Return states `[games]` that have their rules and no cards yet."""
    return _blank(rules, players, single_round).repeat(games)


def copy_records(records: RecordArray) -> RecordArray:
    """Return a copy of `records`, made as bytes: NumPy is far slower field by field."""
    return np.frombuffer(bytearray(records.tobytes()), records.dtype).reshape(records.shape)


def pick_records(records: RecordArray, rows: AnyArray) -> RecordArray:
    """Return `records[rows]`, taken as bytes: NumPy is far slower field by field."""
    return records.view((np.void, records.itemsize))[rows].view(records.dtype)


def rules_of(states: States) -> Rules:
    """Return the `Rules` of an array that holds one state."""
    numbers = dict(zip(OPTIONS, states["rules"].item(), strict=True))
    typed = {name: type(getattr(Rules, name))(number) for name, number in numbers.items()}
    typed |= {name: choices[numbers[name]] for name, choices in CHOICES.items()}
    typed["deck"] = spell(numbers["deck"])
    return Rules(**typed)


def swap_seats(states: States) -> States:
    """Return copies of two-player states `[games]`, in which the players have changed seats."""
    swapped = copy_records(states)
    for field in ("hands", "piles", "played", "sweeps", "scores"):
        swapped[field][:, :2] = states[field][:, 1::-1]
    swapped["turn"] ^= 1
    swapped["dealer"] ^= 1
    swapped["last_capturer"] ^= states["last_capturer"] != NOBODY
    swapped["builds"]["owner"] ^= 1
    return swapped


@kernel
def table_cards(state: State) -> Cards:
    """Return every card on the table, loose or in a build."""
    cards: Cards = state.loose | state.built
    return cards


@kernel
def stock_size(state: State) -> int:
    """Return the number of cards that are still to be dealt."""
    return int(DECK_SIZE - state.dealt)


@kernel
def round_length(state: State) -> int:
    """Return the number of moves in a whole round, as `moves_per_round` does."""
    rules = state.rules
    if rules.deals:
        return int(rules.deals * rules.hand_size * state.players)
    return int(count(rules.deck) - rules.table_size)


@kernel
def undealt_count(state: State) -> int:
    """Return how many of the cards in play are never dealt, as `undealt_per_round` does."""
    return int(count(state.rules.deck) - state.rules.table_size - round_length(state))


@kernel
def undealt_cards(state: State) -> Cards:
    """Return the cards in play that are never dealt. They are hidden, like the stock."""
    cards = 0
    for depth in range(undealt_count(state)):
        cards |= 1 << state.deck[depth]
    return cards


@kernel
def unseen_cards(state: State, seat: int) -> Cards:
    """Return the cards that `seat` can't see: the other hands, the stock and any undealt cards."""
    seen: Cards = state.hands[seat] | table_cards(state)
    for owner in range(state.players):
        seen |= state.piles[owner]
    return int(state.rules.deck & ~seen)


@kernel
def most_at_stake(state: State, seat: int, kind: Cards) -> int:
    """Return the most cards of a `kind` that this round can deal, as far as `seat` knows."""
    in_deck = count(state.rules.deck & kind)
    if not state.rules.deals:
        return in_deck
    return in_deck - max(0, undealt_count(state) - count(unseen_cards(state, seat) & ~kind))


@kernel
def cards_in_hands(state: State) -> int:
    """Return the number of cards that all the players hold together."""
    held = 0
    for seat in range(state.players):
        held += count(state.hands[seat])
    return held


@kernel
def moves_made(state: State) -> int:
    """Return the number of moves in this round, including any before a set-up position."""
    return round_length(state) - stock_size(state) - cards_in_hands(state)


@kernel
def is_multiple(build: Any) -> bool:
    """Return whether a BUILD record is several groups of its value, and not a single one."""
    return bool(total_pips(build.cards) != build.value)


@kernel
def item_at(state: State, card: Card) -> Cards:
    """Return the *item* that a table card belongs to: its whole build, or else the card alone."""
    if has(state.built, card):
        for index in range(state.build_count):
            if has(state.builds[index].cards, card):
                return int(state.builds[index].cards)
    return 1 << card


@kernel
def seat_after(state: State, seat: int, turns: int) -> int:
    """Return the seat that plays `turns` turns after `seat`, for `turns` below the players."""
    players: int = state.players
    later = seat + (players - turns if state.rules.counterclockwise else turns)
    return later - players if later >= players else later


@kernel
def turns_between(state: State, seat: int, later: int) -> int:
    """Return how many turns after `seat` the seat `later` plays: the inverse of `seat_after`."""
    turns = seat - later if state.rules.counterclockwise else later - seat
    return turns + int(state.players) if turns < 0 else turns


@kernel
def side_count(state: State) -> int:
    """Return the number of sides, as `Rules.sides` does. Side `s` is the one that has seat `s`."""
    return 2 if state.rules.partnerships else int(state.players)


@kernel
def side_of(state: State, seat: int) -> int:
    """Return the side that `seat` plays for."""
    return seat & 1 if state.rules.partnerships else seat
