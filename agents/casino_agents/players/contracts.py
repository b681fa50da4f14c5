"""What it takes to play: the two public contracts, and the base of the built-in agents."""

import secrets
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from casino_env import CasinoError, Move, Rules, View
from casino_env.lowlevel import (
    TURN,
    Array,
    States,
    begin_turn,
    check_seed,
    decode_move,
    entry,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


class Agent(Protocol):
    """A strategy for one seat of one match at a time.

    It may also have `reset(seed)`, `probabilities(view)` and `observation_only`.
    """

    def choose(self, view: View, /) -> Move: ...


class Policy(Protocol):
    """Maps a batch of observations and action masks to an action id for each row."""

    def __call__(self, observations: Array, masks: Array, /) -> Array: ...


class Games(NamedTuple):
    """Games as compiled code sees them: a record, or a row of journal pages, for each."""

    states: States
    journals: Array
    turns: Array


class Moves(NamedTuple):
    """Whole moves as the engine names them, fit for `BatchEnv.step(openings, tables=tables)`."""

    openings: Array
    tables: Array

    @staticmethod
    def blank(length: int) -> "Moves":
        return Moves(np.zeros(length, np.int64), np.zeros(length, np.int64))

    def at(self, index: Any) -> "Moves":
        return Moves(self.openings[index], self.tables[index])

    def ranked_by(self, values: Array) -> dict[Move, float]:
        """Each move with its value, the best first."""
        moves = map(decode_move, self.openings.tolist(), self.tables.tolist())
        return dict(sorted(zip(moves, values.tolist(), strict=True), key=lambda pair: -pair[1]))


class Odds(NamedTuple):
    """Whole moves and their chances, for several games. A move's chance may come in parts."""

    rows: Array
    """The place of each move's game, among those that were asked about."""
    openings: Array
    tables: Array
    chances: Array

    @staticmethod
    def certain(moves: Moves) -> "Odds":
        count = len(moves.openings)
        return Odds(np.arange(count, dtype=np.int64), *moves, np.ones(count))


class Checked:
    """An agent of ours, which may play only some games."""

    def check_game(self, rules: Rules, players: int) -> None:
        """Refuse, before play, a game that it can't play."""


class Player(Checked, ABC):
    """An agent that can also move in many games at once, and moves the same either way.

    It remembers nothing but its random stream, so one instance can fill any number of seats.
    """

    is_quick = True
    """False if every move takes long, so that a tournament hands out its matches in small units."""
    is_yardstick = False
    """Ratings count from it, where it takes part."""
    observation_only = False
    """Its chances of each move follow from the observation and the mask alone."""
    reads_earlier_deals = True
    """False if all that they did to its chances is to bring about the position of this deal."""

    def __init__(self) -> None:
        # A subclass may have a reset of its own, which is not ready yet.
        Player.reset(self, fresh_agent_seed())

    def reset(self, seed: int) -> None:
        """Seed all of its randomness. `agent.seed` is the last seed that it was given, or drew."""
        self.seed = check_seed(seed)
        self._stream = np.array([self.seed], np.int64)

    def choose(self, view: View) -> Move:
        made = self.moves(games_of(view), np.zeros(1, np.int64), self._stream)
        return decode_move(made.openings.item(), made.tables.item())

    def network_at(self, view: View) -> "Network | None":
        """The network, if any, that it plays with in the game of a seat to move."""
        return None

    @abstractmethod
    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        """A move for each of the games at `rows`, which all stand at the start of a turn.

        `streams` has a random stream for each row, to be advanced in place. The games must not
        change. They may hold the true hidden cards, on which the moves must not depend.
        """


class Transparent(Player):
    """A player that can say how likely it is to make each move."""

    def probabilities(self, view: View) -> dict[Move, float]:
        """The chance of each move that `choose` may make."""
        odds, chances = self.odds(games_of(view), np.zeros(1, np.int64)), dict[Move, float]()
        for _, opening, table, chance in zip(*(array.tolist() for array in odds), strict=True):
            move = decode_move(opening, table)
            chances[move] = chances.get(move, 0.0) + chance
        return chances

    @abstractmethod
    def odds(self, games: Games, rows: Array) -> Odds:
        """The same for many games, given as to `moves`."""


def reads_history(agent: object) -> bool:
    """Whether it needs the round's moves: a policy or a network then takes a third argument."""
    return getattr(agent, "reads_history", False) is True


def moves_in_batches(agent: Agent) -> TypeGuard[Player]:
    """Whether `moves` may stand in for `choose` and `reset`: not if a user has replaced either."""
    return keeps_methods_of(Player, agent)


def keeps_methods_of(base: type, agent: Agent) -> bool:
    return isinstance(agent, base) and all(
        getattr(getattr(agent, name), "__func__", None) is getattr(base, name)
        for name in ("choose", "reset")
    )


def games_of(view: View) -> Games:
    """The one game that a seat to move sees."""
    if not isinstance(view, View):
        raise CasinoError(
            f"an agent chooses from a View, such as game.view(game.turn), not {type(view).__name__}"
        )
    if view.over or view.turn != view.seat:
        cause = "the game is over" if view.over else f"it is the turn of seat {view.turn}"
        raise CasinoError(f"seat {view.seat} has no move to choose: {cause}")
    return Games(view.core.states, view.core.journal[np.newaxis], turns_of(view.core.states))


def turns_of(states: States) -> Array:
    """The start of each mover's turn."""
    turns = np.empty(len(states), TURN)
    _begin_turns(states, turns)
    return turns


@entry
def _begin_turns(states: States, turns: Array) -> None:
    for row in range(len(states)):
        begin_turn(states[row], turns[row])


def require_can_play(agent: Agent, rules: Rules, players: int) -> None:
    if isinstance(agent, Checked):
        agent.check_game(rules, players)


def fresh_agent_seed() -> int:
    """Draw an agent's seed from the operating system: 32 bits, as any library's generator takes."""
    return secrets.randbits(32)


def reset_agent(agent: Agent, seed: int) -> None:
    if reset := getattr(agent, "reset", None):
        reset(seed)
