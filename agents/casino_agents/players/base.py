"""What it takes to play: the public contracts, and the base classes of the built-in agents."""

import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from casino_agents.common.user_code import is_own, users_code
from casino_agents.networks.legal import LegalActions
from casino_env import CasinoError, Move, Rules, TooManyMovesError, View
from casino_env._jit import entry
from casino_env.arrays import Array
from casino_env.encoding.draft import Draft
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.encoding.turn import TURN, UNFINISHED, begin_turn, is_offered, take_action
from casino_env.errors import shown
from casino_env.game.game import check_seed, game_from_state
from casino_env.game.move import MAX_LISTED_MOVES, as_move, decode_move
from casino_env.rules.state import States, pick_records

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


# What it takes to play: the two public contracts, and the base of the built-in agents.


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


class MoveProbabilities(NamedTuple):
    """Whole moves and their chances, for several games. A move's chance may come in parts."""

    rows: Array
    """The place of each move's game, among those that were asked about."""
    openings: Array
    tables: Array
    probabilities: Array

    @staticmethod
    def certain(moves: Moves) -> "MoveProbabilities":
        count = len(moves.openings)
        return MoveProbabilities(np.arange(count, dtype=np.int64), *moves, np.ones(count))


class Checked:
    """An agent of ours, which may play only some games."""

    def check_game(self, rules: Rules, players: int) -> None:
        """Refuse, before play, a game that it can't play."""


class Player(Checked, ABC):
    """An agent that can also move in many games at once, and moves the same either way.

    It remembers nothing but its random stream, so one instance can fill any number of seats.
    """

    is_batched = True
    """Whether it moves in many games with one computation, and remembers nothing of any."""
    is_quick = True
    """False if every move takes long, so that a tournament hands out its matches in small units."""
    is_rating_anchor = False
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

    def start_episodes(self, rows: Array, seats: Array, seeds: Array, side_seeds: Array) -> None:
        pass

    def query(self, games: Games, rows: Array, seeds: Array) -> MoveProbabilities:
        return MoveProbabilities.certain(self.moves(games, rows, seeds))

    def network_at(self, view: View) -> "Network | None":
        """The network, if any, that it plays with in the game of a seat to move."""
        return None

    @abstractmethod
    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        """A move for each of the games at `rows`, which all stand at the start of a turn.

        `streams` has a random stream for each row, to be advanced in place. The games must not
        change. They may hold the true hidden cards, on which the moves must not depend.
        """


class StochasticPlayer(Player):
    """A player that can say how likely it is to make each move."""

    def probabilities(self, view: View) -> dict[Move, float]:
        """The chance of each move that `choose` may make."""
        odds, chances = (
            self.move_probabilities(games_of(view), np.zeros(1, np.int64)),
            dict[Move, float](),
        )
        for _, opening, table, chance in zip(*(array.tolist() for array in odds), strict=True):
            move = decode_move(opening, table)
            chances[move] = chances.get(move, 0.0) + chance
        return chances

    def query(self, games: Games, rows: Array, seeds: Array) -> MoveProbabilities:
        try:
            found = self.move_probabilities(games, rows)
        except TooManyMovesError:
            return super().query(games, rows, seeds)
        order = np.argsort(found.rows, kind="stable")
        return MoveProbabilities(*(column[order] for column in found))

    @abstractmethod
    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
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


# Moves that are made action by action, and their chances.


_ALL_TAKEN = -1


class Stepwise(Player):
    """A player that makes its moves action by action, from what the mover may see."""

    picks = True
    reads_history = False

    @property
    def observation_only(self) -> bool:  # type: ignore[override]
        return not self.reads_history

    @abstractmethod
    def actions(self, views: PackedViews, streams: Array) -> Array:
        """An action id for each row. `streams` has each row's random stream."""

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        states, turns = pick_records(games.states, rows), pick_records(games.turns, rows)
        pasts = pack_histories(games.states, games.journals, rows) if self.reads_history else None
        tables = np.full(len(rows), UNFINISHED, np.int64)
        waiting = np.arange(len(rows), dtype=np.int64)
        while len(waiting):
            own_streams = streams[waiting]
            views = pack_views(states, turns, waiting, None if pasts is None else pasts[waiting])
            actions = self.actions(views, own_streams)
            streams[waiting] = own_streams
            refused = _take_actions(states, turns, waiting, actions, self.picks, tables)
            if refused != _ALL_TAKEN:
                row = waiting[refused]
                draft = Draft(game_from_state(states[row : row + 1]), turns=turns[row : row + 1])
                raise draft.refusal(int(actions[refused]))
            waiting = np.flatnonzero(tables == UNFINISHED)
        return Moves(turns["opening"].copy(), tables)


def move_probabilities_from_actions(
    policy: Callable[[PackedViews], tuple[LegalActions, Array]],
    games: Games,
    rows: Array,
    *,
    picks: bool = True,
    history: bool = False,
) -> MoveProbabilities:
    """Follow every list of actions to which `policy` gives a chance, to the move that it makes."""
    states, turns, drafts = games.states, games.turns, rows
    pasts = pack_histories(states, games.journals, rows) if history else None
    askers, chances = np.arange(len(rows), dtype=np.int64), np.ones(len(rows))
    found, paths = list[MoveProbabilities](), np.zeros(len(rows), np.int64)
    while len(askers):
        views = pack_views(states, turns, drafts, None if pasts is None else pasts[askers])
        legal, shares = policy(views)
        sources, actions = legal.games[shares > 0], legal.ids[shares > 0]
        askers, chances = askers[sources], chances[sources] * shares[shares > 0]
        paths += np.bincount(askers, minlength=len(rows))
        if paths.max() > MAX_LISTED_MOVES:
            raise TooManyMovesError(
                f"this table allows over {MAX_LISTED_MOVES:,} lists of actions, too many to give "
                "each move's chance; choose still works"
            )
        turns, tables = pick_records(turns, drafts[sources]), np.empty_like(askers)
        _branch(games.states, rows[askers], turns, actions, picks, tables)
        done = tables != UNFINISHED
        found.append(
            MoveProbabilities(askers[done], turns["opening"][done], tables[done], chances[done])
        )
        askers, chances = askers[~done], chances[~done]
        states = pick_records(games.states, rows[askers])
        turns, drafts = pick_records(turns, ~done), np.arange(len(askers), dtype=np.int64)
    return MoveProbabilities(*map(np.concatenate, zip(*found, strict=True)))


@entry
def _take_actions(
    states: States, turns: Array, rows: Array, actions: Array, picks: bool, tables: Array
) -> int:
    """Returns the index of the first action that is not on offer, or _ALL_TAKEN."""
    for index, row in enumerate(rows):
        if not is_offered(turns[row], actions[index]):
            return index
        tables[row] = take_action(states[row], turns[row], actions[index], picks)
    return _ALL_TAKEN


@entry
def _branch(
    states: States, rows: Array, turns: Array, actions: Array, picks: bool, tables: Array
) -> None:
    for index, row in enumerate(rows):
        tables[index] = take_action(states[row], turns[index], actions[index], picks)


# Reading `probabilities(view)` of an agent that may be a user's, and so may be wrong.


MoveDistribution = dict[Move, float]

TOLERANCE = 1e-4
"""Chances this close are the same answer: a network rounds differently from batch to batch."""


def declares(agent: object, attribute: str) -> bool:
    """Whether it has `attribute`, and not from a built-in agent whose `choose` it has replaced."""
    if _is_built_in(agent, attribute):
        return _is_built_in(agent, "choose")
    return hasattr(agent, attribute)


def is_observation_only(agent: Any) -> bool:
    return declares(agent, "observation_only") and agent.observation_only is True


def _is_built_in(agent: object, attribute: str) -> bool:
    if attribute in getattr(agent, "__dict__", ()):
        return False
    holder = next((base for base in type(agent).__mro__ if attribute in vars(base)), object)
    return is_own(holder.__module__)


def stated_probabilities(agent: Any, name: str, view: View) -> MoveDistribution:
    with users_code(f"probabilities(view) of {name!r} failed"):
        given = agent.probabilities(view)
        if not isinstance(given, Mapping):
            raise CasinoError(f"expected a mapping from Move to chance, not {shown(given)}")
        pairs = [(as_move(move), float(chance)) for move, chance in given.items()]
    numbers = [chance for _, chance in pairs]
    if not (all(chance >= 0 for chance in numbers) and abs(sum(numbers) - 1) <= TOLERANCE):
        raise CasinoError(
            f"the probabilities of {name!r} must be from 0 up and add up to 1, and {numbers} don't"
        )
    chances, total = MoveDistribution(), math.fsum(numbers)
    for move, chance in pairs:
        chances[move] = chances.get(move, 0.0) + chance / total
    return chances


def require_legal(chances: MoveDistribution, legal: Container[Move], name: str, view: View) -> None:
    for move, chance in chances.items():
        if chance and move not in legal:
            game = view.sample_game(0)
            with users_code(f"{name!r} would make an illegal move in {game.position()!r}"):
                game.play(move)


def differ(one: MoveDistribution, other: MoveDistribution) -> bool:
    return any(abs(one.get(move, 0) - other.get(move, 0)) > TOLERANCE for move in one | other)


# Agents that are made of others, and hand each seat to one of them for a whole episode.


class Composite(Checked, ABC):
    """A batch plays its members in its place, so it is as quick as they are."""

    one_member_for_a_side = False
    """Whether two partners that it plays must get the same member."""

    def __init__(self, members: Iterable[Agent]) -> None:
        self.members, self._drawing_seed = tuple(members), np.zeros(1, np.int64)
        self.seed: int | None = None
        """What `reset` was last given."""

    @abstractmethod
    def assign(self, seats: Array, seeds: Array) -> Array:
        """The number of the member that plays each seat, in an episode begun with its seed."""

    def member_seeds(self, seeds: Array) -> Array:
        """The seeds that its members get."""
        return seeds

    def check_game(self, rules: Rules, players: int) -> None:
        for member in self.members:
            require_can_play(member, rules, players)

    def reset(self, seed: int) -> None:
        self.seed = check_seed(seed)
        self._drawing_seed = np.array([self.seed], np.int64)
        for member in self.members:
            reset_agent(member, self.member_seeds(self._drawing_seed).item())

    def choose(self, view: View) -> Move:
        seats = games_of(view).states["turn"]
        self.check_game(view.rules, view.players)
        return self.members[int(self.assign(seats, self._drawing_seed)[0])].choose(view)


def share_member_with_partner(agent: Agent, side_seed: int) -> None:
    """Make a mixture play the member that its partner, which was reset with `side_seed`, plays.

    Call it after the agent's own `reset`, whose seed still decides the member's moves. Any other
    agent is left as it is.
    """
    if isinstance(agent, Composite) and agent.one_member_for_a_side:
        agent._drawing_seed = np.array([side_seed], np.int64)
        for member in agent.members:
            share_member_with_partner(member, agent.member_seeds(agent._drawing_seed).item())


def delegates(agent: Agent) -> TypeGuard[Composite]:
    """Whether its members may stand in for it: not if a user has replaced `choose` or `reset`."""
    return keeps_methods_of(Composite, agent)


def leaves_of(agent: Agent) -> list[Agent]:
    """The agents that make its moves."""
    if not delegates(agent):
        return [agent]
    return [leaf for member in agent.members for leaf in leaves_of(member)]


def is_quick(agent: Agent) -> bool:
    return all(moves_in_batches(leaf) and leaf.is_quick for leaf in leaves_of(agent))
