"""A network's numbers for the legal actions, read as a policy or as action values.

Forbidden actions are not in the flat list, so no infinity arises that could make a NaN. A game
that has ended has no action, and every result for it is 0.
"""

from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import NetworkOutput
from casino_agents.networks.inputs import Inputs, as_array, upload
from casino_env import CasinoError
from casino_env.arrays import Array


class LegalCategorical:
    """A softmax over each game's legal actions."""

    def __init__(self, logits: Tensor, inputs: Inputs) -> None:
        self.logits, self.inputs = _checked(logits, inputs), inputs

    @cached_property
    def log_probs(self) -> Tensor:
        """[legal]."""
        games = self.inputs.games
        shifted = self.logits - _max(self.logits.detach(), self.inputs).index_select(0, games)
        return shifted - _sum(shifted.exp(), self.inputs).index_select(0, games).log()

    def sample(self, env: GameBatch) -> tuple[Array, Tensor]:
        """An action id for each of `env`'s games, and the log of its probability."""
        actions, log_probs = self.inputs.legal.choose(as_array(self.logits), 1, env.streams)
        return actions, upload(log_probs, self.logits.device)

    def log_prob(self, actions: Any) -> Tensor:
        """[games], for an action id in each."""
        return _pick(self.log_probs, self.inputs, actions)

    def expectation(self, numbers: Tensor) -> Tensor:
        """[games]: the mean under this policy of a number for each legal action."""
        return _sum(self.log_probs.exp() * _checked(numbers, self.inputs), self.inputs)

    def entropy(self) -> Tensor:
        """[games], in nats."""
        return -self.expectation(self.log_probs)

    def kl(self, other: "LegalCategorical") -> Tensor:
        """[games]: KL(self ‖ other), for another policy in the same positions."""
        return self.expectation(self.log_probs - _checked(other.log_probs, self.inputs))


class ActionValues:
    """Q(s, a) as the position's value plus the action's logit, so that greedy play is as ever."""

    def __init__(self, output: NetworkOutput, inputs: Inputs) -> None:
        self.inputs = inputs
        self.values = _checked(output.logits, inputs) + output.values.index_select(0, inputs.games)
        """[legal]."""

    def of(self, actions: Any) -> Tensor:
        """[games], for an action id in each."""
        return _pick(self.values, self.inputs, actions)

    def max(self) -> Tensor:
        """[games]."""
        return _max(self.values, self.inputs)

    def greedy(self) -> Array:
        """The best action id of each game."""
        return _highest(as_array(self.values), self.inputs)

    def epsilon_greedy(self, epsilon: float, rng: np.random.Generator) -> Array:
        """The same, but with chance `epsilon` any legal action, all equally likely."""
        lots = rng.random(len(self.values), np.float32) * 1e6  # far apart, so that none tie
        explores = rng.random(len(self.inputs)) < epsilon
        mixed = np.where(explores[self.inputs.legal.games], lots, as_array(self.values))
        return _highest(mixed, self.inputs)


def _checked(numbers: Tensor, inputs: Inputs) -> Tensor:
    if not isinstance(numbers, Tensor) or numbers.shape != inputs.games.shape:
        found = tuple(numbers.shape) if isinstance(numbers, Tensor) else type(numbers).__name__
        raise CasinoError(
            f"expected a tensor of shape ({len(inputs.games)},), a number for each legal action "
            f"of these inputs, not {found}"
        )
    return numbers.float()


def _sum(numbers: Tensor, inputs: Inputs) -> Tensor:
    return numbers.new_zeros(len(inputs)).index_add(0, inputs.games, numbers)


def _max(numbers: Tensor, inputs: Inputs) -> Tensor:
    tops = numbers.new_zeros(len(inputs))
    return tops.scatter_reduce(0, inputs.games, numbers, "amax", include_self=False)


def _pick(numbers: Tensor, inputs: Inputs, actions: Any) -> Tensor:
    places = inputs.legal.places_of(as_array(actions))
    if len(numbers) in places:
        numbers = pad(numbers, (0, 1))
    return numbers.index_select(0, upload(places, numbers.device))


def _highest(numbers: Array, inputs: Inputs) -> Array:
    return inputs.legal.choose(numbers, 0, np.zeros(len(inputs), np.int64)).actions
