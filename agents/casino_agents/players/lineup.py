"""The agents around a learner, in the games of a `BatchEnv`."""

from collections.abc import Sequence

import numpy as np

from casino_agents.players.contracts import Agent
from casino_agents.players.seating import Seating
from casino_agents.plugins import users_code
from casino_env import BatchEnv, Step
from casino_env.rules.rng import MAX_SEED
from casino_env.rules.state import Array

LEARNER = -1


class Lineup:
    """`sitters` has, for each seat of each game, the number of an agent or LEARNER."""

    def __init__(self, agents: Sequence[Agent], names: Sequence[str], batch: BatchEnv) -> None:
        self._names, self._batch = names, batch
        self.seatings = [Seating(agent, batch) for agent in agents]
        self.sitters = np.full((len(batch), batch.settings.players), LEARNER, np.int64)

    def seed(self, rows: Array, generator: np.random.Generator) -> None:
        """Ready the agents for the episodes that begin in the games at `rows`."""
        for number, seating in enumerate(self.seatings):
            found, seats = np.nonzero(self.sitters[rows] == number)
            with users_code(f"{self._names[number]!r} failed to begin an episode"):
                seating.sit(rows[found], seats, generator.integers(MAX_SEED, size=len(seats)))

    def reply(self, now: Step) -> bool:
        """Make one move wherever an agent is to move, and say whether there was any.

        `now` is the batch's last step, and is written over except for its observations.
        """
        batch = self._batch
        movers = self.sitters[np.arange(len(batch)), now.seat]
        active = (movers != LEARNER) & ~batch.over
        if not active.any():
            return False
        openings, tables = np.zeros((2, len(batch)), np.int64)
        for number in np.unique(movers[active]):
            rows = np.flatnonzero(active & (movers == number))
            with users_code(f"{self._names[number]!r} failed to move"):
                openings[rows], tables[rows] = self.seatings[number].moves(rows)
        with users_code("an opponent failed to move"):
            batch.step(openings, tables=tables, active=active, out=now, observe=False)
        return True
