"""The one way to seat agents in a batch of games and to ask them for moves.

`as_player` gives every agent the batched interface of a `Player`, and `seat` gives it seats in a
`BatchEnv`. The arena seats two agents, and `OpponentEnv` seats the opponents of a learner.
"""

import copy
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property, lru_cache

import numpy as np

from casino_agents.common.threads import pieces, sharing_threads, start
from casino_agents.common.user_code import users_code
from casino_agents.players.base import (
    Agent,
    Composite,
    Games,
    MoveDistribution,
    MoveProbabilities,
    Moves,
    Player,
    declares,
    delegates,
    is_observation_only,
    moves_in_batches,
    reported_probabilities,
    require_can_play,
    require_legal,
    reset_agent,
    share_member_with_partner,
)
from casino_env import BatchEnv, Game, Move, Rules, Step, View
from casino_env.arrays import BoolArray, IntArray
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import as_move, encode_move
from casino_env.rules.play import ROUND_HISTORY
from casino_env.rules.rng import MAX_SEED
from casino_env.rules.state import STATE, copy_records, rules_of

LEARNER = -1
"""In place of an opponent's number, for a seat that the learner plays."""

# A network's call holds the GIL for a while, so a thread is worth it only from so many games on.
_LEAST_FOR_A_THREAD, _GAMES_FOR_A_THREAD = 64, 256


class UserPlayer(Player):
    """A user's agent as a `Player`, which asks that agent about one view at a time.

    The agent may remember things, so it is never asked itself. Each seat of each game gets a copy
    that sees only its own episode, and questions outside any episode go to one more copy.

    Args:
        agent: Any object with `choose(view)`.
        name: What errors call it.
    """

    is_batched = is_quick = False

    def __init__(self, agent: Agent, name: str) -> None:
        super().__init__()
        self.agent, self.name = agent, name
        self.observation_only = is_observation_only(agent)
        self.reports_probabilities = declares(agent, "probabilities")
        self.copies: dict[tuple[int, int], Agent] = {}
        """The copy of the agent that plays each seat, by game and seat."""

    def start_episodes(
        self, rows: IntArray, seats: IntArray, seeds: IntArray, side_seeds: IntArray
    ) -> None:
        columns = (column.tolist() for column in (rows, seats, seeds, side_seeds))
        for row, seat, seed, side_seed in zip(*columns, strict=True):
            agent = self._copy_at(row, seat)
            reset_agent(agent, seed)
            if side_seed != seed:
                share_member_with_partner(agent, side_seed)

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        moves = Moves.blank(len(rows))
        for index, row in enumerate(rows.tolist()):
            view = _movers_view(games, row)
            move = as_move(self._copy_at(row, view.seat).choose(view))
            moves.openings[index], moves.tables[index] = encode_move(move)
        return moves

    def query(self, games: Games, rows: IntArray, seeds: IntArray) -> MoveProbabilities:
        places, moves, probabilities = [], [], []
        for place, (row, seed) in enumerate(zip(rows.tolist(), seeds.tolist(), strict=True)):
            for move, probability in self._legal_distribution(games, row, seed).items():
                places.append(place)
                moves.append(encode_move(move))
                probabilities.append(probability)
        openings, tables = np.array(moves, np.int64).T.copy()
        return MoveProbabilities(
            np.array(places, np.int64), openings, tables, np.array(probabilities)
        )

    def reset(self, seed: int) -> None:
        """Reset the copy that answers questions outside any episode."""
        with users_code(f"reset(seed) of {self.name!r} failed"):
            reset_agent(self._spare_copy, seed)

    def choose(self, view: View) -> Move:
        """Return the move of the copy that answers questions outside any episode."""
        with users_code(f"{self.name!r} failed to choose"):
            return as_move(self._spare_copy.choose(view))

    def distribution(self, view: View) -> MoveDistribution:
        """Return the probabilities that the agent reports, or else its one move as certain."""
        if self.reports_probabilities:
            return reported_probabilities(self._spare_copy, self.name, view)
        return {self.choose(view): 1.0}

    def _legal_distribution(self, games: Games, row: int, seed: int) -> MoveDistribution:
        """Ask the freshly reset agent about one game, and refuse any illegal move in its answer."""
        view = _movers_view(games, row)
        with users_code(f"{self.name!r} failed when it was asked about an imagined position"):
            reset_agent(self._spare_copy, seed)
            chosen = None if self.reports_probabilities else as_move(self._spare_copy.choose(view))
        distribution = self.distribution(view) if chosen is None else {chosen: 1.0}
        states = view.core.states
        legal = [move for move in distribution if engine.allows(states, *encode_move(move))]
        require_legal(distribution, legal, self.name, view)
        return {move: probability for move, probability in distribution.items() if probability}

    @cached_property
    def _spare_copy(self) -> Agent:
        return copy.deepcopy(self.agent)

    def _copy_at(self, row: int, seat: int) -> Agent:
        if (row, seat) not in self.copies:
            self.copies[row, seat] = copy.deepcopy(self.agent)
        return self.copies[row, seat]


def as_player(agent: Agent, name: str) -> Player:
    """Return the agent for a series of batched calls. A user's gets a `UserPlayer` around it."""
    return agent.with_new_cache() if moves_in_batches(agent) else UserPlayer(agent, name)


class PlayerSeats:
    """The seats that one `Player` has in the games of a batch.

    Args:
        player: Whoever makes the moves.
        batch: The games.
        streams: int64 [games, players], the random stream of each seat.
    """

    def __init__(self, player: Player, batch: BatchEnv, streams: IntArray) -> None:
        self.player, self.streams, self._batch = player, streams, batch

    def start_episodes(
        self, rows: IntArray, seats: IntArray, seeds: IntArray, side_seeds: IntArray
    ) -> None:
        """Take seat `seats[i]` in the episode that begins in game `rows[i]`, seeded by `seeds[i]`.

        A mixture samples its member by `side_seeds[i]`, which is equal for two partners that it
        plays.
        """
        self.streams[rows, seats] = seeds
        self.player.start_episodes(rows, seats, seeds, side_seeds)

    def moves(self, rows: IntArray) -> Moves:
        """Return a move for each game at `rows`, in all of which one of these seats is to move."""
        core = self._batch.core
        seats = core.states["turn"][rows]
        streams = self.streams[rows, seats]
        moves = self.player.moves(Games(core.states, core.journals, core.turns), rows, streams)
        self.streams[rows, seats] = streams
        return moves

    def by_player(self, rows: IntArray) -> Iterator[tuple["PlayerSeats", IntArray]]:
        """Yield the seats of each player that is to move in the games at `rows`, with its rows."""
        yield self, rows

    def clear_caches(self) -> None:
        """Drop what the players have worked out so far, as they must if their weights change."""
        self.player = self.player.with_new_cache()

    def players(self) -> list[Player]:
        """Return every player that may make these seats' moves."""
        return [self.player]

    def assignments(self) -> list[IntArray]:
        """Return, for each team or mixture here, its member in each seat, as [games, players]."""
        return []


class CompositeSeats:
    """The seats of a team or a mixture, each of which one of its members plays.

    It has the methods of `PlayerSeats`.
    """

    def __init__(self, agent: Composite, name: str, batch: BatchEnv, streams: IntArray) -> None:
        self.streams, self._agent, self._batch = streams, agent, batch
        self._members = [seat(member, name, batch, streams) for member in agent.members]
        self._assignment = np.zeros_like(streams)

    def start_episodes(
        self, rows: IntArray, seats: IntArray, seeds: IntArray, side_seeds: IntArray
    ) -> None:
        """Give each of these seats to a member, which starts its episode there."""
        if not self._agent.one_member_for_a_side:
            side_seeds = seeds
        assigned = self._assignment[rows, seats] = self._agent.assign(seats, side_seeds)
        seeds, side_seeds = self._agent.member_seeds(seeds), self._agent.member_seeds(side_seeds)
        for number in np.unique(assigned):
            own = assigned == number
            self._members[number].start_episodes(rows[own], seats[own], seeds[own], side_seeds[own])

    def moves(self, rows: IntArray) -> Moves:
        """Return a move for each game at `rows`, by the member whose seat is to move there."""
        moves = Moves.blank(len(self._batch))
        for member, own in self.by_player(rows):
            moves.openings[own], moves.tables[own] = member.moves(own)
        return moves.at(rows)

    def by_player(self, rows: IntArray) -> Iterator[tuple[PlayerSeats, IntArray]]:
        """Yield the seats of each player that is to move in the games at `rows`, with its rows."""
        assigned = self._assignment[rows, self._batch.core.states["turn"][rows]]
        for number in np.unique(assigned):
            yield from self._members[number].by_player(rows[assigned == number])

    def clear_caches(self) -> None:
        """Drop what the players have worked out so far, as they must if their weights change."""
        for member in self._members:
            member.clear_caches()

    def players(self) -> list[Player]:
        """Return every player that may make these seats' moves."""
        return [player for member in self._members for player in member.players()]

    def assignments(self) -> list[IntArray]:
        """Return, for each team or mixture here, its member in each seat, as [games, players]."""
        inner = [one for member in self._members for one in member.assignments()]
        return [self._assignment, *inner]


Seats = PlayerSeats | CompositeSeats


def seat(agent: Agent, name: str, batch: BatchEnv, streams: IntArray | None = None) -> Seats:
    """Return the object through which an agent plays seats of a batch. Errors call it `name`."""
    if streams is None:
        streams = np.zeros((len(batch), batch.settings.players), np.int64)
    if delegates(agent):
        return CompositeSeats(agent, name, batch, streams)
    return PlayerSeats(as_player(agent, name), batch, streams)


class OpponentEnv:
    """A batch of games in which agents play every seat but the learner's.

    Training and the Gymnasium environments both step their games through it.

    Args:
        batch: The games.
        agents: The opponents, and any partner. Their places in this list are their numbers.
        names: What errors call each of them.
    """

    def __init__(self, batch: BatchEnv, agents: Sequence[Agent], names: Sequence[str]) -> None:
        for agent in agents:
            require_can_play(agent, batch.settings.rules, batch.settings.players)
        self.batch, self._names = batch, names
        self.seated = [seat(one, name, batch) for one, name in zip(agents, names, strict=True)]
        self.seat_owners = np.full((len(batch), batch.settings.players), LEARNER, np.int64)
        """[games, players]: the number of the agent in each seat, or `LEARNER`."""
        # Maps each agent's number to the first under which the same object is listed. The last
        # entry serves the index LEARNER.
        identities = [id(agent) for agent in agents]
        self._first_numbers = np.array([*map(identities.index, identities), LEARNER])

    def start_episodes(
        self, rows: IntArray, owners: IntArray, generator: np.random.Generator
    ) -> None:
        """Seat and seed the agents for the episodes that begin in the games at `rows`.

        Args:
            rows: The games' places in the batch.
            owners: [rows, players], the number of the agent for each seat, or `LEARNER`.
            generator: Gives the agents' seeds.
        """
        self.seat_owners[rows] = owners
        places = [np.nonzero(owners == number) for number in range(len(self.seated))]
        seeds = np.zeros_like(owners)
        for games, seats in places:
            seeds[games, seats] = generator.integers(MAX_SEED, size=len(seats))
        side_seeds = seeds.copy()
        if self.batch.settings.rules.partnerships:  # partners of one agent share a side seed
            agents = self._first_numbers[owners]
            np.copyto(side_seeds[:, 2:], seeds[:, :2], where=agents[:, 2:] == agents[:, :2])
        for seated, name, (games, seats) in zip(self.seated, self._names, places, strict=True):
            with users_code(f"{name!r} failed to begin an episode"):
                own_seeds = seeds[games, seats], side_seeds[games, seats]
                seated.start_episodes(rows[games], seats, *own_seeds)

    def step(self, actions: object, active: BoolArray | None = None) -> Iterator[Step]:
        """Take the learner's action in each game, and yield that step and all the `replies`."""
        yield self.batch.step(actions, active=active, observe=False)
        yield from self.replies()

    def replies(self) -> Iterator[Step]:
        """Yield each step of the agents, until the learner is to move in every game that goes on.

        Between two steps, the caller may start the episodes of games that have just restarted.
        """
        batch, rows = self.batch, np.arange(len(self.batch))
        while self.seated:
            movers = self.seat_owners[rows, batch.core.states["turn"]]
            active = (movers != LEARNER) & ~batch.over
            if not active.any():
                return
            openings, tables = self._moves(np.where(active, movers, LEARNER))
            with users_code("an opponent failed to move"):
                # Only the learner may forfeit: a faulty opponent would pay it for nothing.
                step = batch.step(
                    openings, tables=tables, active=active, observe=False, illegal="raise"
                )
            yield step

    def _moves(self, movers: IntArray) -> Moves:
        """Return a move for each game by the agent whose number it has, and zeros for `LEARNER`."""
        moves, games = Moves.blank(len(movers)), Games(*self.batch.core[:3])

        def ask(name: str, seats: PlayerSeats, rows: IntArray) -> None:
            with users_code(f"{name!r} failed to move"):
                moves.openings[rows], moves.tables[rows] = seats.moves(rows)

        jobs = list[Future[None]]()
        for number in np.unique(movers[movers != LEARNER]):
            name = self._names[number]
            for seats, rows in self.seated[number].by_player(np.flatnonzero(movers == number)):
                is_worth_it = sharing_threads() and len(rows) >= _LEAST_FOR_A_THREAD
                if is_worth_it and seats.player.is_thread_safe(games):
                    parts = pieces(len(rows), _GAMES_FOR_A_THREAD)
                    jobs += [start(ask, name, seats, rows[part]) for part in parts]
                else:
                    ask(name, seats, rows)
        for job in jobs:
            job.result()
        return moves


def _movers_view(games: Games, row: int) -> View:
    """Return what the seat to move sees of one game, with its history."""
    states = copy_records(games.states[row : row + 1])
    played = games.journals[row, : states["page"].item() + 1]
    # A `Game` needs room for one more round. NumPy copies bytes much faster than records.
    journal = np.frombuffer(
        bytearray(played.tobytes() + bytes(ROUND_HISTORY.itemsize)), ROUND_HISTORY
    )
    game = Game.from_core(_rules_from(states["rules"].tobytes()), Core(states, journal))
    return game.view(game.turn)


@lru_cache(maxsize=16)
def _rules_from(record: bytes) -> Rules:
    """Return the rules in a state's `rules` field, which comes as bytes so that it can be a key."""
    states = np.zeros(1, STATE)
    states["rules"] = np.frombuffer(record, STATE["rules"])
    return rules_of(states)
