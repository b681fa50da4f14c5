"""The trainer: it makes an algorithm's games and networks, and stands around each update."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.common.plugins import users_class
from casino_agents.common.snapshots import weights_path
from casino_agents.common.versions import lasting_name
from casino_agents.distributed.group import WorkerGroup
from casino_agents.learning.contract import Trainer
from casino_agents.networks.base import Network
from casino_agents.networks.building import build_network, seeded, spec_of
from casino_agents.networks.transfers import upload
from casino_agents.networks.trial import try_out
from casino_agents.networks.weights import copy_weights, fits
from casino_agents.players.shipped import NEWEST_FIRST
from casino_agents.rollouts.env import RolloutEnv
from casino_agents.rollouts.opponents import Opponents
from casino_agents.rollouts.shaping import points_rule
from casino_agents.training import guards
from casino_agents.training.averaging import (
    GradientAverager,
    mean_metrics,
    mean_over,
    parameters_of,
)
from casino_agents.training.declarations import load_algorithm
from casino_agents.training.hardware import device_of, repeatable_sums, uses_bfloat16
from casino_agents.training.memory import out_of_memory_in_one_line
from casino_agents.training.metrics import MetricMeans
from casino_agents.training.outside_state import refusing_outside_state
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import derived_seed, warn

# Branches of the run's seed. Update u draws from branch u, and further networks go on downwards.
_WEIGHTS, _SET_UP, _SHUFFLES, _ACTIONS = range(-4, 0)
_WORKERS = -(1 << 32)  # from here down, each worker but the first has a seed for its own draws


class LocalTrainer(Trainer):
    """One worker, in this process. Without `start`, the weights of `start_from` are not read."""

    env: RolloutEnv
    settings: TrainSettings

    def __init__(
        self, settings: TrainSettings, start: bool = True, group: WorkerGroup | None = None
    ) -> None:
        self.group = group = group or WorkerGroup()
        self.worker, self.workers = group.worker, group.workers
        self.settings, self.device = settings, device_of(settings.device, group)
        self._averager, self._others_lead = GradientAverager(group), 0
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
        with self._algorithms_turn(self._seed(_SET_UP)), self._averager.watching({}):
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
            self._averager.watching(vars(self.algorithm)),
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
        metrics = self.take_stock("the end of the update")
        self.updates += 1
        self.opponents.after_update(self.network, self.updates)
        if self.average:
            # Early on the average keeps less, so that the untrained weights soon fade from it.
            kept = min(self.settings.averaging, self.updates / (self.updates + 9))
            _blend(self.average, self.network, kept)
        return metrics

    def take_stock(self, occasion: str) -> dict[str, float]:
        """With the other workers: count the steps, compare the weights, and average the metrics."""
        weights = guards.summary_of({*self.network.parameters(), *self._averager.trained})
        shared = self.group.share(occasion, (self.env.steps, weights, self._metrics.take()))
        steps, summaries, metrics = zip(*shared, strict=True)
        self._others_lead = sum(steps) - self.workers * self.env.steps
        guards.check_same_weights(summaries)
        return mean_metrics(metrics)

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
        root = self._seed(_WORKERS - self.worker) if self.worker else self.settings.seed
        return derived_seed(root, branch)

    def _build_network(self, branch: int) -> Network:
        spec = spec_of(self.settings, self.settings.picks, self.settings.episode == "match")
        network = build_network(spec, self._seed(branch)).to(self.device)
        network.declared_policy = self._kind.policy
        network.mixed_precision = uses_bfloat16(self.settings)
        return network

    # What follows is the contract.

    @property
    def steps(self) -> int:
        # Within an update, the others are taken to play as much as this worker.
        return self.workers * self.env.steps + self._others_lead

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
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._averager.average(optimizer)
        guards.check_gradients(parameters)
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_grad_norm)
        if learning_rate is not None:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        optimizer.step()
        self._losses.append(loss.detach())

    def mean(self, values: Any) -> Any:
        return mean_over(self.group, values)

    def record(self, **metrics: SupportsFloat) -> None:
        self._metrics.add(metrics)


def _start_file(settings: TrainSettings, name: str, network: Network) -> Path:
    """`pretrained` is the newest version that fits `network`, up to the one that the run pins."""
    meant = lasting_name(name, settings.pinned_agents)
    versions = list(dropwhile(lambda shipped: shipped.agent != meant, NEWEST_FIRST))
    if not versions:
        return weights_path(name)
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
