"""A network's output for the legal actions, read as a policy or as action values.

Illegal actions are not in the flat list of logits, so no infinity arises that could make a NaN. A
game that has ended has no action, and every result for it is 0.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import NetworkOutput
from casino_agents.networks.inputs import Inputs, as_array, one_per_action, upload
from casino_env.arrays import Float32Array, IntArray


class LegalCategorical:
    """A policy: the softmax of the logits over each game's legal actions.

    Args:
        logits: [legal], as in `NetworkOutput.logits`.
        inputs: The positions that the logits are for.

    Example:
        >>> import torch
        >>> from casino_agents import load_network
        >>> from casino_agents.learning import LegalCategorical
        >>> from casino_env import Game, encode
        >>> seen = encode(Game.setup(["2S 3H", "4C 5C"], "KD").view(0))  # two cards to trail
        >>> network = load_network("pretrained")
        >>> inputs = network.inputs([seen["observation"]], [seen["action_mask"]])
        >>> policy = LegalCategorical(torch.tensor([3.0, 1.0]).log(), inputs)
        >>> policy.log_probs.exp()
        tensor([0.7500, 0.2500])
        >>> policy.entropy()
        tensor([0.5623])
    """

    def __init__(self, logits: Tensor, inputs: Inputs) -> None:
        self.logits = one_per_action(logits, inputs)
        self.inputs = inputs

    @cached_property
    def log_probs(self) -> Tensor:
        """The log-probability of each legal action, as [legal]."""
        games = self.inputs.games
        highest = self.inputs.max_by_game(self.logits.detach())
        shifted = self.logits - highest.index_select(0, games)
        return shifted - self.inputs.sum_by_game(shifted.exp()).index_select(0, games).log()

    def sample(self, env: GameBatch) -> tuple[IntArray, Tensor]:
        """Sample an action in each game.

        Args:
            env: The games that the inputs came from. Each has a random stream of its own.

        Returns:
            The action ids and their log-probabilities, both [games].
        """
        actions, log_probs = self.inputs.legal.choose(as_array(self.logits), 1, env.streams)
        return actions, upload(log_probs, self.logits.device)

    def log_prob(self, actions: ArrayLike) -> Tensor:
        """Look up the log-probability of one action in each game.

        Args:
            actions: [games], the action ids.

        Returns:
            The log-probabilities, [games].

        Raises:
            CasinoError: If an action is not legal in its game.
        """
        return _gather(self.log_probs, self.inputs, actions)

    def expectation(self, numbers: Tensor) -> Tensor:
        """Average a number for each legal action, weighted by the actions' probabilities.

        Args:
            numbers: [legal].

        Returns:
            The expectations, [games].
        """
        return self.inputs.sum_by_game(self.log_probs.exp() * one_per_action(numbers, self.inputs))

    def entropy(self) -> Tensor:
        """Compute the entropy of the policy in each game.

        Returns:
            The entropies in nats, [games].
        """
        return -self.expectation(self.log_probs)

    def kl(self, other: "LegalCategorical") -> Tensor:
        """Compute the Kullback-Leibler divergence KL(self ‖ other) in each game.

        Args:
            other: Another policy for the same positions.

        Returns:
            The divergences in nats, [games].
        """
        return self.expectation(self.log_probs - one_per_action(other.log_probs, self.inputs))


class ActionValues:
    """The action values Q(s, a), each the position's value plus the action's logit.

    So the greedy action is the one with the highest logit, as it is for a policy.

    Args:
        output: What a network gave for `inputs`.
        inputs: The positions.

    Attributes:
        values: [legal], the action value of each legal action.
    """

    def __init__(self, output: NetworkOutput, inputs: Inputs) -> None:
        self.inputs = inputs
        self.values = one_per_action(output.logits, inputs) + output.values.index_select(
            0, inputs.games
        )

    def of(self, actions: ArrayLike) -> Tensor:
        """Look up the value of one action in each game.

        Args:
            actions: [games], the action ids.

        Returns:
            The action values, [games].

        Raises:
            CasinoError: If an action is not legal in its game.
        """
        return _gather(self.values, self.inputs, actions)

    def max(self) -> Tensor:
        """Find the highest action value in each game.

        Returns:
            The highest values, [games].
        """
        return self.inputs.max_by_game(self.values)

    def greedy(self) -> IntArray:
        """Choose the action with the highest value in each game.

        Returns:
            The action ids, [games].
        """
        return _argmax_by_game(as_array(self.values), self.inputs)

    def epsilon_greedy(self, epsilon: float, rng: np.random.Generator) -> IntArray:
        """Choose the greedy action in each game, or now and then a uniformly random legal one.

        Args:
            epsilon: The probability that a game gets a random action.
            rng: The generator to sample from, such as `trainer.rng`.

        Returns:
            The action ids, [games].
        """
        noise = rng.random(len(self.values), np.float32) * 1e6  # far apart, so that none tie
        explores = rng.random(len(self.inputs)) < epsilon
        scores = np.where(explores[self.inputs.legal.games], noise, as_array(self.values))
        return _argmax_by_game(scores, self.inputs)


def _argmax_by_game(numbers: Float32Array, inputs: Inputs) -> IntArray:
    unused_streams = np.zeros(len(inputs), np.int64)
    return inputs.legal.choose(numbers, temperature=0, streams=unused_streams).actions


def _gather(numbers: Tensor, inputs: Inputs, actions: ArrayLike) -> Tensor:
    """Take from `numbers`, [legal], the entry of one action id in each game."""
    indices = inputs.legal.indices_of(as_array(actions))
    if len(numbers) in indices:  # a game has ended, and gets 0
        numbers = pad(numbers, (0, 1))
    return numbers.index_select(0, upload(indices, numbers.device))
