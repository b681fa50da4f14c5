"""The games that the learner plays in. Whenever it looks, it is to move in every one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from casino_agents.players.lineup import LEARNER, Lineup
from casino_agents.ppo.opponents import Opponents
from casino_agents.ppo.settings import TrainSettings
from casino_agents.ppo.shaping import card_leads
from casino_env import BatchEnv
from casino_env.envs.stepping import RICHEST
from casino_env.rules.state import MOVES_PER_ROUND, Array


class Outcome(NamedTuple):
    """What came of the learner's actions, the opponents' replies included."""

    rewards: Array
    terminated: Array
    truncated: Array


class Tables:
    """In self-play the learner has every seat. Against anyone else it has one side."""

    def __init__(self, settings: TrainSettings, opponents: Opponents, seed: int) -> None:
        self._settings, self._opponents = settings, opponents
        rules, games, players = settings.game_rules(), settings.games, settings.players
        self._sides = 2 if rules.partnerships else players
        self.batch = BatchEnv(
            games,
            seed,
            rules=rules,
            players=players,
            episode=settings.episode,
            reward=settings.reward,
            picks=settings.picks,
        )
        self.now = self.batch.reset()
        self.generator = np.random.default_rng(seed)
        self._lineup = Lineup(opponents.agents, opponents.names, self.batch)
        self._rows = np.arange(games)
        self._returns = np.zeros((games, players), np.float32)
        self._stagger()
        self._seat_opponents(self._rows)
        self._play_replies(self._nothing())

    def _stagger(self) -> None:
        """Play each game some way at random, so that a minibatch has every phase of a round."""
        head_starts = self.generator.integers(MOVES_PER_ROUND, size=len(self.batch))
        # An opponent can't take over half a move.
        whole_moves = np.full(len(self.batch), RICHEST, np.int64)
        for step in range(MOVES_PER_ROUND):
            draws = self.generator.integers(1, 128, self.now.action_mask.shape, np.int8)
            actions = (draws * self.now.action_mask).argmax(axis=1)
            self.batch.step(actions, tables=whole_moves, active=head_starts > step, out=self.now)

    def step(self, actions: Array) -> Outcome:
        loans = self._loans()
        outcome = self._nothing()
        self.batch.step(actions, out=self.now, observe=not self._lineup.seatings)
        self._book(outcome)
        self._play_replies(outcome)
        going_on = ~(outcome.terminated | outcome.truncated)
        outcome.rewards[:] += self._loans() * going_on[:, np.newaxis] - loans
        return outcome

    def _nothing(self) -> Outcome:
        return Outcome(np.zeros_like(self._returns), *np.zeros((2, len(self.batch)), np.bool_))

    def _loans(self) -> Array:
        bonus = self._settings.card_bonus if self._settings.reward == "dense" else 0
        return bonus * card_leads(self.batch.core.states, self._settings.players)

    def _book(self, outcome: Outcome) -> None:
        """Add the batch's last step to `outcome`, and seat new opponents where an episode ended."""
        now, rewards = self.now, self.now.rewards
        ended = np.flatnonzero(now.terminated | now.truncated)
        if self._settings.win_bonus and len(ended):
            winners = self.batch.finished().winners
            shares = (self._sides * winners - winners.any(axis=1, keepdims=True)) / (
                self._sides - 1
            )
            rewards[ended] += self._settings.win_bonus * shares
        # What opponents take in a new episode before the learner's first move is not its doing.
        outcome.rewards[:] += rewards * ~(outcome.terminated | outcome.truncated)[:, np.newaxis]
        outcome.terminated[:] |= now.terminated
        outcome.truncated[:] |= now.truncated
        if self._lineup.seatings:
            self._returns += rewards
            self._close_episodes(ended)

    def _close_episodes(self, ended: Array) -> None:
        if len(ended):
            contested = ended[self._lineup.sitters[ended].max(axis=1) != LEARNER]
            sitters = self._lineup.sitters[contested]
            returns = self._returns[contested, sitters.argmin(axis=1)]
            self._opponents.note_results(sitters.max(axis=1), returns)
            self._returns[ended] = 0
            self._seat_opponents(ended)

    def _seat_opponents(self, rows: Array) -> None:
        drawn = self._opponents.draw(self.generator, len(rows))
        own_sides = self.generator.integers(self._sides, size=(len(rows), 1))
        own_seats = np.arange(self._settings.players) % self._sides == own_sides
        self._lineup.sitters[rows] = np.where(own_seats, LEARNER, drawn[:, np.newaxis])
        self._lineup.seed(rows, self.generator)

    def _play_replies(self, outcome: Outcome) -> None:
        if not self._lineup.seatings:
            return
        while self._lineup.reply(self.now):
            self._book(outcome)
        self.batch.observe(out=self.now.observation)

    def _own_arrays(self) -> dict[str, Array]:
        seatings = enumerate(self._lineup.seatings)
        streams = {f"streams.{number}": seating.streams for number, seating in seatings}
        return {"sitters": self._lineup.sitters, "returns": self._returns, **streams}

    def save(self) -> dict[str, Array]:
        games = {f"batch.{name}": array for name, array in self.batch.save().items()}
        return games | self._own_arrays()

    def restore(self, arrays: Mapping[str, Array]) -> None:
        games = {name[6:]: array for name, array in arrays.items() if name.startswith("batch.")}
        self.now = self.batch.restore(games)
        self._lineup.sitters[:] = arrays["sitters"]
        # A user's agent can't be saved, so it starts afresh.
        self._lineup.seed(self._rows, self.generator)
        for name, array in self._own_arrays().items():
            array[:] = arrays[name]
