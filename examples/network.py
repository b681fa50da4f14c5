"""The network of the examples for other libraries, as a separate actor and critic.

It shares weights between suits, and so needs far fewer steps than a plain perceptron.
"""

import numpy as np
import torch
from torch import nn

from casino_env import OBSERVATION, describe

ACTIONS, WIDTH = 574, 128
FEATURES = 348
CARD_FIELDS_END = OBSERVATION.fields["move_captures"][1] // 4  # an offset in bytes
FORBIDDEN = -1e9


class ByRank(nn.Module):
    """A layer that counts each field of 52 cards by rank.

    The hand and the loose cards, the first two fields, keep their suits too.
    """

    def forward(self, observations):
        """Map observations, [..., 790], to features, [..., FEATURES]."""
        cards, rest = observations[..., :CARD_FIELDS_END], observations[..., CARD_FIELDS_END:]
        counts = cards[..., 0::4] + cards[..., 1::4] + cards[..., 2::4] + cards[..., 3::4]
        return torch.cat([counts / 2, cards[..., :104], rest], dim=-1)


class ActionHead(nn.Module):
    """A layer of logits in which similar actions share weights.

    The weights of "capture with 7S" are those of "capture" + "capture with 7" + its own.
    """

    def __init__(self):
        super().__init__()
        names = map(describe, range(ACTIONS))
        traits = [(name.split()[0], name[:-1], name) for name in names]
        distinct, numbers = np.unique(traits, return_inverse=True)
        self.register_buffer("traits", torch.tensor(numbers.reshape(ACTIONS, 3)))
        self.weights = nn.Parameter(torch.zeros(len(distinct), WIDTH))

    def forward(self, hidden):
        """Map hidden units, [..., WIDTH], to logits, [..., 574]."""
        return hidden @ nn.functional.embedding_bag(self.traits, self.weights, mode="sum").T


def trunk():
    """Make the layers from observations, [games, 790], to hidden units, [games, WIDTH]."""
    return [ByRank(), nn.Linear(FEATURES, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]


def actor():
    """Make a module from observations to unmasked logits, [games, 574]."""
    return nn.Sequential(*trunk(), ActionHead())


def critic():
    """Make a module from observations to values, [games, 1]."""
    return nn.Sequential(*trunk(), nn.Linear(WIDTH, 1))


def most_likely(actor):
    """Return the policy that plays an actor's most likely legal action."""

    @torch.no_grad()
    def policy(observations, masks):
        logits = actor(torch.from_numpy(observations)).numpy()
        return np.where(masks, logits, -np.inf).argmax(axis=1)

    return policy
