"""Rollout policy iteration (Tesauro and Galperin, 1996; Lagoudakis and Parr, 2003).

Try several actions of a position with the same hidden cards, let the network play on after each,
and regress the logits on how the returns differ. The luck of the cards cancels in that difference,
and the logits come out in points. Playing greedily by them improves the policy of the rollouts.
"""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import mse_loss

from casino_agents.learning import (
    ActionValues,
    Algorithm,
    Between,
    Count,
    Inputs,
    Muon,
    NonNegative,
    Positive,
    ReplayBuffer,
    Rollouts,
    Share,
    Trainer,
    to_cpu,
)
from casino_env import CasinoError


class RPI(Algorithm):
    """Rollout policy iteration: logits regressed on how the actions' rollouts differ.

    Args:
        settings: The values of `RPI.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of RPI, each of which is a flag."""

        learning_rate: Positive = 0.02
        """Muon's step size at the start. It falls in a straight line to zero."""
        weight_decay: NonNegative = 0.03
        """Each step shrinks the matrices by this times the step size."""
        candidates: Annotated[int, Between(2, 64)] = 5
        """The most actions that are tried in one position."""
        reach: Positive = 0.7
        """An action that seems so many points worse than the best is tried half of the time."""
        epsilon: Share = 0.1
        """The probability of going on with any of the tried actions, in place of the best."""
        focus: Share = 0.0
        """The share of the positions outside the last deal but one that get no rollouts."""
        value_weight: NonNegative = 0.2
        """The weight of the value loss."""
        batch_size: Count = 512
        """Positions in a minibatch."""
        replay_size: Count = 200_000
        """The latest positions, which minibatches are sampled from."""
        replays: Positive = 2.0
        """How often a position is learned from, on average."""

    settings: Settings
    policy = "greedy"
    value_estimate = "state"
    learns_best_response = False  # its rollouts are self-play, whoever the opponent is

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        Rollouts(self.network, trainer.env)  # refuses rewards that are not points
        rules, players = trainer.env.settings.rules, trainer.env.settings.players
        if settings.focus and rules.moves_per_round(players) <= rules.hand_size * players:
            raise CasinoError(f"focus has no effect on {rules}, whose rounds have only one deal")
        self.optimizer = Muon(self.network.parameters(), weight_decay=settings.weight_decay)
        self.replay = ReplayBuffer(trainer, settings.replay_size)

    def update(self) -> None:
        """Play a rollout that tries several actions in each position, and learn from the replay."""
        settings, trainer = self.settings, self.trainer
        rollouts = Rollouts(self.network.eval().for_small_batches(), trainer.env)
        stored = sum(self.act(rollouts) for _ in range(trainer.settings.rollout))
        self.network.train()
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        # By the mean, so that all workers take equally many gradient steps.
        positions = round(trainer.mean(stored))
        minibatches = max(1, round(settings.replays * positions / settings.batch_size))
        # With `focus`, a worker that has few games may have passed over every position.
        can_sample = positions > 0 and trainer.mean(self.replay.own_rows == 0) == 0
        for _ in range(minibatches if can_sample else 0):
            loss = self.loss(**self.replay.sample(min(settings.batch_size, positions)))
            trainer.gradient_step(self.optimizer, loss, learning_rate=learning_rate)
        trainer.record(learning_rate=learning_rate)

    @torch.no_grad()
    def act(self, rollouts: Rollouts) -> int:
        """Estimate the returns of each game's candidates, store them, and play one of them.

        Args:
            rollouts: The estimator of the returns.

        Returns:
            The number of positions that were stored.
        """
        env, rng = self.trainer.env, self.trainer.rng
        actions, tried = self.candidates(env.inputs())
        kept = self.positions_to_try()
        games, columns = np.nonzero(tried & kept[:, np.newaxis])
        returns = np.zeros(tried.shape, np.float32)
        returns[games, columns] = rollouts.returns(games, actions[games, columns])
        self.replay.add(
            views=env.views()[kept], actions=actions[kept], tried=tried[kept], returns=returns[kept]
        )
        self.trainer.record(actions_tried=len(games) / max(kept.sum(), 1))
        explores = rng.random(len(env)) < self.settings.epsilon
        played = np.where(explores, rng.integers(tried.sum(axis=1)), 0)  # the best is in column 0
        env.step(actions[np.arange(len(env)), played])
        return int(kept.sum())

    def positions_to_try(self) -> NDArray[np.bool_]:
        """Sample the games in which actions are tried at this step.

        A network that is trained for long still errs most in the last deal but one, where the few
        unseen cards decide the value of a move. `focus` moves the work there.

        Returns:
            A mask, [games].
        """
        env = self.trainer.env
        if not self.settings.focus:
            return np.ones(len(env), np.bool_)
        stock, deal = env.stock_sizes, env.settings.rules.hand_size * env.settings.players
        is_sampled = self.trainer.rng.random(len(env)) >= self.settings.focus
        return is_sampled | ((stock > 0) & (stock <= deal))

    def candidates(self, inputs: Inputs) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Sample the actions to try in each position: the best, and others that seem close to it.

        Args:
            inputs: The positions.

        Returns:
            Action ids, and whether each is tried, both [games, candidates]. The best action comes
            first, and also fills the columns that are not tried.
        """
        inputs, output = to_cpu(inputs, self.network(inputs))
        q = ActionValues(output, inputs)
        best = q.greedy()
        gaps = (q.max()[inputs.games] - q.values).numpy()
        games, ids = inputs.legal.games, inputs.legal.ids
        probabilities = 1 / (1 + (gaps / self.settings.reach) ** 2)
        # An action is sampled if its key is below 1, and the lowest keys of a game are kept.
        keys = np.where(ids == best[games], 0, self.trainer.rng.random(len(ids)) / probabilities)
        order = np.lexsort((keys, games))
        columns = np.arange(len(ids)) - np.searchsorted(games, games)
        kept = (keys[order] < 1) & (columns < self.settings.candidates)
        actions = np.repeat(best[:, np.newaxis], self.settings.candidates, axis=1)
        tried = np.zeros(actions.shape, np.bool_)
        actions[games[kept], columns[kept]] = ids[order][kept]
        tried[games[kept], columns[kept]] = True
        return actions, tried

    def loss(
        self,
        views: NDArray[np.uint8],
        actions: NDArray[np.int64],
        tried: NDArray[np.bool_],
        returns: NDArray[np.float32],
    ) -> Tensor:
        """Compute the loss of a minibatch from the replay, and record its metrics.

        Args:
            views: [positions, bytes], the packed views.
            actions: [positions, candidates], the action ids, with the best first.
            tried: [positions, candidates], whether each action was tried.
            returns: [positions, candidates], the returns of the actions that were.

        Returns:
            A scalar: the squared error of the differences between a position's actions, plus the
            weighted value loss.
        """
        trainer, inputs = self.trainer, self.trainer.env.inputs(views)
        output = self.network(inputs)
        targets, mask = trainer.tensor(returns), trainer.tensor(tried)
        q = ActionValues(output, inputs)
        errors = mask * (torch.stack([q.of(column) for column in actions.T], dim=1) - targets)
        # The luck of the cards is in the error that a position's actions share, so it is removed.
        shared = errors.sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True)
        advantage_loss = (mask * (errors - shared)).square().sum(dim=1).mean()
        value_loss = mse_loss(output.values, targets[:, 0])
        trainer.record(advantage_loss=advantage_loss, value_loss=value_loss)
        return advantage_loss + self.settings.value_weight * value_loss
