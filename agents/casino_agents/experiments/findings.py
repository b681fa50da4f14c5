"""What an experiment found: its estimates, tables and files."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.statistics import mean_reach
from casino_agents.common.fingerprints import note_on
from casino_agents.common.storage import OutputFolder
from casino_agents.common.tables import TABLES_FILE, Row, Table, Tabular, to_csv
from casino_agents.common.versions import Pins
from casino_agents.experiments.runs import (
    CROSS_PLAY,
    DIFFERENCES,
    FINDINGS,
    FINDINGS_VERSION,
    PICTURE,
    SEEDS,
    SUMMARY,
    USUAL_YARDSTICK,
    CrossPlayResult,
)
from casino_agents.players.learned import Lineup
from casino_agents.players.pinning import make_pinned
from casino_agents.training.config import TrainSettings
from casino_agents.training.curve import has_two_policies, policy_note
from casino_agents.training.run import Run, picture_html
from casino_env import Rules
from casino_env.arrays import Array

# An experiment's figures: for each seed, as means over seeds, and as differences between those.


BySeed = dict[int, float]
Figures = dict[str, BySeed]
"""`win_rate`, `margin` and any `exploitability`."""


class Estimate(NamedTuple):
    mean: float
    reach: float | None
    """Half the width of Student's 95% interval, or None if no two seeds differ."""

    def show(self, form: str, scale: float = 1) -> str:
        reach = "" if self.reach is None else f" ±{scale * self.reach:{form.lstrip('+')}}"
        return f"{scale * self.mean:{form}}{reach}"


Curve = list[tuple[float, Estimate]]
"""By steps or seconds."""


def over_seeds(values: Sequence[float]) -> Estimate:
    if len(set(values)) == 1:  # such as 100% on every seed, which doesn't prove 100% ±0
        return Estimate(values[0], None)
    return Estimate(fmean(values), mean_reach(values))


def means_of(figures: Figures) -> dict[str, Estimate]:
    return {key: over_seeds(list(by_seed.values())) for key, by_seed in figures.items() if by_seed}


def _paired(figures: Figures, baseline: Figures) -> Figures:
    """The differences, seed by seed. Runs of one seed are evaluated on the same shuffles."""
    return {
        key: {seed: own[seed] - baseline[key][seed] for seed in own if seed in baseline[key]}
        for key, own in figures.items()
        if key in baseline
    }


def _game_columns(settings: TrainSettings) -> dict[str, Any]:
    return {"rules": str(settings.game_rules()), "players": settings.players}


def _lineup_of(yardstick: str, pins: Pins, rules: Rules, players: int) -> Lineup:
    return Lineup.of({yardstick: make_pinned(yardstick, pins)}, rules, players)


class Measurements:
    """What was measured of the finished runs of each condition."""

    def __init__(
        self,
        runs: Mapping[str, Sequence[Run]],
        results: Sequence[CrossPlayResult],
        baseline: str | None,
    ) -> None:
        self.runs, self.baseline, self._lineup = runs, baseline, cache(_lineup_of)
        self._results: dict[tuple[str, str | None, str | None], Figures] = {}
        for one in results:
            key = one.a, one.b, None if one.b else one.yardstick
            figures = self._results.setdefault(key, {"win_rate": {}, "margin": {}})
            figures["win_rate"][one.seed], figures["margin"][one.seed] = one.win_rate, one.margin

    @cached_property
    def _summaries(self) -> dict[str, dict[int, dict[str, Any]]]:
        runs = self.runs
        return {name: {run.settings.seed: run.summary for run in runs[name]} for name in runs}

    def settings(self, condition: str) -> TrainSettings:
        """Return the settings that a condition's runs share, apart from their seeds."""
        return self.runs[condition][0].settings

    @cached_property
    def changes(self) -> list[str]:
        """The changes of code or weights that any of the runs records."""
        runs = (run for own in self.runs.values() for run in own)
        return list(dict.fromkeys(change for run in runs for change in run.changes))

    @property
    def _changes_column(self) -> dict[str, str]:
        return {"changes": "; ".join(self.changes)}

    def about(self, condition: str, yardstick: str) -> dict[str, Any]:
        """Return the columns that name the game and the policies of a condition's figures."""
        settings, lineup = self.settings(condition), self.lineup(condition, yardstick).of_one()
        columns = _game_columns(settings) | {"policy": settings.evaluated_policy}
        if has_two_policies(settings):
            columns["exploitability_policy"] = settings.exploited_policy
        return (
            columns
            | {f"against_{key}": value for key, value in lineup.items()}
            | self._changes_column
        )

    def about_pairing(self, a: str, b: str) -> dict[str, Any]:
        """Return the columns that name the game and the policies of two conditions that met."""
        policies = {"a_policy": self.settings(a), "b_policy": self.settings(b)}
        named = {key: settings.evaluated_policy for key, settings in policies.items()}
        return _game_columns(self.settings(a)) | named | self._changes_column

    def lineup(self, condition: str, yardstick: str) -> Lineup:
        """Return what there is to say of a yardstick's network, in a condition's game."""
        settings = self.settings(condition)
        return self._lineup(yardstick, settings.pins, settings.game_rules(), settings.players)

    def costs(self, condition: str) -> Figures:
        summaries = self._summaries[condition]
        keys = "steps", "seconds"
        return {key: {seed: summaries[seed][key] for seed in summaries} for key in keys}

    def mean_costs(self, condition: str) -> dict[str, float]:
        return {key: fmean(own.values()) for key, own in self.costs(condition).items()}

    def between(self, a: str, b: str) -> Figures:
        return self._results.get((a, b, None), {})

    def against(self, yardstick: str) -> dict[str, Figures]:
        """By condition."""
        return {name: self._figures(name, yardstick) for name in self.runs}

    def differences(self, yardstick: str) -> dict[str, Figures]:
        """From the baseline, for the conditions that share a finished seed with it."""
        results = self.against(yardstick)
        baseline = results.pop(self.baseline or "", {})
        differences = {name: _paired(figures, baseline) for name, figures in results.items()}
        return {name: one for name, one in differences.items() if one.get("margin")}

    def _figures(self, condition: str, yardstick: str) -> Figures:
        """With the exploitability at the end of training, if every run measured it."""
        figures = self._results.get((condition, None, yardstick), {})
        curves = self._points(condition, "exploitability", None, "steps")
        if all(map(len, curves.values())):
            return figures | {
                "exploitability": {seed: curves[seed][-1, 1].item() for seed in curves}
            }
        return figures

    def curve(self, condition: str, key: str, yardstick: str | None, axis: str = "steps") -> Curve:
        """With every seed brought to the same steps or seconds. It is empty unless all have it."""
        curves = self._points(condition, key, yardstick, axis).values()
        if not all(map(len, curves)):
            return []
        shortest = min(curves, key=lambda curve: curve[-1, 0])
        return [
            (place, over_seeds([float(np.interp(place, *curve.T)) for curve in curves]))
            for place in shortest[:, 0].tolist()
        ]

    def _points(
        self, condition: str, key: str, yardstick: str | None, axis: str
    ) -> dict[int, Array]:
        """By seed: the rows (`axis`, `key`) of the learning curve against `yardstick`, or any."""

        def rows(curve: Sequence[Mapping[str, Any]]) -> Array:
            own = (one for one in curve if key in one and yardstick in (None, one["opponent"]))
            return np.array(list({one["steps"]: (one[axis], one[key]) for one in own}.values()))

        return {seed: rows(one["curve"]) for seed, one in self._summaries[condition].items()}


# The tables in which an experiment's findings are shown.


_NOTE = "Means over seeds, with 95% intervals."


def yardstick_table(measured: Measurements, yardstick: str) -> Table:
    rows, differences = list[Row](), measured.differences(yardstick)
    for name, figures in measured.against(yardstick).items():
        seeds = len(measured.runs[name])
        costs = (f"{cost:,.0f}" for cost in measured.mean_costs(name).values())
        own = _cells(differences.get(name, {}), "+z") if differences else ()
        rows.append([name, str(seeds), *costs, *_cells(figures), *own])
    header, note = ["", "seeds", "steps", "seconds", "% won", "margin"], _NOTE
    if differences:
        header, note = (
            [*header, "difference in % won", "in margin"],
            note + _baseline_note(measured),
        )
    of_yardstick = dict.fromkeys(measured.lineup(name, yardstick).note() for name in measured.runs)
    return Table(f"Against {yardstick}", header, rows, note).with_note(
        caption(measured), *of_yardstick
    )


def exploitability_table(measured: Measurements, yardstick: str) -> Table:
    """The figures against any yardstick have it."""
    exact = _exploitabilities(measured.against(yardstick))
    rows = {name: [name, one.show("z.4f")] for name, one in exact.items()}
    header = ["", "points a round"]
    note = f"At the end of training. {_NOTE}"
    if differences := _exploitabilities(measured.differences(yardstick)):
        header, note = [*header, "difference"], note + _baseline_note(measured)
        for name, row in rows.items():
            row.append(differences[name].show("+z.4f") if name in differences else "")
    return Table("Exploitability", header, list(rows.values()), note).with_note(caption(measured))


def cross_play_table(measured: Measurements) -> Table:
    names = measured.runs
    rows: list[Row] = [[a, *(_cells(measured.between(a, b)) for b in names)] for a in names]
    have_met = any(measured.between(a, b) for a in names for b in names)
    note = f"The row's % of matches won, and margin a round, against the column. {_NOTE}"
    return Table("Cross-play", ["", *names], rows if have_met else [], note).with_note(
        caption(measured)
    )


def caption(measured: Measurements) -> str:
    """Return the sentences that name the conditions' games and policies, and any changes."""
    games, policies = dict[str, list[str]](), dict[str, list[str]]()
    for name in measured.runs:
        settings = measured.settings(name)
        game = f"The game is {settings.game_rules()}, {settings.players} players."
        games.setdefault(game, []).append(name)
        policies.setdefault(policy_note(settings), []).append(name)
    sentences = [
        sentence if len(kind) == 1 else f"Under {', '.join(names)}: {sentence}"
        for kind in (games, policies)
        for sentence, names in kind.items()
    ]
    return " ".join([*sentences, note_on(measured.changes)]).strip()


def _exploitabilities(by_condition: dict[str, Figures]) -> dict[str, Estimate]:
    means = {name: means_of(one).get("exploitability") for name, one in by_condition.items()}
    return {name: mean for name, mean in means.items() if mean}


def _baseline_note(measured: Measurements) -> str:
    return f" Differences are from {measured.baseline}, paired by seed."


def _cells(figures: Figures, sign: str = "") -> tuple[str, str]:
    if not (means := means_of(figures)):
        return "", ""
    return means["win_rate"].show(f"{sign}.1f", 100), means["margin"].show("+z.2f")


# What an experiment found, as rows and files.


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
