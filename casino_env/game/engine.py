"""The doors from Python into the compiled rules, for one game at a time.

Each takes the game's state as an array of one record, which Numba receives much faster than the
record itself.
"""

from typing import NamedTuple

from casino_env._jit import atomic_entry, scratch
from casino_env.arrays import Array
from casino_env.rules.cards import Cards
from casino_env.rules.groups import can_group
from casino_env.rules.hidden import allows_move, conceal, first_draw, sample_hidden
from casino_env.rules.legality import can_stage, held_values, is_legal, list_moves, owed_builds
from casino_env.rules.options import MIN_PLAYERS, Rules, deck_of
from casino_env.rules.play import (
    Journal,
    is_winner,
    open_round,
    play_move,
    points_by_source,
    shuffle_deck,
    start_match,
    start_page,
)
from casino_env.rules.rng import derive_seed
from casino_env.rules.state import States, blank_states, copy_records

_SAMPLING = -3  # branches of a seed from here down place unseen cards; rules.play has the others


class Core(NamedTuple):
    """A game as compiled code sees it. Its layout may change from release to release."""

    states: States
    journal: Journal

    def copy(self) -> "Core":
        return Core(copy_records(self.states), copy_records(self.journal))


@atomic_entry
def start(states: States, journal: Journal, seed: int) -> None:
    start_match(states[0], journal, seed)


@atomic_entry
def begin_here(states: States, journal: Journal) -> None:
    """Start the journal of a game that was set up, which may be one that has ended."""
    start_page(states[0], journal)
    for seat in range(states[0].players if states[0].over else 0):
        for source, points in enumerate(points_by_source(states[0], seat)):
            journal[0].points[seat, source] = points


@atomic_entry
def deal_again(states: States, journal: Journal) -> None:
    """Open the round anew, after a change to the deck or the dealer."""
    open_round(states[0])
    start_page(states[0], journal)


@atomic_entry
def _shuffle(states: States) -> None:
    shuffle_deck(states[0])


def shuffled_deck(rules: Rules, seed: int, rounds_played: int) -> list[int]:
    """The cards in play, from the top."""
    states = blank_states(1, rules, MIN_PLAYERS, single_round=False)
    states["seed"], states["rounds_played"] = seed, rounds_played
    _shuffle(states)
    return [card for card in states["deck"].tobytes() if deck_of(rules) >> card & 1]


@atomic_entry
def play_if_legal(states: States, journal: Journal, opening: int, table: Cards) -> bool:
    legal = is_legal(states[0], opening, table)
    if legal:
        play_move(states[0], journal, opening, table)
    return legal


@atomic_entry
def allows(states: States, opening: int, table: Cards) -> bool:
    return is_legal(states[0], opening, table)


@atomic_entry
def moves(states: States, openings: Array, tables: Array) -> int:
    return list_moves(states[0], openings, tables)


@atomic_entry
def has_won(states: States, seat: int) -> bool:
    return is_winner(states[0], seat)


@atomic_entry
def hide_from(states: States, journal: Journal, seat: int) -> None:
    conceal(states[0], journal[states[0].page], seat)


@atomic_entry
def _first_draw(states: States, journal: Journal) -> int:
    return first_draw(states[0], journal[states[0].page])


def drawn_cards(core: Core) -> bytes:
    """The card drawn after each move of the round in play. A view has 0 for those of others."""
    return bytes(core.states["deck"][0, _first_draw(*core) : core.states["dealt"].item()])


@atomic_entry
def guess_for(states: States, journal: Journal, seat: int, seed: int, attempt: int) -> None:
    stream = scratch(1)
    stream[0] = derive_seed(seed, _SAMPLING - attempt)
    sample_hidden(states[0], journal[states[0].page], seat, stream)
    states[0].seed = seed


@atomic_entry
def could_keep(states: States, journal: Journal, page: int, move: int, hand: Cards) -> bool:
    """Whether a move in the journal was legal for a player whom it left with `hand`."""
    return allows_move(states[0], journal[page].moves[move], hand)


@atomic_entry
def falls_into_groups(cards: Cards, value: int) -> bool:
    """For cards of which none has more pips than `value`."""
    return can_group(cards, 0, value)


@atomic_entry
def backing(states: States, hand: Cards, value: int) -> tuple[bool, bool]:
    """Whether `hand` holds `value`, and whether it could stage a build of it."""
    return held_values(states[0], hand) >> value & 1 == 1, can_stage(states[0], hand, value)


@atomic_entry
def owed_by_mover(states: States, hand: Cards) -> Cards:
    """The builds that the mover must use in a move that leaves `hand`."""
    return owed_builds(states[0], held_values(states[0], hand))
