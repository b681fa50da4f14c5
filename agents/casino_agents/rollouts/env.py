"""The games that a run learns from. Whenever the learner looks, it is to move in every one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from casino_agents.networks.base import Network
from casino_agents.rollouts.games import Experience, GameBatch
from casino_agents.rollouts.opponent_seats import LEARNER, OpponentSeats
from casino_agents.rollouts.opponents import Opponents
from casino_agents.rollouts.settings import GameSettings
from casino_env import BatchEnv, Step
from casino_env.lowlevel import RICHEST, Array, moves_per_round


class RolloutEnv(GameBatch):
    """In self-play the learner has every seat. Against anyone else it has one side."""

    def __init__(
        self,
        settings: GameSettings,
        opponents: Opponents,
        network: Network,
        shuffle_seed: int,
        action_seed: int,
    ) -> None:
        batch = BatchEnv(
            settings.games,
            shuffle_seed,
            rules=settings.game_rules(),
            players=settings.players,
            episode=settings.episode,
            reward=settings.reward,
            picks=settings.picks,
        )
        super().__init__(batch, settings, network, action_seed)
        self.steps = 0
        """The learner's decisions so far."""
        self.generator = np.random.default_rng(shuffle_seed)
        """Draws each episode's opponent and side."""
        self._opponents = opponents
        partners = [opponents.partner_name] if opponents.partner_name else []
        agents = [*opponents.agents, *map(opponents.named, partners)]
        self._seats = OpponentSeats(agents, [*opponents.names, *partners], batch)
        self._partner = len(opponents.agents)  # its number, if there is one
        self._returns = np.zeros((len(batch), settings.players), np.float32)
        self._stagger()
        self._seat_opponents(self._rows)
        self._seats.play_replies(self._follow_episodes)

    def _stagger(self) -> None:
        """Play each game some way at random, so that a step has every phase of a round."""
        step = self.batch.reset(observe=False)
        round_length = moves_per_round(self.batch.settings.rules)
        head_starts = self.generator.integers(round_length, size=len(self))
        # An opponent can't take over half a move.
        whole_moves = np.full(len(self), RICHEST, np.int64)
        for moves in range(round_length):
            draws = self.generator.integers(1, 128, step.action_mask.shape, np.int8)
            actions, active = (draws * step.action_mask).argmax(axis=1), head_starts > moves
            self.batch.step(actions, tables=whole_moves, active=active, out=step, observe=False)

    def _play(self, experience: Experience) -> None:
        super()._play(experience)
        self.steps += len(self)
        self._seats.play_replies(partial(self._book, experience=experience))

    def _book(self, step: Step, experience: Experience) -> None:
        super()._book(step, experience)
        self._follow_episodes(step)

    def _follow_episodes(self, step: Step) -> None:
        """Where an episode ended, note who did better, and seat a new opponent."""
        if not self._seats.agents:
            return
        self._returns += step.rewards
        if len(ended := np.flatnonzero(step.terminated | step.truncated)):
            owners = self._seats.seat_owners[ended]
            rivals = np.where(owners == self._partner, LEARNER, owners).max(axis=1)
            returns = self._returns[ended, owners.argmin(axis=1)]
            self._opponents.note_results(rivals[rivals != LEARNER], returns[rivals != LEARNER])
            self._returns[ended] = 0
            self._seat_opponents(ended)

    def _seat_opponents(self, rows: Array) -> None:
        drawn = self._opponents.draw(self.generator, len(rows))
        own_sides = self.generator.integers(self._sides, size=(len(rows), 1))
        own_seats = np.arange(self.settings.players) % self._sides == own_sides
        owners = np.where(own_seats, LEARNER, drawn[:, np.newaxis])
        if self._opponents.partner_name:
            # It joins the learner and the learner's past selves, in either seat of their side.
            halves = np.tile(self.generator.integers(2, size=(len(rows), 2)), 2)
            is_its_seat = np.arange(self.settings.players) // 2 == halves
            owners[is_its_seat & ~self._opponents.is_named(owners)] = self._partner
        self._seats.seat_owners[rows] = owners
        self._seats.seed(rows, self.generator)

    def state_dict(self) -> dict[str, Any]:
        return {
            "batch": self.batch.save(),
            "steps": self.steps,
            "streams": self.streams,
            "returns": self._returns,
            "seat_owners": self._seats.seat_owners,
            "opponents_streams": [agent.streams for agent in self._seats.agents],
            "opponents_members": [agent.assignments() for agent in self._seats.agents],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.batch.restore(state["batch"])
        self.steps, self._packed = state["steps"], None
        self.streams[:], self._returns[:] = state["streams"], state["returns"]
        self._seats.seat_owners[:] = state["seat_owners"]
        # A user's agent can't be saved, so it starts afresh.
        self._seats.seed(self._rows, self.generator)
        for agent, streams in zip(self._seats.agents, state["opponents_streams"], strict=True):
            agent.streams[:] = streams
        for agent, saved in zip(
            self._seats.agents, state.get("opponents_members", ()), strict=False
        ):
            for own, members in zip(agent.assignments(), saved, strict=True):
                own[:] = members
