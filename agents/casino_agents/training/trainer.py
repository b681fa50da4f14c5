"""The trainer: it makes an algorithm's games and networks, and stands around each update."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.common.user_code import users_class
from casino_agents.learning.algorithm import Trainer
from casino_agents.learning.games import points_rule
from casino_agents.learning.opponents import Opponents, RolloutEnv
from casino_agents.networks.base import Network
from casino_agents.networks.inputs import upload
from casino_agents.networks.models import OWN_KINDS, build_network, seeded, spec_of
from casino_agents.networks.weights import copy_weights, fits
from casino_agents.players.pretrained import NEWEST_FIRST
from casino_agents.players.spec import WeightsSpec, weights_spec
from casino_agents.training import guards
from casino_agents.training.config import TrainSettings, load_algorithm, out_of_memory_in_one_line
from casino_agents.training.guards import refusing_outside_state, try_out
from casino_agents.training.metrics import MetricMeans
from casino_env import CasinoError
from casino_env.errors import warn
from casino_env.rules.rng import derived_seed

# Where and how torch computes during a run.


def usable_device(name: str) -> torch.device:
    if name.startswith("cuda"):
        # Older releases of torch refuse deterministic products without it, and read it only once.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        torch.ones(1, device=name).cpu()
    except Exception:  # the kind of error differs from backend to backend
        raise CasinoError(
            f"the device {name!r} is not available here; use cpu, or a GPU that torch finds, "
            "such as cuda or mps"
        ) from None
    return torch.device(name)


@contextmanager
def repeatable_sums(device: torch.device) -> Iterator[None]:
    """Make CUDA deterministic for the block, unless the user has chosen a mode already.

    A GPU otherwise adds in whatever order its threads arrive, and no two runs are the same.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # With warn_only, torch would keep the backward pass of attention that doesn't repeat.
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def uses_bfloat16(settings: TrainSettings) -> bool:
    """Return whether the run's networks multiply in bfloat16."""
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    if settings.network not in OWN_KINDS:
        return False  # nothing says which of its layers give the outputs, and must stay in float32
    # Older releases of torch can't tell.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return settings.device == "cpu" and bool(capabilities.get("avx512_bf16"))


# The trainer: it makes an algorithm's games and networks, and stands around each update.


# Branches of the run's seed. Update u draws from branch u, and further networks go on downwards.
_WEIGHTS, _SET_UP, _SHUFFLES, _ACTIONS = range(-4, 0)


class LocalTrainer(Trainer):
    """One worker, in this process. Without `start`, the weights of `start_from` are not read."""

    env: RolloutEnv
    settings: TrainSettings

    def __init__(self, settings: TrainSettings, start: bool = True) -> None:
        self.settings = settings
        self.device = self._choose_device()
        self.updates, self.progress, self.networks_made = 0, 0.0, 0
        self._kind = load_algorithm(settings.algorithm)
        self._metrics, self._losses = MetricMeans(), list[Tensor]()
        self._first_network = network = self._build_network(_WEIGHTS)
        if start and settings.start_from is not None:
            copy_weights(_start_file(settings, settings.start_from, network), network)
        seeds = self._own_seed(_SHUFFLES), self._own_seed(_ACTIONS)
        with seeded(seeds[0], self.device):  # a user's opponent is made here, and already moves
            self.opponents = Opponents(settings, network)
            self.env = RolloutEnv(settings, self.opponents, network, *seeds)
        # A faulty network fails here, and the features compile before the run's clock starts.
        with (
            users_class(type(getattr(network, "uncompiled", network))),
            out_of_memory_in_one_line(),
        ):
            try_out(network, self.env.inputs(), is_new=start)
        self._first_weights = guards.as_one_vector(network.parameters())
        with self._algorithms_turn(self._seed(_SET_UP)):
            self.algorithm = self._kind(guards.frozen_settings(self._kind, settings), self)
        guards.check_set_up(self.algorithm)
        self.average = self.network.frozen_copy() if settings.averaging else None

    @property
    def network(self) -> Network:
        return self.algorithm.network

    def result(self) -> Network:
        """A copy of what the run saves and evaluates."""
        network = (self.average or self.network).frozen_copy()
        network.points = points_rule(self.algorithm.value_estimate, self.settings)
        return network

    def warn_if_untrained(self) -> None:
        weights = guards.as_one_vector(self.network.parameters())
        if self.updates and weights.equal(self._first_weights):
            warn(f"{self._kind.__name__} has not changed self.network, which is the run's result")

    def run_update(self, progress: float) -> dict[str, float]:
        """One update of the algorithm, `progress` of the way through the run, and its metrics."""
        self.progress, steps, name = progress, self.steps, self._kind.__name__
        with (
            self._algorithms_turn(self._own_seed(self.updates)),
            refusing_outside_state(self.algorithm),
        ):
            self.env.generator = self.rng
            returned = self.algorithm.update()
        if returned is not None:
            raise CasinoError(f"{name}.update returns nothing; give metrics to trainer.record")
        if self.steps == steps:
            raise CasinoError(f"{name}.update must play at least one step of trainer.env")
        guards.check_finite([*self._losses, *self.network.parameters()], steps)
        self._losses.clear()
        metrics = self._take_metrics()
        self.updates += 1
        self.opponents.after_update(self.network, self.updates)
        if self.average:
            # Early on the average keeps less, so that the untrained weights soon fade from it.
            kept = min(self.settings.averaging, self.updates / (self.updates + 9))
            _blend(self.average, self.network, kept)
        return metrics

    def _choose_device(self) -> torch.device:
        return usable_device(self.settings.device)

    def _take_metrics(self) -> dict[str, float]:
        return self._metrics.take()

    def _backward(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]

    @contextmanager
    def _algorithms_turn(self, seed: int) -> Iterator[None]:
        # Drawing from the update's number leaves no generator for a checkpoint to save.
        self.rng = np.random.default_rng(seed)
        with (
            users_class(self._kind),
            out_of_memory_in_one_line(),
            seeded(seed, self.device),
            repeatable_sums(self.device),
        ):
            yield

    def _seed(self, branch: int) -> int:
        return derived_seed(self.settings.seed, branch)

    def _own_seed(self, branch: int) -> int:
        """Return a seed for games and exploration, as against one for first weights."""
        return self._seed(branch)

    def _build_network(self, branch: int) -> Network:
        spec = spec_of(self.settings, self.settings.picks, self.settings.episode == "match")
        network = build_network(spec, self._seed(branch)).to(self.device)
        network.declared_policy = self._kind.policy
        network.mixed_precision = uses_bfloat16(self.settings)
        return network

    # What follows is the contract.

    @property
    def steps(self) -> int:
        return self.env.steps

    def new_network(self) -> Network:
        number, self.networks_made = self.networks_made, self.networks_made + 1
        return self._build_network(_WEIGHTS - number) if number else self._first_network

    def tensor(self, array: Any) -> Tensor:
        tensor = torch.as_tensor(array)
        return upload(tensor.float() if tensor.is_floating_point() else tensor, self.device)

    def gradient_step(
        self,
        optimizer: torch.optim.Optimizer,
        loss: Tensor,
        *,
        learning_rate: float | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        parameters = parameters_of(optimizer)
        guards.check_loss(loss)
        self._backward(optimizer, loss)
        guards.check_gradients(parameters)
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_grad_norm)
        if learning_rate is not None:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        optimizer.step()
        self._losses.append(loss.detach())

    def mean(self, values: Any) -> Any:
        return values.float().mean() if isinstance(values, Tensor) else np.mean(values)

    def record(self, **metrics: SupportsFloat) -> None:
        self._metrics.add(metrics)


def _start_file(settings: TrainSettings, name: str, network: Network) -> Path:
    """`pretrained` is the newest version that fits `network`, up to the one that the run pins."""
    spec = weights_spec(name, settings.pins)
    if isinstance(spec, WeightsSpec):
        return spec.weights_path()
    meant = spec.source
    versions = list(dropwhile(lambda shipped: shipped.agent != meant, NEWEST_FIRST))
    if not versions:
        raise CasinoError(f"start_from needs a run, a weights file or pretrained, not {name!r}")
    chosen = versions[0]
    if name != meant:  # a lasting name means no other
        chosen = next((one for one in versions if fits(one.file(0), network)), chosen)
    return chosen.file_for(settings.game_rules(), settings.players)


@torch.no_grad()
def _blend(average: Network, network: Network, kept: float) -> None:
    current, averaged = network.state_dict(), average.state_dict()
    # All are worked out before any is changed, since a tied weight has several names.
    blended = {
        name: current[name].lerp(old, kept) if old.is_floating_point() else current[name]
        for name, old in averaged.items()
    }
    for name, new in blended.items():
        averaged[name].copy_(new)


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [one for group in optimizer.param_groups for one in group["params"]]
