"""The facts of a game that every player knows, which `Game` and `View` share."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import Build, Move, decode_move
from casino_env.rules.cards import DECK_SIZE, card_names
from casino_env.rules.options import Rules
from casino_env.rules.state import NOBODY, States, copy_records

Episode = Literal["match", "round"]
EPISODES: tuple[Episode, ...] = get_args(Episode)


class Points(NamedTuple):
    """What one side scored in a round, by source."""

    cards: int
    spades: int
    big_casino: int
    little_casino: int
    aces: int
    sweeps: int

    @property
    def total(self) -> int:
        return sum(self)


class Round(NamedTuple):
    dealer: int
    table: tuple[str, ...]
    """The cards that lay on the table when the round opened."""
    points: tuple[Points, ...]
    """By seat, with partners' points pooled. Empty while the round is in play."""


class Origin(NamedTuple):
    """What a record needs to know of a game that its seed did not deal."""

    start: States | None
    """The position that it began from, with no hands, deck or seed."""
    decks: Mapping[int, bytes]
    """By page of the journal. A view has none."""


FROM_SEED = Origin(None, {})


def origin_at(states: States) -> Origin:
    """Of a game that begins from this position."""
    start = copy_records(states)
    start["hands"] = start["deck"] = start["seed"] = 0
    return Origin(start, {0: states["deck"].tobytes()})


class Situation:
    """Public facts, read from the engine's state. Cards come as tuples in card order."""

    def __init__(self, rules: Rules, core: Core, origin: Origin = FROM_SEED) -> None:
        self._rules = rules
        self.core = core
        self.origin = origin

    def _number(self, field: str) -> int:
        number: int = self.core.states[field].item()
        return number

    def _by_seat(self, field: str) -> tuple[int, ...]:
        return tuple(self.core.states[field][0, : self.players].tolist())

    def _open_hands(self) -> dict[int, tuple[str, ...]]:
        """By seat, the hands that a picture of it shows."""
        return {}

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def players(self) -> int:
        return self._number("players")

    @property
    def episode(self) -> Episode:
        return "round" if self._number("single_round") else "match"

    @property
    def turn(self) -> int:
        """The seat to move."""
        return self._number("turn")

    @property
    def over(self) -> bool:
        return bool(self._number("over"))

    @property
    def dealer(self) -> int:
        return self._number("dealer")

    @property
    def last_capturer(self) -> int | None:
        """The seat that would get the leftovers, or None before this round's first capture."""
        seat = self._number("last_capturer")
        return None if seat == NOBODY else seat

    @property
    def loose(self) -> tuple[str, ...]:
        return card_names(self._number("loose"))

    @property
    def builds(self) -> tuple[Build, ...]:
        """Oldest first."""
        records = self.core.states["builds"][0, : self._number("build_count")].tolist()
        return tuple(Build(value, card_names(cards), owner) for cards, value, owner in records)

    @property
    def piles(self) -> tuple[tuple[str, ...], ...]:
        """The cards that each seat has captured in this round."""
        return tuple(map(card_names, self._by_seat("piles")))

    @property
    def hand_sizes(self) -> tuple[int, ...]:
        return tuple(hand.bit_count() for hand in self._by_seat("hands"))

    @property
    def stock_size(self) -> int:
        return DECK_SIZE - self._number("dealt")

    @property
    def sweeps(self) -> tuple[int, ...]:
        """Each seat's sweeps in this round, if the rules count them."""
        return self._by_seat("sweeps")

    @property
    def scores(self) -> tuple[int, ...]:
        """Points by seat from finished rounds. Partners both show their pooled score."""
        return self._by_seat("scores")

    @property
    def rounds_played(self) -> int:
        return self._number("rounds_played")

    @property
    def winners(self) -> tuple[int, ...]:
        """The winning seats. Empty before the end, and after a level round or a stopped match."""
        return tuple(seat for seat in range(self.players) if engine.has_won(self.core.states, seat))

    @property
    def history(self) -> tuple[tuple[int, Move], ...]:
        """Every (seat, move) so far."""
        history: list[tuple[int, Move]] = []
        for page in self.core.journal[: self._number("page") + 1]:
            entries = page["moves"][: page["move_count"]]
            moves = map(decode_move, entries["opening"].tolist(), entries["table"].tolist())
            history += zip(entries["seat"].tolist(), moves, strict=True)
        return tuple(history)

    @property
    def rounds(self) -> tuple[Round, ...]:
        """Every round so far, the one in play included."""
        last = self._number("page")
        rounds = []
        for index, page in enumerate(self.core.journal[: last + 1]):
            scored = page["points"][: self.players].tolist() if index < last or self.over else []
            points = tuple(Points(*sources) for sources in scored)
            rounds.append(Round(int(page["dealer"]), card_names(page["opening_table"]), points))
        return tuple(rounds)


# What people call the seats.


class SeatNames(NamedTuple):
    """Seats go by number, apart from that of the person `you`, if any, and their partner's."""

    game: Situation
    you: int | None = None

    def of(self, *seats: int) -> str:
        """Of one seat, or of two partners."""
        if self.you in seats:
            return "You and partner" if len(seats) > 1 else "You"
        if self.game.rules.partnerships and self.you == seats[0] ^ 2:
            return "Partner"
        return f"Seat{'s' * (len(seats) > 1)} {' and '.join(map(str, seats))}"

    def status(self) -> str:
        """Who is to move, or has won."""
        if not self.game.over:
            turn = self.game.turn
            return "Your turn" if turn == self.you else f"{self.of(turn)} to move"
        if not (winners := self.game.winners):
            return "No winner"
        return f"{self.of(*winners)} win{'s' * (len(winners) == 1 and self.you not in winners)}"
