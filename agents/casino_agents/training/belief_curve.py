"""The learning curve of a belief network: the bits that it leaves unknown, beside counting's."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casino_agents.common.cross_entropy import cross_entropy
from casino_agents.config import TrainConfig
from casino_agents.learning.beliefs import hidden_hands
from casino_agents.networks.belief_features import belief_features
from casino_agents.networks.wrapped import BeliefNetwork
from casino_agents.players.base import Games
from casino_env import BatchEnv
from casino_env.arrays import AnyArray, BoolArray

NOTE = (
    "Bits are the cross-entropy of the other hand's cards, at a decision in games not learned from."
)

_SEED = 1  # `casino beliefs` has seed 0 by default, and so other shuffles
_ROWS_AT_ONCE = 1024


class BeliefTest:
    """The decisions of `curve_matches` episodes of the run's agent, which it plays only once."""

    def __init__(self, config: TrainConfig) -> None:
        game, spec = config.game, config.belief_agent
        assert spec, "the run learns a belief"
        settings: dict[str, Any] = {"rules": game.rules, "episode": game.episode, "restart": False}
        batch = BatchEnv(config.evaluation.curve_matches, _SEED, **settings)
        batch.reset(observe=False)
        blank = Games(*batch.core[:3]).views(np.zeros(1, np.int64))
        generator = np.random.default_rng(_SEED)
        found = hidden_hands(spec.build(seed=0), spec.label, batch, generator, telling_only=False)
        parts = np.array_split(found.views, math.ceil(len(found.views) / _ROWS_AT_ONCE))
        self._views, self._held = [blank._replace(rows=rows) for rows in parts], found.held
        counting = [belief_features(views, sees_score=False).counting for views in self._views]
        self._counting_bits = _mean_bits(np.concatenate(counting), self._held)

    def figures(self, network: BeliefNetwork) -> dict[str, float]:
        """Return the network's mean `bits` at these decisions, and `counting_bits`."""
        probabilities = np.concatenate([network.probabilities(views) for views in self._views])
        return {"bits": _mean_bits(probabilities, self._held), "counting_bits": self._counting_bits}


def _mean_bits(probabilities: AnyArray, held: BoolArray) -> float:
    """Return the mean over rows of the binary cross-entropy, summed over cards, of [rows, 52]."""
    return cross_entropy(held, probabilities) / len(held)


def plot_bits(curve: Sequence[Mapping[str, Any]], config: TrainConfig) -> bytes:
    """Return a belief network's curve as a PNG picture."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes, steps = figure.subplots(), [point["steps"] for point in curve]
    axes.plot(steps, [point["counting_bits"] for point in curve], "--", label="counting")
    axes.plot(steps, [point["bits"] for point in curve], ".-", label="the network")
    axes.set(title="Bits of the other hand left unknown", xlabel="Steps")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="center right")
    figure.supxlabel(f"The game is {config.game.rules}. {NOTE}", fontsize=9, wrap=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
