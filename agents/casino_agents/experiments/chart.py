"""The picture of an experiment's learning curves."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from casino_agents.common.table import printable

Curve = Sequence[tuple[float, tuple[float, float | None]]]
"""Steps or seconds, with a mean and the reach of its interval."""

_ROOM = 0.6


def draw_curves(curves: Mapping[str, Curve], axis: str = "steps") -> bytes:
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    axes, lines = figure.subplots(), []
    for curve in curves.values():
        places, means, reaches = np.array([(at, mean, reach or 0) for at, (mean, reach) in curve]).T
        lines += axes.plot(places, means, ".-")
        axes.fill_between(places, means - reaches, means + reaches, alpha=0.15)
    # An untrained network is so far behind that it would flatten all the rest.
    trained = [estimate for curve in curves.values() for _, estimate in curve[1:]]
    if ends := [mean + side * (reach or 0) for mean, reach in trained for side in (-1, 1)]:
        axes.set_ylim(min(ends) - _ROOM, max(ends) + _ROOM)
    axes.set(title="Margin against greedy, with 95% intervals over seeds")
    axes.set(xlabel=axis.title(), ylabel="Points a round")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    legend = figure.legend(lines, ["name"] * len(lines), loc="outside right center")
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set(text=printable(name), parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
