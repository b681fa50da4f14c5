"""Whom the learner plays: itself, a pool of its past snapshots, or named agents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from casino_agents.networks.base import Network
from casino_agents.players.contracts import Agent
from casino_agents.players.neural import agent_for
from casino_agents.players.pinning import make_pinned
from casino_agents.rollouts.opponent_seats import LEARNER
from casino_agents.rollouts.settings import POOL, SELF, OpponentSettings
from casino_env.lowlevel import Array

_MEMORY = 0.998
"""How much of a snapshot's record against the learner outlasts one more episode."""


class Opponents:
    """The named agents, and after them the places of the pool, by number."""

    def __init__(self, settings: OpponentSettings, network: Network) -> None:
        self._settings = settings
        shares = dict.fromkeys((SELF, POOL), 0.0)
        weights = settings.opponent_weights or (1.0,) * len(settings.opponent)
        for name, weight in zip(settings.opponent, weights, strict=True):
            shares[name] = shares.get(name, 0.0) + weight / sum(weights)
        self._own_share, self._pool_share = shares.pop(SELF), shares.pop(POOL)
        self._named_shares = list(shares.values())
        places = settings.pool_size if self._pool_share else 0
        self.pool = [network.frozen_copy() for _ in range(places)]
        self.names = [*shares, *[POOL] * places]
        self.agents: list[Agent] = list(map(self.named, shares))
        self.partner_name = settings.partner
        self.agents += [agent_for(snapshot, "declared") for snapshot in self.pool]
        self.strengths = np.full(len(self.agents), 0.5)
        """The share of recent episodes in which each did better than the learner."""
        self.snapshots = 1

    def named(self, name: str) -> Agent:
        """Return a new agent of this name, as the run's settings mean it."""
        return make_pinned(name, self._settings.pins)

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
