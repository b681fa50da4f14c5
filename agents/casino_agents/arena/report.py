"""A tournament's pictures, as SVG, and its HTML page. Importing this module loads Matplotlib."""

import base64
import html
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from casino_agents.arena.matches import Fault
from casino_agents.arena.statistics import Rating
from casino_agents.common.storage import SIGNATURE
from casino_agents.common.tables import Table, printable
from casino_agents.players.spec import Stage
from casino_env.arrays import Float64Array

_STYLE = {
    "text.parse_math": False,  # or a name such as $x$ would be set as a formula
    "svg.fonttype": "none",  # the browser renders the text, in any script
    "svg.hashsalt": "casino",  # the same results give the same file
    "font.size": 11,
}
_LONGEST_NAME = 26
_BLUE, _GREY = "#2166ac", "#e4e4e4"

_PAGE_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Casino tournament</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #222; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100%; vertical-align: top; margin: 0 1.5rem 1rem 0 }
.sheet, pre { overflow-x: auto; margin: 1.5rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .8rem; border-bottom: 1px solid #ddd; text-align: right }
td { white-space: nowrap }
th[scope=row] { text-align: left }
small { color: #666 }
</style>
<h1>Casino tournament</h1>"""


class Chart(NamedTuple):
    """One picture of a tournament."""

    file_name: str
    alt_text: str
    svg: bytes


def html_page(
    provenance: str, charts: Iterable[Chart], tables: Iterable[Table], faults: Iterable[Fault]
) -> str:
    """Return a tournament's report as one HTML page that needs no other file."""
    parts = [_PAGE_HEAD, f"<p>{html.escape(provenance)}</p>"]
    for chart in charts:
        source = f"data:image/svg+xml;base64,{base64.b64encode(chart.svg).decode()}"
        parts.append(f'<img alt="{chart.alt_text}" src="{source}">')
    parts += [table.html() for table in tables]
    for fault in faults:
        lines = f"{fault.traceback}\n{fault.record}".split("\n")
        details = html.escape("\n".join(map(printable, lines)))
        summary = html.escape(printable(str(fault)))
        parts.append(f"<details><summary>{summary}</summary><pre>{details}</pre></details>")
    return "\n".join([*parts, "</html>\n"])


def win_rates_chart(
    agents: Sequence[str], win_rates: Float64Array, sides: int, caption: str
) -> Chart:
    """Render a heat map of win rates, in which white is an even share of the wins.

    Args:
        agents: The labels of the rows and of the columns.
        win_rates: [agents, agents], each row's against each column, or NaN if they did not meet.
        sides: The number of sides in the game.
        caption: The text under the picture.
    """
    shade = TwoSlopeNorm(1 / sides, 0, 1)

    def plot(axes: Axes) -> None:
        axes.set_facecolor(_GREY)
        axes.pcolormesh(win_rates, cmap="RdBu", norm=shade, edgecolors="white", linewidth=2)
        for row, column in np.argwhere(~np.isnan(win_rates)):
            rate = win_rates[row, column]
            colour = "white" if abs(shade(rate) - 0.5) > 0.3 else "black"
            axes.text(column + 0.5, row + 0.5, f"{rate:.1%}", ha="center", va="center", c=colour)
        middles = np.arange(len(agents)) + 0.5
        names = [_shortened(agent) for agent in agents]
        axes.set_xticks(middles, names, rotation=30, ha="right", rotation_mode="anchor")
        axes.set_yticks(middles, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.set_title("Win rate of the row against the column", fontsize=12)

    svg = _render(plot, caption, max(3.2, 0.8 * len(agents)), max(1.8, 0.6 * len(agents)))
    return Chart("win_rates.svg", "Heat map of win rates", svg)


def ratings_chart(ratings: Sequence[Rating], caption: str) -> Chart:
    """Render each agent's rating as a point, with its interval as a bar."""

    def plot(axes: Axes) -> None:
        for row, (_, elo, (low, high)) in enumerate(ratings):
            axes.plot([low, high], [row, row], color=_BLUE, linewidth=2)
            axes.plot(elo, row, "o", color=_BLUE)
            label = f"{elo:+z.0f}"
            axes.annotate(label, (elo, row), (0, 7), textcoords="offset points", ha="center")
        axes.set_yticks(range(len(ratings)), [_shortened(rating.agent) for rating in ratings])
        axes.set_ylim(len(ratings) - 0.5, -0.7)
        axes.margins(x=0.1)
        axes.grid(axis="x", color=_GREY)
        axes.tick_params(length=0)
        axes.set_title("Elo rating, with its 95% interval", fontsize=12)

    return Chart(
        "ratings.svg", "Plot of ratings", _render(plot, caption, 5, 0.5 * len(ratings) + 0.3)
    )


def progress_chart(ratings: Sequence[Rating], stages: Mapping[str, Stage], caption: str) -> Chart:
    """Render the ratings of each run's snapshots over steps, with a level line for other agents.

    Args:
        ratings: The ratings of all the agents.
        stages: By label, the run and the steps of each agent that is a snapshot.
        caption: The text under the picture.
    """
    runs: dict[str, list[tuple[float, ...]]] = {}
    for agent, elo, interval in ratings:
        if stage := stages.get(agent):
            runs.setdefault(stage.run, []).append((stage.steps, elo, *interval))
    others = [rating for rating in ratings if rating.agent not in stages]

    def plot(axes: Axes) -> None:
        handles: list[Artist] = []
        for points in runs.values():
            steps, elos, lows, highs = zip(*sorted(points), strict=True)
            errors = np.abs(np.subtract([lows, highs], elos))
            handles.append(axes.errorbar(steps, elos, errors, marker="o", markersize=4)[0])
        for number, rating in enumerate(others, len(runs)):
            handles.append(axes.axhline(rating.elo, color=f"C{number}", linestyle="--"))
            axes.axhspan(*rating.elo_ci, color=f"C{number}", alpha=0.12, linewidth=0)
        names = [*runs, *(rating.agent for rating in others)]
        # The names are set afterwards, since a legend leaves out one that begins with "_".
        legend = axes.legend(handles, ["name"] * len(names), loc=(1.02, 0), frameon=False)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(_shortened(name))
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.set(xlabel="Steps", xlim=(0, None))
        axes.grid(color=_GREY)
        axes.set_title("Elo rating during training, with 95% intervals", fontsize=12)

    return Chart("progress.svg", "Ratings during training", _render(plot, caption, 5, 3))


def _render(plot: Callable[[Axes], None], caption: str, width: float, height: float) -> bytes:
    """Return as SVG what `plot` puts on axes of this size in inches. Labels add to that size."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height))
        axes = figure.add_axes((0, 0, 1, 1))
        plot(axes)
        axes.spines[:].set_visible(False)
        axes.annotate(
            textwrap.fill(printable(caption), int(16 * width)),
            xy=(0, 0),
            xycoords=(axes, lambda renderer: axes.xaxis.get_tightbbox(renderer) or axes.bbox),
            xytext=(0, -10),
            textcoords="offset points",
            va="top",
            fontsize=8,
        )
        picture = io.BytesIO()
        metadata = {"Date": None, "Creator": SIGNATURE}
        figure.savefig(picture, format="svg", bbox_inches="tight", metadata=metadata)
    return picture.getvalue()


def _shortened(name: str) -> str:
    """Return a printable name, with its middle cut out if it is too long for an axis."""
    name = printable(name)
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
