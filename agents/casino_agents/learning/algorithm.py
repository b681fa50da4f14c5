"""The contract between an algorithm and its trainer."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from casino_agents.config import RunSettings
from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import DeclaredPolicy, Network
from casino_agents.networks.config import ValueEstimate


class Algorithm(ABC):
    """A way to train a network: its settings, its state and one update.

    Its state is its attributes. A checkpoint holds all but the `transient` ones, so set each
    module, optimizer and buffer up in `__init__`. docs/algorithms.md has the whole contract.

    Args:
        settings: An instance of the class's `Settings`, with the values that the user gave.
        trainer: The run, which has the games and makes the networks.

    Example:
        >>> import torch
        >>> from casino_agents import train
        >>> from casino_agents.learning import Algorithm, LegalCategorical
        >>> class Myopic(Algorithm):
        ...     class Settings:
        ...         learning_rate: float = 0.01
        ...
        ...     def __init__(self, settings, trainer):
        ...         super().__init__(settings, trainer)
        ...         self.adam = torch.optim.Adam(self.network.parameters(), settings.learning_rate)
        ...
        ...     def update(self):
        ...         env, inputs = self.trainer.env, self.trainer.env.inputs()
        ...         policy = LegalCategorical(self.network(inputs).logits, inputs)
        ...         step = env.step(policy.sample(env)[0])
        ...         rewards = self.trainer.tensor(step.rewards[range(len(env)), step.seats])
        ...         loss = -(rewards * policy.log_prob(step.actions)).mean()
        ...         self.trainer.gradient_step(self.adam, loss)
        >>> quiet = dict(evaluations=0, final_matches=0, progress=False)
        >>> run = train(algorithm=Myopic, learning_rate=0.02, games=16, steps=160, **quiet)
        >>> run.summary["updates"]
        10
    """

    class Settings:
        """Each annotated attribute with a default is a flag, and its docstring the flag's help."""

    policy: ClassVar[DeclaredPolicy] = "draw"
    """The policy that it is judged by: "draw" samples from the softmax of the logits, and "greedy"
    plays the highest."""
    value_estimate: ValueEstimate | None = None
    """What in the network's output estimates the mover's undiscounted return, if anything."""
    learns_best_response: ClassVar[bool] = True
    """Whether it learns to beat the run's opponents, so that `exploit` can train with it."""
    learns_belief: ClassVar[bool] = False
    """Whether it trains a belief network and no player. Its setting `agent` then names whose hands
    are predicted, and its network's `logits` are each card's log-odds, [games, 52]."""
    learns_from_data: ClassVar[bool] = False
    """Whether it reads an `OfflineDataset`. Its setting `data` then names the file, from which the
    run takes its rules and players."""
    self_play_only: ClassVar[bool] = False
    """Whether it only ever plays itself, as one does that plays only copies and new games. A run
    with any other opponent or with a partner is then refused, and so is `exploit`."""
    trains_recurrent: ClassVar[bool] = False
    """Whether it takes its inputs from a `Memory`. If not, a recurrent network is refused."""
    transient: ClassVar[tuple[str, ...]] = ()
    """The names of attributes that checkpoints leave out, such as a logger or a data set, besides
    those that its base classes name. `__init__` sets each, and so makes it again on resuming."""

    def __init__(self, settings: Any, trainer: "Trainer") -> None:
        self.settings = settings
        self.trainer = trainer
        self.network = trainer.new_network()
        """The network that is saved, judged and put in the pool, and begins from `start_from`."""

    @abstractmethod
    def update(self) -> None:
        """Play and learn for a while, such as for one rollout.

        The run advances by the steps of `trainer.env`, and by what `trainer.add_steps` is given.
        """


class Trainer(ABC):
    """The run, as an algorithm sees it."""

    env: GameBatch
    """The run's games. The learner is to move in every one, and each step counts for the run."""
    settings: RunSettings
    """The run's own settings as attributes, such as `games`, `rollout` and `players`."""
    data_file: str | None = None
    """The data set of an algorithm that `learns_from_data`, which `OfflineDataset` reads."""
    device: torch.device
    rng: np.random.Generator
    """The algorithm's random numbers. It is new in each update, and torch is seeded with it."""
    progress: float
    """How much of the run was done when this update began, from 0 to 1."""
    updates: int
    """How many updates were done before this one."""
    workers: int = 1
    """The processes of the run. Each has an instance of the algorithm, and games of its own."""
    worker: int = 0
    """The number of this process among the workers, from 0."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The decisions in `env` so far and all that `add_steps` added, over all workers."""

    @property
    @abstractmethod
    def copy_steps(self) -> int:
        """The decisions in copies and in new games so far, over all workers."""

    @abstractmethod
    def add_steps(self, count: int) -> None:
        """Advance the run's `steps`, for work that was not done by stepping `env`.

        Args:
            count: This worker's own steps, such as the decisions that it took in new games. The
                workers' counts are added up, and may differ.
        """

    @abstractmethod
    def new_network(self) -> Network:
        """Make another network of the run's kind.

        Returns:
            A network on the run's device, with first weights of its own.
        """

    @abstractmethod
    def tensor(self, array: Any) -> Tensor:
        """Convert an array to a tensor on the run's device.

        Args:
            array: A NumPy array, a tensor, or whatever else `torch.as_tensor` takes.

        Returns:
            A tensor of the same shape, with any floats as float32.
        """

    @abstractmethod
    def gradient_step(
        self,
        optimizer: torch.optim.Optimizer,
        loss: Tensor,
        *,
        learning_rate: float | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        """Zero the gradients, work out those of `loss`, and take one step of `optimizer`.

        With several workers, the gradients are averaged over them before they are clipped.

        Args:
            optimizer: Any optimizer that the algorithm made in `__init__`.
            loss: A tensor with one number. One that isn't finite stops the run.
            learning_rate: If given, the optimizer's learning rate from this step on.
            max_grad_norm: If given, a longer gradient is scaled down to this norm.
        """

    @abstractmethod
    def mean(self, values: Any) -> Any:
        """Average some numbers over every worker of the run, so that all get the same result.

        Args:
            values: This worker's numbers, as an array or a tensor of any shape.

        Returns:
            The mean: a scalar tensor for a tensor, and otherwise a NumPy float.
        """

    @abstractmethod
    def record(self, **metrics: SupportsFloat) -> None:
        """Note metrics, whose means over the update go to `run.metrics` and to TensorBoard.

        Args:
            **metrics: One number for each name, such as `entropy=policy.entropy().mean()`.
        """
