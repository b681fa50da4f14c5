from torch import nn


class Net(nn.Module):
    def __init__(self, hidden=8):
        super().__init__()
        self.body = nn.Linear(790, hidden)
        self.logits, self.value = nn.Linear(hidden, 574), nn.Linear(hidden, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations).tanh()
        return self.logits(hidden), self.value(hidden)
