"""A tournament as pictures, and as one HTML page."""

import base64
import html
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from casino_agents.arena.matches import Fault
from casino_agents.arena.standings import Standings, all_tables, caption
from casino_agents.common.storage import SIGNATURE
from casino_agents.common.tables import printable

# The report's pictures, as SVG.


_STYLE = {
    "text.parse_math": False,  # or a name such as $x$ would be set as a formula
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "casino",  # the same results give the same file
    "font.size": 11,
}
_LONGEST_NAME = 26
_INK = "#2166ac"


class Chart(NamedTuple):
    file_name: str
    caption: str
    svg: bytes


def heat_map(results: Standings) -> bytes:
    """Each row's win rate against each column. White is an even share.

    The best comes first, unless there are snapshots: in their own order, forgetting shows.
    """
    agents = results.agents if results.stages else [rating.agent for rating in results.ratings]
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

    return _svg(draw, results, max(3.2, 0.8 * len(agents)), max(1.8, 0.6 * len(agents)))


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

    return _svg(draw, results, 5, 0.5 * len(results.agents) + 0.3)


def progress_plot(results: Standings) -> bytes:
    """Each run's snapshots over their steps, with a level line for every other agent."""
    runs: dict[str, list[tuple[float, ...]]] = {}
    for agent, elo, interval in results.ratings:
        if stage := results.stages.get(agent):
            runs.setdefault(stage.run, []).append((stage.steps, elo, *interval))

    def draw(axes: Axes) -> None:
        handles: list[Artist] = []
        for points in runs.values():
            steps, elos, lows, highs = zip(*sorted(points), strict=True)
            spans = np.abs(np.subtract([lows, highs], elos))
            handles.append(axes.errorbar(steps, elos, spans, marker="o", markersize=4)[0])
        others = [rating for rating in results.ratings if rating.agent not in results.stages]
        for number, rating in enumerate(others, len(runs)):
            handles.append(axes.axhline(rating.elo, color=f"C{number}", linestyle="--"))
            axes.axhspan(*rating.elo_ci, color=f"C{number}", alpha=0.12, linewidth=0)
        names = [*runs, *(rating.agent for rating in others)]
        # A label that begins with an underscore would be left out.
        legend = axes.legend(handles, ["name"] * len(names), loc=(1.02, 0), frameon=False)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(_short(name))
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.set(xlabel="Steps", xlim=(0, None))
        axes.grid(color="#e4e4e4")
        axes.spines[:].set_visible(False)
        axes.set_title("Elo rating during training, with 95% intervals", fontsize=12)

    return _svg(draw, results, 5, 3)


def charts_of(results: Standings) -> list[Chart]:
    charts = [
        Chart("win_rates.svg", "Heat map of win rates", heat_map(results)),
        Chart("ratings.svg", "Plot of ratings", ratings_plot(results)),
    ]
    if results.stages:
        charts.append(Chart("progress.svg", "Ratings during training", progress_plot(results)))
    return charts


def _short(name: str) -> str:
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _svg(draw: Callable[[Axes], None], results: Standings, width: float, height: float) -> bytes:
    """The size is that of the axes, in inches. Labels add to it."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height))
        draw(axes := figure.add_axes((0, 0, 1, 1)))
        words = textwrap.fill(printable(caption(results)), int(16 * width))
        axes.annotate(
            words,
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


# A tournament as one HTML page that needs no other file.


_HEAD = """<!DOCTYPE html>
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


def report(results: Standings, charts: Iterable[Chart]) -> str:
    parts = [
        _HEAD,
        f"<p>{html.escape(str(results.provenance))}</p>",
        *(_image(chart.caption, chart.svg) for chart in charts),
        *(table.html() for table in all_tables(results)),
        *map(_fault, results.faults),
        "</html>\n",
    ]
    return "\n".join(parts)


def _image(caption: str, svg: bytes) -> str:
    return f'<img alt="{caption}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'


def _fault(fault: Fault) -> str:
    lines = f"{fault.traceback}\n{fault.record}".split("\n")
    details = html.escape("\n".join(map(printable, lines)))
    summary = html.escape(printable(str(fault)))
    return f"<details><summary>{summary}</summary><pre>{details}</pre></details>"
