"""A belief network of your own: a small transformer in which each rank is a token.

casino train --algorithm belief --network examples/belief_network.py:RankTransformer
"""

import torch
from torch import nn


class RankTransformer(nn.Module):
    """A network that gives a logit to each of the 52 cards, which is added to counting's."""

    reads = ("holdings", "alternatives")

    def __init__(self, width=32):
        super().__init__()
        self.token = nn.LazyLinear(width)
        self.ranks = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True)
        self.suits = nn.Linear(width, 4)

    def forward(self, holdings, alternatives):
        """Map [games, 13, features] and [games, 3, 13, features] to logits, [games, 52]."""
        features = torch.cat([holdings, *alternatives.unbind(dim=1)], dim=2)
        return self.suits(self.ranks(self.token(features))).flatten(1)
