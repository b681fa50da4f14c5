"""What an experiment found, with intervals over its seeds."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from rich.console import Group

from casino_agents.arena.stats.intervals import student_quantile
from casino_agents.common.table import Row, Table, to_csv
from casino_agents.experiments.cross_play import CrossPlayResult
from casino_agents.training.run import Run, picture_html
from casino_env import CasinoError
from casino_env.lowlevel import Array, write_atomically

FINDINGS_VERSION = 1
_JSON, _PICTURE = "findings.json", "learning_curves.png"
_SUMMARY, _CROSS_PLAY = "summary.csv", "cross_play.csv"


class Estimate(NamedTuple):
    mean: float
    reach: float | None
    """Half the width of Student's 95% interval, or None with only one seed."""

    def show(self, form: str, scale: float = 1) -> str:
        reach = "" if self.reach is None else f" ±{scale * self.reach:{form.lstrip('+')}}"
        return f"{scale * self.mean:{form}}{reach}"


def over_seeds(values: Sequence[float]) -> Estimate:
    if len(values) == 1:
        return Estimate(values[0], None)
    quantile = student_quantile(len(values))
    return Estimate(fmean(values), quantile * stdev(values) / len(values) ** 0.5)


class Findings:
    """The outcome of `experiment`. It shows itself as a summary and a cross-play matrix."""

    def __init__(
        self,
        folder: Path,
        runs: Mapping[str, Sequence[Run]],
        results: Sequence[CrossPlayResult],
        failures: Mapping[str, str],
    ) -> None:
        self.folder = folder
        self._results: dict[tuple[str, str | None], list[CrossPlayResult]] = {}
        for result in results:
            self._results.setdefault((result.a, result.b), []).append(result)
        self.runs = {condition: list(own) for condition, own in runs.items() if own}
        """The finished runs of each condition."""
        self.failures = dict(failures)
        """The cause, by run folder."""

    def _result(self, a: str, b: str | None) -> dict[str, Estimate]:
        met = self._results.get((a, b), [])
        keys = ("win_rate", "margin") if met else ()
        return {key: over_seeds([getattr(result, key) for result in met]) for key in keys}

    def _cost(self, condition: str, key: str) -> float:
        return fmean(run.summary[key] for run in self.runs[condition])

    def _points(self, condition: str, key: str, axis: str = "steps") -> list[Array]:
        """By seed: the rows (`axis`, `key`) of the learning curve against greedy."""
        return [
            np.array(
                [
                    (one[axis], one[key])
                    for one in curve
                    if one["opponent"] == "greedy" and key in one
                ]
            )
            for curve in (run.summary["curve"] for run in self.runs[condition])
        ]

    def _exploitability(self, condition: str) -> Estimate | None:
        """At the end of training, where it was measured."""
        curves = self._points(condition, "exploitability")
        return (
            over_seeds([curve[-1, 1].item() for curve in curves]) if all(map(len, curves)) else None
        )

    def _curves(self, key: str, axis: str = "steps") -> dict[str, list[tuple[float, Estimate]]]:
        return {name: curve for name in self.runs if (curve := self._curve(name, key, axis))}

    def _curve(self, condition: str, key: str, axis: str = "steps") -> list[tuple[float, Estimate]]:
        """With every seed brought to the same steps or seconds."""
        curves = self._points(condition, key, axis)
        if not all(map(len, curves)):
            return []
        shortest = min(curves, key=lambda curve: curve[-1, 0])
        return [
            (place, over_seeds([float(np.interp(place, *curve.T)) for curve in curves]))
            for place in shortest[:, 0].tolist()
        ]

    @property
    def summary(self) -> list[dict[str, Any]]:
        """For each condition: its cost, its result against greedy, and any exploitability."""
        exact = {name: self._exploitability(name) for name in self.runs}
        columns = ("exploitability", "exploitability_reach") if any(exact.values()) else ()
        return [
            {"condition": condition, "seeds": len(runs)}
            | {key: self._cost(condition, key) for key in ("steps", "seconds")}
            | _flat(self._result(condition, None))
            | dict(zip(columns, exact[condition] or (None, None), strict=False))
            for condition, runs in self.runs.items()
        ]

    @property
    def cross_play(self) -> list[dict[str, Any]]:
        """For each ordered pair of conditions that met: the first one's result."""
        results = ((a, b, self._result(a, b)) for a in self.runs for b in self.runs)
        return [{"a": a, "b": b, **_flat(result)} for a, b, result in results if result]

    def _curve_rows(self, condition: str) -> list[dict[str, Any]]:
        rows: dict[int, dict[str, Any]] = {}
        for key in ("margin", "exploitability"):
            for number, (steps, estimate) in enumerate(self._curve(condition, key)):
                rows.setdefault(number, {"steps": steps}).update(_flat({key: estimate}))
        return list(rows.values())

    def to_json(self) -> str:
        curves = {name: self._curve_rows(name) for name in self.runs}
        parts = {"summary": self.summary, "cross_play": self.cross_play, "curves": curves}
        return json.dumps(
            {"version": FINDINGS_VERSION, **parts, "failures": self.failures}, indent=2
        )

    def tables(self) -> list[Table]:
        note = "Means over seeds, with 95% intervals."
        costs: list[Row] = [
            [
                name,
                str(len(runs)),
                f"{self._cost(name, 'steps'):,.0f}",
                f"{self._cost(name, 'seconds'):.0f}",
                *_cell(self._result(name, None)),
            ]
            for name, runs in self.runs.items()
        ]
        header = ["", "seeds", "steps", "seconds", "% won", "margin"]
        matrix: list[Row] = [
            [a, *(_cell(self._result(a, b)) for b in self.runs)] for a in self.runs
        ]
        legend = f"The row's % of matches won, and margin a round, against the column. {note}"
        tables = [Table("Against greedy", header, costs, note)] if self.runs else []
        if exact := {name: one for name in self.runs if (one := self._exploitability(name))}:
            rows: list[Row] = [[name, one.show("z.4f")] for name, one in exact.items()]
            words = f"Of the policy that each algorithm declares, at the end. {note}"
            tables.append(Table("Exploitability", ["", "points a round"], rows, words))
        if self.cross_play:
            tables.append(Table("Cross-play", ["", *self.runs], matrix, legend))
        return tables

    def write(self) -> None:
        from casino_agents.experiments.chart import draw_curves  # loads matplotlib

        write_atomically(self.folder / _JSON, self.to_json() + "\n")
        write_atomically(self.folder / _SUMMARY, to_csv(self.summary))
        write_atomically(self.folder / _CROSS_PLAY, to_csv(self.cross_play))
        are_timed = all(run.settings.steps is None for own in self.runs.values() for run in own)
        axis = "seconds" if are_timed else "steps"
        if curves := self._curves("margin", axis):
            picture = draw_curves(curves, axis, self._curves("exploitability"))
            write_atomically(self.folder / _PICTURE, picture)

    def __rich__(self) -> Group:
        return Group(*self.tables())

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables()) or "No run has finished."

    def _repr_html_(self) -> str:
        return picture_html(self.folder / _PICTURE) + "".join(one.html() for one in self.tables())


def check_folder(folder: Path) -> None:
    """Findings may replace earlier findings, whose JSON is written first, and nothing else."""
    for name in (_SUMMARY, _CROSS_PLAY, _PICTURE):
        if (folder / name).exists() and not (folder / _JSON).exists():
            raise CasinoError(
                f"{str(folder / name)!r} is not from an experiment; choose another folder"
            )


def _flat(estimates: Mapping[str, Estimate]) -> dict[str, float | None]:
    flat: dict[str, float | None] = {}
    for key, (mean, reach) in estimates.items():
        flat |= {key: mean, f"{key}_reach": reach}
    return flat


def _cell(result: Mapping[str, Estimate]) -> tuple[str, ...]:
    return (
        (result["win_rate"].show(".1f", 100), result["margin"].show("+z.2f")) if result else ("",)
    )
