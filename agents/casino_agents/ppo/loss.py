"""PPO's objective (Schulman et al., 2017), over flat lists of legal actions."""

from typing import NamedTuple

import torch
from torch import Tensor


class Targets(NamedTuple):
    """A row for each decision of a minibatch."""

    chosen: Tensor
    """The action taken, as an index into the list of legal actions."""
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor
    """Zero where the outcome is unknown. In an average minibatch they add up to one."""


class Terms(NamedTuple):
    policy_loss: Tensor
    value_loss: Tensor
    entropy: Tensor
    approx_kl: Tensor
    clip_fraction: Tensor


def log_softmax_by_game(logits: Tensor, games: Tensor, count: int) -> Tensor:
    """Forbidden actions are not in the list, so no infinity arises that could make a NaN."""
    tops = logits.new_zeros(count)
    tops.scatter_reduce_(0, games, logits.detach(), "amax", include_self=False)
    shifted = logits - tops.index_select(0, games)
    totals = logits.new_zeros(count).index_add(0, games, shifted.exp())
    return shifted - totals.index_select(0, games).log()


def value_loss(values: Tensor, targets: Targets) -> Tensor:
    return targets.weights @ (values.float() - targets.returns).square() / 2


def ppo_terms(
    logits: Tensor, values: Tensor, games: Tensor, targets: Targets, epsilon: float
) -> Terms:
    log_probs = log_softmax_by_game(logits.float(), games, len(values))
    log_ratio = log_probs[targets.chosen] - targets.old_log_probs
    # Past e**20 the ratio is far beyond the clip anyway, and soon after it overflows.
    ratio = log_ratio.clamp(max=20).exp()
    clipped = ratio.clamp(1 - epsilon, 1 + epsilon)
    surrogate = torch.minimum(ratio * targets.advantages, clipped * targets.advantages)
    entropy = -targets.weights.index_select(0, games) @ (log_probs.exp() * log_probs)
    with torch.no_grad():
        approx_kl = targets.weights @ (ratio - 1 - log_ratio)
        clip_fraction = targets.weights @ (ratio != clipped).float()
    policy_loss = -targets.weights @ surrogate
    return Terms(policy_loss, value_loss(values, targets), entropy, approx_kl, clip_fraction)
