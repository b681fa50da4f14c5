"""The report's two pictures, as SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from casino_agents.arena.stats.standings import Standings
from casino_agents.common.table import printable

_STYLE = {
    "text.parse_math": False,  # or a name such as $x$ would be set as a formula
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "casino",  # the same results give the same file
    "font.size": 11,
}
_LONGEST_NAME = 26
_INK = "#2166ac"


def heat_map(results: Standings) -> bytes:
    """Each row's win rate against each column, best first. White is an even share."""
    agents = [rating.agent for rating in results.ratings]
    rates = np.array(
        [
            [results.pair(a, b).win_rate if results.met(a, b) else np.nan for b in agents]
            for a in agents
        ]
    )
    shade = TwoSlopeNorm(1 / results.conditions.sides, 0, 1)

    def draw(axes: Axes) -> None:
        axes.set_facecolor("#e4e4e4")
        axes.pcolormesh(rates, cmap="RdBu", norm=shade, edgecolors="white", linewidth=2)
        for row, column in np.argwhere(~np.isnan(rates)):
            rate = rates[row, column]
            colour = "white" if abs(shade(rate) - 0.5) > 0.3 else "black"
            axes.text(column + 0.5, row + 0.5, f"{rate:.1%}", ha="center", va="center", c=colour)
        middles, names = np.arange(len(agents)) + 0.5, list(map(_short, agents))
        axes.set_xticks(middles, names, rotation=30, ha="right", rotation_mode="anchor")
        axes.set_yticks(middles, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_title("Win rate of the row against the column", fontsize=12)

    return _svg(draw, max(3.2, 0.8 * len(agents)), max(1.8, 0.6 * len(agents)))


def ratings_plot(results: Standings) -> bytes:
    def draw(axes: Axes) -> None:
        for row, (_, elo, (low, high)) in enumerate(results.ratings):
            axes.plot([low, high], [row, row], color=_INK, linewidth=2)
            axes.plot(elo, row, "o", color=_INK)
            label = f"{elo:+z.0f}"
            axes.annotate(label, (elo, row), (0, 7), textcoords="offset points", ha="center")
        names = [_short(rating.agent) for rating in results.ratings]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.7)
        axes.margins(x=0.1)
        axes.grid(axis="x", color="#e4e4e4")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_title("Elo rating, with its 95% interval", fontsize=12)

    return _svg(draw, 5, 0.5 * len(results.agents) + 0.3)


def _short(name: str) -> str:
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _svg(draw: Callable[[Axes], None], width: float, height: float) -> bytes:
    """The size is that of the axes, in inches. Labels add to it."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height))
        draw(figure.add_axes((0, 0, 1, 1)))
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", bbox_inches="tight", metadata={"Date": None})
    return picture.getvalue()
