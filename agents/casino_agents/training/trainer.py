"""The trainer: it makes an algorithm's games and networks, and runs each of its updates."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.common.process import torchrun_launch
from casino_agents.common.threads import sharing_work, usable_cores
from casino_agents.common.user_code import users_class
from casino_agents.config import TrainConfig
from casino_agents.learning.algorithm import Algorithm, Trainer
from casino_agents.learning.games import Opponents, RolloutEnv, points_rule
from casino_agents.networks.base import Network, NetworkSpec
from casino_agents.networks.building import build_network, seeded, stored_options
from casino_agents.networks.config import RANK_KINDS
from casino_agents.networks.inputs import download, upload
from casino_agents.networks.weights import copy_weights
from casino_agents.training import guards
from casino_agents.training.start import start_file
from casino_env import CasinoError
from casino_env.errors import require_integer, shown, warn
from casino_env.rules.rng import derived_seed

# Each use of the run's seed has a branch: u for update u, and _WEIGHTS - n for network n.
_WEIGHTS, _SET_UP, _SHUFFLES, _ACTIONS = range(-4, 0)

_MOST_STEPS = 10**15
_MOST_DEFAULT_THREADS = 16  # each takes the GIL now and then, so more would mostly wait for it

_METRIC_NAME = re.compile(r"[A-Za-z][\w/.-]*")  # which needs no quoting in a CSV file
_RESERVED_METRICS = ("steps", "seconds", "steps_per_second")


class LocalTrainer(Trainer):
    """The trainer of one worker, in this process.

    Args:
        config: The run.
        start: Whether the run is new. If not, a checkpoint will be loaded, so the weights of
            `start_from` are not read.
    """

    env: RolloutEnv

    def __init__(self, config: TrainConfig, start: bool = True) -> None:
        self.config, self.settings = config, config.settings
        self.data_file = config.algorithm.data_file
        self.device = self._choose_device()
        self._threads = _threads_beside(self.device, config)
        self.updates = 0
        self.progress = 0.0
        self.networks_made = 0
        self.added_steps = 0
        self._metrics = MetricMeans()
        self._losses: list[Tensor] = []

        self._first_network = network = self._build_network(_WEIGHTS)
        if network.is_recurrent:
            guards.check_recurrent_run(config, network)
        if start and config.network.start_from is not None:
            sharpen = not config.settings.pins.has_first_defaults
            copy_weights(start_file(config.settings), network, sharpen=sharpen)
        shuffle_seed, action_seed = self._own_seed(_SHUFFLES), self._own_seed(_ACTIONS)
        with seeded(shuffle_seed, self.device):  # a user's opponent is made here, and may move
            self.opponents = Opponents(config.opponents, network)
            self.env = RolloutEnv(
                config.game, self.opponents, network, shuffle_seed, action_seed, self._threads
            )
        # A faulty network fails here, and the features compile before the run's clock starts.
        with (
            users_class(type(getattr(network, "uncompiled", network))),
            guards.out_of_memory_in_one_line(),
        ):
            guards.check_network(network, self.env.inputs(), is_new=start)
        self._first_weights = guards.as_one_vector(network.parameters())

        with self._algorithms_turn(self._seed(_SET_UP)):
            self.algorithm: Algorithm = config.algorithm.cls(config.algorithm.settings, self)
        guards.check_algorithm(self.algorithm)
        self.average = self.network.frozen_copy() if config.network.averaging else None

    # What the algorithm calls. `Trainer` describes these.

    @property
    def steps(self) -> int:
        return self._total("env_steps") + self._total("added_steps")

    @property
    def copy_steps(self) -> int:
        return self._total("copy_steps")

    def add_steps(self, count: int) -> None:
        whole = count.item() if isinstance(count, Tensor) and count.ndim == 0 else count
        self.added_steps += require_integer("the count of add_steps", whole, 0, _MOST_STEPS)

    def new_network(self) -> Network:
        number = self.networks_made
        self.networks_made += 1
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
        if all(parameter.grad is None for parameter in parameters):
            raise CasinoError("the loss depends on none of the optimizer's parameters")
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

    # What the loop calls.

    @property
    def network(self) -> Network:
        """The network that the algorithm trains."""
        return self.algorithm.network

    def run_update(self, progress: float) -> dict[str, float]:
        """Run one update, `progress` of the way through the run, and return its metrics."""
        self.progress = progress
        steps_before, name = self.steps, type(self.algorithm).__name__
        with (
            self._algorithms_turn(self._own_seed(self.updates)),
            guards.refusing_outside_state(self.algorithm),
        ):
            self.env.begin_update(self.rng)
            returned = self.algorithm.update()
        if returned is not None:
            raise CasinoError(f"{name}.update returns nothing; give metrics to trainer.record")
        guards.check_finite([*self._losses, *self.network.parameters()], steps_before)
        self._losses.clear()
        metrics = self._take_metrics()
        if self.steps and not steps_before:
            self._warn_if_opponents_are_unused()
        self.updates += 1
        self.opponents.after_update(self.network, self.updates)
        if self.average:
            # Early on the average keeps less, so that the untrained weights soon fade from it.
            kept = min(self.config.network.averaging, self.updates / (self.updates + 9))
            self.average.blend(self.network, kept)
        return metrics

    def result(self) -> Network:
        """Return a frozen copy of what the run saves and evaluates: the network or its average."""
        network = (self.average or self.network).frozen_copy()
        network.points = points_rule(self.algorithm.value_estimate, self.config.game)
        return network

    def warn_if_untrained(self) -> None:
        """Warn if there have been updates, and they have changed no weight or made no step."""
        name = type(self.algorithm).__name__
        weights = guards.as_one_vector(self.network.parameters())
        if self.updates and weights.equal(self._first_weights):
            warn(f"{name} has not changed self.network, which is the run's result")
        if self.updates and not self.steps:
            warn(f"the run is still at step 0: {name} must step trainer.env or call add_steps")
            self._warn_if_opponents_are_unused()

    def _warn_if_opponents_are_unused(self) -> None:
        """Warn if the run has opponents or a partner, and its own games were never stepped."""
        setting = self.settings.setting_against_self_play()
        if setting and not self._total("env_steps"):
            warn(
                f"{setting} has had no effect so far: {type(self.algorithm).__name__} has not "
                "stepped trainer.env, and in copies and new games it plays every seat. If it never "
                "will, give its class self_play_only = True"
            )

    def _own_counts(self) -> dict[str, int]:
        """Return this worker's steps of each kind."""
        counts = self.env.counts
        return {
            "env_steps": counts.steps,
            "added_steps": self.added_steps,
            "copy_steps": counts.copy_steps,
        }

    # What a trainer with several workers overrides.

    def _total(self, kind: str) -> int:
        """Return the run's steps of one of the kinds in `_own_counts`."""
        return self._own_counts()[kind]

    def _choose_device(self) -> torch.device:
        return usable_device(self.config.hardware.device)

    def _take_metrics(self) -> dict[str, float]:
        return self._metrics.take()

    def _backward(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]

    @contextmanager
    def _algorithms_turn(self, seed: int) -> Iterator[None]:
        """Run the algorithm's code with every generator seeded, and its errors in one line."""
        # Seeding by the update's number leaves no generator for a checkpoint to save.
        self.rng = np.random.default_rng(seed)
        with (
            users_class(self.config.algorithm.cls),
            guards.out_of_memory_in_one_line(),
            guards.read_only_settings(self.config),
            seeded(seed, self.device),
            deterministic_cuda(self.device),
            sharing_work(self._threads),
        ):
            yield

    def _own_seed(self, branch: int) -> int:
        """Return a seed that differs between workers, for games and exploration."""
        return self._seed(branch)

    # Setting up.

    def _seed(self, branch: int) -> int:
        """Return a seed that is the same for all workers, as first weights need."""
        return derived_seed(self.config.seed, branch)

    def _build_network(self, branch: int) -> Network:
        sizes, game = self.config.network, self.config.game
        architecture = sizes.architecture
        spec = NetworkSpec(
            architecture.kind,
            sizes.width,
            sizes.depth,
            sizes.scorer_width,
            sizes.scorer_depth,
            picks=game.picks,
            sees_score=game.episode == "match",
            options=stored_options(architecture.options),
            belief=self.config.belief_agent is not None,
            face_down=game.face_down,
        )
        network = build_network(spec, self._seed(branch), architecture.factory).to(self.device)
        network.declared_policy = self.config.algorithm.cls.policy
        network.mixed_precision = _uses_bfloat16(self.config)
        network.use_compiled = self.settings.torch_threads == 1  # torch can use more
        return network


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    """Return the parameters of all an optimizer's groups."""
    return [one for group in optimizer.param_groups for one in group["params"]]


# The algorithm's metrics.


class MetricMeans:
    """The means of the metrics of one update. Tensors are read only at its end, all at once."""

    def __init__(self) -> None:
        self._recorded: dict[str, list[Tensor]] = {}

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Note one more value of each of these metrics."""
        for name, value in metrics.items():
            if name in _RESERVED_METRICS or not _METRIC_NAME.fullmatch(name):
                raise CasinoError(
                    f"a metric can't be called {name!r}: use letters, digits and _/.-, and none "
                    f"of {', '.join(_RESERVED_METRICS)}"
                )
            number = _as_scalar(name, value)
            self._recorded.setdefault(name, []).append(number)

    def take(self) -> dict[str, float]:
        """Return each metric's mean since the last call, and begin anew."""
        recorded, self._recorded = self._recorded, {}
        read = iter(download(*(number for numbers in recorded.values() for number in numbers)))
        return {
            name: sum(next(read).item() for _ in numbers) / len(numbers)
            for name, numbers in recorded.items()
        }


def _as_scalar(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float):
        raise CasinoError(f"the metric {name} must be one number, not {shown(value)}")
    number = torch.as_tensor(value).detach()
    if number.numel() != 1:
        raise CasinoError(
            f"the metric {name} must be one number, not of shape {tuple(number.shape)}"
        )
    return number.squeeze()


# Where and how torch computes.


def usable_device(name: str) -> torch.device:
    """Return the device of this name, or refuse it if torch can't compute there."""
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


def _threads_beside(device: torch.device, config: TrainConfig) -> int:
    """Return how many threads share a worker's work beside a GPU, or 0 for a run on the CPU."""
    if device.type == "cpu":
        return 0
    hardware = config.hardware
    launch = torchrun_launch() if hardware.workers > 1 else None
    own_cores = usable_cores() // (launch.workers_on_machine if launch else hardware.workers)
    return hardware.threads or max(1, min(own_cores, _MOST_DEFAULT_THREADS))


@contextmanager
def deterministic_cuda(device: torch.device) -> Iterator[None]:
    """Make CUDA deterministic for the block, unless the user has chosen a mode already.

    A GPU otherwise adds in whatever order its threads arrive, and no two runs are the same.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # With warn_only, torch would keep its nondeterministic backward pass of attention.
    torch.use_deterministic_algorithms(True)
    # That mode would also fill each new tensor with NaN, and so every input on one thread.
    options: Any = torch.utils.deterministic
    fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        options.fill_uninitialized_memory = fills


def _uses_bfloat16(config: TrainConfig) -> bool:
    """Return whether the run's networks multiply in bfloat16."""
    hardware = config.hardware
    if hardware.precision != "auto":
        return hardware.precision == "bfloat16"
    if config.network.architecture.factory is not None:
        return False  # nothing says which of a user's layers give the outputs, and need float32
    if config.network.architecture.kind in RANK_KINDS and config.settings.torch_threads == 1:
        return False  # their compiled code, in float32, is quicker than torch in bfloat16
    # Older releases of torch can't tell.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return hardware.device == "cpu" and bool(capabilities.get("avx512_bf16"))
