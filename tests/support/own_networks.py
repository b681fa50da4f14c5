"""Modules such as a user might plug in."""

import os
import random
import threading
import warnings

import numpy as np
import torch
from torch import nn

from casino_agents.learning import ACTION_SIZE, POSITION_SIZE


class Small(nn.Module):
    """A small module with dropout and batch statistics, which a checkpoint must cope with."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(790, 8), nn.BatchNorm1d(8), nn.Dropout(0.2))
        self.logits, self.value = nn.Linear(8, 574), nn.Linear(8, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden).masked_fill(~masks, -torch.inf), self.value(hidden)


class WithoutValue(Small):
    def forward(self, observations, masks):
        return super().forward(observations, masks)[0]


class Deadly(Small):
    def forward(self, observations, masks):
        os._exit(1)


class Accented(Small):
    def __init__(self):
        super().__init__()
        self.tête = nn.Linear(1, 1)


class Remembering(Small):
    def __init__(self):
        super().__init__()
        self.cell, self.memory = nn.GRUCell(8, 8), None

    def forward(self, observations, masks):
        hidden = self.cell(self.body(observations), self.memory)
        self.memory = hidden.detach()
        return self.logits(hidden), self.value(hidden)


class Noisy(Small):
    def forward(self, observations, masks):
        return super().forward(observations + torch.rand_like(observations), masks)


class Unsavable(Small):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(1, dtype=torch.bfloat16))


class Insatiable(Small):
    def forward(self, observations, masks):
        return torch.empty(1 << 60, dtype=torch.int8)


class Deep(nn.Module):
    def __init__(self, layers=1, sizes=(4, 4), activation="ReLU"):
        super().__init__()
        self.made_with = layers, sizes, activation
        more = [nn.Linear(4, 4) for _ in range(layers)]
        self.body = nn.Sequential(nn.Linear(790, 4), getattr(nn, activation)(), *more)
        self.logits, self.value = nn.Linear(4, 574), nn.Linear(4, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)


class OnFeatures(nn.Module):
    """A module on the built-in features, with a further output that guesses the next hand."""

    reads = ("actions", "games", "positions")

    def __init__(self):
        super().__init__()
        self.position, self.action = nn.Linear(POSITION_SIZE, 1), nn.Linear(ACTION_SIZE, 1)
        self.hand = nn.Linear(POSITION_SIZE, 52)

    def forward(self, positions, actions, games):
        values = self.position(positions)
        return self.action(actions) + values[games], values, {"hand": self.hand(positions)}


class Curious(Small):
    reads = ("observations", "hands")


class Misshapen(Small):
    def forward(self, observations, masks):
        return self.logits(observations), self.value(observations)


class Lazy(Small):
    def __init__(self):
        super().__init__()
        self.body = nn.LazyLinear(8)


class Transposed(Small):
    def __init__(self):
        super().__init__()
        self.spare = nn.Parameter(torch.ones(2, 3).T)


class Normalised(Small):
    """A module with the older `weight_norm`, which keeps a computed tensor in an attribute."""

    def __init__(self):
        super().__init__()
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            nn.utils.weight_norm(self.logits)


class Inspectable(Small):
    def forward(self, observations, masks):
        self.latest = [super().forward(observations, masks)]
        return self.latest[0]


class Locked(Small):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Closed(Small):
    """A module whose copies would share its lambda, and with that the original's layers."""

    def __init__(self):
        super().__init__()
        self.heads = lambda hidden: (self.logits(hidden), self.value(hidden))

    def forward(self, observations, masks):
        return self.heads(self.body(observations))


class Tied(Deep):
    def __init__(self):
        super().__init__(layers=2)
        self.body[3].weight = self.body[2].weight


class HalfLazy(Small):
    def __init__(self):
        super().__init__()
        self.spare = nn.LazyLinear(1)


class FromNumPy(Small):
    def __init__(self):
        super().__init__()
        self.value.bias.data += np.random.random() + random.random()  # noqa: NPY002


class Recalling(Deep):
    def forward(self, observations, masks, history):
        return super().forward(observations + history.mean(dim=(1, 2))[:, None], masks)


class Undemanding(Deep):
    def forward(self, observations, masks, history=None):
        return super().forward(observations, masks)


def compiled():
    return torch.compile(Recalling(), backend="eager")
