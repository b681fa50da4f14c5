"""Trying a network out before a run, so that its faults show before any time is spent on it."""

import numpy as np
import safetensors.numpy

from casino_agents.common.plugins import users_code
from casino_agents.networks.base import Network
from casino_agents.networks.building import seeded
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.weights import arrays_of
from casino_env.lowlevel import warn


def try_out(network: Network, inputs: Inputs) -> None:
    name, answers = repr(network.spec.kind), []
    for _ in range(2):
        with seeded(0, network.device):
            answers.append(network.eval().predict(inputs))
    network.train()
    if not all(
        np.allclose(one, other, rtol=1e-3, atol=1e-6, equal_nan=True)
        for one, other in zip(*answers, strict=True)
    ):
        warn(
            f"the network {name} gave two answers for one position. Its forward must keep no "
            "state: a row of one call is not the same game as that row of the next"
        )
    with users_code(f"the network {name} can't be saved as plain arrays"):
        safetensors.numpy.save(
            {key: np.asarray(array, order="C") for key, array in arrays_of(network).items()}
        )
