"""Training in bfloat16 without losing the policy.

bfloat16 keeps eight significant bits, so near 25 it counts in steps of 0.125. Hidden layers bear
that, but logits and values don't. So the last layers stay in float32, and the logits are kept near
zero, where the hidden layers that feed them are most exact.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

# Rounding changes a gradient by at most 2**-8 of its size, so at this strength it can hold the mean
# logit no further than about 4 from zero.
_PULL = 1e-3
# Gradients count as cancelling if their sum is below this share of the sum of their sizes.
_CANCELLING = 1e-4


def products_in(bfloat16: bool, module: nn.Module) -> AbstractContextManager[object]:
    """Return a context in which `module` multiplies matrices in bfloat16, if `bfloat16` is true."""
    if not bfloat16:
        return nullcontext()
    return torch.autocast(next(module.parameters()).device.type, torch.bfloat16)


class OutputLayer(nn.Linear):
    """An `nn.Linear` that computes in float32 even when the rest of its network uses bfloat16.

    Use it for the layers that give logits and values.
    """

    def forward(self, hidden: Tensor) -> Tensor:
        """Map [..., in_features] of any floating type to float32 [..., out_features]."""
        if not torch.is_autocast_enabled(hidden.device.type):
            return super().forward(hidden)
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float())


def anchor(logits: Tensor, games: Tensor, game_count: int) -> None:
    """Make the backward pass pull each position's mean logit towards zero, if the loss ignores it.

    A softmax is the same when one number is added to all of a position's logits, so their true
    gradients add up to zero. Rounded ones don't, Adam scales what is left up to full steps, and
    nothing in the loss pushes back. Where the loss does depend on that number, as it does for
    action values, the gradient is left alone.

    Args:
        logits: [legal], in float32.
        games: [legal], the position that each logit belongs to.
        game_count: The number of positions.
    """
    if logits.requires_grad:
        logits.register_hook(partial(_with_pull, logits.detach(), games, game_count))  # type: ignore[no-untyped-call]


def _with_pull(logits: Tensor, games: Tensor, game_count: int, gradient: Tensor) -> Tensor:
    def by_position(numbers: Tensor) -> Tensor:
        return numbers.new_zeros(game_count).index_add_(0, games, numbers)

    with torch.no_grad():
        # In proportion to the gradient, so that the pull suits a loss of any scale.
        size, count = by_position(gradient.abs()), by_position(torch.ones_like(logits))
        is_ignored = by_position(gradient).abs() < _CANCELLING * size
        pulls = is_ignored * size * by_position(logits) / count.square()
    return gradient.add(pulls.index_select(0, games), alpha=_PULL)
