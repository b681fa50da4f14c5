"""A game of Casino, and one seat's view of it."""

from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from casino_env._jit.threads import Guarded
from casino_env.errors import CasinoError, require_choice, require_integer
from casino_env.files import FilePath, read_text, write_text
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import refusal
from casino_env.game.move import Build, Move, as_move, encode_move, moves_of
from casino_env.game.records import (
    RecordReader,
    numbered_lines,
    read_position,
    write_position,
    write_record,
)
from casino_env.game.setup import CardNames, Setup, fits_its_start, retrace
from casino_env.game.situation import EPISODES, FROM_SEED, Episode, Origin, Situation, origin_at
from casino_env.render import draw_text
from casino_env.rules.cards import card_names
from casino_env.rules.options import Rules, as_rules, deck_of
from casino_env.rules.play import PAGE, with_room
from casino_env.rules.rng import MAX_SEED, fresh_seed
from casino_env.rules.state import States, blank_states, copy_records, rules_of


def check_seed(seed: object) -> int:
    return require_integer("seed", seed, 0, MAX_SEED)


def _svg(game: Situation) -> str:
    """What Jupyter shows. The drawing is loaded only when it is wanted."""
    from casino_env.render import svg_of

    return svg_of(game)


class Game(Situation, Guarded):
    """A match, or a single round, with every card in it. Agents get a `View` instead.

    For given rules and players, the seed alone decides the cut and the whole shuffle.

    Args:
        rules: A `Rules`, or the name of a preset.
        players: 2, 3 or 4.
        seed: A whole number from 0 to 2**63 - 1. With none, the operating system supplies one,
            which `game.seed` then holds.
        episode: "match", or "round" for a single round.
    """

    def __init__(
        self,
        rules: Rules | str = "classic",
        players: int = 2,
        seed: int | None = None,
        episode: Episode = "match",
    ) -> None:
        rules = as_rules(rules)
        require_choice("episode", episode, EPISODES)
        states = blank_states(1, rules, rules.check_players(players), episode == "round")
        super().__init__(rules, Core(states, np.zeros(2, PAGE)))
        engine.start(*self.core, fresh_seed() if seed is None else check_seed(seed))

    @staticmethod
    def setup(
        hands: Iterable[CardNames],
        loose: CardNames = (),
        builds: Iterable[Build] = (),
        *,
        rules: Rules | str = "classic",
        episode: Episode = "match",
        turn: int | None = None,
        dealer: int | None = None,
        stock: CardNames = (),
        stock_size: int | None = None,
        piles: Iterable[CardNames] | None = None,
        last_capturer: int | None = None,
        sweeps: Iterable[int] | None = None,
        played: Iterable[CardNames] | None = None,
        scores: Iterable[int] | None = None,
        rounds_played: int = 0,
        seed: int = 0,
    ) -> "Game":
        """A game that begins from a position, with one hand for each seat. See docs/records.md.

        Cards that are given no place are shuffled by `seed` under those of `stock`. Any that the
        stock has no room for count as captured by `last_capturer`.
        """
        setup = Setup(as_rules(rules), episode, hands, check_seed(seed))
        setup.lay_cards(loose, builds, piles)
        setup.fill_stock(stock, stock_size, turn, dealer)
        setup.note_captures(last_capturer, sweeps)
        setup.note_played(played)
        setup.keep_score(scores, rounds_played)
        setup.finish()
        return Game.from_core(setup.rules, setup.core, setup.origin)

    @staticmethod
    def from_core(rules: Rules, core: Core, origin: Origin = FROM_SEED) -> "Game":
        """A game that takes over the engine's records. It belongs to `casino_env.lowlevel`."""
        game = Game.__new__(Game)
        Situation.__init__(game, rules, core, origin)
        return game

    @staticmethod
    def from_position(text: str) -> "Game":
        """Read what `position` wrote, or a line typed with only some of its fields."""
        lines = numbered_lines(text, "position")
        arguments = read_position(lines[0][1])
        if len(lines) > 1:
            raise CasinoError(f"a position is one line, but line {lines[1][0]} follows it")
        return Game.setup(**arguments)

    @staticmethod
    def from_record(text: str) -> "Game":
        """Replay a record. An error names the line of the first fault."""
        game: Game = RecordReader(Game, text).read()
        return game

    @staticmethod
    def load(path: FilePath) -> "Game":
        """Replay the record in a file."""
        text = read_text(path, "record")
        try:
            return Game.from_record(text)
        except CasinoError as error:
            raise type(error)(f"{str(path)!r}: {error}") from None

    @property
    def seed(self) -> int:
        """The seed that was given or drawn. It also shuffles the rounds to come."""
        return self._number("seed")

    @property
    def hands(self) -> tuple[tuple[str, ...], ...]:
        return tuple(map(card_names, self._by_seat("hands")))

    def legal_moves(self) -> list[Move]:
        """Every legal move, once each, in a fixed order. See `casino_env.legal_moves`."""
        return moves_of(self.core.states)

    def play(self, move: Move | str) -> None:
        """Make a move, or raise an `IllegalMoveError` that says which rule forbids it."""
        move = as_move(move)
        with self._lock:
            if not engine.play_if_legal(*self.core, *encode_move(move)):
                raise refusal(self, move)
            self.core = Core(self.core.states, with_room(self.core.journal, self._number("page")))

    def view(self, seat: int) -> "View":
        """All that `seat` may know now, and nothing else."""
        return View(self, seat)

    def position(self) -> str:
        """The game as it stands, hidden cards included, as one line without the history."""
        return write_position(self)

    def record(self) -> str:
        """The game so far as text: every card that was dealt, and every move."""
        return write_record(self)

    def save(self, path: FilePath) -> None:
        """Write the record to a file."""
        write_text(path, self.record(), "record")

    def replay(self) -> Iterator["Game"]:
        """The game as it stood before each move of its history, and then as it stands."""
        for past, _ in retrace(self.copy()):
            yield Game.from_core(self.rules, past.core.copy(), past.origin)

    def copy(self) -> "Game":
        with self._lock:
            return Game.from_core(self.rules, self.core.copy(), self.origin)

    __copy__ = copy

    def _open_hands(self) -> dict[int, tuple[str, ...]]:
        return dict(enumerate(self.hands))

    def __repr__(self) -> str:
        return draw_text(self)

    _repr_svg_ = _svg


class View(Situation):
    """A snapshot of a game from one seat, with no way back to the hidden cards or the seed."""

    def __init__(self, game: Game, seat: int) -> None:
        if not isinstance(game, Game):
            raise CasinoError(f"a view is taken of a Game, not of a {type(game).__name__}")
        self._seat = require_integer("seat", seat, 0, game.players - 1)
        with game._lock:
            super().__init__(game.rules, game.core.copy(), Origin(game.origin.start, {}))
        engine.hide_from(*self.core, self._seat)

    @property
    def seat(self) -> int:
        return self._seat

    @property
    def hand(self) -> tuple[str, ...]:
        return card_names(self._by_seat("hands")[self.seat])

    @property
    def unseen(self) -> tuple[str, ...]:
        """The cards of the stock and the other hands together."""
        seen = self._number("loose") | self._number("built") | sum(self._by_seat("piles"))
        return card_names(deck_of(self.rules) & ~(seen | self._by_seat("hands")[self.seat]))

    def legal_moves(self) -> list[Move]:
        """This seat's legal moves: none when it is not to move."""
        return moves_of(self.core.states) if self.turn == self.seat else []

    def sample_game(self, seed: int) -> Game:
        """A game that this seat can't tell from the real one.

        It is drawn uniformly from the placements of the unseen cards under which every move so
        far was legal. Its later rounds come from `seed`.
        """
        game, seed = Game.from_core(self.rules, self.core.copy(), self.origin), check_seed(seed)
        for attempt in count():
            engine.guess_for(*game.core, self.seat, seed, attempt)
            if fits_its_start(game):
                break
        deck = game.core.states["deck"].tobytes()
        game.origin = Origin(self.origin.start, {self._number("page"): deck})
        return game

    def _facts(self) -> tuple[object, ...]:
        table = (self.loose, self.builds, self.piles, self.sweeps, self.last_capturer)
        match = (self.rules, self.episode, self.scores, self.rounds, self.history)
        own = self.hand, engine.drawn_cards(self.core)
        return self.seat, self.turn, own, self.hand_sizes, table, match

    def __eq__(self, other: object) -> bool:
        return self._facts() == other._facts() if isinstance(other, View) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._facts())

    def _open_hands(self) -> dict[int, tuple[str, ...]]:
        return {self.seat: self.hand}

    def __repr__(self) -> str:
        return draw_text(self)

    _repr_svg_ = _svg


def game_from_state(states: States) -> Game:
    """A game that begins from a copy of one state, and so has no history."""
    core = Core(copy_records(states), np.zeros(2, PAGE))
    core.states["page"] = 0
    engine.begin_here(*core)
    return Game.from_core(rules_of(states), core, origin_at(core.states))
