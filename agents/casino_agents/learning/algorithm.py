"""What an algorithm does, and what the trainer does for it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from casino_agents.learning.config import GameSettings
from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import DeclaredPolicy, Network
from casino_agents.networks.config import ValueEstimate


class Trainer(ABC):
    """The run, as an algorithm sees it."""

    env: GameBatch
    """The run's games. The learner is to move in every one, and each step counts for the run."""
    settings: GameSettings
    """The run's own settings, such as `games`, `rollout` and `players`."""
    device: torch.device
    rng: np.random.Generator
    """For the algorithm's draws. It is new in each update, and torch's own is seeded with it."""
    progress: float
    """How much of the run was done when this update began, from 0 to 1."""
    updates: int
    """How many were done before this one."""
    workers: int = 1
    """The processes of the run. Each has an instance of the algorithm, and games of its own."""
    worker: int = 0
    """Which of them this is."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The learner's decisions so far, over all workers."""

    @abstractmethod
    def new_network(self) -> Network:
        """Another network of the run's kind, with first weights of its own."""

    @abstractmethod
    def tensor(self, array: Any) -> Tensor:
        """On the run's device, and with float32 for any floats."""

    @abstractmethod
    def gradient_step(
        self,
        optimizer: torch.optim.Optimizer,
        loss: Tensor,
        *,
        learning_rate: float | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        """Take one step of `optimizer` down the gradient of `loss`, scaled down to that norm."""

    @abstractmethod
    def mean(self, values: Any) -> Any:
        """The mean of all the numbers in an array or a tensor, over every worker of the run."""

    @abstractmethod
    def record(self, **metrics: SupportsFloat) -> None:
        """Note metrics. The run's files get each one's mean over the update."""


class Algorithm(ABC):
    """A way to train a network: its settings, its state and one update.

    Its state is its attributes. A checkpoint holds them all, so set each module, optimizer and
    buffer up in `__init__`.
    """

    class Settings:
        """Each annotated attribute with a default is a flag, and its docstring the flag's help."""

    policy: ClassVar[DeclaredPolicy] = "draw"
    """The policy that it is judged by: to draw from the softmax of the logits, or be greedy."""
    value_estimate: ValueEstimate | None = None
    """What in the network's output estimates the mover's undiscounted return, if anything."""
    learns_best_response: ClassVar[bool] = True
    """Whether it learns to beat the run's opponents, so that `exploit` can train with it."""

    def __init__(self, settings: Any, trainer: Trainer) -> None:
        self.settings, self.trainer = settings, trainer
        self.network = trainer.new_network()
        """The one that is saved, judged and put in the pool. It alone begins from `start_from`."""

    @abstractmethod
    def update(self) -> None:
        """Play at least one step of `trainer.env`, and learn."""
