"""A game of Casino, and one seat's view of it.

A `Game` holds every card, and is changed by `play`. A `View` is a snapshot from which the hidden
cards have been wiped, so an agent that is given one can't cheat.
"""

from collections.abc import Iterable, Iterator
from itertools import count

from casino_env._jit.threads import Guarded
from casino_env.errors import CasinoError, require_integer
from casino_env.files import FilePath, read_text, write_text
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import refusal
from casino_env.game.move import Build, Move, as_move, encode_move, moves_of
from casino_env.game.records import RecordReader, read_position, write_position, write_record
from casino_env.game.retrace import fits_first_position, retrace
from casino_env.game.setup import CardNames, Setup
from casino_env.game.situation import FROM_SEED, Episode, Origin, Situation, blank_core
from casino_env.render.pictures import table_scene
from casino_env.render.scene import to_svg
from casino_env.render.text import render_text
from casino_env.rules.cards import card_names
from casino_env.rules.options import Rules, as_rules, deck_of
from casino_env.rules.play import extended_journals
from casino_env.rules.rng import MAX_SEED, fresh_seed
from casino_env.rules.state import States, copy_records, rules_of


class Game(Situation, Guarded):
    """A match, or a single round, with every card in it.

    Agents get a `View` instead. For given rules and players, the seed alone decides the cut and
    every shuffle. A game prints as text, and Jupyter shows it as a picture.

    Args:
        rules: A `Rules`, or the name of a preset.
        players: 2, 3 or 4.
        seed: A whole number from 0 to 2**63 - 1. With none, the operating system supplies one,
            which `game.seed` then holds.
        episode: "match", or "round" for a single round.

    Example:
        >>> from casino_env import Game
        >>> game = Game("classic", players=2, seed=0)
        >>> game.play("KD takes KH")
        >>> game
        classic, round 1, 40 in stock
        table   4C JC KC
        seat 0  3C 3S 5S TD  score 0, pile 0, dealer
        seat 1  AH 7C TC     score 0, pile 2, captured last
        last    seat 1: KD takes KH
        seat 0 to move
        >>> while not game.over:
        ...     game.play(game.legal_moves()[-1])
        >>> max(game.scores) >= 21
        True
    """

    def __init__(
        self,
        rules: Rules | str = "classic",
        players: int = 2,
        seed: int | None = None,
        episode: Episode = "match",
    ) -> None:
        rules = as_rules(rules)
        super().__init__(rules, blank_core(rules, players, episode))
        engine.start_from_seed(*self.core, fresh_seed() if seed is None else check_seed(seed))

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
        """Make a game that begins from a position.

        Cards that are given no place are shuffled by `seed`, and go under those of `stock`, once
        any that the option `deals` leaves undealt are set aside. Any that the stock has no room for
        are spare, and count as captured by `last_capturer`. Cards are given as a list of names, or
        in one string such as "7H 9C". See docs/records.md.

        Args:
            hands: The cards of each seat, which also gives the number of players.
            loose: The table cards that are in no build.
            builds: The builds on the table.
            rules: A `Rules`, or the name of a preset.
            episode: "match", or "round" for a single round.
            turn: The seat to move. By default the lowest that fits the sizes of the hands.
            dealer: The seat that dealt. By default one that fits the turn and the hands.
            stock: The top of the stock, in the order of dealing.
            stock_size: The number of cards in the stock. By default the largest that fits.
            piles: The cards that each seat has captured.
            last_capturer: The seat that would get the leftovers. By default the first with a
                pile, or else the dealer if any cards are spare.
            sweeps: Each seat's sweeps in this round.
            played: The cards that each seat has played in this deal, latest last.
            scores: Each seat's points from finished rounds.
            rounds_played: The number of finished rounds.
            seed: Shuffles the cards that have no place, and the later rounds.

        Returns:
            The game, whose history begins at this position.

        Raises:
            CasinoError: If the position contradicts itself or the rules.

        Example:
            >>> from casino_env import Build, Game
            >>> game = Game.setup(["7H 9C", "2D 5S"], "3C 4D", [Build(9, "6C 3D", owner=0)])
            >>> game.turn, game.dealer, game.stock_size
            (0, 1, 40)
        """
        setup = Setup(as_rules(rules), episode, hands, check_seed(seed))
        setup.set_table_and_piles(loose, builds, piles)
        setup.set_stock(stock, stock_size, turn, dealer)
        setup.set_captures(last_capturer, sweeps)
        setup.set_played(played)
        setup.set_scores(scores, rounds_played)
        setup.finish()
        return Game.from_core(setup.rules, setup.core, setup.origin)

    @staticmethod
    def from_core(rules: Rules, core: Core, origin: Origin = FROM_SEED) -> "Game":
        """Wrap the engine's records as a game, for this project's own use.

        Args:
            rules: The rules that the state was made with.
            core: The state and the history. They are neither copied nor checked.
            origin: The position and the decks that the game came from, if not from its seed.

        Returns:
            A game that changes `core` as it is played.
        """
        game = Game.__new__(Game)
        Situation.__init__(game, rules, core, origin)
        return game

    @staticmethod
    def from_position(text: str) -> "Game":
        """Make a game from a position's text.

        Args:
            text: What `position` wrote, or a line typed with only some of its fields.

        Returns:
            The game, whose history begins at this position.
        """
        return Game.setup(**read_position(text))

    @staticmethod
    def from_record(text: str) -> "Game":
        """Make a game by playing the moves of a record.

        Args:
            text: What `record` wrote, or a record typed by hand. It may stop after any move.

        Returns:
            The game as it stands after the record's last move.

        Raises:
            CasinoError: If the record has a fault. The message names the line of the first.
        """
        game: Game = RecordReader(text, Game).read()
        return game

    @staticmethod
    def load(path: FilePath) -> "Game":
        """Make a game by playing the moves of the record in a file.

        Args:
            path: The file, such as one that `save` wrote.

        Returns:
            The game as it stands after the record's last move.
        """
        text = read_text(path, "record")
        try:
            return Game.from_record(text)
        except CasinoError as error:
            raise type(error)(f"{str(path)!r}: {error}") from None

    @property
    def seed(self) -> int:
        """The seed, whether given or supplied by the system. It also shuffles later rounds."""
        return self._number("seed")

    @property
    def hands(self) -> tuple[tuple[str, ...], ...]:
        """The cards that each seat holds."""
        return tuple(map(card_names, self._by_seat("hands")))

    @property
    def visible_hands(self) -> dict[int, tuple[str, ...]]:
        """The hands that printing shows face up, by seat: all of them."""
        return dict(enumerate(self.hands))

    def legal_moves(self) -> list[Move]:
        """List the legal moves of the seat to move.

        Returns:
            Every legal move, once each, in a fixed order. There are none when the game is over.

        Raises:
            TooManyMovesError: If there are over 100,000.
        """
        return moves_of(self.core.states)

    def play(self, move: Move | str) -> None:
        """Make a move for the seat to move, and then deal any cards that are due.

        Args:
            move: A `Move`, or its text, such as "7H takes 3C 4D".

        Raises:
            IllegalMoveError: If a rule forbids the move. The message says which, and the game
                stays as it was.
        """
        move = as_move(move)
        with self._lock:
            if not engine.play_if_legal(*self.core, *encode_move(move)):
                raise refusal(self, move)
            journal = extended_journals(self.core.journal, self._number("page"))
            self.core = Core(self.core.states, journal)

    def view(self, seat: int) -> "View":
        """Take a snapshot of all that one seat may know now, and nothing else.

        Args:
            seat: The seat, from 0.

        Returns:
            The view, which later moves don't change.
        """
        return View(self, seat)

    def position(self) -> str:
        """Write the game as it stands, hidden cards included, without its history.

        Returns:
            One line of text, which `from_position` reads.
        """
        return write_position(self)

    def record(self) -> str:
        """Write the game so far: every card that was dealt, and every move.

        Returns:
            Lines of text, which `from_record` reads.
        """
        return write_record(self)

    def save(self, path: FilePath) -> None:
        """Write the game's record to a file, which `load` reads.

        Args:
            path: The file. One that exists is replaced.
        """
        write_text(path, self.record(), "record")

    def replay(self) -> Iterator["Game"]:
        """Go through the game again from its start.

        Yields:
            A new game as it stood before each move of `history`, and then as it stands.
        """
        for earlier, _ in retrace(self.copy()):
            yield Game.from_core(self.rules, earlier.core.copy(), earlier.origin)

    def copy(self) -> "Game":
        """Copy the game, with its history and the cards to come.

        Returns:
            A game that can be played without changing this one.
        """
        with self._lock:
            return Game.from_core(self.rules, self.core.copy(), self.origin)

    __copy__ = copy

    def __repr__(self) -> str:
        return render_text(self)

    def _repr_svg_(self) -> str:
        return to_svg(table_scene(self))


class View(Situation):
    """A snapshot of a game from one seat, with no way back to the hidden cards or the seed.

    `game.view(seat)` makes one. It has the public facts of a `Game`, such as `loose`, `builds`,
    `piles` and `history`. Two views are equal if their seat can't tell them apart.

    Args:
        game: The game. Its later moves don't change the view.
        seat: The seat, from 0.

    Example:
        >>> from casino_env import Game
        >>> view = Game(seed=0).view(1)
        >>> view.hand, len(view.unseen)
        (('AH', '7C', 'TC', 'KD'), 44)
        >>> view.sample_game(seed=3).view(1) == view
        True
    """

    def __init__(self, game: Game, seat: int) -> None:
        if not isinstance(game, Game):
            raise CasinoError(f"a view is taken of a Game, not of a {type(game).__name__}")
        self._seat = require_integer("seat", seat, 0, game.players - 1)
        with game._lock:
            super().__init__(game.rules, game.core.copy(), Origin(game.origin.start, {}))
        engine.hide_from(*self.core, self._seat)

    @property
    def seat(self) -> int:
        """The seat whose view this is."""
        return self._seat

    @property
    def hand(self) -> tuple[str, ...]:
        """The cards that this seat holds."""
        return card_names(self._by_seat("hands")[self.seat])

    @property
    def unseen(self) -> tuple[str, ...]:
        """The cards of the other hands and the stock together, with any that stay undealt."""
        seen = self._public_cards() | self._by_seat("hands")[self.seat]
        return card_names(deck_of(self.rules) & ~seen)

    @property
    def visible_hands(self) -> dict[int, tuple[str, ...]]:
        """The hands that printing shows face up, by seat: only this seat's."""
        return {self.seat: self.hand}

    def legal_moves(self) -> list[Move]:
        """List this seat's legal moves.

        Returns:
            Every legal move, once each, in a fixed order. There are none out of turn.

        Raises:
            TooManyMovesError: If there are over 100,000.
        """
        return moves_of(self.core.states) if self.turn == self.seat else []

    def sample_game(self, seed: int) -> Game:
        """Sample a determinization: a whole game that this seat can't tell from the real one.

        The sample is uniform over the placements of the unseen cards under which every move so
        far was legal.

        Args:
            seed: Chooses the placement, and shuffles the game's later rounds.

        Returns:
            A new game, whose view from this seat equals this one.
        """
        seed = check_seed(seed)
        game = Game.from_core(self.rules, self.core.copy(), self.origin)
        for attempt in count():
            engine.determinize(*game.core, self.seat, seed, attempt)
            if fits_first_position(game):
                break
        deck = game.core.states["deck"].tobytes()
        game.origin = Origin(self.origin.start, {self._number("page"): deck})
        return game

    def _facts(self) -> tuple[object, ...]:
        """Return all that the seat knows, which is what makes two views equal."""
        table = (self.loose, self.builds, self.piles, self.sweeps, self.last_capturer)
        match = (self.rules, self.episode, self.scores, self.rounds, self.history)
        own = self.hand, engine.drawn_cards(self.core)
        return self.seat, self.turn, own, self.hand_sizes, table, match

    def __eq__(self, other: object) -> bool:
        return self._facts() == other._facts() if isinstance(other, View) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._facts())

    def __repr__(self) -> str:
        return render_text(self)

    def _repr_svg_(self) -> str:
        return to_svg(table_scene(self))


def game_from_state(states: States) -> Game:
    """Return a game that begins from a copy of one state [1], and so has no history."""
    core = Core.without_history(copy_records(states))
    core.states["page"] = 0
    engine.start_from_position(*core)
    return Game.from_core(rules_of(states), core, Origin.at(core.states))


def check_seed(seed: object) -> int:
    """Return `seed` as an int, or raise a `CasinoError` if no game can have it."""
    return require_integer("seed", seed, 0, MAX_SEED)
