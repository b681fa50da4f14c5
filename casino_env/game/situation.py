"""The facts of a game that every player knows, which `Game` and `View` share."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from casino_env.errors import require_choice
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import Build, Move, decode_move
from casino_env.rules.cards import DECK_SIZE, Cards, card_names
from casino_env.rules.options import Rules
from casino_env.rules.state import NOBODY, States, blank_states, copy_records

Episode = Literal["match", "round"]
EPISODES: tuple[Episode, ...] = get_args(Episode)


class Points(NamedTuple):
    """What one side scored in a round, by source.

    Args:
        cards: The points for most cards.
        spades: The points for most spades, or under `spade_scoring` for each spade.
        big_casino: The points for the ten of diamonds.
        little_casino: The points for the two of spades.
        aces: The points for aces.
        sweeps: The points for sweeps.
    """

    cards: int
    spades: int
    big_casino: int
    little_casino: int
    aces: int
    sweeps: int

    @property
    def total(self) -> int:
        """The points from all sources together."""
        return sum(self)


class Round(NamedTuple):
    """How a round opened, and what it paid.

    Args:
        dealer: The seat that dealt.
        table: The cards that lay on the table when the round opened.
        points: Each seat's points, with partners' pooled. Empty while the round is in play.
    """

    dealer: int
    table: tuple[str, ...]
    points: tuple[Points, ...]


class Origin(NamedTuple):
    """Where a game's cards came from, if not from its seed: a position, or given decks.

    Its record and its replay are made from this, the seed and the moves.
    """

    start: States | None
    """[1] The position that the game began from, if any, with no hands, deck or seed."""
    decks: Mapping[int, bytes]
    """The order of the deck, by the round's index in the history. A view has none."""

    @staticmethod
    def at(states: States) -> "Origin":
        """Return the origin of a game that begins from this position."""
        start = copy_records(states)
        start["hands"] = start["deck"] = start["seed"] = 0
        return Origin(start, {0: states["deck"].tobytes()})


FROM_SEED = Origin(None, {})


class Situation:
    """A game's public facts, read from the engine's state. Cards come as tuples in card order."""

    def __init__(self, rules: Rules, core: Core, origin: Origin = FROM_SEED) -> None:
        self._rules = rules
        self.core = core
        self.origin = origin

    @property
    def rules(self) -> Rules:
        """The rules in force."""
        return self._rules

    @property
    def players(self) -> int:
        """The number of seats."""
        return self._number("players")

    @property
    def episode(self) -> Episode:
        """What is played: "match", or "round" for a single round."""
        return "round" if self._number("single_round") else "match"

    @property
    def turn(self) -> int:
        """The seat to move."""
        return self._number("turn")

    @property
    def over(self) -> bool:
        """Whether the match, or the single round, has ended."""
        return bool(self._number("over"))

    @property
    def dealer(self) -> int:
        """The seat that dealt this round."""
        return self._number("dealer")

    @property
    def last_capturer(self) -> int | None:
        """The seat that would get the leftovers, or None before this round's first capture."""
        seat = self._number("last_capturer")
        return None if seat == NOBODY else seat

    @property
    def loose(self) -> tuple[str, ...]:
        """The table cards that are in no build."""
        return card_names(self._number("loose"))

    @property
    def builds(self) -> tuple[Build, ...]:
        """The builds on the table, oldest first."""
        records = self.core.states["builds"][0, : self._number("build_count")].tolist()
        return tuple(Build(value, card_names(cards), owner) for cards, value, owner in records)

    @property
    def piles(self) -> tuple[tuple[str, ...], ...]:
        """The cards that each seat has captured in this round."""
        return tuple(map(card_names, self._by_seat("piles")))

    @property
    def hand_sizes(self) -> tuple[int, ...]:
        """The number of cards that each seat holds."""
        return tuple(hand.bit_count() for hand in self._by_seat("hands"))

    @property
    def visible_hands(self) -> dict[int, tuple[str, ...]]:
        """The hands that printing shows face up, by seat: none, since no hand is public."""
        return {}

    @property
    def stock_size(self) -> int:
        """The number of cards still to be dealt or drawn in this round."""
        return DECK_SIZE - self._number("dealt")

    @property
    def sweeps(self) -> tuple[int, ...]:
        """Each seat's sweeps in this round, if the rules count them."""
        return self._by_seat("sweeps")

    @property
    def scores(self) -> tuple[int, ...]:
        """Each seat's points from finished rounds. Partners both show their pooled score."""
        return self._by_seat("scores")

    @property
    def rounds_played(self) -> int:
        """The number of finished rounds."""
        return self._number("rounds_played")

    @property
    def winners(self) -> tuple[int, ...]:
        """The winning seats. Empty before the end, and after a tied round or a stopped match."""
        return tuple(seat for seat in range(self.players) if engine.has_won(self.core.states, seat))

    @property
    def history(self) -> tuple[tuple[int, Move], ...]:
        """Every (seat, move) so far, over all rounds."""
        history: list[tuple[int, Move]] = []
        for played in self.core.journal[: self._number("page") + 1]:
            entries = played["moves"][: played["move_count"]]
            moves = map(decode_move, entries["opening"].tolist(), entries["table"].tolist())
            history += zip(entries["seat"].tolist(), moves, strict=True)
        return tuple(history)

    @property
    def last_move(self) -> tuple[int, Move] | None:
        """The last (seat, move) of `history`, or None before the first move."""
        for played in self.core.journal[self._number("page") :: -1]:
            if played["move_count"]:
                entry = played["moves"][played["move_count"] - 1]
                return int(entry["seat"]), decode_move(int(entry["opening"]), int(entry["table"]))
        return None

    @property
    def moves_this_round(self) -> int:
        """The number of moves in `history` that belong to the latest round."""
        return int(self.core.journal["move_count"][self._number("page")])

    @property
    def rounds(self) -> tuple[Round, ...]:
        """Every round so far, the one in play included."""
        last = self._number("page")
        rounds = []
        for index, played in enumerate(self.core.journal[: last + 1]):
            is_finished = index < last or self.over
            scored = played["points"][: self.players].tolist() if is_finished else []
            points = tuple(Points(*sources) for sources in scored)
            rounds.append(Round(int(played["dealer"]), card_names(played["opening_table"]), points))
        return tuple(rounds)

    def _number(self, field: str) -> int:
        """Return a field of the state that holds one number, or one set of cards."""
        number: int = self.core.states[field].item()
        return number

    def _by_seat(self, field: str) -> tuple[int, ...]:
        """Return a field of the state that holds a number, or a set of cards, for each seat."""
        return tuple(self.core.states[field][0, : self.players].tolist())

    def _public_cards(self) -> Cards:
        """Return the cards on the table and in the piles."""
        return self._number("loose") | self._number("built") | sum(self._by_seat("piles"))


def blank_core(rules: Rules, players: int, episode: str) -> Core:
    """Check a user's number of players and kind of episode, and return a game with no cards yet."""
    require_choice("episode", episode, EPISODES)
    states = blank_states(1, rules, rules.check_players(players), episode == "round")
    return Core.without_history(states)


def order_of_play(rules: Rules, players: int, dealer: int) -> list[int]:
    """Return the seats in the order in which they are dealt their hands, and move."""
    step = -1 if rules.counterclockwise else 1
    return [(dealer + 1 + step * place) % players for place in range(players)]
