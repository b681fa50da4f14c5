"""The picture of an experiment's learning curves. Importing this module loads Matplotlib."""

import io
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, ScalarFormatter

from casino_agents.common.tables import printable

Curves = Mapping[str, Sequence[tuple[float, tuple[float, float | None]]]]
"""By condition, the points (steps or seconds, (mean, half-width of its interval))."""

_PADDING = 0.6  # points a round, above and below the intervals
_LINEAR_BELOW = 0.01  # a logarithmic axis would have no place for an equilibrium


def draw_curves(
    margins: Mapping[str, Curves],
    axis: str = "steps",
    exploitabilities: Curves | None = None,
    caption: str = "",
) -> bytes:
    """Render the learning curves as a PNG, with their intervals as bands.

    Args:
        margins: The curves of the margin against each evaluation opponent, which gets a panel.
        axis: What the margins are plotted over: "steps" or "seconds".
        exploitabilities: The curves for one more panel, which is always over steps.
        caption: The text under the picture.
    """
    count = len(margins) + bool(exploitabilities)
    figure = Figure(figsize=(9, 0.8 + 3.6 * count), layout="constrained")
    panels = figure.subplots(count, squeeze=False)[:, 0]
    all_curves = *margins.values(), exploitabilities or {}
    names = dict.fromkeys(name for curves in all_curves for name in curves)
    colours = {name: f"C{number}" for number, name in enumerate(names)}
    for axes, (opponent, curves) in zip(panels, margins.items(), strict=False):
        _plot(axes, curves, colours)
        _zoom_to_trained_points(axes, curves)
        title = f"Margin against {printable(opponent)}, with 95% intervals over seeds"
        axes.set_title(title, parse_math=False)
        axes.set_xlabel(axis.title())
    if exploitabilities:
        _plot_exploitabilities(panels[-1], exploitabilities, colours)

    # The names are set afterwards, since a legend leaves out one that begins with an underscore.
    lines = [Line2D([], [], color=colour, marker=".") for colour in colours.values()]
    legend = figure.legend(lines, ["name"] * len(lines), loc="outside right center")
    for text, name in zip(legend.get_texts(), colours, strict=True):
        text.set(text=printable(name), parse_math=False)
    figure.supxlabel(textwrap.fill(printable(caption), 140), fontsize=9, parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def _plot(axes: Axes, curves: Curves, colours: Mapping[str, str]) -> None:
    for name, curve in curves.items():
        points = [(x, mean, half_width or 0) for x, (mean, half_width) in curve]
        xs, means, half_widths = np.array(points).T
        axes.plot(xs, means, ".-", color=colours[name])
        lows, highs = means - half_widths, means + half_widths
        axes.fill_between(xs, lows, highs, alpha=0.15, color=colours[name])
    axes.set(ylabel="Points a round")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)


def _zoom_to_trained_points(axes: Axes, curves: Curves) -> None:
    """Leave each curve's first point out of view: an untrained network would flatten the rest."""
    trained = [estimate for curve in curves.values() for _, estimate in curve[1:]]
    if trained:
        low = min(mean - (half_width or 0) for mean, half_width in trained)
        high = max(mean + (half_width or 0) for mean, half_width in trained)
        axes.set_ylim(low - _PADDING, high + _PADDING)


def _plot_exploitabilities(axes: Axes, curves: Curves, colours: Mapping[str, str]) -> None:
    _plot(axes, curves, colours)
    axes.set(title="Exploitability, with 95% intervals over seeds", xlabel="Steps")
    means = [mean for curve in curves.values() for _, (mean, _) in curve]
    if max(means) > 10 * min(means):
        axes.set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.3, subs=range(2, 10))
        axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.set_ylim(bottom=0)
