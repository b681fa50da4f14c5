"""A user's own file, for tests to copy into a project. It needs `neighbour.py` beside it."""

import os
import random
import time
from itertools import count
from pathlib import Path

from neighbour import PREFERENCE
from torch import nn

_calls = count()


def _stall_if_told(after):
    """On a node with the file `stall`, say so and hang, so that a test can kill it in mid-work."""
    node = Path(os.environ.get("TMPDIR", ""))
    if next(_calls) >= after and (node / "stall").exists():
        (node / "stalled").touch()
        time.sleep(3600)


class Bot:
    def __init__(self, notes):
        self.boldness = float(Path(notes).read_text())

    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        _stall_if_told(after=1000)
        moves = view.legal_moves()
        bold = self.random.random() < self.boldness
        return moves[PREFERENCE] if bold else self.random.choice(moves)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits, self.value = nn.Linear(790, 574), nn.Linear(790, 1)

    def forward(self, observations, masks):
        _stall_if_told(after=50)
        return self.logits(observations).masked_fill(~masks, -1e9), self.value(observations)
