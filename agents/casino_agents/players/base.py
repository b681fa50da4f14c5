"""What it takes to play: the two public contracts, and the base classes of the built-in agents.

A user writes an `Agent`, which chooses one move from one view, or a `Policy`, which maps arrays to
action ids. Inside the package everything plays as a `Player`, which moves in many games at once.
A `Composite` hands each seat to one of its members.
"""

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
from casino_env.arrays import AnyArray, Float32Array, Float64Array, IntArray, MaskArray, RecordArray
from casino_env.encoding.draft import Draft
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import PackedViews, pack_face_down_views, pack_views
from casino_env.encoding.turn import TURN, UNFINISHED, begin_turn, is_offered, take_action
from casino_env.errors import shown
from casino_env.game.game import check_seed, game_from_state
from casino_env.game.move import MAX_LISTED_MOVES, as_move, decode_move
from casino_env.rules.state import States, pick_records

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

MoveDistribution = dict[Move, float]
"""The probability of each move, in one position."""

TOLERANCE = 1e-4
"""Probabilities this close count as equal, since a network rounds differently in each batch."""

ActionChooser = Callable[[PackedViews, IntArray, IntArray], IntArray]
"""Gives an action for each view of a move under way. Its other arguments are each view's place
among the games that are being moved in, and its random stream. The first call has them all."""
ActionPolicy = Callable[[PackedViews, IntArray], tuple[LegalActions, Float64Array]]
"""Gives the legal actions of views, each with its probability. It gets places in the same way."""

_ALL_TAKEN = -1


class Agent(Protocol):
    """A strategy for one seat of one match at a time.

    It may also have `reset(seed)`, which is called before each match, `probabilities(view)`, which
    maps each move to its probability, and `observation_only`. See docs/agents.md.
    """

    def choose(self, view: View, /) -> Move:
        """Choose a move.

        Args:
            view: All that the seat to move may know.

        Returns:
            One of `view.legal_moves()`.
        """


class Policy(Protocol):
    """A function from a batch of observations and action masks to an action id for each row."""

    def __call__(self, observations: Float32Array, masks: MaskArray, /) -> IntArray:
        """Map observations [games, 790] and masks [games, 574] to action ids [games]."""


class Games(NamedTuple):
    """A batch of games as compiled code sees them, hidden cards included."""

    states: States
    """[games]."""
    journals: RecordArray
    """[games, rounds]: the public history of each round."""
    turns: RecordArray
    """[games]: the actions on offer to each mover."""
    start: States | None = None
    """[1]: the position that all the games were set up from, if they were, without its hands."""

    def views(self, rows: IntArray, history: bool = False, face_down: bool = False) -> PackedViews:
        """Return what the movers see in the games at `rows`, with the history or face down."""
        if face_down:
            assert self.journals.shape[1], "the latest moves are read from the journals"
            return pack_face_down_views(self.states, self.journals, self.turns, rows)
        histories = pack_histories(self.states, self.journals, rows) if history else None
        return pack_views(self.states, self.turns, rows, histories)

    def views_for(self, network: "Network", rows: IntArray) -> PackedViews:
        """Return the movers' views of the games at `rows`, with as much as a network may see."""
        return self.views(rows, network.reads_history, network.face_down)


class Moves(NamedTuple):
    """Whole moves as the engine names them, fit for `BatchEnv.step(openings, tables=tables)`."""

    openings: IntArray
    """[moves]: the first action of each move."""
    tables: IntArray
    """[moves]: the table cards that each move uses, as a set of bits."""

    @staticmethod
    def blank(length: int) -> "Moves":
        """Return `length` moves of zeros, to be filled in."""
        return Moves(np.zeros(length, np.int64), np.zeros(length, np.int64))

    def at(self, index: Any) -> "Moves":
        """Return the moves that a NumPy index selects."""
        return Moves(self.openings[index], self.tables[index])

    def ranked_by(self, values: AnyArray) -> dict[Move, float]:
        """Return each move with its value, the best first."""
        moves = map(decode_move, self.openings.tolist(), self.tables.tolist())
        return dict(sorted(zip(moves, values.tolist(), strict=True), key=lambda pair: -pair[1]))


class MoveProbabilities(NamedTuple):
    """Moves and their probabilities in several games, as flat arrays of one length.

    A move may be listed more than once, and its probability is then the sum of its entries.
    """

    rows: IntArray
    """The place of each move's game, among the games that were asked about."""
    openings: IntArray
    tables: IntArray
    probabilities: Float64Array

    @staticmethod
    def certain(moves: Moves) -> "MoveProbabilities":
        """Return one move for each game, with probability 1."""
        count = len(moves.openings)
        return MoveProbabilities(np.arange(count, dtype=np.int64), *moves, np.ones(count))

    def at(self, index: Any) -> "MoveProbabilities":
        """Return the entries that a NumPy index selects."""
        return MoveProbabilities(*(column[index] for column in self))


class BuiltInAgent:
    """The base of this package's own agents, some of which play only certain games."""

    def check_game(self, rules: Rules, players: int) -> None:
        """Refuse, before play begins, a game that this agent can't play.

        Args:
            rules: The rules of the game.
            players: How many play it.
        """


class Player(BuiltInAgent, ABC):
    """An agent that can also move in many games at once, and moves the same either way.

    A subclass writes `moves`. It remembers nothing but a random stream for each seat, which its
    caller keeps, so one instance can fill any number of seats.
    """

    is_batched = True
    """False only for `UserPlayer`, which asks a user's agent about one game at a time."""
    is_quick = True
    """False if every move takes long, so that a tournament hands out its matches in small units."""
    is_rating_anchor = False
    """Whether a tournament's ratings count from this agent, where it takes part."""
    observation_only = False
    """Whether its policy depends on nothing but the observation and the action mask."""
    reads_earlier_deals = True
    """False if earlier deals affect its policy only through the position that they led to."""

    def __init__(self) -> None:
        # A subclass may have a reset of its own, which is not ready yet.
        Player.reset(self, fresh_agent_seed())

    def reset(self, seed: int) -> None:
        """Seed all of the agent's randomness.

        Args:
            seed: A whole number from 0 up, which is kept as `agent.seed`.
        """
        self.seed = check_seed(seed)
        self._stream = np.array([self.seed], np.int64)

    def choose(self, view: View) -> Move:
        """Choose a move.

        Args:
            view: The view of the seat to move.

        Returns:
            A legal move.
        """
        made = self.moves(games_of(view), np.zeros(1, np.int64), self._stream)
        return decode_move(made.openings.item(), made.tables.item())

    @abstractmethod
    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        """Choose a move in each of many games, without changing them.

        Args:
            games: They may hold the true hidden cards, on which the moves must not depend.
            rows: [asked], the games to move in. Each stands at the start of a turn.
            streams: [asked], a random stream for each of those, which is advanced in place.

        Returns:
            The moves, as arrays of shape [asked].
        """

    def query(self, games: Games, rows: IntArray, seeds: IntArray) -> MoveProbabilities:
        """Say what the agent would do in positions that belong to no episode of its own.

        Args:
            games: The positions, as for `moves`.
            rows: [asked], those to answer for.
            seeds: [asked], the random streams for an agent that must sample to answer.

        Returns:
            Its move probabilities, ordered by row. An agent that can't report them gives one
            move, which is treated as its whole policy.
        """
        return MoveProbabilities.certain(self.moves(games, rows, seeds))

    def start_episodes(
        self, rows: IntArray, seats: IntArray, seeds: IntArray, side_seeds: IntArray
    ) -> None:
        """Forget earlier episodes in some seats of a batch. Only `UserPlayer` has any to forget.

        Args:
            rows: [seats], the game of each seat.
            seats: [seats], its number in that game.
            seeds: [seats], the seed of each seat.
            side_seeds: [seats], the seed that a seat shares with a partner of the same agent.
        """

    def with_new_cache(self) -> "Player":
        """Prepare for a series of calls, during which the weights of any network stay as they are.

        Returns:
            The agent itself, or a copy that plays alike and caches its work from now on.
        """
        return self

    def is_thread_safe(self, games: Games) -> bool:
        """Say whether several threads may call `moves` at once, and would gain by it.

        Args:
            games: The games, which share their rules. Each call would be for other rows of them.

        Returns:
            True only for an agent that plays with a built-in network on the CPU, and has no cache.
        """
        return False

    def network_at(self, view: View) -> "Network | None":
        """Say which network the agent plays with.

        Args:
            view: The view of a seat to move, which tells the game.

        Returns:
            The network, or None for an agent without one.
        """
        return None


class StochasticPlayer(Player):
    """A player that can report its stochastic policy: the probability of each move."""

    @abstractmethod
    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        """Report the policy in many games at once.

        Args:
            games: The games, as for `moves`.
            rows: [asked], those to answer for.

        Returns:
            Every move that the agent may make in each, with its probability.
        """

    def probabilities(self, view: View) -> dict[Move, float]:
        """Report the policy in one position.

        Args:
            view: The view of the seat to move.

        Returns:
            The probability of each move that `choose` may make.
        """
        found = self.move_probabilities(games_of(view), np.zeros(1, np.int64))
        distribution = MoveDistribution()
        for _, opening, table, probability in zip(*(one.tolist() for one in found), strict=True):
            move = decode_move(opening, table)
            distribution[move] = distribution.get(move, 0.0) + probability
        return distribution

    def query(self, games: Games, rows: IntArray, seeds: IntArray) -> MoveProbabilities:
        try:
            found = self.move_probabilities(games, rows)
        except TooManyMovesError:
            return super().query(games, rows, seeds)
        return found.at(np.argsort(found.rows, kind="stable"))


class Stepwise(Player):
    """A player that makes each move action by action, as a policy in an environment does."""

    picks = True
    """Whether it chooses among the moves of one opening. If not, the richest is played."""
    reads_history = False
    """Whether its views must come with the moves of the round so far."""
    face_down = False
    """Whether it is shown only what it would see if the piles lay face down."""

    @property
    def observation_only(self) -> bool:  # type: ignore[override]
        """Whether its policy depends on nothing but the observation and the action mask."""
        return not reads_history(self)

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        states, turns = pick_records(games.states, rows), pick_records(games.turns, rows)
        choose = self._action_chooser(games, rows)
        views = first_views = games.views(rows, self.reads_history, self.face_down)
        tables = np.full(len(rows), UNFINISHED, np.int64)
        waiting = np.arange(len(rows), dtype=np.int64)
        while len(waiting):
            own_streams = streams[waiting]
            actions = choose(views, waiting, own_streams)
            streams[waiting] = own_streams
            refused = take_actions(states, turns, waiting, actions, self.picks, tables)
            if refused != _ALL_TAKEN:
                row = waiting[refused]
                draft = Draft(game_from_state(states[row : row + 1]), turns=turns[row : row + 1])
                raise draft.refusal(int(actions[refused]))
            waiting = np.flatnonzero(tables == UNFINISHED)
            if len(waiting):
                views = first_views.later_in_move(waiting, pick_records(turns, waiting))
        return Moves(turns["opening"].copy(), tables)

    @abstractmethod
    def _action_chooser(self, games: Games, rows: IntArray) -> ActionChooser:
        """Return what chooses the actions of one move in each of the games at `rows`."""


class Composite(BuiltInAgent, ABC):
    """An agent that hands each seat to one of its members for a whole episode.

    In a batch of games the members are seated directly, so this agent costs no time of its own.
    """

    one_member_for_a_side = False
    """Whether two partners that it plays must get the same member."""

    def __init__(self, members: Iterable[Agent]) -> None:
        self.members = tuple(members)
        self.seed: int | None = None
        """What `reset` was last given."""
        self._assignment_seed = np.zeros(1, np.int64)

    @abstractmethod
    def assign(self, seats: IntArray, seeds: IntArray) -> IntArray:
        """Choose who plays each of some seats.

        Args:
            seats: [seats], the number of each in its game.
            seeds: [seats], the seed with which its episode began.

        Returns:
            The number of a member for each, as [seats].
        """

    def member_seeds(self, seeds: IntArray) -> IntArray:
        """Derive the seeds that the members are reset with.

        Args:
            seeds: [seats], those that this agent was given.

        Returns:
            A seed for the member in each seat, as [seats].
        """
        return seeds

    def check_game(self, rules: Rules, players: int) -> None:
        for member in self.members:
            require_can_play(member, rules, players)

    def reset(self, seed: int) -> None:
        """Begin an episode: seed the members, and decide who plays which seat.

        Args:
            seed: A whole number from 0 up.
        """
        self.seed = check_seed(seed)
        self._assignment_seed = np.array([self.seed], np.int64)
        for member in self.members:
            reset_agent(member, self.member_seeds(self._assignment_seed).item())

    def choose(self, view: View) -> Move:
        """Ask the member that has this seat.

        Args:
            view: The view of the seat to move.

        Returns:
            That member's move.
        """
        seats = games_of(view).states["turn"]
        self.check_game(view.rules, view.players)
        number = self.assign(seats, self._assignment_seed).item()
        return self.members[number].choose(view)


# Questions about any agent, built in or a user's.


def moves_in_batches(agent: Agent) -> TypeGuard[Player]:
    """Return whether an agent is a `Player` whose `choose` and `reset` no user has overridden."""
    return _keeps_methods_of(Player, agent)


def delegates(agent: Agent) -> TypeGuard[Composite]:
    """Return whether an agent is a `Composite` whose `choose` and `reset` are not overridden."""
    return _keeps_methods_of(Composite, agent)


def leaves_of(agent: Agent) -> list[Agent]:
    """Return the members of a team or a mixture, through any nesting, or else the agent itself."""
    if not delegates(agent):
        return [agent]
    return [leaf for member in agent.members for leaf in leaves_of(member)]


def is_quick(agent: Agent) -> bool:
    """Return whether an agent makes many moves at once in about the time of one."""
    return all(moves_in_batches(leaf) and leaf.is_quick for leaf in leaves_of(agent))


def reads_history(agent: object) -> bool:
    """Return whether an agent, a policy or a network needs the moves of the round so far.

    It does if it is given the history, if it has a state, and if its piles lie face down.
    """
    reasons = "reads_history", "is_recurrent", "face_down"
    return any(getattr(agent, reason, False) is True for reason in reasons)


def is_observation_only(agent: Any) -> bool:
    """Return whether an agent declares that it reads only the observation and the mask."""
    return declares(agent, "observation_only") and agent.observation_only is True


def declares(agent: object, attribute: str) -> bool:
    """Return whether an agent has an attribute that describes its own play.

    An attribute that is inherited from a built-in agent doesn't count if `choose` is overridden.
    """
    if _is_built_in(agent, attribute):
        return _is_built_in(agent, "choose")
    return hasattr(agent, attribute)


def require_can_play(agent: Agent, rules: Rules, players: int) -> None:
    """Refuse a game that an agent is known to be unable to play."""
    if isinstance(agent, BuiltInAgent):
        agent.check_game(rules, players)


def fresh_agent_seed() -> int:
    """Return a seed from the operating system, of 32 bits, as any library's generator takes."""
    return secrets.randbits(32)


def reset_agent(agent: Agent, seed: int) -> None:
    """Call an agent's `reset`, if it has one."""
    if reset := getattr(agent, "reset", None):
        reset(seed)


def share_member_with_partner(agent: Agent, side_seed: int) -> None:
    """Make a mixture play the same member as its partner, which was reset with `side_seed`.

    Call it after the agent's own `reset`, whose seed still decides the member's moves. Any other
    agent is left as it is.
    """
    if isinstance(agent, Composite) and agent.one_member_for_a_side:
        agent._assignment_seed = np.array([side_seed], np.int64)
        for member in agent.members:
            share_member_with_partner(member, agent.member_seeds(agent._assignment_seed).item())


def reported_probabilities(agent: Any, name: str, view: View) -> MoveDistribution:
    """Return `agent.probabilities(view)`, checked and normalised. Errors call the agent `name`."""
    with users_code(f"probabilities(view) of {name!r} failed"):
        given = agent.probabilities(view)
        if not isinstance(given, Mapping):
            raise CasinoError(f"expected a mapping from Move to probability, not {shown(given)}")
        pairs = [(as_move(move), float(probability)) for move, probability in given.items()]
    numbers = [probability for _, probability in pairs]
    if not (all(number >= 0 for number in numbers) and abs(sum(numbers) - 1) <= TOLERANCE):
        raise CasinoError(
            f"the probabilities of {name!r} must be from 0 up and add up to 1, and {numbers} don't"
        )
    distribution, total = MoveDistribution(), math.fsum(numbers)
    for move, probability in pairs:
        distribution[move] = distribution.get(move, 0.0) + probability / total
    return distribution


def require_legal(
    distribution: MoveDistribution, legal: Container[Move], name: str, view: View
) -> None:
    """Refuse a policy that may make a move outside `legal`, and name the rule that it breaks."""
    for move, probability in distribution.items():
        if probability and move not in legal:
            game = view.sample_game(0)
            with users_code(f"{name!r} would make an illegal move in {game.position()!r}"):
                game.play(move)


def _keeps_methods_of(base: type, agent: Agent) -> bool:
    """Return whether an agent is a `base` that has the `choose` and `reset` of that very class."""
    return isinstance(agent, base) and all(
        getattr(getattr(agent, name), "__func__", None) is getattr(base, name)
        for name in ("choose", "reset")
    )


def _is_built_in(agent: object, attribute: str) -> bool:
    """Return whether the class that gives an agent this attribute is one of this package's."""
    if attribute in getattr(agent, "__dict__", ()):
        return False
    holder = next((base for base in type(agent).__mro__ if attribute in vars(base)), object)
    return is_own(holder.__module__)


# Between views, batches of games and actions.


def games_of(view: View) -> Games:
    """Return a view as a batch of one game, and refuse one whose seat is not to move."""
    if not isinstance(view, View):
        raise CasinoError(
            f"an agent chooses from a View, such as game.view(game.turn), not {type(view).__name__}"
        )
    if view.over or view.turn != view.seat:
        cause = "the game is over" if view.over else f"it is the turn of seat {view.turn}"
        raise CasinoError(f"seat {view.seat} has no move to choose: {cause}")
    states, journal = view.core
    return Games(states, journal[np.newaxis], turns_of(states), view.origin.start)


def turns_of(states: States) -> RecordArray:
    """Return the start of the mover's turn in each game, as [games]."""
    turns = np.empty(len(states), TURN)
    _begin_turns(states, turns)
    return turns


def move_probabilities_from_actions(
    policy: ActionPolicy,
    games: Games,
    rows: IntArray,
    first_views: PackedViews,
    picks: bool = True,
) -> MoveProbabilities:
    """Return the probabilities of whole moves under a policy that chooses action by action.

    Every sequence of actions that the policy may take is followed to the move that it makes.

    Args:
        policy: Maps views to their legal actions, and a probability for each, as [legal].
        games: The games, each at the start of a turn.
        rows: [asked], those to answer for.
        first_views: [asked], what the policy sees of those.
        picks: Whether the policy chooses among the moves of one opening.
    """
    # Each unfinished sequence has a row in `views` and `turns`, its game's place among those that
    # were asked about, and the probability of its actions so far.
    views, turns = first_views, pick_records(games.turns, rows)
    places, probabilities = np.arange(len(rows), dtype=np.int64), np.ones(len(rows))
    finished: list[MoveProbabilities] = []
    sequence_counts = np.zeros(len(rows), np.int64)
    while len(places):
        legal, action_probabilities = policy(views, places)
        is_possible = action_probabilities > 0
        parents, actions = legal.games[is_possible], legal.ids[is_possible]
        places = places[parents]
        probabilities = probabilities[parents] * action_probabilities[is_possible]
        sequence_counts += np.bincount(places, minlength=len(rows))
        if sequence_counts.max() > MAX_LISTED_MOVES:
            raise TooManyMovesError(
                f"this table allows over {MAX_LISTED_MOVES:,} lists of actions, too many to give "
                "each move's probability; choose still works"
            )
        turns, tables = pick_records(turns, parents), np.empty_like(places)
        _branch(games.states, rows[places], turns, actions, picks, tables)
        done = tables != UNFINISHED
        moves = turns["opening"][done], tables[done]
        finished.append(MoveProbabilities(places[done], *moves, probabilities[done]))
        places, probabilities = places[~done], probabilities[~done]
        if len(places):
            turns = pick_records(turns, ~done)
            views = first_views.later_in_move(places, turns)
    return MoveProbabilities(*map(np.concatenate, zip(*finished, strict=True)))


@entry
def _begin_turns(states: States, turns: RecordArray) -> None:
    for row in range(len(states)):
        begin_turn(states[row], turns[row])


@entry
def take_actions(
    states: States,
    turns: RecordArray,
    rows: IntArray,
    actions: IntArray,
    picks: bool,
    tables: IntArray,
) -> int:
    """Take an action in each game at `rows`. Return the place of an illegal one, or _ALL_TAKEN."""
    for index, row in enumerate(rows):
        if not is_offered(turns[row], actions[index]):
            return index
        tables[row] = take_action(states[row], turns[row], actions[index], picks)
    return _ALL_TAKEN


@entry
def _branch(
    states: States,
    rows: IntArray,
    turns: RecordArray,
    actions: IntArray,
    picks: bool,
    tables: IntArray,
) -> None:
    """Take an action in each of `turns`, several of which may belong to one game."""
    for index, row in enumerate(rows):
        tables[index] = take_action(states[row], turns[index], actions[index], picks)
