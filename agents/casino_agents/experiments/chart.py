"""The picture of an experiment's learning curves."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, ScalarFormatter

from casino_agents.common.table import printable

Curve = Sequence[tuple[float, tuple[float, float | None]]]
"""Steps or seconds, with a mean and the reach of its interval."""

_ROOM = 0.6
_LINEAR_BELOW = 0.01  # a logarithmic axis would have no place for an equilibrium


def draw_curves(
    margins: Mapping[str, Curve], axis: str = "steps", exact: Mapping[str, Curve] | None = None
) -> bytes:
    """`exact` has exploitabilities, which are drawn beneath, and always over steps."""
    figure = Figure(figsize=(9, 8 if exact else 4.4), layout="constrained")
    above, *below = figure.subplots(2 if exact else 1, squeeze=False)[:, 0]
    colours = {name: f"C{number}" for number, name in enumerate(margins)}
    lines = _draw(above, margins, colours)
    # An untrained network is so far behind that it would flatten all the rest.
    trained = [estimate for curve in margins.values() for _, estimate in curve[1:]]
    if ends := [mean + side * (reach or 0) for mean, reach in trained for side in (-1, 1)]:
        above.set_ylim(min(ends) - _ROOM, max(ends) + _ROOM)
    above.set(title="Margin against greedy, with 95% intervals over seeds", xlabel=axis.title())
    if exact:
        _draw(below[0], exact, colours)
        below[0].set(title="Exploitability, with 95% intervals over seeds", xlabel="Steps")
        below[0].set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.3, subs=range(2, 10))
        below[0].yaxis.set_major_formatter(ScalarFormatter())
        below[0].set_ylim(bottom=0)
    legend = figure.legend(lines, ["name"] * len(lines), loc="outside right center")
    for text, name in zip(legend.get_texts(), margins, strict=True):
        text.set(text=printable(name), parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def _draw(axes: Axes, curves: Mapping[str, Curve], colours: Mapping[str, str]) -> list[Line2D]:
    lines = []
    for name, curve in curves.items():
        places, means, reaches = np.array([(at, mean, reach or 0) for at, (mean, reach) in curve]).T
        lines += axes.plot(places, means, ".-", color=colours[name])
        axes.fill_between(places, means - reaches, means + reaches, alpha=0.15, color=colours[name])
    axes.set(ylabel="Points a round")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    return lines
