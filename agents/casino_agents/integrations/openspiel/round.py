"""A dealt round that is played action by action, and is cheap to copy."""

import copy
from functools import lru_cache

import numpy as np

from casino_env import Game, Rules, describe
from casino_env.lowlevel import (
    FINISH,
    LEDGER,
    MARGIN,
    NO_OPENING,
    PAGE,
    TURN,
    WITH_PICKS,
    Array,
    Core,
    Draft,
    Situation,
    blank_states,
    copy_records,
    decode_move,
    engine,
    observe_seat,
    spell,
)
from casino_env.lowlevel import aec_kernels as kernels

_spell = lru_cache(maxsize=4096)(spell)


@lru_cache(maxsize=4096)
def _move_line(seat: int, opening: int, table: int) -> str:
    return f"\n{seat}: {decode_move(opening, table)}"


class Round:
    """The rest of the round that `position` is in. Its result is each seat's margin."""

    def __init__(self, position: Situation) -> None:
        self.rules, page = position.rules, position.core.states["page"].item()
        self.states, self.journal = Core(
            position.core.states, position.core.journal[page : page + 1]
        ).copy()
        self.states["page"], self.states["single_round"] = 0, True
        self.turns, self.ledgers = np.zeros(1, TURN), np.zeros(1, LEDGER)
        kernels.begin(self.states, self.turns, self.ledgers, 0)
        self.mover, self.over = position.turn, False
        self.margins = np.zeros(position.players)
        self._drawn = ("",) * position.players
        record = self.journal[0]
        self._public = f"dealer {position.dealer}, table {spell(int(record['opening_table']))}"
        self._public += "".join(map(self._line_of, range(record["move_count"])))

    @staticmethod
    def dealt(rules: Rules, players: int, dealer: int, deck: bytes) -> "Round":
        core = Core(blank_states(1, rules, players, single_round=True), np.zeros(1, PAGE))
        core.states["dealer"], core.states["deck"] = dealer, list(deck)
        engine.deal_again(*core)
        return Round(Situation(rules, core))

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
        mover, arrays = self.mover, (self.states, self.journal, self.turns, self.ledgers)
        held = self._hand(mover) if self.rules.draw else 0
        outcome, self.mover = kernels.step(*arrays, action, WITH_PICKS, MARGIN, self.margins)
        if outcome == kernels.REFUSED:
            raise Draft(self.game(), turns=self.turns).refusal(action)
        self.over = outcome == kernels.EVENTFUL
        if self.turns["opening"].item() == NO_OPENING:
            self._public += self._line_of(self.journal["move_count"].item() - 1)
        if self.rules.draw and (card := self._hand(mover) & ~held):
            self._drawn = tuple(
                f"{drawn} {_spell(card)}" if seat == mover else drawn
                for seat, drawn in enumerate(self._drawn)
            )

    def resampled(self, seat: int, seed: int) -> "Round":
        """A round that `seat` can't tell from this one, drawn as by `View.sample_game`."""
        twin = copy.deepcopy(self)
        engine.guess_for(twin.states, twin.journal, seat, seed, 0)
        twin._drawn = tuple(drawn * (other == seat) for other, drawn in enumerate(self._drawn))
        if seat != self.mover:
            kernels.begin(twin.states, twin.turns, twin.ledgers, 0)
        return twin

    def observation(self, seat: int) -> Array:
        return observe_seat(self.states, self.turns, seat)["observation"]

    def recollection(self, seat: int) -> str:
        """All that `seat` has seen. Its earlier hands follow from its moves and its draws."""
        drawn = f", drew{self._drawn[seat]}" if self._drawn[seat] else ""
        private = f"seat {seat} holds {_spell(self._hand(seat)) or 'nothing'}{drawn}"
        return f"{private}\n{self._public}{self.under_way(seat)}"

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
