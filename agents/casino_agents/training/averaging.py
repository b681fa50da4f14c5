"""Means over a run's workers: of gradients, of an algorithm's statistics and of its metrics."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from casino_agents.distributed.group import WorkerGroup


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [one for group in optimizer.param_groups for one in group["params"]]


class GradientAverager:
    """Averages once before each step of an optimizer, whoever takes that step."""

    def __init__(self, group: WorkerGroup) -> None:
        self._group = group
        self._names: dict[int, str] = {}
        self._averaged: Optimizer | None = None

    @contextmanager
    def watching(self, attributes: Mapping[str, Any]) -> Iterator[None]:
        """For an update of the algorithm that has these attributes."""
        if self._group.workers == 1:
            yield
            return
        self._names = {id(value): f"self.{name}" for name, value in attributes.items()}
        with register_optimizer_step_pre_hook(self._before_a_step):
            yield

    def average(self, optimizer: Optimizer) -> None:
        """A parameter is left without a gradient only if no worker has one for it."""
        if self._group.workers == 1:
            return
        parameters, self._averaged = parameters_of(optimizer), optimizer
        flat = _flatten_dense_tensors([_dense_gradient(one) for one in parameters])
        name = self._names.get(id(optimizer), "an optimizer")
        purpose = f"a step of {name} ({len(flat):,} weights)"
        reached = [one.grad is not None for one in parameters]
        total, everyones = self._group.add_up(purpose, flat, reached)
        means = _unflatten_dense_tensors(total.div_(self._group.workers), parameters)
        for parameter, mean, *reached in zip(parameters, means, *everyones, strict=True):
            if any(reached):
                parameter.grad = mean if mean.dtype == parameter.dtype else mean.to(parameter.dtype)

    def _before_a_step(self, optimizer: Optimizer, *_arguments: object) -> None:
        if optimizer is not self._averaged:
            self.average(optimizer)
        self._averaged = None


def _dense_gradient(parameter: Tensor) -> Tensor:
    if (gradient := parameter.grad) is None:
        return torch.zeros_like(parameter)
    return gradient.to_dense() if gradient.is_sparse else gradient


def mean_over(group: WorkerGroup, values: Any) -> Any:
    """Of all the numbers that the workers have, of which some may have none."""
    if group.workers == 1:
        return values.float().mean() if isinstance(values, Tensor) else np.mean(values)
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
