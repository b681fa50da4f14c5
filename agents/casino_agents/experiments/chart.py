"""The picture of an experiment's learning curves."""

import io
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, ScalarFormatter

from casino_agents.common.tables import printable

Curve = Sequence[tuple[float, tuple[float, float | None]]]
"""Steps or seconds, with a mean and the reach of its interval."""

_ROOM = 0.6
_LINEAR_BELOW = 0.01  # a logarithmic axis would have no place for an equilibrium


def draw_curves(
    margins: Mapping[str, Mapping[str, Curve]],
    axis: str = "steps",
    exact: Mapping[str, Curve] | None = None,
    caption: str = "",
) -> bytes:
    """A panel for the margins against each yardstick, and beneath for `exact` exploitabilities.

    Those are always drawn over steps.
    """
    count = len(margins) + bool(exact)
    figure = Figure(figsize=(9, 0.8 + 3.6 * count), layout="constrained")
    panels = figure.subplots(count, squeeze=False)[:, 0]
    names = dict.fromkeys(name for curves in (*margins.values(), exact or {}) for name in curves)
    colours = {name: f"C{number}" for number, name in enumerate(names)}
    for axes, (yardstick, curves) in zip(panels, margins.items(), strict=False):
        _draw(axes, curves, colours)
        # An untrained network is so far behind that it would flatten all the rest.
        trained = [estimate for curve in curves.values() for _, estimate in curve[1:]]
        if ends := [mean + side * (reach or 0) for mean, reach in trained for side in (-1, 1)]:
            axes.set_ylim(min(ends) - _ROOM, max(ends) + _ROOM)
        title = f"Margin against {printable(yardstick)}, with 95% intervals over seeds"
        axes.set_title(title, parse_math=False)
        axes.set_xlabel(axis.title())
    if exact:
        _draw(panels[-1], exact, colours)
        panels[-1].set(title="Exploitability, with 95% intervals over seeds", xlabel="Steps")
        means = [mean for curve in exact.values() for _, (mean, _) in curve]
        if max(means) > 10 * min(means):
            panels[-1].set_yscale(
                "symlog", linthresh=_LINEAR_BELOW, linscale=0.3, subs=range(2, 10)
            )
            panels[-1].yaxis.set_major_formatter(ScalarFormatter())
        panels[-1].set_ylim(bottom=0)
    lines = [Line2D([], [], color=colour, marker=".") for colour in colours.values()]
    legend = figure.legend(lines, ["name"] * len(lines), loc="outside right center")
    for text, name in zip(legend.get_texts(), colours, strict=True):
        text.set(text=printable(name), parse_math=False)
    figure.supxlabel(textwrap.fill(printable(caption), 140), fontsize=9, parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def _draw(axes: Axes, curves: Mapping[str, Curve], colours: Mapping[str, str]) -> None:
    for name, curve in curves.items():
        places, means, reaches = np.array([(at, mean, reach or 0) for at, (mean, reach) in curve]).T
        axes.plot(places, means, ".-", color=colours[name])
        axes.fill_between(places, means - reaches, means + reaches, alpha=0.15, color=colours[name])
    axes.set(ylabel="Points a round")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
