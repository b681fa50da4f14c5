"""A batch of games as one seat meets them: the other seats' moves are part of each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from casino_agents.players.contracts import Agent
from casino_agents.rollouts.opponent_seats import LEARNER, OpponentSeats
from casino_env import BatchEnv, CasinoError, Step
from casino_env.lowlevel import Array, Guarded, exclusive, require_flag


class SeatStep(NamedTuple):
    """What came of the learner's actions, the replies included, with an entry for each game."""

    rewards: Array
    terminated: Array
    truncated: Array


class OneSeat(Guarded):
    """The learner has a random seat in each episode, and is to move in every game that goes on.

    Args:
        batch: Games made with `restart=False`. One that ends stays so until `begin` is called.
        agents: One opponent for all the other seats, or one for each in the order of play.
        names: What errors call the opponents.
        history: Whether observations come with the round's history.
    """

    def __init__(
        self, batch: BatchEnv, agents: Sequence[Agent], names: Sequence[str], history: bool
    ) -> None:
        require_flag("history", history)
        self._shows_history = history
        self.batch, self._rows = batch, np.arange(len(batch))
        others = batch.settings.players - 1
        if len(agents) not in (1, others):
            raise CasinoError(
                f"give one opponent, or one for each other seat ({others}), not {len(agents)}"
            )
        self._by_place = np.array([LEARNER, *np.arange(others) % len(agents)])
        self._opponents = OpponentSeats(agents, names, batch)
        self.seats = np.zeros(len(batch), np.int64)
        self._pending = self._nothing()

    @exclusive
    def begin(self, rows: Array, seeds: Any, generators: Sequence[np.random.Generator]) -> None:
        """Begin an episode in the games at `rows`, and play it up to the learner's first move.

        Args:
            rows: The games' places in the batch. The first call must name them all, in order.
            seeds: The seed of each game's shuffle, or None for each game's next shuffle.
            generators: One for all these games, or one for each. They draw the learner's seat and
                the opponents' seeds.
        """
        if not len(rows):
            return
        if seeds is not None and len(rows) == len(self.batch):
            self.batch.reset(seeds=seeds, observe=False)
        else:
            self.batch.reset_games(rows, seeds=seeds, observe=False)
        for pending in self._pending:
            pending[rows] = 0
        for part, generator in zip(np.split(rows, len(generators)), generators, strict=True):
            self._take_seats(part, generator)
        # What the opponents take before the learner's first move is paid with that move.
        self._opponents.play_replies(self._add_to_pending)

    @exclusive
    def step(self, actions: Any) -> SeatStep:
        """Take the learner's action in each game that goes on, and let the opponents reply."""
        self._add_to_pending(self.batch.step(actions, active=~self.batch.over, observe=False))
        self._opponents.play_replies(self._add_to_pending)
        outcome, self._pending = self._pending, self._nothing()
        return outcome

    def observations(self, rows: Array | None = None) -> Any:
        """The learner's observations in the games at `rows`, or by default in all.

        They are an array with a row for each game, or with the history a dict of two such arrays.
        """
        seats = self.seats if rows is None else self.seats[rows]
        seen = self.batch.observe(seats, games=rows)
        if self._shows_history:
            return {"observation": seen, "history": self.batch.history(seats, games=rows)}
        return seen

    def masks(self) -> Array:
        return self.batch.action_mask()

    def _nothing(self) -> SeatStep:
        terminated, truncated = np.zeros((2, len(self.batch)), np.bool_)
        return SeatStep(np.zeros(len(self.batch), np.float32), terminated, truncated)

    def _take_seats(self, rows: Array, generator: np.random.Generator) -> None:
        players, rules = self.batch.settings.players, self.batch.settings.rules
        self.seats[rows] = generator.integers(players, size=len(rows))
        offsets = np.arange(players) - self.seats[rows, np.newaxis]
        places = (-offsets if rules.counterclockwise else offsets) % players
        self._opponents.seat_owners[rows] = self._by_place[places]
        self._opponents.seed(rows, generator)

    def _add_to_pending(self, step: Step) -> None:
        self._pending.rewards[:] += step.rewards[self._rows, self.seats]
        self._pending.terminated[:] |= step.terminated
        self._pending.truncated[:] |= step.truncated
