"""Working back from a game to the cards that were dealt, and then playing it again.

A game's history holds only what is public: the moves, and not the deals. But every card that a seat
played or still holds had been dealt to it, so the deals can be worked out. Records and replays are
made in this way, even for a sampled game that was never dealt.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from casino_env._jit import entry
from casino_env.arrays import RecordArray
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import duty_fault
from casino_env.game.move import Move, decode_move
from casino_env.game.situation import Origin, Situation, order_of_play
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Card, Cards, set_of
from casino_env.rules.options import deck_of
from casino_env.rules.play import apply_move, extended_journals, open_round
from casino_env.rules.state import STATE, State, States, blank_states, copy_records, rules_of


def retrace(game: Situation) -> Iterator[tuple[Situation, Move | None]]:
    """Yield the situation before each move of a game with that move, and at the end with None.

    The same object is yielded each time and then changed, so copy whatever must last.
    """
    start = game.origin.start
    if start is None:
        states = blank_states(1, game.rules, game.players, game.episode == "round")
    else:
        states = copy_records(start)
    states["seed"] = game.core.states["seed"]
    states["dealer"] = game.core.journal["dealer"][0]
    again = Situation(game.rules, Core.without_history(states))
    for index in range(game.core.states["page"].item() + 1):
        again.core = Core(states, extended_journals(again.core.journal, index))
        retraced = _RetracedRound(game, index)
        retraced.deal(states[0])
        if index == 0 and start is not None:
            engine.start_from_position(*again.core)
        else:
            engine.deal_again(*again.core)
        again.origin = Origin(start, {**again.origin.decks, index: states["deck"].tobytes()})
        for opening, table in retraced.moves():
            yield again, decode_move(opening, table)
            engine.play_if_legal(*again.core, opening, table)
    yield again, None


def fits_first_position(game: Situation) -> bool:
    """Return whether a sampled game's hands could have met the duties of its first position."""
    start = game.origin.start
    if start is None or not start["built"].item() or game.core.states["page"].item():
        return True
    return _RetracedRound(game, 0).dealt_by_seat() is not None


def positions_of_round(states: States, histories: RecordArray) -> States:
    """Return the state before each move of the round in play.

    Args:
        states: [1] The present state.
        histories: [1] The history of its round.

    Returns:
        [moves] The states. There are none under `draw`, where the moves don't tell what a hand
        held when, or for a round that began from a position.
    """
    rules = rules_of(states)
    moves = histories["move_count"].item()
    held = sum(hand.bit_count() for hand in states["hands"][0].tolist())
    stock = DECK_SIZE - states["dealt"].item()
    if rules.draw or moves != rules.moves_per_round(states["players"].item()) - stock - held:
        return np.empty(0, STATE)
    start = copy_records(states)
    start["page"] = 0
    _RetracedRound(Situation(rules, Core(start, histories)), 0).deal(start[0])
    positions = np.empty(moves + 1, STATE)
    _play_again(start, histories, positions)
    return positions[:moves]


@entry
def _play_again(start: States, histories: RecordArray, positions: States) -> None:
    positions[0] = start[0]
    open_round(positions[0])
    for index in range(histories[0].move_count):
        positions[index + 1] = positions[index]
        move = histories[0].moves[index]
        apply_move(positions[index + 1], move.opening, move.table)


class _Dealt(NamedTuple):
    """The cards that one seat got in a round: its first hand, and the later ones in order."""

    first_hand: Cards
    later: list[Card]


class _RetracedRound:
    """The round at `index` in a game's history, read backwards."""

    def __init__(self, game: Situation, index: int) -> None:
        state, history = game.core.states[0], game.core.journal[index]
        self._game = game
        self._index = index
        self._is_latest = index == state["page"]
        self._start = game.origin.start if index == 0 else None
        self._moves = history["moves"][: history["move_count"]]
        self._opening_table = int(history["opening_table"])
        self._order = order_of_play(game.rules, game.players, int(history["dealer"]))
        self._stock = state["deck"][state["dealt"] :].tolist() if self._is_latest else []
        if self._start is None:
            deal = game.rules.hand_size * game.players
            first_stock = game.rules.moves_per_round(game.players) - deal
        else:
            first_stock = DECK_SIZE - self._start["dealt"].item()
        self._taken_from_stock = first_stock - len(self._stock)
        rounds_before = game.rounds_played - game.over - int(state["page"]) + index
        # This is the true deck unless the game was sampled. It only orders cards where the moves
        # leave their order open.
        likely_deck = game.origin.decks.get(index) or engine.shuffled_deck(
            game.rules, int(state["seed"]), rounds_before
        )
        self._depth = {card: depth for depth, card in enumerate(likely_deck)}

    def moves(self) -> Iterator[tuple[int, Cards]]:
        """Return the opening and the table cards of each move."""
        return zip(self._moves["opening"].tolist(), self._moves["table"].tolist(), strict=True)

    def deal(self, state: State) -> None:
        """Put this round's deck and first hands into `state`."""
        rules, seats = self._game.rules, self.dealt_by_seat()
        assert seats, "every game has deals that fit its moves"
        if rules.draw:
            takers = self._moves["seat"][: self._taken_from_stock].tolist()
        else:
            deals = self._taken_from_stock // (rules.hand_size * self._game.players)
            takers = [seat for seat in self._order for _ in range(rules.hand_size)] * deals
        stock = [seats[seat].later.pop(0) for seat in takers] + self._stock
        held = [card for seat in self._order for card in self._as_dealt(seats[seat].first_hand)]
        others = sorted({*range(DECK_SIZE)} - {*held, *stock})
        # The opening table, and the piles of a first position, are all else that was dealt.
        shown = self._opening_table | (
            0 if self._start is None else int(self._start["piles"].sum())
        )
        table = [card for card in others if shown >> card & 1]
        not_in_play = [card for card in others if not deck_of(rules) >> card & 1]
        undealt = self._as_dealt(set_of(others) & deck_of(rules) & ~shown)
        state["deck"] = undealt + not_in_play + held + table + stock
        state["hands"][: len(seats)] = [dealt.first_hand for dealt in seats]

    def dealt_by_seat(self) -> list[_Dealt] | None:
        """Return what each seat got, or None if that contradicts the game's first position."""
        seats = [self._dealt_to(seat) for seat in range(self._game.players)]
        return None if None in seats else [dealt for dealt in seats if dealt]

    def _dealt_to(self, seat: int) -> _Dealt | None:
        """Return what one seat got: the cards that it played, and then those that it holds."""
        hand = int(self._game.core.states["hands"][0, seat]) if self._is_latest else 0
        own_moves = np.flatnonzero(self._moves["seat"] == seat).tolist()
        if self._game.rules.draw:
            return self._undo_draws(seat, hand, own_moves, set())
        cards = [card_of(self._moves["opening"][move]) for move in own_moves]
        cards += self._as_dealt(hand)
        first_size = len(cards) - self._taken_from_stock // self._game.players
        first_hand = set_of(cards[:first_size])
        size, later = self._game.rules.hand_size, []
        for at in range(first_size, len(cards), size):
            later += self._as_dealt(set_of(cards[at : at + size]))
        return _Dealt(first_hand, later) if self._could_start(seat, first_hand) else None

    def _undo_draws(
        self, seat: int, hand: Cards, own_moves: list[int], dead_ends: set[tuple[int, Cards]]
    ) -> _Dealt | None:
        """Search depth first for draws that allow the moves at these indices and leave `hand`."""
        if not own_moves:
            return _Dealt(hand, []) if self._could_start(seat, hand) else None
        *earlier, move = own_moves
        if (move, hand) in dead_ends:
            return None
        played = 1 << card_of(self._moves["opening"][move])
        # Any card of the hand may be the one drawn after the move, or none once the stock is out.
        latest_first = [[card] for card in reversed(self._as_dealt(hand))]
        for drawn in latest_first if move < self._taken_from_stock else [[]]:
            kept = hand - set_of(drawn)
            if not engine.could_keep(*self._game.core, self._index, move, kept):
                continue
            if before := self._undo_draws(seat, kept | played, earlier, dead_ends):
                return _Dealt(before.first_hand, before.later + drawn)
        dead_ends.add((move, hand))
        return None

    def _could_start(self, seat: int, hand: Cards) -> bool:
        """Return whether a first hand meets the seat's duties in the game's first position."""
        if self._start is None:
            return True
        states = copy_records(self._start)
        states["hands"][0, seat] = hand
        return not duty_fault(Situation(self._game.rules, Core(states, None)), [seat])

    def _as_dealt(self, cards: Cards) -> list[Card]:
        """Return a set's cards in the order in which they lay in the deck."""
        members = [card for card in range(DECK_SIZE) if cards >> card & 1]
        return sorted(members, key=lambda card: self._depth.get(card, -1))
