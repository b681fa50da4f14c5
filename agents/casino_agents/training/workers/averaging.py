"""Means over a run's workers: of gradients, of an algorithm's statistics and of its metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from casino_agents.training.trainer import parameters_of
from casino_agents.training.workers.group import WorkerGroup

_NO_GRADIENT = -1


class GradientAverager:
    """Averages once before each step of an optimizer, whoever takes that step."""

    def __init__(self, group: WorkerGroup) -> None:
        self.trained: set[Tensor] = set()
        """The parameters that it has averaged for since it last began to watch."""
        self._group = group
        self._names: dict[int, str] = {}
        self._averaged: Optimizer | None = None

    @contextmanager
    def watching(self, attributes: Mapping[str, Any]) -> Iterator[None]:
        """For a turn of the algorithm that has these attributes."""
        self._names = {id(value): f"self.{name}" for name, value in attributes.items()}
        self.trained.clear()
        with register_optimizer_step_pre_hook(self._before_a_step):
            yield

    def average(self, optimizer: Optimizer) -> None:
        """Ahead of the optimizer's next step, which then won't."""
        self._average(optimizer)
        self._averaged = optimizer

    def _average(self, optimizer: Optimizer) -> None:
        """A parameter is left without a gradient only if no worker has one for it."""
        parameters = parameters_of(optimizer)
        self.trained.update(parameters)
        flat = _flatten_dense_tensors([_dense_gradient(one) for one in parameters])
        name = self._names.get(id(optimizer), "an optimizer")
        purpose = f"a step of {name} ({len(flat):,} weights)"
        own_kinds = [_kind_of(one.grad) for one in parameters]
        total, everyones = self._group.add_up(purpose, flat, own_kinds)
        means = _unflatten_dense_tensors(total.div_(self._group.workers), parameters)
        for parameter, mean, *kinds in zip(parameters, means, *everyones, strict=True):
            if (kind := max(kinds)) != _NO_GRADIENT:
                parameter.grad = _as_gradient(mean, parameter, kind)

    def _before_a_step(self, optimizer: Optimizer, arguments: Any, keywords: Any) -> Any:
        """Returns the step's arguments if they change. The first is the optimizer."""
        is_averaged, self._averaged = optimizer is self._averaged, None
        if len(arguments) > 1 and callable(arguments[1]):
            return (optimizer, self._averaging(arguments[1], optimizer), *arguments[2:]), keywords
        if closure := keywords.get("closure"):
            return arguments, keywords | {"closure": self._averaging(closure, optimizer)}
        if not is_averaged:
            self._average(optimizer)
        return None

    def _averaging(self, closure: Callable[[], Any], optimizer: Optimizer) -> Callable[[], Any]:
        def averaged() -> Any:
            loss = closure()
            self._average(optimizer)
            return None if loss is None else mean_over(self._group, loss)  # for a line search

        return averaged


def _kind_of(gradient: Tensor | None) -> int:
    """The number of its dimensions that are sparse."""
    if gradient is None:
        return _NO_GRADIENT
    return gradient.sparse_dim() if gradient.is_sparse else 0


def _dense_gradient(parameter: Tensor) -> Tensor:
    if (gradient := parameter.grad) is None:
        return torch.zeros_like(parameter)
    return gradient.to_dense() if gradient.is_sparse else gradient


def _as_gradient(mean: Tensor, parameter: Tensor, kind: int) -> Tensor:
    # A fused optimizer pairs weights and gradients in the order in which they lie in memory.
    if mean.dtype != parameter.dtype or not parameter.is_contiguous():
        mean = torch.empty_like(parameter).copy_(mean)
    return mean.to_sparse(kind) if kind else mean


def mean_over(group: WorkerGroup, values: Any) -> Any:
    """Of all the numbers that the workers have, of which some may have none."""
    if not isinstance(values, Tensor):
        values = np.asarray(values)
        own = values.sum(dtype=np.float64), values.size
        total, count = np.sum(group.share("trainer.mean of an array", own), axis=0)
        return (total / count).astype(values.dtype if values.dtype.kind == "f" else np.float64)
    own_sum = values.float().sum()
    total, counts = group.add_up(
        f"trainer.mean of a {values.device.type} tensor", own_sum.detach().clone(), values.numel()
    )
    # Its gradient is this worker's part, scaled so that the workers' average is the whole.
    return (total + group.workers * (own_sum - own_sum.detach())) / sum(counts)


def mean_metrics(everyones: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each over the workers that recorded it."""
    names = dict.fromkeys(name for metrics in everyones for name in metrics)
    return {name: fmean(one[name] for one in everyones if name in one) for name in names}
