import random


class Bot:
    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        return max(view.legal_moves(), key=lambda move: (len(move.table), self.random.random()))
