"""A recurrent network of your own: a long short-term memory (LSTM) on the raw observation.

casino train --rules tiny --face-down --network examples/lstm_network.py:LstmNetwork
"""

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]


class LstmNetwork(nn.Module):
    """A layer on the observation, an LSTM cell, and a second layer that reads both."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(790, width), nn.ReLU())
        self.cell = nn.LSTMCell(width, width)
        self.trunk = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.logits, self.value = nn.Linear(width, 574), nn.Linear(width, 1)

    def initial_state(self) -> State:
        """Return the state with which one seat begins an episode: two tensors of shape [width]."""
        return torch.zeros(self.cell.hidden_size), torch.zeros(self.cell.hidden_size)

    def forward(
        self, observations: Tensor, masks: Tensor, state: State
    ) -> tuple[Tensor, Tensor, State]:
        """Take one decision in each game. Each part of `state` has the shape [games, width]."""
        encoded = self.encoder(observations)
        output, cell = self.cell(encoded, state)
        hidden = self.trunk(torch.cat([encoded, output], dim=1))
        return self.logits(hidden), self.value(hidden), (output, cell)
