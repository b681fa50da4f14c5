"""Laying out a position for `Game.setup`, and refusing one that the rules can't lead to.

Compiled code trusts a state, so these checks are what keeps it safe. The sizes of the hands and the
stock depend only on how many moves have been made, which is how missing arguments are worked out.
"""

from collections.abc import Iterable, Mapping, Set
from math import ceil
from typing import Any, NamedTuple

from casino_env.errors import CasinoError, require_integer, shown
from casino_env.game import engine
from casino_env.game.explain import duty_fault
from casino_env.game.move import Build, lay_table, require_disjoint, require_in_deck
from casino_env.game.situation import Origin, Situation, blank_core, order_of_play
from casino_env.rules.cards import DECK_SIZE, card_numbers, card_set, set_of, spell
from casino_env.rules.options import MAX_TARGET, Rules, counted, undealt_per_round
from casino_env.rules.state import NOBODY

CardNames = Iterable[str] | str

_MOST_POINTS_A_ROUND = 50  # a loose bound for all rules, which only keeps absurd scores out
_SMALLEST_PILE = 2


class _Moment(NamedTuple):
    """How far a round has got after some number of moves, whatever they were."""

    moves: int
    dealer: int
    turn: int
    hand_sizes: tuple[int, ...]
    stock_size: int


class Setup(Situation):
    """A position in the making. Call its public methods once each, from the first to the last."""

    def __init__(self, rules: Rules, episode: str, hands: Iterable[CardNames], seed: int) -> None:
        held = [card_set(hand) for hand in _listed("hands", hands)]
        super().__init__(rules, blank_core(rules, len(held), episode))
        self._state = self.core.states[0]
        self._state["seed"] = seed
        self._state["hands"][: self.players] = held

    def set_table_and_piles(
        self, loose: CardNames, builds: Iterable[Build], piles: Iterable[CardNames] | None
    ) -> None:
        """Lay out the table and the piles."""
        table = lay_table(self.core.states, self.rules, loose, _listed("builds", builds))
        captured = [card_set(pile) for pile in self._each_seat("piles", piles, ())]
        self._placed = require_disjoint([table, *captured, *self._by_seat("hands")])
        require_in_deck(self._placed, self.rules)
        self._state["piles"][: self.players] = captured
        for build in self.builds:
            self._checked_seat(f"the owner of the build {build}", build.owner)
        if fault := duty_fault(self, range(self.players)):
            raise CasinoError(fault)

    def set_stock(
        self, top: CardNames, size: int | None, turn: int | None, dealer: int | None
    ) -> None:
        """Set the stock, the turn and the dealer, from the earliest moment of a round that fits.

        Of the cards that have no place, some stay undealt if the rules say so. The others go under
        `top` as far as there is room, and the rest are spare.
        """
        named = card_numbers(top)
        placed = require_disjoint([self._placed, set_of(named)])
        require_in_deck(placed, self.rules)
        shuffled = engine.shuffled_deck(self.rules, self._number("seed"), 0)
        unplaced = [card for card in shuffled if not placed >> card & 1]
        to_leave = undealt_per_round(self.rules, self.players)
        if (free := len(unplaced) - to_leave) < 0:
            raise CasinoError(
                f"with deals {self.rules.deals}, a round leaves {counted(to_leave, 'card')} "
                f"undealt, but this position gives a place to all but {len(unplaced)}"
            )
        stock, undealt = named + unplaced[:free], unplaced[free:]
        if size is not None:
            size = require_integer("stock_size", size, len(named), len(stock))
        turn = self._checked_seat("turn", turn)
        dealer = self._checked_seat("dealer", dealer)
        fitting = [
            moment
            for moment in self._moments(turn, dealer)
            if len(named) <= moment.stock_size <= len(stock)
            and size in (None, moment.stock_size)
            and self._can_spare(len(stock) - moment.stock_size, moment)
        ]
        if not fitting:
            raise CasinoError(
                f"no stock fits these hands, with {len(named)} cards named for it and "
                f"{len(stock) - len(named)} unplaced: it holds whole deals, or under draw one card "
                f"for each move to come, and the opening table has {self.rules.table_size} loose "
                "cards"
            )
        self._moment = moment = fitting[0]
        stock, self._spare = stock[: moment.stock_size], stock[moment.stock_size :]
        others = sorted({*range(DECK_SIZE)} - {*undealt, *stock})
        self._state["deck"] = undealt + others + stock
        self._state["dealt"] = DECK_SIZE - len(stock)
        self._state["turn"] = moment.turn
        self._state["dealer"] = moment.dealer

    def _moments(self, turn: int | None, dealer: int | None) -> list[_Moment]:
        """Return the moments of a round at which the hands have their sizes, earliest first."""
        sizes = self.hand_sizes
        dealers = range(self.players) if dealer is None else [dealer]
        every_moment = (
            _moment_after(self.rules, self.players, seat, moves)
            for moves in range(self.rules.moves_per_round(self.players) + 1)
            for seat in dealers
        )
        moments = [
            one for one in every_moment if one.hand_sizes == sizes and turn in (None, one.turn)
        ]
        if not moments:
            given = [("to move", turn), ("dealing", dealer)]
            seats = " and ".join(f"seat {seat} {role}" for role, seat in given if seat is not None)
            raise CasinoError(
                f"the hands can't have {', '.join(map(str, sizes))} cards"
                f"{' with ' + seats if seats else ''}: each is dealt {self.rules.hand_size}, "
                "and they shrink in turn from the seat after the dealer"
            )
        return sorted(moments, key=lambda moment: (moment.moves, moment.turn))

    def _can_spare(self, spare: int, moment: _Moment) -> bool:
        """Return whether the moves before `moment` could have captured so many spare cards."""
        captured = any(self.piles)
        if moment.moves == 0:
            return not (spare or captured or self.builds)
        return captured or not 0 < spare < _SMALLEST_PILE

    def set_captures(self, last_capturer: int | None, sweeps: Iterable[int] | None) -> None:
        """Give the spare cards to the last capturer, and set each seat's sweeps."""
        seat = self._checked_seat("last_capturer", last_capturer)
        if seat is None:
            capturers = (seat for seat, pile in enumerate(self.piles) if pile)
            seat = next(capturers, self.dealer if self._spare else NOBODY)
        if seat != NOBODY:
            self._state["piles"][seat] |= set_of(self._spare)
            if not self.piles[seat]:
                raise CasinoError(f"seat {seat} can't have captured last: its pile is empty")
        self._state["last_capturer"] = seat
        for seat, number in enumerate(self._each_seat("sweeps", sweeps, 0)):
            size = len(self.piles[seat])
            if 0 < size < _SMALLEST_PILE:
                raise CasinoError(f"the pile of seat {seat} has one card, but a capture makes two")
            most = size // _SMALLEST_PILE if self.rules.sweeps else 0
            why = f"with a pile of {size}" if self.rules.sweeps else "under rules without sweeps"
            what = f"{why}, the sweeps of seat {seat}"
            self._state["sweeps"][seat] = require_integer(what, number, 0, most)

    def set_played(self, played: Iterable[CardNames] | None) -> None:
        """Set the cards that each seat has played in this deal, latest last."""
        orders = [card_numbers(cards) for cards in self._each_seat("played", played, ())]
        sets = [set_of(order) for order in orders]
        if hidden := require_disjoint(sets) & ~self._public_cards():
            raise CasinoError(f"{spell(hidden)} can't be played: it is not on the table or a pile")
        for seat, order in enumerate(orders):
            # Under draw the whole round is one deal.
            laps = ceil(self._moment.moves / self.players)
            most = laps if self.rules.draw else self.rules.hand_size - self.hand_sizes[seat]
            if len(order) > most:
                raise CasinoError(f"seat {seat} can't have played over {most} cards in this deal")
        self._state["played"][: self.players] = sets
        self._state["played_last"] = sum(1 << order[-1] for order in orders if order)

    def set_scores(self, scores: Iterable[int] | None, rounds_played: int) -> None:
        """Set the scores and the finished rounds, and whether the game is over."""
        over = self._moment.moves == self.rules.moves_per_round(self.players)
        single = self.episode == "round"
        last = 1 if single else self.rules.max_rounds
        limits = (1, last) if over else (0, last - 1)
        rounds = require_integer("rounds_played", rounds_played, *limits)
        most = MAX_TARGET + _MOST_POINTS_A_ROUND * rounds
        self._state["scores"][: self.players] = [
            require_integer("a score", score, 0, most)
            for score in self._each_seat("scores", scores, 0)
        ]
        if self.rules.partnerships and self.scores[:2] != self.scores[2:]:
            raise CasinoError(f"partners share a score, so it can't be {self.scores}")
        if single and not over and any(self.scores):
            raise CasinoError("a single round has no scores until it ends")
        self._state["rounds_played"] = rounds
        self._state["over"] = True  # briefly, since only a finished game has winners
        winners = self.winners
        self._state["over"] = over
        if winners and not over:
            raise CasinoError(f"with scores {self.scores}, seat {winners[0]} has won already")
        if over and not winners and rounds < last:
            raise CasinoError("the hands are empty, but the scores don't end the match")

    def finish(self) -> None:
        """Start the game's history at this position."""
        engine.start_from_position(*self.core)
        if self.over:
            self._check_ending()
        self.origin = Origin.at(self.core.states)

    def _check_ending(self) -> None:
        """Refuse a finished game whose table or scores don't fit its piles."""
        if self.last_capturer is not None and (self.loose or self.builds):
            raise CasinoError("the round is over, so the last capturer has taken the table")
        for score, points in zip(self.scores, self.rounds[0].points, strict=True):
            if score < points.total or (self.episode == "round" and score > points.total):
                raise CasinoError(f"a pile that scores {points.total} can't end on {score} points")

    def _each_seat(self, what: str, given: Any, default: Any) -> list[Any]:
        """Return an argument's item for each seat, which is `default` if it was not given."""
        items = [default] * self.players if given is None else _listed(what, given)
        if len(items) != self.players:
            raise CasinoError(f"give {what} for each of the {self.players} seats, not {len(items)}")
        return items

    def _checked_seat(self, what: str, given: object) -> int | None:
        return None if given is None else require_integer(what, given, 0, self.players - 1)


def _moment_after(rules: Rules, players: int, dealer: int, moves: int) -> _Moment:
    """Return the turn and the sizes of the hands and the stock after `moves` moves of a round."""
    order = order_of_play(rules, players, dealer)
    deal = rules.hand_size * players
    first_stock = rules.moves_per_round(players) - deal
    # How many of the played cards the stock has replaced: one at a time, or in whole deals.
    replaced = min(moves if rules.draw else moves - moves % deal, first_stock)
    laps, ahead = divmod(moves - replaced, players)
    sizes = tuple(rules.hand_size - laps - (order.index(seat) < ahead) for seat in range(players))
    return _Moment(moves, dealer, order[moves % players], sizes, first_stock - replaced)


def _listed(what: str, given: Any) -> list[Any]:
    """Return the items of an ordered collection, and refuse anything else."""
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise CasinoError(f"{what} must be a list, not {shown(given)}")
    return list(given)
