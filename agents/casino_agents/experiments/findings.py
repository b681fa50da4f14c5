"""What an experiment found, as rows and files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.storage import replace_our_own
from casino_agents.common.table import Table, Tabular, to_csv
from casino_agents.experiments.cross_play import USUAL_YARDSTICK, CrossPlayResult
from casino_agents.experiments.estimates import Curve, Figures, Measurements, means_of
from casino_agents.experiments.tables import cross_play_table, exploitability_table, yardstick_table
from casino_agents.training.run import Run, picture_html
from casino_env import CasinoError
from casino_env.lowlevel import write_atomically

FINDINGS_VERSION = 1
_JSON, _PICTURE = "findings.json", "learning_curves.png"
_SUMMARY, _CROSS_PLAY = "summary.csv", "cross_play.csv"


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
    ) -> None:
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
            for yardstick in self.against
            for name, figures in self._measured.differences(yardstick).items()
        )
        return _with_the_same_keys(list(rows))

    @property
    def cross_play(self) -> list[dict[str, Any]]:
        """For each ordered pair of conditions that met: the first one's result."""
        results = ((a, b, self._measured.between(a, b)) for a in self.runs for b in self.runs)
        return [{"a": a, "b": b, **_flat(figures)} for a, b, figures in results if figures]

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
        return json.dumps(
            {"version": FINDINGS_VERSION, **parts, "failures": self.failures}, indent=2
        )

    def tables(self) -> list[Table]:
        tables = [yardstick_table(self._measured, yardstick) for yardstick in self.against]
        tables += [
            exploitability_table(self._measured, self.against[0]),
            cross_play_table(self._measured),
        ]
        return [table for table in tables if table.rows]

    def write(self) -> None:
        from casino_agents.experiments.chart import draw_curves  # loads matplotlib

        write_atomically(self.folder / _JSON, self.to_json() + "\n")
        write_atomically(self.folder / _SUMMARY, to_csv(self.summary))
        write_atomically(self.folder / _CROSS_PLAY, to_csv(self.cross_play))
        for name, header, rows in (
            ("seeds.csv", "condition,seed,against,steps", self.by_seed),
            ("differences.csv", "condition,baseline,against,seeds", self.differences),
        ):
            replace_our_own(self.folder / name, to_csv(rows) or f"{header}\n", header)
        if self.runs:
            replace_our_own(self.folder / TABLES_FILE, self.to_latex())
        are_timed = all(run.settings.steps is None for own in self.runs.values() for run in own)
        axis = "seconds" if are_timed else "steps"
        if margins := self._margin_curves(axis):
            picture = draw_curves(margins, axis, self._curves("exploitability", None))
            write_atomically(self.folder / _PICTURE, picture)

    def __repr__(self) -> str:
        return super().__repr__() or "No run has finished."

    def _repr_html_(self) -> str:
        return picture_html(self.folder / _PICTURE) + super()._repr_html_()


def check_folder(folder: Path) -> None:
    """Findings may replace earlier findings, whose JSON is written first, and nothing else."""
    for name in (_SUMMARY, _CROSS_PLAY, _PICTURE):
        if (folder / name).exists() and not (folder / _JSON).exists():
            raise CasinoError(
                f"{str(folder / name)!r} is not from an experiment; choose another folder"
            )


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
