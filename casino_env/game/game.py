"""A game of Casino, and one seat's view of it."""

import numpy as np

from casino_env.errors import require_choice, require_integer
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import refusal
from casino_env.game.legal import moves_of
from casino_env.game.move import Move, as_move, encode_move
from casino_env.game.notation import card_names
from casino_env.game.situation import EPISODES, Episode, Situation
from casino_env.game.text import draw_text
from casino_env.rules.journal import PAGE, with_room
from casino_env.rules.options import Rules, as_rules
from casino_env.rules.rng import MAX_SEED
from casino_env.rules.state import blank_states


def check_seed(seed: object) -> int:
    return require_integer("seed", seed, 0, MAX_SEED)


class Game(Situation):
    """A match, or a single round, with every card in it. Agents get a `View` instead.

    For given rules and players, the seed alone decides the cut and every deal.
    """

    def __init__(
        self,
        rules: Rules | str = "classic",
        players: int = 2,
        seed: int = 0,
        episode: Episode = "match",
    ) -> None:
        rules = as_rules(rules)
        require_choice("episode", episode, EPISODES)
        states = blank_states(1, rules, rules.check_players(players), episode == "round")
        super().__init__(rules, Core(states, np.zeros(2, PAGE)))
        engine.start(*self.core, check_seed(seed))

    @property
    def seed(self) -> int:
        """What shuffles the rounds to come."""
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
        if not engine.play_if_legal(*self.core, *encode_move(move)):
            raise refusal(self, move)
        self.core = Core(self.core.states, with_room(self.core.journal, self._number("page")))

    def view(self, seat: int) -> "View":
        """All that `seat` may know now, and nothing else."""
        return View(self, seat)

    def copy(self) -> "Game":
        return game_around(self.rules, self.core.copy())

    __copy__ = copy

    def __repr__(self) -> str:
        return draw_text(self, dict(enumerate(self.hands)))


def game_around(rules: Rules, core: Core) -> Game:
    """A game that takes over `core`."""
    game = Game.__new__(Game)
    Situation.__init__(game, rules, core)
    return game


class View(Situation):
    """A snapshot of a game from one seat, with no way back to the hidden cards or the seed."""

    def __init__(self, game: Game, seat: int) -> None:
        self._seat = require_integer("seat", seat, 0, game.players - 1)
        super().__init__(game.rules, game.core.copy())
        engine.hide_from(self.core.states, self._seat)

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
        return card_names(~(seen | self._by_seat("hands")[self.seat]))

    def legal_moves(self) -> list[Move]:
        """This seat's legal moves: none when it is not to move."""
        return moves_of(self.core.states) if self.turn == self.seat else []

    def sample_game(self, seed: int) -> Game:
        """A game that this seat can't tell from the real one.

        It is drawn uniformly from the placements of the unseen cards under which every move so
        far was legal. Its later rounds come from `seed`.
        """
        core = self.core.copy()
        engine.guess_for(*core, self.seat, check_seed(seed))
        return game_around(self.rules, core)

    def _facts(self) -> tuple[object, ...]:
        table = (self.loose, self.builds, self.piles, self.sweeps, self.last_capturer)
        match = (self.rules, self.episode, self.scores, self.rounds, self.history)
        return self.seat, self.turn, self.hand, self.hand_sizes, table, match

    def __eq__(self, other: object) -> bool:
        return self._facts() == other._facts() if isinstance(other, View) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._facts())

    def __repr__(self) -> str:
        return draw_text(self, {self.seat: self.hand})
