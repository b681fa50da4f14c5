"""A batch of games as one seat meets them: the other seats' moves are part of each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from casino_agents.players.contracts import Agent
from casino_agents.rollouts.opponent_seats import LEARNER, OpponentSeats
from casino_env import BatchEnv, CasinoError, Step
from casino_env.lowlevel import Array, Guarded, exclusive


class SeatStep(NamedTuple):
    """What came of the learner's actions, the replies included."""

    rewards: Array
    terminated: Array
    truncated: Array
    last_observations: dict[int, Any]
    """By game, for the episodes that ended."""


class OneSeat(Guarded):
    """The learner has a random seat in each episode, and is to move whenever it looks."""

    def __init__(
        self, batch: BatchEnv, agents: Sequence[Agent], names: Sequence[str], history: bool
    ) -> None:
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

    @exclusive
    def reset(self, generator: np.random.Generator, seeds: Any) -> None:
        """Deal from `seeds`. `generator` draws the seats and seeds the opponents from now on."""
        self.batch.reset(seeds=seeds, observe=False)
        self._generator = generator
        self._unpaid = np.zeros(len(self.batch), np.float32)
        self._outcome = self._nothing()
        self._take_seats(self._rows)
        self._opponents.play_replies(self._book)

    @exclusive
    def step(self, actions: Any) -> SeatStep:
        self._book(self.batch.step(actions, observe=False))
        self._opponents.play_replies(self._book)
        outcome, self._outcome = self._outcome, self._nothing()
        # What opponents take before the learner's first move is paid with that move.
        going_on = ~(outcome.terminated | outcome.truncated)
        outcome.rewards[going_on], self._unpaid[going_on] = self._unpaid[going_on], 0
        return outcome

    def observations(self) -> Any:
        """An array with a row for each game, or with the history a dict of two."""
        seen = self.batch.observe(self.seats)
        return _with_history(seen, self.batch.history(self.seats)) if self._shows_history else seen

    def masks(self) -> Array:
        return self.batch.action_mask()

    def _nothing(self) -> SeatStep:
        terminated, truncated = np.zeros((2, len(self.batch)), np.bool_)
        return SeatStep(np.zeros_like(self._unpaid), terminated, truncated, {})

    def _take_seats(self, rows: Array) -> None:
        players, rules = self.batch.settings.players, self.batch.settings.rules
        self.seats[rows] = self._generator.integers(players, size=len(rows))
        offsets = np.arange(players) - self.seats[rows, np.newaxis]
        places = (-offsets if rules.counterclockwise else offsets) % players
        self._opponents.seat_owners[rows] = self._by_place[places]
        self._opponents.seed(rows, self._generator)

    def _book(self, now: Step) -> None:
        """Add a step of the batch to the outcome, and take new seats in restarted games."""
        outcome = self._outcome
        self._unpaid += now.rewards[self._rows, self.seats]
        ended = np.flatnonzero(now.terminated | now.truncated)
        if len(ended):
            outcome.rewards[ended] += self._unpaid[ended]
            self._unpaid[ended] = 0
            outcome.terminated[:] |= now.terminated
            outcome.truncated[:] |= now.truncated
            last: Any = self.batch.finished().observations[np.arange(len(ended)), self.seats[ended]]
            if self._shows_history:
                last = map(
                    _with_history, last, self.batch.history(self.seats[ended], finished=True)
                )
            outcome.last_observations.update(zip(ended.tolist(), last, strict=True))
            self._take_seats(ended[~self.batch.over[ended]])


def _with_history(observation: Array, history: Array) -> dict[str, Array]:
    return {"observation": observation, "history": history}
