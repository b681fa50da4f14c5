"""Catching what a user's algorithm may get wrong without any error of Python's or torch's."""

import math
from collections.abc import Iterable, Sequence
from typing import NoReturn, get_args

import torch
from torch import Tensor

from casino_agents.learning.contract import Algorithm
from casino_agents.networks.base import Network
from casino_agents.networks.points import ValueEstimate
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import require_choice, shown


def frozen_settings(algorithm: type[Algorithm], settings: TrainSettings) -> object:
    """An instance of its `Settings`. A change to it would be lost on resuming."""

    def refuse(_self: object, name: str, _value: object) -> NoReturn:
        raise CasinoError(f"settings don't change; copy {name} to an attribute, which is saved")

    def lacks(_self: object, name: str) -> NoReturn:
        hint = f"; the run's is trainer.settings.{name}" * hasattr(settings, name)
        raise AttributeError(f"{algorithm.__name__}.Settings declares no {name!r}{hint}")

    made = object.__new__(algorithm.Settings)
    vars(made).update(settings.algorithm_settings)
    getattr(made, "__post_init__", lambda: None)()
    members = {"__setattr__": refuse, "__getattr__": lacks}
    object.__setattr__(made, "__class__", type("Settings", (algorithm.Settings,), members))
    return made


def check_set_up(algorithm: Algorithm) -> None:
    name = type(algorithm).__name__
    if not isinstance(getattr(algorithm, "network", None), Network):
        raise CasinoError(
            f"{name}.network must be one of trainer.new_network(); "
            "begin its __init__ with super().__init__(settings, trainer)"
        )
    if isinstance(algorithm.policy, str) and algorithm.policy != type(algorithm).policy:
        raise CasinoError(f"set the policy of {name} in the class, not in __init__")
    if algorithm.value_estimate is not None:
        require_choice("value_estimate", algorithm.value_estimate, get_args(ValueEstimate))


def check_loss(loss: object) -> None:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        found = f"of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else shown(loss)
        raise CasinoError(f"a loss is a tensor with one number, not {found}")
    if not loss.requires_grad:
        raise CasinoError("the loss has no gradient: it was detached, or made under no_grad")


def check_gradients(parameters: list[Tensor]) -> None:
    if all(parameter.grad is None for parameter in parameters):
        raise CasinoError("the loss depends on none of the optimizer's parameters")


def as_one_vector(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors]).detach()


def check_finite(tensors: list[Tensor], steps: int) -> None:
    if not as_one_vector(tensors).isfinite().all():
        raise CasinoError(
            f"training diverged at step {steps:,}: a loss or a weight is not finite. Lower the "
            "learning rate, or look for a fault in the loss"
        )


def summary_of(weights: Iterable[Tensor]) -> tuple[float, float]:
    """The length of them all as one vector, and its part along the diagonal, which has a sign."""
    vector = as_one_vector(one.cpu() for one in weights).double()
    return float(vector.norm()), float(vector.sum()) / math.sqrt(len(vector))


def check_same_weights(summaries: Sequence[tuple[float, float]]) -> None:
    """Nearly the same, since unlike processors round differently."""
    if any(math.dist(one, summaries[0]) > 1e-5 * one[0] for one in summaries):
        raise CasinoError(
            "the workers' networks have come to differ. Make their weights from torch's generator, "
            "and change them only by an optimizer's step or by what trainer.mean gives"
        )
