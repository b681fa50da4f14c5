"""Laying out a position, and working back from a game to the cards that were dealt."""

from collections.abc import Container, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from casino_env._jit import entry
from casino_env.arrays import Array
from casino_env.errors import CasinoError, require_choice, require_integer, shown
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import (
    Build,
    Move,
    decode_move,
    lay_table,
    require_disjoint,
    require_in_deck,
)
from casino_env.game.situation import EPISODES, Origin, Situation, origin_at
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Card, Cards, card_numbers, card_set, spell
from casino_env.rules.options import MAX_TARGET, Rules, deck_of, moves_per_round
from casino_env.rules.play import PAGE, apply_move, open_round, with_room
from casino_env.rules.state import NOBODY, STATE, States, blank_states, copy_records, rules_of

# How far a round has got after some number of moves. That never depends on what they were.


class Stage(NamedTuple):
    moves: int
    dealer: int
    turn: int
    hand_sizes: tuple[int, ...]
    stock_size: int


def order_of_play(rules: Rules, players: int, dealer: int) -> list[int]:
    step = -1 if rules.counterclockwise else 1
    return [(dealer + 1 + step * place) % players for place in range(players)]


def stage_after(rules: Rules, players: int, dealer: int, moves: int) -> Stage:
    order, deal = order_of_play(rules, players, dealer), rules.hand_size * players
    first_stock = moves_per_round(rules) - deal
    replaced = min(moves if rules.draw else moves - moves % deal, first_stock)
    laps, ahead = divmod(moves - replaced, players)
    sizes = tuple(rules.hand_size - laps - (order.index(seat) < ahead) for seat in range(players))
    return Stage(moves, dealer, order[moves % players], sizes, first_stock - replaced)


# Laying out a position, and refusing one that the rules can't lead to.
#
# Compiled code trusts a state, so these checks are what keeps it safe.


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


# Working back from a game to the cards that were dealt, and then playing it again.
#
# The journal holds only what is public, but every card that was played had been dealt.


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
