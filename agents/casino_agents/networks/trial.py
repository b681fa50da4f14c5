"""Trying a network out before a run, so that its faults show before any time is spent on it."""

import numpy as np
import safetensors.numpy
import torch

from casino_agents.common.plugins import users_code
from casino_agents.networks.base import Network
from casino_agents.networks.building import seeded
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.weights import arrays_of
from casino_agents.networks.wrapped import WrappedNetwork
from casino_env import CasinoError
from casino_env.lowlevel import Array


def try_out(network: Network, inputs: Inputs, is_new: bool) -> None:
    """Raise unless `network` can answer for `inputs`, be saved and be copied.

    In a run that `is_new`, also refuse a user's network that would run but give wrong results.
    """
    name = f"the network {network.spec.kind!r}"
    answer = _answer(network.eval(), inputs)
    with users_code(f"{name} can't be saved as plain arrays"):
        safetensors.numpy.save(
            {key: np.asarray(array, order="C") for key, array in arrays_of(network).items()}
        )
    with users_code(f"{name} can't be copied by copy.deepcopy"):
        frozen = network.frozen_copy()
    if is_new and isinstance(network, WrappedNetwork):
        network.check_history_parameter()
        if not _agree(answer, _answer(network, inputs)):
            raise CasinoError(
                f"{name} gave two answers for one position. Its forward must keep no state: a row "
                "of one call is not the same game as that row of the next"
            )
        if _follows(frozen, network, inputs):
            raise CasinoError(
                f"a copy of {name} still uses the original's weights, so no snapshot of it would "
                "stay frozen. Replace each function that it keeps in an attribute, such as a "
                "lambda or a compiled method, by a method or a module"
            )
    network.train()


@torch.no_grad()
def _follows(frozen: Network, network: Network, inputs: Inputs) -> bool:
    """Return whether a change to the weights of `network` changes the answers of its copy."""
    before = _answer(frozen, inputs)
    saved = {weight: weight.clone() for weight in network.parameters()}
    for weight in saved:
        weight.add_(1)
    after = _answer(frozen, inputs)
    for weight, original in saved.items():
        weight.copy_(original)
    return not _agree(before, after)


def _answer(network: Network, inputs: Inputs) -> Array:
    with seeded(0, network.device):
        return np.concatenate(network.predict(inputs))


def _agree(one: Array, other: Array) -> bool:
    return np.allclose(one, other, rtol=1e-3, atol=1e-6, equal_nan=True)
