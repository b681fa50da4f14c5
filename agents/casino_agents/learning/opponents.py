"""Whom the learner plays: itself, a pool of its past snapshots, or named agents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from casino_agents.config import POOL, SELF, GameConfig, OpponentConfig
from casino_agents.learning.games import Experience, GameBatch
from casino_agents.networks.base import Network
from casino_agents.players.base import Agent
from casino_agents.players.neural import agent_for
from casino_agents.players.seating import LEARNER, OpponentEnv
from casino_env import BatchEnv, Step
from casino_env.arrays import Array
from casino_env.envs.stepping import RICHEST
from casino_env.rules.options import moves_per_round

# Whom the learner plays: itself, a pool of its past snapshots, or named agents.


_MEMORY = 0.998
"""How much of a snapshot's record against the learner outlasts one more episode."""


class Opponents:
    """The named agents, and after them the places of the pool, by number."""

    def __init__(self, settings: OpponentConfig, network: Network) -> None:
        self._settings = settings
        shares = dict.fromkeys((SELF, POOL), 0.0)
        weights = settings.opponent_weights or (1.0,) * len(settings.opponent)
        for name, weight in zip(map(str, settings.opponent), weights, strict=True):
            shares[name] = shares.get(name, 0.0) + weight / sum(weights)
        self._own_share, self._pool_share = shares.pop(SELF), shares.pop(POOL)
        self._named_shares = list(shares.values())
        places = settings.pool_size if self._pool_share else 0
        self.pool = [network.frozen_copy() for _ in range(places)]
        specs = {str(spec): spec for spec in settings.fixed_opponents}
        self.names = [*shares, *[POOL] * places]
        self.agents: list[Agent] = [specs[name].build(seed=0) for name in shares]
        self.partner = settings.partner
        self.agents += [agent_for(snapshot, "declared") for snapshot in self.pool]
        self.strengths = np.full(len(self.agents), 0.5)
        """The share of recent episodes in which each did better than the learner."""
        self.snapshots = 1

    def draw(self, generator: np.random.Generator, games: int) -> Array:
        """An opponent's number, or LEARNER, for each of so many episodes."""
        pool = (np.arange(len(self.pool)) < self.snapshots).astype(float)
        if self._settings.pool_weighting == "hard":  # prioritised fictitious self-play
            pool *= 0.01 + self.strengths[len(self._named_shares) :] ** 2
        shares = [self._own_share, *self._named_shares, *(self._pool_share * pool / pool.sum())]
        return generator.choice(len(shares), games, p=shares) + LEARNER

    def is_named(self, numbers: Array) -> Array:
        """Whether each of these opponents is neither the learner nor one of its snapshots."""
        return np.isin(numbers, range(len(self._named_shares)))

    def note_results(self, opponents: Array, learners_returns: Array) -> None:
        for opponent, result in zip(opponents, np.sign(learners_returns.round(3)), strict=True):
            self.strengths[opponent] += (1 - _MEMORY) * (
                (1 - result) / 2 - self.strengths[opponent]
            )

    def after_update(self, network: Network, updates: int) -> None:
        if self.pool and updates % self._settings.pool_every == 0:
            place = self.snapshots % len(self.pool)
            self.pool[place].load_state_dict(network.state_dict())
            self.strengths[len(self._named_shares) + place] = 0.5
            self.snapshots += 1

    def state_dict(self) -> dict[str, Any]:
        pool = [snapshot.state_dict() for snapshot in self.pool]
        return {"pool": pool, "strengths": self.strengths, "snapshots": self.snapshots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for snapshot, weights in zip(self.pool, state["pool"], strict=True):
            snapshot.load_state_dict(weights)
        self.strengths[:], self.snapshots = state["strengths"], state["snapshots"]


# The games that a run learns from. Whenever the learner looks, it is to move in every one.


class RolloutEnv(GameBatch):
    """In self-play the learner has every seat. Against anyone else it has one side."""

    def __init__(
        self,
        settings: GameConfig,
        opponents: Opponents,
        network: Network,
        shuffle_seed: int,
        action_seed: int,
    ) -> None:
        batch = BatchEnv(
            settings.games,
            shuffle_seed,
            rules=settings.rules,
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
        partners = [opponents.partner] if opponents.partner else []
        agents = [*opponents.agents, *(partner.build(seed=0) for partner in partners)]
        self._seats = OpponentEnv(batch, agents, [*opponents.names, *map(str, partners)])
        self._partner = len(opponents.agents)  # its number, if there is one
        self._returns = np.zeros((len(batch), settings.players), np.float32)
        self._stagger()
        self._seat_opponents(self._rows)
        for step in self._seats.replies():
            self._follow_episodes(step)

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
        for step in self._seats.step(experience.actions):
            self._record_rewards(step, experience)
            self._follow_episodes(step)
        self.steps += len(self)

    def _follow_episodes(self, step: Step) -> None:
        """Where an episode ended, note who did better, and seat a new opponent."""
        if not self._seats.seated:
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
        if self._opponents.partner:
            # It joins the learner and the learner's past selves, in either seat of their side.
            halves = np.tile(self.generator.integers(2, size=(len(rows), 2)), 2)
            is_its_seat = np.arange(self.settings.players) // 2 == halves
            owners[is_its_seat & ~self._opponents.is_named(owners)] = self._partner
        self._seats.start_episodes(rows, owners, self.generator)

    def state_dict(self) -> dict[str, Any]:
        return {
            "batch": self.batch.save(),
            "steps": self.steps,
            "streams": self.streams,
            "returns": self._returns,
            "seat_owners": self._seats.seat_owners,
            "opponents_streams": [agent.streams for agent in self._seats.seated],
            "opponents_members": [agent.assignments() for agent in self._seats.seated],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.batch.restore(state["batch"])
        self.steps, self._packed = state["steps"], None
        self.streams[:], self._returns[:] = state["streams"], state["returns"]
        # A user's agent can't be saved, so it starts afresh.
        self._seats.start_episodes(self._rows, np.array(state["seat_owners"]), self.generator)
        for agent, streams in zip(self._seats.seated, state["opponents_streams"], strict=True):
            agent.streams[:] = streams
        for agent, saved in zip(
            self._seats.seated, state.get("opponents_members", ()), strict=False
        ):
            for own, members in zip(agent.assignments(), saved, strict=True):
                own[:] = members
