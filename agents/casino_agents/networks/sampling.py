"""Choosing among the legal actions by their logits, each game with its own random stream."""

import math
from typing import Any

import numpy as np

from casino_env.lowlevel import Array, entry, uniform

NO_CHOICE = -1
TIE = 1e-4
"""Logits this close are equal: rounding differs with a row's place in its batch."""


def first_best(values: Array, tie: float = TIE) -> Array:
    """Each row's first place that is within `tie` of its highest."""
    places: Array = (values >= values.max(axis=1, keepdims=True) - tie).argmax(axis=1)
    return places


def sample(logits: Array, games: Array, temperature: float, streams: Array) -> tuple[Array, Array]:
    """For each game, the index of the chosen logit and the log of its probability.

    Temperature 0 takes the first of the highest logits. A game with no legal action gets NO_CHOICE.
    """
    chosen, log_probs = (
        np.full(len(streams), NO_CHOICE, np.int64),
        np.zeros(len(streams), np.float32),
    )
    _sample(logits, games, float(temperature), streams, np.empty(len(games)), (chosen, log_probs))
    return chosen, log_probs


@entry
def _sample(
    logits: Array, games: Array, temperature: float, streams: Array, weights: Array, out: Any
) -> None:
    (chosen, log_probs), end = out, 0
    while end < len(games):
        game, first, best = games[end], end, end
        while end < len(games) and games[end] == game:
            best = end if logits[end] > logits[best] else best
            end += 1
        chosen[game] = best
        if temperature == 0:
            for index in range(best - 1, first - 1, -1):
                chosen[game] = index if logits[best] - logits[index] <= TIE else chosen[game]
            continue
        total = 0.0
        for index in range(first, end):
            weights[index] = math.exp((logits[index] - logits[best]) / temperature)
            total += weights[index]
        left = total * uniform(streams[game:])
        for index in range(first, end):
            left -= weights[index]
            if left < 0:
                chosen[game] = index
                break
        log_probs[game] = (logits[chosen[game]] - logits[best]) / temperature - math.log(total)
