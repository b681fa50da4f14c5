"""Plot an experiment's exploitability over time, against the game's best pure strategy.

casino experiment experiments/exploitability.toml --workers 2 --out runs/exploitability
python benchmarks/plot_floor.py runs/exploitability docs/images/exploitability.png
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from casino_agents import Run, solve


def main(folder: Path, picture: Path, /) -> None:
    """Plot each algorithm's mean over its seeds, with their range as a band.

    Args:
        folder: An experiment whose runs all play one small game, with one condition for each
            algorithm.
        picture: The PNG file to write.
    """
    curves = defaultdict(list)
    for file in sorted(folder.rglob("run.json")):
        run = Run(file.parent)
        points = {point["seconds"]: point["exploitability"] for point in run.summary["curve"]}
        curves[run.settings.algorithm].append(np.array(list(points.items())))
    rules = run.settings.game_rules()
    floor = solve(rules, best_pure=True, time_limit=600).best_pure

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, runs in sorted(curves.items(), key=lambda item: -sum(one[-1, 1] for one in item[1])):
        seconds = runs[0][:, 0]
        found = np.array([np.interp(seconds, *one.T) for one in runs])
        (line,) = axes.plot(seconds, found.mean(0), ".-", label=name)
        axes.fill_between(seconds, found.min(0), found.max(0), alpha=0.15, color=line.get_color())
    axes.axhline(floor, color="black", linestyle="--", label=f"best pure strategy, {floor:.3f}")
    axes.set(yscale="log", xlabel="Seconds of training", ylabel="Points a round")
    axes.set_title(f"Exploitability on {rules}: the mean and the range of {len(runs)} seeds")
    axes.set_yticks([0.1, 0.2, 0.5, 1, 2, 5])
    axes.yaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    tyro.cli(main)
