"""Laying out a position, and refusing one that the rules can't lead to.

Compiled code trusts a state, so these checks are what keeps it safe.
"""

from collections.abc import Container, Iterable, Mapping, Set
from typing import Any

import numpy as np

from casino_env.errors import CasinoError, require_choice, require_integer, shown
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.legal import lay_table, require_disjoint, require_in_deck
from casino_env.game.move import Build
from casino_env.game.schedule import Stage, stage_after
from casino_env.game.situation import EPISODES, Situation, origin_at
from casino_env.rules.cards import DECK_SIZE, Cards
from casino_env.rules.journal import PAGE
from casino_env.rules.notation import card_numbers, card_set, spell
from casino_env.rules.options import MAX_TARGET, Rules, moves_per_round
from casino_env.rules.state import (
    NOBODY,
    blank_states,
)

CardNames = Iterable[str] | str

_MOST_POINTS_A_ROUND = 50
_SMALLEST_PILE = 2


class Setup(Situation):
    """A position in the making. Its methods are to be called in the order in which they stand."""

    def __init__(self, rules: Rules, episode: str, hands: Iterable[CardNames], seed: int) -> None:
        require_choice("episode", episode, EPISODES)
        held = [card_set(hand) for hand in _listed("hands", hands)]
        states = blank_states(1, rules, rules.check_players(len(held)), episode == "round")
        super().__init__(rules, Core(states, np.zeros(2, PAGE)))
        self._state = states[0]
        self._state["seed"], self._state["hands"][: self.players] = seed, held

    def _each_seat(self, what: str, given: Any, default: Any) -> list[Any]:
        items = [default] * self.players if given is None else _listed(what, given)
        if len(items) != self.players:
            raise CasinoError(f"give {what} for each of the {self.players} seats, not {len(items)}")
        return items

    def _seat(self, what: str, given: object) -> int | None:
        return None if given is None else require_integer(what, given, 0, self.players - 1)

    def lay_cards(
        self, loose: CardNames, builds: Iterable[Build], piles: Iterable[CardNames] | None
    ) -> None:
        table = lay_table(self.core.states, self.rules, loose, _listed("builds", builds))
        captured = [card_set(pile) for pile in self._each_seat("piles", piles, ())]
        self._placed = require_disjoint([table, *captured, *self._by_seat("hands")])
        require_in_deck(self._placed, self.rules)
        self._state["piles"][: self.players] = captured
        for build in self.builds:
            self._seat(f"the owner of the build {build}", build.owner)
        if fault := duty_fault(self, range(self.players)):
            raise CasinoError(fault)

    def fill_stock(self, top: CardNames, size: int | None, turn: Any, dealer: Any) -> None:
        """Cards that have no place go under `top`, as far as they fit, and are `_spare` if not."""
        named = card_numbers(top)
        placed = require_disjoint([self._placed, sum(1 << card for card in named)])
        require_in_deck(placed, self.rules)
        shuffled = engine.shuffled_deck(self.rules, self._number("seed"), 0)
        stock = named + [card for card in shuffled if not placed >> card & 1]
        if size is not None:
            size = require_integer("stock_size", size, len(named), len(stock))
        turn, dealer = self._seat("turn", turn), self._seat("dealer", dealer)
        fitting = [
            stage
            for stage in self._stages(turn, dealer)
            if len(named) <= stage.stock_size <= len(stock)
            and size in (None, stage.stock_size)
            and self._can_spare(len(stock) - stage.stock_size, stage)
        ]
        if not fitting:
            raise CasinoError(
                f"no stock fits these hands, with {len(named)} cards named for it and "
                f"{len(stock) - len(named)} unplaced: it holds whole deals, or under draw one card "
                f"for each move to come, and the opening table has {self.rules.table_size} loose "
                "cards"
            )
        self._stage = stage = fitting[0]
        stock, self._spare = stock[: stage.stock_size], stock[stage.stock_size :]
        self._state["deck"] = [card for card in range(DECK_SIZE) if card not in stock] + stock
        self._state["dealt"] = DECK_SIZE - len(stock)
        self._state["turn"], self._state["dealer"] = stage.turn, stage.dealer

    def _stages(self, turn: int | None, dealer: int | None) -> list[Stage]:
        """The points of a round at which the hands have these sizes, earliest first."""
        sizes = self.hand_sizes
        stages = [
            stage
            for moves in range(moves_per_round(self.rules) + 1)
            for seat in (range(self.players) if dealer is None else [dealer])
            if (stage := stage_after(self.rules, self.players, seat, moves)).hand_sizes == sizes
            and turn in (None, stage.turn)
        ]
        if not stages:
            given = [("to move", turn), ("dealing", dealer)]
            seats = " and ".join(f"seat {seat} {role}" for role, seat in given if seat is not None)
            raise CasinoError(
                f"the hands can't have {', '.join(map(str, sizes))} cards"
                f"{' with ' + seats if seats else ''}: each is dealt {self.rules.hand_size}, "
                "and they shrink in turn from the seat after the dealer"
            )
        return sorted(stages, key=lambda stage: (stage.moves, stage.turn))

    def _can_spare(self, spare: int, stage: Stage) -> bool:
        """Whether earlier moves could have captured the cards that the stock has no room for."""
        captured = any(self.piles)
        if stage.moves == 0:
            return not (spare or captured or self.builds)
        return captured or not 0 < spare < _SMALLEST_PILE

    def note_captures(self, last_capturer: int | None, sweeps: Iterable[int] | None) -> None:
        seat = self._seat("last_capturer", last_capturer)
        if seat is None:
            capturers = [seat for seat, pile in enumerate(self.piles) if pile]
            seat = capturers[0] if capturers else self.dealer if self._spare else NOBODY
        if seat != NOBODY:
            self._state["piles"][seat] |= sum(1 << card for card in self._spare)
            if not self.piles[seat]:
                raise CasinoError(f"seat {seat} can't have captured last: its pile is empty")
        self._state["last_capturer"] = seat
        for seat, number in enumerate(self._each_seat("sweeps", sweeps, 0)):
            size = len(self.piles[seat])
            if 0 < size < _SMALLEST_PILE:
                raise CasinoError(f"the pile of seat {seat} has one card, but a capture makes two")
            most = size // _SMALLEST_PILE * self.rules.sweeps
            why = f"with a pile of {size}" if self.rules.sweeps else "under rules without sweeps"
            what = f"{why}, the sweeps of seat {seat}"
            self._state["sweeps"][seat] = require_integer(what, number, 0, most)

    def note_played(self, played: Iterable[CardNames] | None) -> None:
        orders = [card_numbers(cards) for cards in self._each_seat("played", played, ())]
        sets: list[Cards] = [sum(1 << card for card in order) for order in orders]
        public = self._number("loose") | self._number("built") | sum(self._by_seat("piles"))
        if hidden := require_disjoint(sets) & ~public:
            raise CasinoError(f"{spell(hidden)} can't be played: it is not on the table or a pile")
        for seat, order in enumerate(orders):
            # Under draw the whole round is one deal.
            laps = -(-self._stage.moves // self.players)
            most = laps if self.rules.draw else self.rules.hand_size - self.hand_sizes[seat]
            if len(order) > most:
                raise CasinoError(f"seat {seat} can't have played over {most} cards in this deal")
        self._state["played"][: self.players] = sets
        self._state["played_last"] = sum(1 << order[-1] for order in orders if order)

    def keep_score(self, scores: Iterable[int] | None, rounds_played: int) -> None:
        over, single = self._stage.moves == moves_per_round(self.rules), self.episode == "round"
        last = 1 if single else self.rules.max_rounds
        rounds = require_integer("rounds_played", rounds_played, int(over), last - (not over))
        most = MAX_TARGET + _MOST_POINTS_A_ROUND * rounds
        self._state["scores"][: self.players] = [
            require_integer("a score", score, 0, most)
            for score in self._each_seat("scores", scores, 0)
        ]
        if self.rules.partnerships and self.scores[:2] != self.scores[2:]:
            raise CasinoError(f"partners share a score, so it can't be {self.scores}")
        if single and not over and any(self.scores):
            raise CasinoError("a single round has no scores until it ends")
        self._state["rounds_played"], self._state["over"] = rounds, True
        winners, self._state["over"] = self.winners, over
        if winners and not over:
            raise CasinoError(f"with scores {self.scores}, seat {winners[0]} has won already")
        if over and not winners and rounds < last:
            raise CasinoError("the hands are empty, but the scores don't end the match")

    def finish(self) -> None:
        engine.begin_here(*self.core)
        if self.over:
            self._check_ending()
        self.origin = origin_at(self.core.states)

    def _check_ending(self) -> None:
        if self.last_capturer is not None and (self.loose or self.builds):
            raise CasinoError("the round is over, so the last capturer has taken the table")
        for score, points in zip(self.scores, self.rounds[0].points, strict=True):
            if score < points.total or (self.episode == "round" and score > points.total):
                raise CasinoError(f"a pile that scores {points.total} can't end on {score} points")


def duty_fault(game: Situation, seats: Container[int]) -> str | None:
    """Why one of `seats` could not meet the duty. If all can, there is always a legal move."""
    owners: set[int] = set()
    for build in game.builds:
        if game.rules.duty == "none" or build.owner not in seats:
            continue
        if build.owner in owners and game.rules.duty == "resolve":
            return f"under the duty to resolve, seat {build.owner} can't own two builds"
        owners.add(build.owner)
        hand = int(game.core.states["hands"][0, build.owner])
        held, stageable = engine.backing(game.core.states, hand, build.value)
        if not held and (build.multiple or not stageable):
            return f"seat {build.owner} owns the build {build}, but holds no card that takes it"
    return None


def _listed(what: str, given: Any) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise CasinoError(f"{what} must be a list, not {shown(given)}")
    return list(given)
