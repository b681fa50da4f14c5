"""The doors from Python into the compiled rules, for one game at a time.

Each takes the game's state as an array of one record, which Numba receives much faster than the
record itself.
"""

from typing import NamedTuple

from casino_env.jit import entry, scratch
from casino_env.rules.cards import Cards
from casino_env.rules.groups import can_group
from casino_env.rules.hidden import conceal, sample_hidden
from casino_env.rules.holding import can_stage, held_values, owed_builds
from casino_env.rules.journal import Journal, play_move, start_match
from casino_env.rules.legality import is_legal
from casino_env.rules.listing import list_moves
from casino_env.rules.rng import derive_seed
from casino_env.rules.scoring import is_winner
from casino_env.rules.state import Array, States, copy_records

_SAMPLING = -3  # the branch of a seed that places unseen cards; see rules.play for the others


class Core(NamedTuple):
    """A game as compiled code sees it. Its layout may change from release to release."""

    states: States
    journal: Journal

    def copy(self) -> "Core":
        return Core(copy_records(self.states), copy_records(self.journal))


@entry
def start(states: States, journal: Journal, seed: int) -> None:
    start_match(states[0], journal, seed)


@entry
def play_if_legal(states: States, journal: Journal, opening: int, table: Cards) -> bool:
    legal = is_legal(states[0], opening, table)
    if legal:
        play_move(states[0], journal, opening, table)
    return legal


@entry
def allows(states: States, opening: int, table: Cards) -> bool:
    return is_legal(states[0], opening, table)


@entry
def moves(states: States, openings: Array, tables: Array) -> int:
    return list_moves(states[0], openings, tables)


@entry
def has_won(states: States, seat: int) -> bool:
    return is_winner(states[0], seat)


@entry
def hide_from(states: States, seat: int) -> None:
    conceal(states[0], seat)


@entry
def guess_for(states: States, journal: Journal, seat: int, seed: int) -> None:
    stream = scratch(1)
    stream[0] = derive_seed(seed, _SAMPLING)
    sample_hidden(states[0], journal[states[0].page], seat, stream)
    states[0].seed = seed


@entry
def falls_into_groups(cards: Cards, value: int) -> bool:
    """For cards of which none has more pips than `value`."""
    return can_group(cards, 0, value)


@entry
def backing(states: States, hand: Cards, value: int) -> tuple[bool, bool]:
    """Whether `hand` holds `value`, and whether it could stage a build of it."""
    return held_values(states[0], hand) >> value & 1 == 1, can_stage(states[0], hand, value)


@entry
def owed_by_mover(states: States, hand: Cards) -> Cards:
    """The builds that the mover must use in a move that leaves `hand`."""
    return owed_builds(states[0], held_values(states[0], hand))
