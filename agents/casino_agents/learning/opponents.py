"""The games that a run learns from, and whom the learner plays in them.

`Opponents` samples each episode's opponent: the learner itself, one of its past snapshots, or a
fixed agent. `RolloutEnv` seats it, so that the learner is to move in every game at every step.
"""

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
from casino_env.arrays import (
    BoolArray,
    Float32Array,
    IntArray,
)
from casino_env.envs.stepping import RICHEST
from casino_env.rules.options import moves_per_round

_WIN_RATE_DECAY = 0.998  # for each episode, of an opponent's moving win rate against the learner


class Opponents:
    """A run's opponents, by number: first the fixed agents, and then the places of the pool.

    Args:
        settings: Who plays, and how often.
        network: The learner's network, a frozen copy of which fills each place of the pool.
    """

    def __init__(self, settings: OpponentConfig, network: Network) -> None:
        self._settings = settings
        shares = dict.fromkeys((SELF, POOL), 0.0)
        weights = settings.opponent_weights or (1.0,) * len(settings.opponent)
        for name, weight in zip(map(str, settings.opponent), weights, strict=True):
            shares[name] = shares.get(name, 0.0) + weight / sum(weights)
        self._self_play_share, self._pool_share = shares.pop(SELF), shares.pop(POOL)
        self._fixed_shares = list(shares.values())
        places = settings.pool_size if self._pool_share else 0
        self.pool = [network.frozen_copy() for _ in range(places)]
        specs = {str(spec): spec for spec in settings.fixed_opponents}
        self.names = [*shares, *[POOL] * places]
        self.agents: list[Agent] = [specs[name].build(seed=0) for name in shares]
        self.partner = settings.partner
        self.agents += [agent_for(snapshot, "declared") for snapshot in self.pool]
        self.win_rates = np.full(len(self.agents), 0.5)
        """For each opponent, the share of recent episodes in which it beat the learner."""
        self.snapshots = 1
        """How many snapshots have been taken, counting the untrained network."""

    def sample(self, generator: np.random.Generator, games: int) -> IntArray:
        """Return an opponent's number, or `LEARNER` for self-play, for each of so many episodes."""
        pool = (np.arange(len(self.pool)) < self.snapshots).astype(float)
        if self._settings.pool_weighting == "hard":  # prioritised fictitious self-play
            pool *= 0.01 + self.win_rates[len(self._fixed_shares) :] ** 2
        shares = [
            self._self_play_share,
            *self._fixed_shares,
            *(self._pool_share * pool / pool.sum()),
        ]
        return generator.choice(len(shares), games, p=shares) + LEARNER

    def is_fixed(self, numbers: IntArray) -> BoolArray:
        """Return whether each number is a fixed agent's, and not a snapshot's or `LEARNER`."""
        return np.isin(numbers, range(len(self._fixed_shares)))

    def record_results(self, opponents: IntArray, learners_returns: Float32Array) -> None:
        """Update the win rates with the learner's return against each opponent, as [episodes]."""
        for opponent, result in zip(opponents, np.sign(learners_returns.round(3)), strict=True):
            score = (1 - result) / 2  # 1 if the opponent won, and a half for a tie
            self.win_rates[opponent] += (1 - _WIN_RATE_DECAY) * (score - self.win_rates[opponent])

    def after_update(self, network: Network, updates: int) -> None:
        """Put a snapshot of the network in the pool, if one is due after so many updates."""
        if self.pool and updates % self._settings.pool_every == 0:
            place = self.snapshots % len(self.pool)
            self.pool[place].load_state_dict(network.state_dict())
            self.win_rates[len(self._fixed_shares) + place] = 0.5
            self.snapshots += 1

    def state_dict(self) -> dict[str, Any]:
        """Return the pool's weights and the win rates, for a checkpoint."""
        pool = [snapshot.state_dict() for snapshot in self.pool]
        return {"pool": pool, "strengths": self.win_rates, "snapshots": self.snapshots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        for snapshot, weights in zip(self.pool, state["pool"], strict=True):
            snapshot.load_state_dict(weights)
        self.win_rates[:], self.snapshots = state["strengths"], state["snapshots"]


class RolloutEnv(GameBatch):
    """The run's own games, which restart by themselves, and whose steps count for the run.

    In self-play the learner has every seat. Against anyone else it has one side.

    Args:
        settings: The games and their rewards.
        opponents: Who may sit in the other seats.
        network: The learner's network, which decides the inputs that it is given.
        shuffle_seed: Decides the cards, the opponents and the learner's sides.
        action_seed: Decides how the learner's actions are sampled.
    """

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
        """Samples each episode's opponent and side. The trainer replaces it in each update."""
        self._opponents = opponents
        partners = [opponents.partner] if opponents.partner else []
        agents = [*opponents.agents, *(partner.build(seed=0) for partner in partners)]
        self._opponent_env = OpponentEnv(batch, agents, [*opponents.names, *map(str, partners)])
        self._partner = len(opponents.agents)  # its number, if there is one
        self._returns = np.zeros((len(batch), settings.players), np.float32)
        self._stagger()
        self._seat_opponents(self._rows)
        for step in self._opponent_env.replies():
            self._follow_episodes(step)

    def _stagger(self) -> None:
        """Play each game some way at random, so that a step has every phase of a round."""
        step = self.batch.reset(observe=False)
        round_length = moves_per_round(self.batch.settings.rules)
        head_starts = self.generator.integers(round_length, size=len(self))
        # An opponent can't take over half a move.
        whole_moves = np.full(len(self), RICHEST, np.int64)
        for moves in range(round_length):
            priorities = self.generator.integers(1, 128, step.action_mask.shape, np.int8)
            actions, active = (priorities * step.action_mask).argmax(axis=1), head_starts > moves
            self.batch.step(actions, tables=whole_moves, active=active, out=step, observe=False)

    def _play(self, experience: Experience) -> None:
        for step in self._opponent_env.step(experience.actions):
            self._record_rewards(step, experience)
            self._follow_episodes(step)
        self.steps += len(self)

    def _follow_episodes(self, step: Step) -> None:
        """Where an episode has ended, record who did better, and seat a new opponent."""
        if not self._opponent_env.seated:
            return
        self._returns += step.rewards
        ended = np.flatnonzero(step.terminated | step.truncated)
        if len(ended):
            owners = self._opponent_env.seat_owners[ended]
            opponents = np.where(owners == self._partner, LEARNER, owners).max(axis=1)
            returns = self._returns[ended, owners.argmin(axis=1)]
            self._opponents.record_results(
                opponents[opponents != LEARNER], returns[opponents != LEARNER]
            )
            self._returns[ended] = 0
            self._seat_opponents(ended)

    def _seat_opponents(self, rows: IntArray) -> None:
        """Sample an opponent and the learner's side for each new episode in the games at `rows`."""
        sampled = self._opponents.sample(self.generator, len(rows))
        own_sides = self.generator.integers(self._sides, size=(len(rows), 1))
        own_seats = np.arange(self.settings.players) % self._sides == own_sides
        owners = np.where(own_seats, LEARNER, sampled[:, np.newaxis])
        if self._opponents.partner:
            # It joins the learner and the learner's past selves, in either seat of their side.
            halves = np.tile(self.generator.integers(2, size=(len(rows), 2)), 2)
            is_its_seat = np.arange(self.settings.players) // 2 == halves
            owners[is_its_seat & ~self._opponents.is_fixed(owners)] = self._partner
        self._opponent_env.start_episodes(rows, owners, self.generator)

    def state_dict(self) -> dict[str, Any]:
        """Return the games, the seating and the random streams, for a checkpoint."""
        return {
            "batch": self.batch.save(),
            "steps": self.steps,
            "streams": self.streams,
            "returns": self._returns,
            "seat_owners": self._opponent_env.seat_owners,
            "opponents_streams": [agent.streams for agent in self._opponent_env.seated],
            "opponents_members": [agent.assignments() for agent in self._opponent_env.seated],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.batch.restore(state["batch"])
        self.steps = state["steps"]
        self._packed = None
        self.streams[:], self._returns[:] = state["streams"], state["returns"]
        # A user's agent can't be saved, so it starts afresh.
        self._opponent_env.start_episodes(
            self._rows, np.array(state["seat_owners"]), self.generator
        )
        for agent, streams in zip(
            self._opponent_env.seated, state["opponents_streams"], strict=True
        ):
            agent.streams[:] = streams
        for agent, saved in zip(
            self._opponent_env.seated, state.get("opponents_members", ()), strict=False
        ):
            for own, members in zip(agent.assignments(), saved, strict=True):
                own[:] = members
