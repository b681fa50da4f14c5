"""A network with perfect recall: the position attends to the round's moves so far.

casino train --rules tiny --network examples/history_network.py:HistoryNetwork --evaluations 3
"""

import torch
from torch import nn

from casino_agents.learning import ACTION_SIZE, POSITION_SIZE
from casino_env import HISTORY

MOST_MOVES = 48
PLACES = HISTORY["place"].itemsize  # the first columns of a row, of which a move sets one


class HistoryNetwork(nn.Module):
    """A network that scores each legal action by the position and by what it recalls."""

    reads = ("positions", "actions", "games", "history")

    def __init__(self, width=64):
        super().__init__()
        self.position = nn.Sequential(nn.Linear(POSITION_SIZE, width), nn.ReLU())
        self.move = nn.Linear(HISTORY.itemsize, width)
        self.age = nn.Embedding(MOST_MOVES, width)
        self.query = nn.Linear(width, width)
        self.trunk = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.action, self.logit = nn.Linear(ACTION_SIZE, width), nn.Linear(width, 1)
        self.value = nn.Linear(width, 1)
        nn.init.normal_(self.age.weight, std=0.1)

    def forward(self, positions, actions, games, history):
        """Return logits, [legal, 1], and values, [games, 1]."""
        position = self.position(positions)
        hidden = self.trunk(torch.cat([position, self.recall(position, history)], dim=1))
        logits = self.logit((self.action(actions) + hidden[games]).relu())
        return logits, self.value(hidden)

    def recall(self, position, history):
        """Average the moves, weighted by how well each answers the position's query."""
        lengths = history[:, :, :PLACES].sum(dim=(1, 2)).long()
        rows = max(1, int(lengths.max()))  # a small game never fills the rest
        ages = lengths[:, None] - 1 - torch.arange(rows, device=history.device)
        moves = (self.move(history[:, :rows]) + self.age(ages.clamp(min=0))).relu()
        scores = (moves * self.query(position)[:, None]).sum(dim=2) / moves.shape[2] ** 0.5
        weights = scores.masked_fill(ages < 0, -1e4).softmax(dim=1) * (ages >= 0)
        return (weights[:, :, None] * moves).sum(dim=1)
