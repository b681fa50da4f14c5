"""The optimizer Muon (Jordan et al., 2024, kellerjordan.github.io/posts/muon).

Torch has its own from 2.9 on, but that multiplies in bfloat16, which most processors do slowly, and
takes only matrices.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # the coefficients of its quintic iteration
_ITERATIONS = 5
_MOMENTUM, _SQUARES_MOMENTUM = 0.95, 0.99
_SMALLEST_MATRIX = 8  # rows and columns
_OTHERS_SHARE = 0.15  # the share of the step size that parameters other than matrices get


class Muon(torch.optim.Optimizer):
    """An optimizer that steps each matrix along its momentum, made orthogonal.

    So no direction dominates a step. Other parameters, and matrices with fewer than eight rows or
    columns, take steps like Adam's.

    Args:
        parameters: The tensors to optimize.
        lr: The step size.
        weight_decay: Each step shrinks the matrices by this times the step size.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float = 0.02, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Take one step on every parameter that has a gradient.

        Args:
            closure: Not supported. It is here because torch's optimizers have it.
        """
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if parameter.dim() == 2 and min(parameter.shape) >= _SMALLEST_MATRIX:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    direction = self._orthogonal_direction(parameter, parameter.grad)
                else:
                    direction = self._adam_direction(parameter, parameter.grad)
                parameter.sub_(direction, alpha=group["lr"])

    def _orthogonal_direction(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        momentum = self._moving_average(parameter, "momentum", gradient, _MOMENTUM)
        rows, columns = parameter.shape
        scale: float = max(1, rows / columns) ** 0.5
        return scale * _orthogonalised(gradient.lerp(momentum, _MOMENTUM))

    def _adam_direction(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        momentum = self._moving_average(parameter, "momentum", gradient, _MOMENTUM)
        squares = self._moving_average(parameter, "squares", gradient.square(), _SQUARES_MOMENTUM)
        return _OTHERS_SHARE * momentum / (squares.sqrt() + 1e-8)

    def _moving_average(self, parameter: Tensor, name: str, latest: Tensor, decay: float) -> Tensor:
        """Update the moving average called `name` in the parameter's state, and return it."""
        state = self.state[parameter]
        if name not in state:
            state[name] = torch.zeros_like(parameter)
        average: Tensor = state[name].lerp_(latest, 1 - decay)
        return average


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with every singular value moved close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
