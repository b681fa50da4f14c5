"""The trainer of one worker among several, which averages gradients and statistics with the rest.

All workers begin with the same weights and take the same optimizer steps on the same mean
gradients, so their weights stay equal without ever being sent.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from statistics import fmean
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np
import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from casino_agents.config import TrainConfig
from casino_agents.learning.buffers import Buffer
from casino_agents.training.guards import as_one_vector
from casino_agents.training.trainer import LocalTrainer, parameters_of, usable_device
from casino_agents.training.workers.group import WorkerGroup
from casino_env import CasinoError
from casino_env.rules.rng import derived_seed

_WORKERS = -(1 << 32)  # from this branch of the seed down, each worker but the first has its own
_NO_GRADIENT, _DENSE = 0, 1  # a sparse gradient's layout is _DENSE plus its sparse dimensions


class WorkerTrainer(LocalTrainer):
    """A `LocalTrainer` with games of its own, whose gradients and means are those of a group."""

    def __init__(self, config: TrainConfig, start: bool, group: WorkerGroup) -> None:
        self.group = group
        self.worker, self.workers = group.rank, group.world_size
        self._averager = GradientAverager(group)
        self._corrections: dict[str, int] = {}
        self._buffers: WeakValueDictionary[int, Buffer] = WeakValueDictionary()
        self._buffer_numbers = count()
        super().__init__(config, start)

    def mean(self, values: Any) -> Any:
        """Return the mean of all the numbers that the workers have. Some workers may have none."""
        return _mean_over(self.group, values)

    def register_buffer(self, buffer: Buffer) -> None:
        """Have `agree_on_buffers` count the rows of `buffer` for as long as it lives."""
        self._buffers[next(self._buffer_numbers)] = buffer

    def agree_on_buffers(self, operation: str) -> None:
        """Set each buffer's length to the rows of all workers, or to 0 if any worker has none."""
        buffers = dict(self._buffers)
        own_rows = {number: buffer.own_rows for number, buffer in buffers.items()}
        gathered = self.group.all_gather_object(operation, own_rows)
        for number, buffer in buffers.items():
            rows = [of_worker.get(number, 0) for of_worker in gathered]
            buffer._agreed_rows = sum(rows) if all(rows) else 0

    def synchronize(self, operation: str) -> dict[str, float]:
        """Agree on the steps and the buffers, compare the weights, and return the mean metrics."""
        checksum = _checksum({*self.network.parameters(), *self._averager.trained})
        own_counts = self._own_counts()
        own = own_counts, checksum, self._metrics.take()
        counts, checksums, metrics = zip(*self.group.all_gather_object(operation, own), strict=True)
        for kind, steps in own_counts.items():
            self._corrections[kind] = sum(one[kind] for one in counts) - self.workers * steps
        _require_same_weights(checksums)
        self.agree_on_buffers(operation)
        names = dict.fromkeys(name for recorded in metrics for name in recorded)
        return {name: fmean(one[name] for one in metrics if name in one) for name in names}

    def _total(self, kind: str) -> int:
        # Within an update, each worker is taken to play as many steps as this one.
        return self.workers * super()._total(kind) + self._corrections.get(kind, 0)

    def _take_metrics(self) -> dict[str, float]:
        return self.synchronize("the end of the update")

    def _backward(self, optimizer: Optimizer, loss: Tensor) -> None:
        super()._backward(optimizer, loss)
        self._averager.average_early(optimizer)

    @contextmanager
    def _algorithms_turn(self, seed: int) -> Iterator[None]:
        attributes = vars(self.algorithm) if hasattr(self, "algorithm") else {}
        with super()._algorithms_turn(seed), self._averager.hooked(attributes):
            yield

    def _own_seed(self, branch: int) -> int:
        root = self._seed(_WORKERS - self.worker) if self.worker else self.config.seed
        return derived_seed(root, branch)

    def _choose_device(self) -> torch.device:
        """Give each worker of a machine its own GPU, counting up from the one that is named."""
        named = re.fullmatch(r"cuda(?::(\d+))?", self.config.hardware.device)
        if not named:
            return super()._choose_device()
        # Chosen before any is used, or every worker would take memory on the first.
        number = int(named[1] or 0) + self.group.local_rank
        if number >= torch.cuda.device_count():
            raise CasinoError(f"each worker needs a GPU of its own, and there is no cuda:{number}")
        torch.cuda.set_device(number)
        return usable_device(f"cuda:{number}")


class GradientAverager:
    """A hook that all-reduces an optimizer's gradients once before each of its steps.

    `DistributedDataParallel` would need to wrap each module, and to know which parameters a loss
    will reach. An algorithm may have any modules and optimizers, and take their steps itself.
    """

    def __init__(self, group: WorkerGroup) -> None:
        self.trained: set[Tensor] = set()
        """The parameters whose gradients were averaged in the latest `hooked` block."""
        self._group = group
        self._names: dict[int, str] = {}
        self._averaged_early: Optimizer | None = None

    @contextmanager
    def hooked(self, attributes: Mapping[str, Any]) -> Iterator[None]:
        """Average for every optimizer in the block. The algorithm's `attributes` name them."""
        self._names = {id(value): f"self.{name}" for name, value in attributes.items()}
        self.trained.clear()
        with register_optimizer_step_pre_hook(self._before_step):
            yield

    def average_early(self, optimizer: Optimizer) -> None:
        """Average now, so that the mean can be clipped, and not again at the next step."""
        self._average(optimizer)
        self._averaged_early = optimizer

    def _average(self, optimizer: Optimizer) -> None:
        """Replace each gradient by its mean. It stays None only if it is None on all workers."""
        parameters = parameters_of(optimizer)
        self.trained.update(parameters)
        flat = _flatten_dense_tensors([_dense_gradient(one) for one in parameters])
        name = self._names.get(id(optimizer), "an optimizer")
        operation = f"a step of {name} ({len(flat):,} weights)"
        layouts = [_layout_of(one.grad) for one in parameters]
        layout_checksums = self._group.all_reduce(operation, flat, crc32(bytes(layouts)))
        if len(set(layout_checksums)) > 1:
            layouts = np.max(self._group.all_gather_object(operation, layouts), axis=0).tolist()
        means = _unflatten_dense_tensors(flat.div_(self._group.world_size), parameters)
        for parameter, mean, layout in zip(parameters, means, layouts, strict=True):
            if layout != _NO_GRADIENT:
                parameter.grad = _as_gradient(mean, parameter, layout)

    def _before_step(self, optimizer: Optimizer, arguments: Any, keywords: Any) -> Any:
        """Average, or return the step's arguments with a closure that averages."""
        is_averaged = optimizer is self._averaged_early
        self._averaged_early = None
        if len(arguments) > 1 and callable(arguments[1]):  # the first is the optimizer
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
            return None if loss is None else _mean_over(self._group, loss)  # for a line search

        return averaged


def _layout_of(gradient: Tensor | None) -> int:
    if gradient is None:
        return _NO_GRADIENT
    return _DENSE + gradient.sparse_dim() if gradient.is_sparse else _DENSE


def _dense_gradient(parameter: Tensor) -> Tensor:
    if parameter.grad is None:
        return torch.zeros_like(parameter)
    return parameter.grad.to_dense() if parameter.grad.is_sparse else parameter.grad


def _as_gradient(mean: Tensor, parameter: Tensor, layout: int) -> Tensor:
    # A fused optimizer pairs weights and gradients in the order in which they lie in memory.
    if mean.dtype != parameter.dtype or not parameter.is_contiguous():
        mean = torch.empty_like(parameter).copy_(mean)
    return mean if layout == _DENSE else mean.to_sparse(layout - _DENSE)


def _mean_over(group: WorkerGroup, values: Any) -> Any:
    if not isinstance(values, Tensor):
        values = np.asarray(values)
        own = values.sum(dtype=np.float64), values.size
        total, size = np.sum(group.all_gather("trainer.mean of an array", *own), axis=0)
        return (total / size).astype(values.dtype if values.dtype.kind == "f" else np.float64)
    own_sum = values.float().sum()
    total = own_sum.detach().clone()
    operation = f"trainer.mean of a {values.device.type} tensor"
    sizes = group.all_reduce(operation, total, values.numel())
    # Its gradient is this worker's part, scaled so that the workers' average is the whole.
    return (total + group.world_size * (own_sum - own_sum.detach())) / sum(sizes)


def _checksum(weights: Iterable[Tensor]) -> tuple[float, float]:
    """Return the weights' norm, and their component along the diagonal, which has a sign."""
    vector = as_one_vector(one.cpu() for one in weights).double()
    return float(vector.norm()), float(vector.sum()) / math.sqrt(len(vector))


def _require_same_weights(checksums: Sequence[tuple[float, float]]) -> None:
    """Raise unless the checksums are nearly equal. Unlike processors round differently."""
    if any(math.dist(one, checksums[0]) > 1e-5 * one[0] for one in checksums):
        raise CasinoError(
            "the workers' networks have come to differ. Make their weights from torch's generator, "
            "and change them only by an optimizer's step or by what trainer.mean gives"
        )
