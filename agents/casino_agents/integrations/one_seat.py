"""A batch of games as one seat meets them: the other seats' moves are part of each step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.entrants import Entry, enter
from casino_agents.players.lineup import LEARNER, Lineup
from casino_env import BatchEnv, CasinoError
from casino_env.locks import Guarded, exclusive
from casino_env.rules.state import Array

Opponent = Entry | Sequence[Entry]


class Outcome(NamedTuple):
    """What came of the learner's actions, the replies included."""

    rewards: Array
    terminated: Array
    truncated: Array
    last_observations: dict[int, Array]
    """By game, for the episodes that ended."""


class OneSeat(Guarded):
    """The learner has a random seat in each episode, and is to move whenever it looks."""

    def __init__(self, batch: BatchEnv, opponent: Opponent) -> None:
        self.batch, self._rows = batch, np.arange(len(batch))
        entrants, others = enter([opponent]), batch.settings.players - 1
        if len(entrants) not in (1, others):
            raise CasinoError(
                f"give one opponent, or one for each other seat ({others}), not {len(entrants)}"
            )
        self._by_place = np.array([LEARNER, *np.arange(others) % len(entrants)])
        agents, names = [one.agent for one in entrants], [one.label for one in entrants]
        self._lineup = Lineup(agents, names, batch)
        self._strict = replace(batch.settings, illegal="raise")
        self.seats = np.zeros(len(batch), np.int64)

    @exclusive
    def reset(self, generator: np.random.Generator, seeds: Any) -> None:
        """Deal from `seeds`. `generator` draws the seats and seeds the opponents from now on."""
        self._now, self._generator = self.batch.reset(seeds=seeds, observe=False), generator
        self._unpaid = np.zeros(len(self.batch), np.float32)
        self._outcome = self._nothing()
        self._take_seats(self._rows)
        self._play_replies()

    @exclusive
    def step(self, actions: Any) -> Outcome:
        self._now = self.batch.step(actions, observe=False)
        self._book()
        self._play_replies()
        outcome, self._outcome = self._outcome, self._nothing()
        # What opponents take before the learner's first move is paid with that move.
        going_on = ~(outcome.terminated | outcome.truncated)
        outcome.rewards[going_on], self._unpaid[going_on] = self._unpaid[going_on], 0
        return outcome

    def observations(self) -> Array:
        return self.batch.observe(self.seats)

    def masks(self) -> Array:
        return self.batch.action_mask()

    def _nothing(self) -> Outcome:
        terminated, truncated = np.zeros((2, len(self.batch)), np.bool_)
        return Outcome(np.zeros_like(self._unpaid), terminated, truncated, {})

    def _take_seats(self, rows: Array) -> None:
        players, rules = self.batch.settings.players, self.batch.settings.rules
        self.seats[rows] = self._generator.integers(players, size=len(rows))
        offsets = np.arange(players) - self.seats[rows, np.newaxis]
        places = (-offsets if rules.counterclockwise else offsets) % players
        self._lineup.sitters[rows] = self._by_place[places]
        self._lineup.seed(rows, self._generator)

    def _play_replies(self) -> None:
        """Only the learner may forfeit: a faulty opponent would pay it for nothing."""
        settings, self.batch.settings = self.batch.settings, self._strict
        try:
            while self._lineup.reply(self._now):
                self._book()
        finally:
            self.batch.settings = settings

    def _book(self) -> None:
        """Add the batch's last step to the outcome, and take new seats in restarted games."""
        now, outcome = self._now, self._outcome
        self._unpaid += now.rewards[self._rows, self.seats]
        ended = np.flatnonzero(now.terminated | now.truncated)
        if len(ended):
            outcome.rewards[ended] += self._unpaid[ended]
            self._unpaid[ended] = 0
            outcome.terminated[:] |= now.terminated
            outcome.truncated[:] |= now.truncated
            last = self.batch.finished().observations[np.arange(len(ended)), self.seats[ended]]
            outcome.last_observations.update(zip(ended.tolist(), last, strict=True))
            self._take_seats(ended[~self.batch.over[ended]])
