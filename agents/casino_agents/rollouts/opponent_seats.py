"""The agents around a learner, in the games of a `BatchEnv`."""

from collections.abc import Callable, Sequence

import numpy as np

from casino_agents.common.plugins import users_code
from casino_agents.players.contracts import Agent, require_can_play
from casino_agents.rollouts.batched_agent import seated
from casino_env import BatchEnv, Step
from casino_env.lowlevel import MAX_SEED, Array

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
