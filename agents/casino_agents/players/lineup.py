"""The agents around a learner, in the games of a `BatchEnv`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from casino_agents.players.contracts import Agent
from casino_agents.players.seating import Seating
from casino_agents.plugins import one_line
from casino_env import BatchEnv, CasinoError, Step
from casino_env.rules.rng import MAX_SEED
from casino_env.rules.state import Array

LEARNER = -1


@contextmanager
def _blamed_on(opponent: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise CasinoError(f"{opponent} failed to move: {one_line(error)}") from error


class Lineup:
    """`sitters` has, for each seat of each game, the number of an agent or LEARNER."""

    def __init__(self, agents: Sequence[Agent], names: Sequence[str], batch: BatchEnv) -> None:
        self._names, self._batch = names, batch
        self.seatings = [Seating(agent, batch) for agent in agents]
        self.sitters = np.full((len(batch), batch.settings.players), LEARNER)

    def seed(self, rows: Array, generator: np.random.Generator) -> None:
        """Ready the agents for the episodes that begin in the games at `rows`."""
        for number, seating in enumerate(self.seatings):
            found, seats = np.nonzero(self.sitters[rows] == number)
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
            with _blamed_on(repr(self._names[number])):
                openings[rows], tables[rows] = self.seatings[number].moves(rows)
        with _blamed_on("an opponent"):
            batch.step(openings, tables=tables, active=active, out=now, observe=False)
        return True
