"""Seating agents in the games of a `BatchEnv`, and asking them for their moves."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from casino_agents.common.user_code import users_code
from casino_agents.players.base import (
    Agent,
    Composite,
    Games,
    Moves,
    Player,
    delegates,
    draw_with_partner,
    moves_in_batches,
    require_can_play,
    reset_agent,
)
from casino_env import BatchEnv, Step
from casino_env.arrays import Array
from casino_env.game.move import as_move, encode_move
from casino_env.rules.rng import MAX_SEED

# An agent that fills seats of a `BatchEnv`, for the arena and for training against it.


class BatchedAgent(ABC):
    """One agent's seats in the games of a batch, each with randomness of its own."""

    def __init__(self, batch: BatchEnv, streams: Array) -> None:
        self._batch, self.streams = batch, streams

    @abstractmethod
    def sit(self, rows: Array, seats: Array, seeds: Array, side_seeds: Array | None = None) -> None:
        """Take `seats[i]` for the episode that begins in game `rows[i]`, seeded by `seeds[i]`.

        A mixture draws its member by `side_seeds[i]`, which is equal for two partners that it
        plays. By default each seat draws by its own seed.
        """

    @abstractmethod
    def question(self, rows: Array) -> Callable[[], Moves]:
        """A call, for any thread to make, that gives the agent's moves in the games at `rows`."""

    def moves(self, rows: Array) -> Moves:
        """The agent's moves in the games at `rows`, in all of which one of its seats is to move."""
        return self.question(rows)()

    def deciders(self, rows: Array) -> Iterator[tuple["BatchedAgent", Array]]:
        """Those that make these moves, with the rows of each."""
        yield self, rows

    def copies(self) -> list[Agent]:
        """Those that were made of a user's agent."""
        return []

    def assignments(self) -> list[Array]:
        """Which member has which seat, for each team or mixture in it. They may be written to."""
        return []

    def _seats(self, rows: Array) -> Array:
        seats: Array = self._batch.core.states["turn"][rows]
        return seats


class AllAtOnce(BatchedAgent):
    """A built-in agent or a policy, which moves in all its games in one call."""

    def __init__(self, player: Player, batch: BatchEnv, streams: Array) -> None:
        super().__init__(batch, streams)
        self._player = player

    def sit(self, rows: Array, seats: Array, seeds: Array, side_seeds: Array | None = None) -> None:
        self.streams[rows, seats] = seeds

    def question(self, rows: Array) -> Callable[[], Moves]:
        core, seats = self._batch.core, self._seats(rows)
        games = Games(core.states, core.journals, core.turns)

        def answer() -> Moves:
            streams = self.streams[rows, seats]
            moves = self._player.moves(games, rows, streams)
            self.streams[rows, seats] = streams
            return moves

        return answer


class OneByOne(BatchedAgent):
    """Any other agent. It is copied for each seat of each game, so a copy sees only one match."""

    def __init__(self, agent: Agent, batch: BatchEnv, streams: Array) -> None:
        super().__init__(batch, streams)
        self._agent, self._copies = agent, dict[tuple[int, int], Agent]()

    def sit(self, rows: Array, seats: Array, seeds: Array, side_seeds: Array | None = None) -> None:
        for index, (row, seat) in enumerate(zip(rows.tolist(), seats.tolist(), strict=True)):
            reset_agent(agent := self._copy_at(row, seat), seeds.item(index))
            if side_seeds is not None and side_seeds[index] != seeds[index]:
                draw_with_partner(agent, side_seeds.item(index))

    def question(self, rows: Array) -> Callable[[], Moves]:
        places = zip(rows.tolist(), self._seats(rows).tolist(), strict=True)
        asked = [
            (self._copy_at(row, seat), self._batch.game(row).view(seat)) for row, seat in places
        ]

        def answer() -> Moves:
            moves = Moves.blank(len(asked))
            for index, (agent, view) in enumerate(asked):
                moves.openings[index], moves.tables[index] = encode_move(
                    as_move(agent.choose(view))
                )
            return moves

        return answer

    def copies(self) -> list[Agent]:
        return list(self._copies.values())

    def _copy_at(self, row: int, seat: int) -> Agent:
        if (row, seat) not in self._copies:
            self._copies[row, seat] = copy.deepcopy(self._agent)
        return self._copies[row, seat]


class ByMember(BatchedAgent):
    """A team or a mixture, each of whose seats is played by one of its members."""

    def __init__(self, agent: Composite, batch: BatchEnv, streams: Array) -> None:
        super().__init__(batch, streams)
        self._agent, self._owners = agent, np.zeros_like(streams)
        self._members = [seated(member, batch, streams) for member in agent.members]

    def sit(self, rows: Array, seats: Array, seeds: Array, side_seeds: Array | None = None) -> None:
        if side_seeds is None or not self._agent.draws_for_side:
            side_seeds = seeds
        owners = self._owners[rows, seats] = self._agent.assign(seats, side_seeds)
        seeds, side_seeds = map(self._agent.passed_on, (seeds, side_seeds))
        for number in np.unique(owners):
            own = owners == number
            self._members[number].sit(rows[own], seats[own], seeds[own], side_seeds[own])

    def question(self, rows: Array) -> Callable[[], Moves]:
        parts = [(own, member.question(own)) for member, own in self.deciders(rows)]

        def answer() -> Moves:
            moves = Moves.blank(len(self._owners))
            for own, part in parts:
                moves.openings[own], moves.tables[own] = part()
            return moves.at(rows)

        return answer

    def deciders(self, rows: Array) -> Iterator[tuple[BatchedAgent, Array]]:
        owners = self._owners[rows, self._seats(rows)]
        for number in np.unique(owners):
            yield from self._members[number].deciders(rows[owners == number])

    def copies(self) -> list[Agent]:
        return [one for member in self._members for one in member.copies()]

    def assignments(self) -> list[Array]:
        return [self._owners, *(one for member in self._members for one in member.assignments())]


def seated(agent: Agent, batch: BatchEnv, streams: Array | None = None) -> BatchedAgent:
    if streams is None:
        streams = np.zeros((len(batch), batch.settings.players), np.int64)
    if delegates(agent):
        return ByMember(agent, batch, streams)
    if moves_in_batches(agent):
        return AllAtOnce(agent, batch, streams)
    return OneByOne(agent, batch, streams)


# The agents around a learner, in the games of a `BatchEnv`.


LEARNER = -1


class OpponentSeats:
    """`seat_owners` has, for each seat of each game, the number of an agent or LEARNER."""

    def __init__(self, agents: Sequence[Agent], names: Sequence[str], batch: BatchEnv) -> None:
        self._names, self._batch = names, batch
        for agent in agents:
            require_can_play(agent, batch.settings.rules, batch.settings.players)
        self.agents = [seated(agent, batch) for agent in agents]
        # By number, and for LEARNER last: the first number that the same agent has.
        identities = list(map(id, agents))
        self._first_numbers = np.array([*map(identities.index, identities), LEARNER])
        self.seat_owners = np.full((len(batch), batch.settings.players), LEARNER, np.int64)

    def seed(self, rows: Array, generator: np.random.Generator) -> None:
        """Ready the agents for the episodes that begin in the games at `rows`."""
        owners = self.seat_owners[rows]
        places = [np.nonzero(owners == number) for number in range(len(self.agents))]
        seeds = np.zeros_like(owners)
        for found, seats in places:
            seeds[found, seats] = generator.integers(MAX_SEED, size=len(seats))
        side_seeds = seeds.copy()
        if self._batch.settings.rules.partnerships:
            agents = self._first_numbers[owners]
            np.copyto(side_seeds[:, 2:], seeds[:, :2], where=agents[:, 2:] == agents[:, :2])
        for agent, name, (found, seats) in zip(self.agents, self._names, places, strict=True):
            with users_code(f"{name!r} failed to begin an episode"):
                agent.sit(rows[found], seats, seeds[found, seats], side_seeds[found, seats])

    def play_replies(self, after_each: Callable[[Step], None]) -> None:
        """Let the agents move until the learner is to move in every game that goes on."""
        batch, rows = self._batch, np.arange(len(self._batch))
        while self.agents:
            movers = self.seat_owners[rows, batch.core.states["turn"]]
            if not (active := (movers != LEARNER) & ~batch.over).any():
                return
            openings, tables = np.zeros((2, len(batch)), np.int64)
            for number in np.unique(movers[active]):
                own = np.flatnonzero(active & (movers == number))
                with users_code(f"{self._names[number]!r} failed to move"):
                    openings[own], tables[own] = self.agents[number].moves(own)
            with users_code("an opponent failed to move"):
                # Only the learner may forfeit: a faulty opponent would pay it for nothing.
                step = batch.step(
                    openings, tables=tables, active=active, observe=False, illegal="raise"
                )
            after_each(step)
