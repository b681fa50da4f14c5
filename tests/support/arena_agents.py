"""Agents as users write them, well and badly."""

import os
import random

from casino_env import Move


class Dice:
    """Plays any legal move, by its own seeded generator."""

    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        return self.random.choice(view.legal_moves())


class Trailer:
    def choose(self, view):
        return Move("trail", view.hand[0])


class Fragile(Trailer):
    """Fails whenever it holds the ten of diamonds."""

    def __init__(self, how="raise"):
        self.how = how

    def choose(self, view):
        if "TD" not in view.hand:
            return super().choose(view)
        if self.how == "raise":
            raise KeyError("big casino")
        if self.how == "exit":
            raise SystemExit(3)
        return Move("trail", view.unseen[0]) if self.how == "cheat" else None


class Chatty(Trailer):
    def reset(self, seed):
        print("hello")
        os.write(1, b"hello from a native library")
