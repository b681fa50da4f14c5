"""A dealt round that is played action by action, and is cheap to copy."""

import copy
from functools import lru_cache
from itertools import groupby
from math import comb

import numpy as np

from casino_env import Game, Move, Rules, describe
from casino_env.lowlevel import (
    CARD_NAMES,
    FINISH,
    LEDGER,
    MARGIN,
    NO_OPENING,
    TURN,
    WITH_PICKS,
    Array,
    Core,
    Draft,
    Situation,
    copy_records,
    decode_move,
    engine,
    history_of,
    observe_seat,
    spell,
    top_of_deck,
)
from casino_env.lowlevel import aec_kernels as kernels

_spell = lru_cache(maxsize=4096)(spell)


@lru_cache(maxsize=4096)
def _move_line(seat: int, opening: int, table: int) -> str:
    return f"\n{seat}: {decode_move(opening, table)}"


class Round:
    """The rest of the round that `position` is in. Its result is each seat's margin."""

    def __init__(self, position: Situation, deals_by_chance: bool = False) -> None:
        self.rules, page = position.rules, position.core.states["page"].item()
        self.states, self.journal = Core(
            position.core.states, position.core.journal[page : page + 1]
        ).copy()
        self.states["page"], self.states["single_round"] = 0, True
        self.turns, self.ledgers = np.zeros(1, TURN), np.zeros(1, LEDGER)
        kernels.begin(self.states, self.turns, self.ledgers, 0)
        self.mover, self.over = position.turn, False
        self.margins = np.zeros(position.players)
        self._deals_by_chance = deals_by_chance
        self.undealt: tuple[int, ...] = ()
        """For each hand or table just dealt: how many of its cards chance has yet to name."""
        self._last_named = -1
        self._moves = "".join(map(self._line_of, range(self.journal["move_count"].item())))

    @staticmethod
    def dealt(rules: Rules, players: int, dealer: int, deck: bytes | None = None) -> "Round":
        """From a stacked deck. With none, chance names the cards as they are dealt."""
        core = Game(rules, players, seed=0, episode="round").core
        top = top_of_deck(rules)
        core.states["dealer"] = dealer
        if deck is not None:
            core.states["deck"][0, top:] = list(deck)
        engine.deal_again(*core)
        round = Round(Situation(rules, core), deals_by_chance=deck is None)
        round._note_deal(since=top)
        return round

    def __deepcopy__(self, _memo: object = None) -> "Round":
        twin = Round.__new__(Round)
        vars(twin).update(vars(self))
        twin.states, twin.journal = copy_records(self.states), copy_records(self.journal)
        twin.turns, twin.margins = copy_records(self.turns), self.margins.copy()
        twin.ledgers = copy_records(self.ledgers)
        return twin

    def game(self) -> Game:
        return Game.from_core(self.rules, Core(self.states, self.journal).copy())

    def actions(self) -> list[int]:
        """Finish is left out: picks reach its move too, and so each move has just one path."""
        offered = self.turns["legal"][0, : self.turns["legal_count"].item()].tolist()
        return sorted(action for action in offered if action != FINISH)

    def take(self, action: int) -> None:
        arrays = self.states, self.journal, self.turns, self.ledgers
        dealt = self.states["dealt"].item()
        outcome, self.mover = kernels.step(*arrays, action, WITH_PICKS, MARGIN, self.margins)
        if outcome == kernels.REFUSED:
            raise Draft(self.game(), turns=self.turns).refusal(action)
        self.over = outcome == kernels.EVENTFUL
        if self.turns["opening"].item() == NO_OPENING:
            self._moves += self._line_of(self.journal["move_count"].item() - 1)
        self._note_deal(since=dealt)

    def _note_deal(self, since: int) -> None:
        """The engine has dealt stand-ins from that depth of the deck. Note who got how many."""
        if self._deals_by_chance:
            hands = self.states["hands"][0].tolist()
            cards = self.states["deck"][0, since : self.states["dealt"].item()].tolist()
            holders = ([hand >> card & 1 for hand in hands] for card in cards)
            self.undealt = tuple(len(list(run)) for _, run in groupby(holders))

    def next_cards(self) -> list[tuple[int, float]]:
        """With their chances. A hand's cards come in card order, so that it has one path."""
        stock, wanted = self.states["deck"][0, self._next_depth() :].tolist(), self.undealt[0]
        cards = sorted(card for card in stock if card > self._last_named)
        sets = comb(len(cards), wanted)
        return [
            (card, comb(len(cards) - 1 - place, wanted - 1) / sets)
            for place, card in enumerate(cards[: len(cards) - wanted + 1])
        ]

    def name_card(self, card: int) -> None:
        """Let one of `next_cards` change places with the next stand-in."""
        deck, depth = self.states["deck"][0], self._next_depth()
        stand_in = deck.item(depth)
        deck[deck.tolist().index(card)], deck[depth] = stand_in, card
        for sets in (self.states["hands"], self.states["loose"], self.journal["opening_table"]):
            sets ^= ((sets >> card ^ sets >> stand_in) & 1) * (1 << card | 1 << stand_in)
        left, *later = self.undealt
        self.undealt = (left - 1, *later) if left > 1 else tuple(later)
        self._last_named = card if left > 1 else -1
        if not self.undealt:
            kernels.begin(self.states, self.turns, self.ledgers, 0)

    def _next_depth(self) -> int:
        return int(self.states["dealt"].item()) - sum(self.undealt)

    def resampled(self, seat: int, seed: int) -> "Round":
        """A round that `seat` can't tell from this one, drawn as by `View.sample_game`."""
        twin = copy.deepcopy(self)
        engine.guess_for(twin.states, twin.journal, seat, seed, 0)
        if seat != self.mover:
            kernels.begin(twin.states, twin.turns, twin.ledgers, 0)
        return twin

    def observation(self, seat: int) -> Array:
        return observe_seat(self.states, self.turns, seat)["observation"]

    def history(self, seat: int) -> Array:
        return history_of(Core(self.states, self.journal), seat)

    def recollection(self, seat: int) -> str:
        """All that `seat` has seen. Its earlier hands follow from its moves and its draws."""
        cards = self._draws_of(seat) if self.rules.draw else ""
        drawn = f", drew {cards}" if cards else ""
        table = _spell(self.journal["opening_table"].item())
        public = f"dealer {self.states['dealer'].item()}, table {table}{self._moves}"
        private = f"seat {seat} holds {_spell(self._hand(seat)) or 'nothing'}{drawn}"
        return f"{private}\n{public}{self.under_way(seat)}"

    def _draws_of(self, seat: int) -> str:
        cards, moves = engine.drawn_cards(Core(self.states, self.journal)), self.journal["moves"][0]
        draws = zip(cards, moves["seat"].tolist(), strict=False)
        return " ".join(CARD_NAMES[card] for card, drawer in draws if drawer == seat)

    def last_move(self) -> Move:
        last = self.journal["moves"][0, self.journal["move_count"].item() - 1]
        return decode_move(int(last["opening"]), int(last["table"]))

    def under_way(self, seat: int) -> str:
        """A line on the move that `seat` has begun, if any. The others don't see it."""
        opening = self.turns["opening"].item()
        if seat != self.mover or opening == NO_OPENING:
            return ""
        return f"\n{describe(opening)}, picked {_spell(self.turns['picked'].item()) or 'nothing'}"

    def _hand(self, seat: int) -> int:
        hand: int = self.states["hands"].item(seat)
        return hand

    def _line_of(self, index: int) -> str:
        moves = self.journal["moves"]
        return _move_line(*(moves[field].item(index) for field in ("seat", "opening", "table")))
