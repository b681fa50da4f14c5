"""Working back from a game to the cards that were dealt, and then playing it again.

The journal holds only what is public, but every card that was played had been dealt.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import Move, decode_move
from casino_env.game.schedule import order_of_play
from casino_env.game.setup import duty_fault
from casino_env.game.situation import Origin, Situation
from casino_env.jit import entry
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Card, Cards
from casino_env.rules.journal import PAGE, with_room
from casino_env.rules.options import deck_of, moves_per_round
from casino_env.rules.play import apply_move, open_round
from casino_env.rules.state import (
    STATE,
    Array,
    States,
    blank_states,
    copy_records,
    rules_of,
)


class _Dealt(NamedTuple):
    """What one seat got in a round."""

    first_hand: Cards
    later: list[Card]


class _Round:
    """One page of a game's journal, read backwards."""

    def __init__(self, game: Situation, page: int) -> None:
        state, record = game.core.states[0], game.core.journal[page]
        self._game, self._page, self._current = game, page, page == state["page"]
        self._start = game.origin.start if page == 0 else None
        self._moves = record["moves"][: record["move_count"]]
        self._order = order_of_play(game.rules, game.players, int(record["dealer"]))
        self._stock = state["deck"][state["dealt"] :].tolist() if self._current else []
        self._hand_size = game.rules.hand_size
        first_stock = moves_per_round(game.rules) - self._hand_size * game.players
        if self._start is not None:
            first_stock = DECK_SIZE - self._start["dealt"].item()
        self._taken = first_stock - len(self._stock)
        # The true deck, unless the game was sampled: then this only settles what the moves don't.
        number = game.rounds_played - game.over - int(state["page"]) + page
        seed = int(state["seed"])
        likely = game.origin.decks.get(page) or engine.shuffled_deck(game.rules, seed, number)
        self._depth = {card: index for index, card in enumerate(likely)}

    def _as_dealt(self, cards: Cards) -> list[Card]:
        members = [card for card in range(DECK_SIZE) if cards >> card & 1]
        return sorted(members, key=lambda card: self._depth.get(card, -1))

    def seats(self) -> list[_Dealt] | None:
        """What each seat got, or None if that contradicts the position that the game began from."""
        seats = [self._dealt_to(seat) for seat in range(self._game.players)]
        return None if None in seats else [dealt for dealt in seats if dealt]

    def _dealt_to(self, seat: int) -> _Dealt | None:
        hand = int(self._game.core.states["hands"][0, seat]) if self._current else 0
        indices = np.flatnonzero(self._moves["seat"] == seat).tolist()
        if self._game.rules.draw:
            return self._undraw(seat, hand, indices, set())
        cards = [card_of(self._moves["opening"][index]) for index in indices]
        cards += self._as_dealt(hand)
        first = len(cards) - self._taken // self._game.players
        first_hand = sum(1 << card for card in cards[:first])
        deals = [
            cards[at : at + self._hand_size] for at in range(first, len(cards), self._hand_size)
        ]
        later = [card for deal in deals for card in self._as_dealt(sum(1 << one for one in deal))]
        return _Dealt(first_hand, later) if self._could_start(seat, first_hand) else None

    def _undraw(
        self, seat: int, hand: Cards, indices: list[int], dead_ends: set[tuple[int, Cards]]
    ) -> _Dealt | None:
        """A depth-first search for draws that allow the moves at `indices` and leave `hand`."""
        if not indices:
            return _Dealt(hand, []) if self._could_start(seat, hand) else None
        *earlier, index = indices
        if (index, hand) in dead_ends:
            return None
        played = 1 << card_of(self._moves["opening"][index])
        latest_first = [[card] for card in reversed(self._as_dealt(hand))]
        for drawn in latest_first if index < self._taken else [[]]:
            kept = hand - sum(1 << card for card in drawn)
            if engine.could_keep(*self._game.core, self._page, index, kept) and (
                before := self._undraw(seat, kept | played, earlier, dead_ends)
            ):
                return _Dealt(before.first_hand, before.later + drawn)
        dead_ends.add((index, hand))
        return None

    def _could_start(self, seat: int, hand: Cards) -> bool:
        if self._start is None:
            return True
        states = copy_records(self._start)
        states["hands"][0, seat] = hand
        return not duty_fault(Situation(self._game.rules, Core(states, None)), [seat])

    def deal(self, state: Any) -> None:
        """Put this round's deck and first hands into `state`."""
        seats = self.seats()
        assert seats, "every game has deals that fit its moves"
        if self._game.rules.draw:
            takers = self._moves["seat"][: self._taken].tolist()
        else:
            deals = self._taken // (self._hand_size * self._game.players)
            takers = [seat for seat in self._order for _ in range(self._hand_size)] * deals
        stock = [seats[seat].later.pop(0) for seat in takers] + self._stock
        held = [card for seat in self._order for card in self._as_dealt(seats[seat].first_hand)]
        others = sorted({*range(DECK_SIZE)} - {*held, *stock})
        table = [card for card in others if deck_of(self._game.rules) >> card & 1]
        state["deck"] = [card for card in others if card not in table] + held + table + stock
        state["hands"][: len(seats)] = [dealt.first_hand for dealt in seats]

    def moves(self) -> Iterator[tuple[int, Cards]]:
        return zip(self._moves["opening"].tolist(), self._moves["table"].tolist(), strict=True)


def fits_its_start(game: Situation) -> bool:
    """Whether these hands back the builds of the position that the game began from, if any."""
    start = game.origin.start
    if start is None or not start["built"].item() or game.core.states["page"].item():
        return True
    return _Round(game, 0).seats() is not None


def retrace(game: Situation) -> Iterator[tuple[Situation, Move | None]]:
    """One changing situation, before each move of `game` and with that move, and at the end."""
    start, decks = game.origin.start, dict[int, bytes]()
    blank = blank_states(1, game.rules, game.players, game.episode == "round")
    states = blank if start is None else copy_records(start)
    states["seed"], states["dealer"] = game.core.states["seed"], game.core.journal["dealer"][0]
    again = Situation(game.rules, Core(states, np.zeros(2, PAGE)))
    for page in range(game.core.states["page"].item() + 1):
        again.core = Core(states, with_room(again.core.journal, page))
        played = _Round(game, page)
        played.deal(states[0])
        (engine.deal_again if page or start is None else engine.begin_here)(*again.core)
        decks = decks | {page: states["deck"].tobytes()}
        again.origin = Origin(start, decks)
        for opening, table in played.moves():
            yield again, decode_move(opening, table)
            engine.play_if_legal(*again.core, opening, table)
    yield again, None


def positions_of_round(states: States, pages: Array) -> States:
    """The state before each move of the round in play, for one state and its page of the journal.

    There are none under `draw`, where the moves don't tell what a hand held when, or for a round
    that began from a position.
    """
    rules, moves = rules_of(states), pages["move_count"].item()
    held = sum(hand.bit_count() for hand in states["hands"][0].tolist())
    stock = DECK_SIZE - states["dealt"].item()
    if rules.draw or moves != moves_per_round(rules) - stock - held:
        return np.empty(0, STATE)
    start, positions = copy_records(states), np.empty(moves + 1, STATE)
    start["page"] = 0
    _Round(Situation(rules, Core(start, pages)), 0).deal(start[0])
    _play_again(start, pages, positions)
    return positions[:moves]


@entry
def _play_again(start: States, pages: Array, positions: States) -> None:
    positions[0] = start[0]
    open_round(positions[0])
    for index in range(pages[0].move_count):
        positions[index + 1] = positions[index]
        move = pages[0].moves[index]
        apply_move(positions[index + 1], move.opening, move.table)
