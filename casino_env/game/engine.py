"""The calls from Python into the compiled rules, for one game at a time.

Each takes the game's state as an array of one record, which Numba receives much faster than the
record itself. A move is given as the engine names it: an opening, which is the action id of a hand
card and what it does, and the set of table cards that it uses.
"""

from typing import NamedTuple

import numpy as np

from casino_env._jit import atomic_entry, scratch
from casino_env.arrays import IntArray
from casino_env.rules.cards import Cards
from casino_env.rules.groups import can_group
from casino_env.rules.hidden import allows_move, conceal, first_draw, sample_hidden
from casino_env.rules.legality import can_stage, held_values, is_legal, list_moves, owed_builds
from casino_env.rules.options import MIN_PLAYERS, Rules, deck_of
from casino_env.rules.play import (
    ROUND_HISTORY,
    Journal,
    is_winner,
    open_round,
    play_move,
    points_by_source,
    shuffle_deck,
    start_match,
    start_round_history,
)
from casino_env.rules.rng import derive_seed
from casino_env.rules.state import States, blank_states, copy_records

# Determinizations use the branches of `derive_seed` from here down. rules/play.py has the others.
_SAMPLING_BRANCH = -3


class Core(NamedTuple):
    """A game as compiled code sees it. Its layout may change from release to release."""

    states: States
    """[1] The position, with every card."""
    journal: Journal
    """[rounds] The public history of each round, with room for one more."""

    @staticmethod
    def without_history(states: States) -> "Core":
        """Return a core that has these states [1], which are not copied, and an empty journal."""
        return Core(states, np.zeros(2, ROUND_HISTORY))

    def copy(self) -> "Core":
        """Return a copy that shares no memory with this one."""
        return Core(copy_records(self.states), copy_records(self.journal))


# Starting a game


@atomic_entry
def start_from_seed(states: States, journal: Journal, seed: int) -> None:
    """Cut for the dealer, and deal the first round."""
    start_match(states[0], journal, seed)


@atomic_entry
def start_from_position(states: States, journal: Journal) -> None:
    """Start the history of a game that was set up, which may be one that has ended."""
    start_round_history(states[0], journal)
    if states[0].over:
        for seat in range(states[0].players):
            for source, points in enumerate(points_by_source(states[0], seat)):
                journal[0].points[seat, source] = points


@atomic_entry
def deal_again(states: States, journal: Journal) -> None:
    """Open the round anew, after a change to the deck or the dealer."""
    open_round(states[0])
    start_round_history(states[0], journal)


def shuffled_deck(rules: Rules, seed: int, rounds_played: int) -> list[int]:
    """Return the cards in play, from the top, as `seed` shuffles them for round `rounds_played`.

    Rounds count from 0. Any cards that stay undealt come last.
    """
    states = blank_states(1, rules, MIN_PLAYERS, single_round=False)
    states["rules"]["deals"] = 0
    states["seed"] = seed
    states["rounds_played"] = rounds_played
    _shuffle(states)
    return [card for card in states["deck"].tobytes() if deck_of(rules) >> card & 1]


@atomic_entry
def _shuffle(states: States) -> None:
    shuffle_deck(states[0])


# Playing


@atomic_entry
def play_if_legal(states: States, journal: Journal, opening: int, table: Cards) -> bool:
    """Make a move if it is legal, and return whether it was."""
    legal = is_legal(states[0], opening, table)
    if legal:
        play_move(states[0], journal, opening, table)
    return legal


@atomic_entry
def allows(states: States, opening: int, table: Cards) -> bool:
    """Return whether a move is legal for the seat to move."""
    return is_legal(states[0], opening, table)


@atomic_entry
def moves(states: States, openings: IntArray, tables: IntArray) -> int:
    """Write the legal moves into two arrays [room], and return their number or TOO_MANY."""
    return list_moves(states[0], openings, tables)


@atomic_entry
def has_won(states: States, seat: int) -> bool:
    """Return whether the game is over, and `seat` is on the winning side."""
    return is_winner(states[0], seat)


@atomic_entry
def falls_into_groups(cards: Cards, value: int) -> bool:
    """Return whether cards, none of which is above `value`, split into groups of that sum."""
    return can_group(cards, 0, value)


@atomic_entry
def holds_or_can_stage(states: States, hand: Cards, value: int) -> tuple[bool, bool]:
    """Return whether `hand` holds `value`, and whether it could stage a build of that value."""
    return held_values(states[0], hand) >> value & 1 == 1, can_stage(states[0], hand, value)


@atomic_entry
def owed_by_mover(states: States, hand: Cards) -> Cards:
    """Return the cards of the builds that the mover must use in a move that leaves `hand`."""
    return owed_builds(states[0], held_values(states[0], hand))


# Hidden cards


@atomic_entry
def hide_from(states: States, journal: Journal, seat: int) -> None:
    """Wipe from the state all that `seat` can't know: the unseen cards' places, and the seed."""
    conceal(states[0], journal[states[0].page], seat)


@atomic_entry
def determinize(states: States, journal: Journal, seat: int, seed: int, attempt: int) -> None:
    """Sample places for the cards that `seat` can't see, and make `seed` the game's seed.

    Each `attempt` gives another independent sample from the same seed.
    """
    stream = scratch(1)
    stream[0] = derive_seed(seed, _SAMPLING_BRANCH - attempt)
    sample_hidden(states[0], journal[states[0].page], seat, stream)
    states[0].seed = seed


@atomic_entry
def could_keep(states: States, journal: Journal, round_index: int, move: int, hand: Cards) -> bool:
    """Return whether a move in the history was legal for a player whom it left with `hand`."""
    return allows_move(states[0], journal[round_index].moves[move], hand)


def drawn_cards(core: Core) -> bytes:
    """Return the card drawn after each move of this round. A view has 0 for other seats' cards."""
    return bytes(core.states["deck"][0, _first_draw(*core) : core.states["dealt"].item()])


@atomic_entry
def _first_draw(states: States, journal: Journal) -> int:
    return first_draw(states[0], journal[states[0].page])
