"""What an experiment found, as rows and files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.output_folders import OutputFolder
from casino_agents.common.table import Table, Tabular, to_csv
from casino_agents.experiments.cross_play import USUAL_YARDSTICK, CrossPlayResult
from casino_agents.experiments.estimates import Curve, Figures, Measurements, means_of
from casino_agents.experiments.folder import (
    CROSS_PLAY,
    DIFFERENCES,
    FINDINGS,
    FINDINGS_VERSION,
    PICTURE,
    SEEDS,
    SUMMARY,
)
from casino_agents.experiments.tables import (
    caption,
    cross_play_table,
    exploitability_table,
    yardstick_table,
)
from casino_agents.training.run import Run, picture_html


class Findings(Tabular):
    """The outcome of `experiment`. It shows itself as a summary and a cross-play matrix."""

    def __init__(
        self,
        folder: Path,
        runs: Mapping[str, Sequence[Run]],
        results: Sequence[CrossPlayResult],
        failures: Mapping[str, str],
        against: Sequence[str] = (USUAL_YARDSTICK,),
        baseline: str | None = None,
        file: str | None = None,
    ) -> None:
        self.file = file
        """The experiment file."""
        self.folder, self.against, self.baseline = folder, tuple(against), baseline
        self.runs = {condition: list(own) for condition, own in runs.items() if own}
        """The finished runs of each condition."""
        self.failures = dict(failures)
        """The cause, by run folder."""
        self._measured = Measurements(self.runs, results, baseline)

    @property
    def summary(self) -> list[dict[str, Any]]:
        """For each yardstick and condition: the cost, the result, and any exploitability."""
        rows = (
            {"condition": name, "seeds": len(self.runs[name])}
            | self._measured.mean_costs(name)
            | _flat(figures)
            | {"against": yardstick}
            | self._measured.about(name, yardstick)
            for yardstick in self.against
            for name, figures in self._measured.against(yardstick).items()
        )
        return _with_the_same_keys(list(rows))

    @property
    def by_seed(self) -> list[dict[str, Any]]:
        """The figures behind `summary`, with a row for each seed."""
        rows = (
            {"condition": name, "seed": seed, "against": yardstick}
            | {key: own[seed] for key, own in (self._measured.costs(name) | figures).items()}
            | self._measured.about(name, yardstick)
            for yardstick in self.against
            for name, figures in self._measured.against(yardstick).items()
            for seed in figures.get("margin", ())
        )
        return _with_the_same_keys(list(rows))

    @property
    def differences(self) -> list[dict[str, Any]]:
        """For each yardstick: each condition's figures less the baseline's, paired by seed."""
        rows = (
            {"condition": name, "baseline": self.baseline, "against": yardstick}
            | {"seeds": len(figures["margin"])}
            | _flat(figures)
            | self._measured.about(name, yardstick)
            for yardstick in self.against
            for name, figures in self._measured.differences(yardstick).items()
        )
        return _with_the_same_keys(list(rows))

    @property
    def cross_play(self) -> list[dict[str, Any]]:
        """For each ordered pair of conditions that met: the first one's result."""
        results = ((a, b, self._measured.between(a, b)) for a in self.runs for b in self.runs)
        return [
            {"a": a, "b": b, **_flat(figures), **self._measured.about_pairing(a, b)}
            for a, b, figures in results
            if figures
        ]

    @property
    def changes(self) -> list[str]:
        """The changes of code or weights across which its runs are combined, in words."""
        return self._measured.changes

    def _curves(self, key: str, yardstick: str | None, axis: str = "steps") -> dict[str, Curve]:
        curves = {name: self._measured.curve(name, key, yardstick, axis) for name in self.runs}
        return {name: curve for name, curve in curves.items() if curve}

    def _margin_curves(self, axis: str = "steps") -> dict[str, dict[str, Curve]]:
        """By yardstick: those of the experiment that the runs met, or else those that they did."""
        own = (name for runs in self.runs.values() for name in runs[0].settings.against)
        for yardsticks in self.against, [USUAL_YARDSTICK], dict.fromkeys(own):
            if found := {
                one: curves for one in yardsticks if (curves := self._curves("margin", one, axis))
            }:
                return found
        return {}

    def _curve_rows(self, margins: Mapping[str, Curve]) -> dict[str, list[dict[str, Any]]]:
        exact = {name: dict(curve) for name, curve in self._curves("exploitability", None).items()}
        return {
            name: [
                {"steps": at}
                | _spread({"margin": one, "exploitability": exact.get(name, {}).get(at)})
                for at, one in margins.get(name, ())
            ]
            for name in self.runs
        }

    def to_json(self) -> str:
        curves = {one: self._curve_rows(own) for one, own in self._margin_curves().items()}
        parts = {
            "summary": self.summary,
            "by_seed": self.by_seed,
            "differences": self.differences,
            "cross_play": self.cross_play,
            "curves": next(iter(curves.values()), self._curve_rows({})),
            "curves_against": curves,
        }
        notes = {"failures": self.failures, "changes": self.changes, "file": self.file}
        return json.dumps({"version": FINDINGS_VERSION, **parts, **notes}, indent=2)

    def tables(self) -> list[Table]:
        tables = [yardstick_table(self._measured, yardstick) for yardstick in self.against]
        tables += [
            exploitability_table(self._measured, self.against[0]),
            cross_play_table(self._measured),
        ]
        return [table for table in tables if table.rows]

    def write(self, output: OutputFolder) -> None:
        from casino_agents.experiments.chart import draw_curves  # loads matplotlib

        output.write(FINDINGS, self.to_json() + "\n")
        output.write(SUMMARY, to_csv(self.summary))
        output.write(CROSS_PLAY, to_csv(self.cross_play))
        output.write(SEEDS, to_csv(self.by_seed) or "condition,seed,against,steps\n")
        output.write(DIFFERENCES, to_csv(self.differences) or "condition,baseline,against,seeds\n")
        if self.runs:
            output.write(TABLES_FILE, self.to_latex())
        are_timed = all(run.settings.steps is None for own in self.runs.values() for run in own)
        axis = "seconds" if are_timed else "steps"
        if margins := self._margin_curves(axis):
            exact = self._curves("exploitability", None)
            output.write(PICTURE, draw_curves(margins, axis, exact, caption(self._measured)))

    def __repr__(self) -> str:
        return super().__repr__() or "No run has finished."

    def _repr_html_(self) -> str:
        return picture_html(self.folder / PICTURE) + super()._repr_html_()


def _flat(figures: Figures) -> dict[str, float | None]:
    return _spread(means_of(figures))


def _spread(estimates: Mapping[str, Any]) -> dict[str, float | None]:
    flat: dict[str, float | None] = {}
    for key, estimate in estimates.items():
        flat |= {key: estimate.mean, f"{key}_reach": estimate.reach} if estimate else {}
    return flat


def _with_the_same_keys(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(max(rows, key=len, default=()))
    return [blank | row for row in rows]
