"""A recurrent network played by a loop that carries its state, to compare the package's play to."""

import numpy as np
import torch

from casino_env import OBSERVATION


def sharpened(network, seed=0):
    """The network, with weights under which its memory changes its moves."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in network.parameters():
            weight.copy_(
                2 * torch.randn(weight.shape, generator=generator) / weight.shape[-1] ** 0.5
            )
    return network.eval()


class ByHand:
    """One seat for one episode. A user's module is called itself, and not through its wrapper."""

    def __init__(self, network):
        self.network, self.module = network, getattr(network, "module", None)
        if self.module:
            self.state = tuple(part[None] for part in self.module.initial_state())
        else:
            self.state = network.initial_state()

    @torch.no_grad()
    def outputs(self, observation, mask):
        """The logits of all 574 actions and the value, at the seat's next decision."""
        inputs = self.network.inputs(observation[None], mask[None])
        if not self.module:
            output = self.network(inputs, self.state)
            self.state = output.state
            return inputs.legal.to_dense(output.logits.numpy(), -np.inf)[0], output.values.item()
        logits, value, state = self.module(inputs.observations, inputs.masks, self.state)
        if not observation.view(OBSERVATION)["move_cards"].any():
            self.state = state
        return np.where(mask, logits[0].numpy(), -np.inf), value.item()
