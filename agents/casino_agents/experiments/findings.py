"""An experiment's findings: its figures for each seed, their means over seeds, and their reports.

Every figure is first measured once for each training seed. Its interval is taken over those seeds,
so it covers the luck of training as well as the luck of the cards.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.statistics import mean_half_width
from casino_agents.common.fingerprints import note_on
from casino_agents.common.names import Pins
from casino_agents.common.storage import OutputFolder
from casino_agents.common.tables import TABLES_FILE, Row, Table, Tabular, to_csv
from casino_agents.config import RunSettings
from casino_agents.experiments.runs import (
    CROSS_PLAY,
    DEFAULT_OPPONENT,
    DIFFERENCES,
    FINDINGS,
    FINDINGS_VERSION,
    PICTURE,
    SEEDS,
    SUMMARY,
    CrossPlayResult,
)
from casino_agents.networks.config import sizes_of
from casino_agents.players.learned import Lineup
from casino_agents.players.spec import AgentSpec
from casino_agents.training.curve import has_two_policies, policy_note
from casino_agents.training.run import Run, picture_html
from casino_env import Rules
from casino_env.arrays import Float64Array

_INTERVALS_NOTE = "Means over seeds, with 95% intervals."

Figures = dict[str, dict[int, float]]
"""For each figure, such as `win_rate`, `margin` or `exploitability`, its value by seed."""


class Estimate(NamedTuple):
    """A figure's mean over seeds, with its uncertainty."""

    mean: float
    half_width: float | None
    """The half-width of Student's 95% interval, or None if no two seeds differ."""

    def format(self, spec: str, scale: float = 1) -> str:
        """Return text such as "+4.05 ±0.08", with both numbers multiplied by `scale`."""
        text = f"{scale * self.mean:{spec}}"
        if self.half_width is not None:
            text += f" ±{scale * self.half_width:{spec.lstrip('+')}}"
        return text


Curve = list[tuple[float, Estimate]]
"""A learning curve: the steps or seconds of each point, and the estimate there."""


def over_seeds(values: Sequence[float]) -> Estimate:
    """Return the estimate of a figure, from its value on each seed."""
    if len(set(values)) == 1:  # such as 100% on every seed, which doesn't prove 100% ±0
        return Estimate(values[0], None)
    return Estimate(fmean(values), mean_half_width(values))


class Findings(Tabular):
    """The result of `experiment`, which prints as a summary and a cross-play matrix.

    `summary`, `by_seed`, `differences` and `cross_play` are the rows of its CSV files. In them, a
    mean `x` over seeds comes with `x_half_width`, the half-width of its 95% interval.

    Args:
        folder: The experiment's folder.
        runs: The finished runs of each condition. A condition that has none is left out.
        results: How each run's network did against the other networks and the evaluation opponents.
        failures: The cause of each failed run, by its folder.
        against: The names of the evaluation opponents.
        baseline: The condition from which `differences` are taken, if any.
        file: The path of the experiment file.
    """

    def __init__(
        self,
        folder: Path,
        runs: Mapping[str, Sequence[Run]],
        results: Sequence[CrossPlayResult],
        failures: Mapping[str, str],
        against: Sequence[str] = (DEFAULT_OPPONENT,),
        baseline: str | None = None,
        file: str | None = None,
    ) -> None:
        self.folder = folder
        self.runs = {condition: list(own) for condition, own in runs.items() if own}
        self.failures = dict(failures)
        self.against = tuple(against)
        self.baseline = baseline
        self.file = file
        # The runs of one condition differ only in their seeds.
        self._settings = {condition: own[0].settings for condition, own in self.runs.items()}
        self._lineup_of = cache(_lineup_of)
        # By (condition, other condition, None), or by (condition, None, evaluation opponent).
        self._played: dict[tuple[str, str | None, str | None], Figures] = {}
        for result in results:
            key = result.a, result.b, None if result.b else result.opponent
            figures = self._played.setdefault(key, {"win_rate": {}, "margin": {}})
            figures["win_rate"][result.seed] = result.win_rate
            figures["margin"][result.seed] = result.margin

    @property
    def summary(self) -> list[dict[str, Any]]:
        """A row for each evaluation opponent and condition: cost, result and any exploitability."""
        return _with_the_same_keys(
            [
                {"condition": name, "seeds": len(self.runs[name])}
                | self._mean_costs(name)
                | _columns(_estimates(figures))
                | {"against": opponent}
                | self._context(name, opponent)
                for opponent in self.against
                for name, figures in self._figures_against(opponent).items()
            ]
        )

    @property
    def by_seed(self) -> list[dict[str, Any]]:
        """The figures behind `summary`, with a row for each seed."""
        return _with_the_same_keys(
            [
                {"condition": name, "seed": seed, "against": opponent}
                | {key: values[seed] for key, values in (self._costs(name) | figures).items()}
                | self._context(name, opponent)
                for opponent in self.against
                for name, figures in self._figures_against(opponent).items()
                for seed in figures.get("margin", ())
            ]
        )

    @property
    def differences(self) -> list[dict[str, Any]]:
        """Rows like those of `summary`, less the baseline's figures, paired by seed."""
        return _with_the_same_keys(
            [
                {"condition": name, "baseline": self.baseline, "against": opponent}
                | {"seeds": len(figures["margin"])}
                | _columns(_estimates(figures))
                | self._context(name, opponent)
                for opponent in self.against
                for name, figures in self._differences_against(opponent).items()
            ]
        )

    @property
    def cross_play(self) -> list[dict[str, Any]]:
        """A row for each ordered pair of conditions that met, with the result of the first."""
        return [
            {"a": a, "b": b}
            | _columns(_estimates(figures))
            | self._game_columns(a)
            | {"a_policy": self._settings[a].evaluated_policy}
            | {"b_policy": self._settings[b].evaluated_policy}
            | {"changes": "; ".join(self.changes)}
            for a in self.runs
            for b in self.runs
            if (figures := self._figures_between(a, b))
        ]

    @cached_property
    def changes(self) -> list[str]:
        """The changes of code or weights across which the runs are combined, as sentences."""
        runs = (run for own in self.runs.values() for run in own)
        return list(dict.fromkeys(change for run in runs for change in run.changes))

    def to_json(self) -> str:
        """Return all the findings as JSON.

        Returns:
            The text of `findings.json`: all the rows, the learning curves and the failures.
        """
        curves = {name: self._curve_rows(own) for name, own in self._margin_curves("steps").items()}
        findings = {
            "version": FINDINGS_VERSION,
            "summary": self.summary,
            "by_seed": self.by_seed,
            "differences": self.differences,
            "cross_play": self.cross_play,
            "curves": next(iter(curves.values()), {name: [] for name in self.runs}),
            "curves_against": curves,
            "failures": self.failures,
            "changes": self.changes,
            "file": self.file,
        }
        return json.dumps(findings, indent=2)

    def tables(self) -> list[Table]:
        """Return the findings as tables.

        Returns:
            A table for each evaluation opponent, then any of exploitability and of cross-play.
        """
        tables = [self._opponent_table(opponent) for opponent in self.against]
        tables += [self._exploitability_table(), self._cross_play_table()]
        return [table for table in tables if table.rows]

    def write(self, output: OutputFolder) -> None:
        """Write the JSON, the CSV files, the LaTeX tables and the picture of the learning curves.

        Args:
            output: The experiment's folder.
        """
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
            picture = draw_curves(margins, axis, self._curves("exploitability"), self._caption())
            output.write(PICTURE, picture)

    def __repr__(self) -> str:
        return super().__repr__() or "No run has finished."

    def _repr_html_(self) -> str:
        return picture_html(self.folder / PICTURE) + super()._repr_html_()

    # The figures of each seed.

    @cached_property
    def _summaries(self) -> dict[str, dict[int, dict[str, Any]]]:
        """Each run's summary, by condition and seed."""
        return {
            name: {run.settings.seed: run.summary for run in own} for name, own in self.runs.items()
        }

    def _costs(self, condition: str) -> Figures:
        summaries = self._summaries[condition].items()
        return {key: {seed: one[key] for seed, one in summaries} for key in ("steps", "seconds")}

    def _mean_costs(self, condition: str) -> dict[str, float]:
        return {key: fmean(values.values()) for key, values in self._costs(condition).items()}

    def _figures_between(self, a: str, b: str) -> Figures:
        return self._played.get((a, b, None), {})

    def _figures_against(self, opponent: str) -> dict[str, Figures]:
        """Return each condition's figures, with its final exploitability if every run has one."""
        by_condition = {}
        for name in self.runs:
            figures = dict(self._played.get((name, None, opponent), {}))
            if curves := self._seed_curves(name, "exploitability", None, "steps"):
                figures["exploitability"] = {seed: curves[seed][-1, 1].item() for seed in curves}
            by_condition[name] = figures
        return by_condition

    def _differences_against(self, opponent: str) -> dict[str, Figures]:
        """Return each other condition's figures less the baseline's, on the seeds that both have.

        Pairing by seed removes noise, since runs of one seed are evaluated on the same shuffles.
        """
        by_condition = self._figures_against(opponent)
        baseline = by_condition.pop(self.baseline or "", {})
        differences = {}
        for name, figures in by_condition.items():
            paired = {
                key: {
                    seed: own[seed] - baseline[key][seed] for seed in own if seed in baseline[key]
                }
                for key, own in figures.items()
                if key in baseline
            }
            if paired.get("margin"):
                differences[name] = paired
        return differences

    # The learning curves.

    def _seed_curves(
        self, condition: str, key: str, opponent: str | None, axis: str
    ) -> dict[int, Float64Array]:
        """Return each seed's learning curve, or nothing unless every seed has one.

        Args:
            condition: The condition whose runs are read.
            key: The figure, such as "margin".
            opponent: The evaluation opponent, or None for the points against any.
            axis: "steps" or "seconds".

        Returns:
            By seed, an array [points, 2] of `axis` and `key`.
        """
        curves = {}
        for seed, summary in self._summaries[condition].items():
            by_steps = {
                point["steps"]: (point[axis], point[key])
                for point in summary["curve"]
                if key in point and opponent in (None, point["opponent"])
            }
            if not by_steps:
                return {}
            curves[seed] = np.array(list(by_steps.values()))
        return curves

    def _curves(
        self, key: str, opponent: str | None = None, axis: str = "steps"
    ) -> dict[str, Curve]:
        """Return each condition's mean curve, interpolated at the points of its shortest run."""
        means = {}
        for name in self.runs:
            if curves := self._seed_curves(name, key, opponent, axis).values():
                shortest = min(curves, key=lambda curve: curve[-1, 0])
                means[name] = [
                    (x, over_seeds([float(np.interp(x, *curve.T)) for curve in curves]))
                    for x in shortest[:, 0].tolist()
                ]
        return means

    def _margin_curves(self, axis: str) -> dict[str, dict[str, Curve]]:
        """Return the curves of the margin, by evaluation opponent and condition.

        The runs may have been trained before the experiment had its present opponents. If they met
        none of those, the curves are against the default opponent, or else against their own.
        """
        their_own = (name for settings in self._settings.values() for name in settings.against)
        for opponents in self.against, [DEFAULT_OPPONENT], dict.fromkeys(their_own):
            found = {name: self._curves("margin", name, axis) for name in opponents}
            if any(found.values()):
                return {name: curves for name, curves in found.items() if curves}
        return {}

    def _curve_rows(self, margins: Mapping[str, Curve]) -> dict[str, list[dict[str, Any]]]:
        """Return each condition's curve as rows, with the exploitability where it was measured."""
        exploitabilities = self._curves("exploitability")
        rows: dict[str, list[dict[str, Any]]] = {name: [] for name in self.runs}
        for name, curve in margins.items():
            exploitability_at = dict(exploitabilities.get(name, ()))
            for steps, margin in curve:
                estimates = {"margin": margin}
                if steps in exploitability_at:
                    estimates["exploitability"] = exploitability_at[steps]
                rows[name].append({"steps": steps} | _columns(estimates))
        return rows

    # What the rows and the tables say of the games and the policies.

    def _lineup(self, condition: str, opponent: str) -> Lineup:
        settings = self._settings[condition]
        return self._lineup_of(opponent, settings.pins, settings.game_rules(), settings.players)

    def _game_columns(self, condition: str) -> dict[str, Any]:
        settings = self._settings[condition]
        return {"rules": str(settings.game_rules()), "players": settings.players}

    def _context(self, condition: str, opponent: str) -> dict[str, Any]:
        """Return the columns that name the game, the policies and any changes behind a row."""
        settings = self._settings[condition]
        columns = self._game_columns(condition) | {"policy": settings.evaluated_policy}
        if has_two_policies(settings):
            columns["exploitability_policy"] = settings.exploited_policy
        for key, value in self._lineup(condition, opponent).of_one().items():
            columns[f"against_{key}"] = value
        return columns | {"changes": "; ".join(self.changes)}

    def _caption(self) -> str:
        """Return the sentences that name the conditions' games and policies, and any changes.

        They name the networks too where those differ, as they may by a default or by `start_from`.
        """
        games: dict[str, list[str]] = {}  # for each sentence, the conditions that it is true of
        policies: dict[str, list[str]] = {}
        networks: dict[str, list[str]] = {}
        for name, settings in self._settings.items():
            game = f"The game is {settings.game_rules()}, {settings.players} players."
            games.setdefault(game, []).append(name)
            policies.setdefault(policy_note(settings), []).append(name)
            networks.setdefault(_network_note(settings), []).append(name)
        sentences = [
            sentence if len(group) == 1 else f"Under {', '.join(names)}: {sentence}"
            for group in (games, policies, networks if len(networks) > 1 else {})
            for sentence, names in group.items()
        ]
        return " ".join([*sentences, note_on(self.changes)]).strip()

    # The tables.

    def _note(self, has_differences: bool) -> str:
        if has_differences:
            return f"{_INTERVALS_NOTE} Differences are from {self.baseline}, paired by seed."
        return _INTERVALS_NOTE

    def _opponent_table(self, opponent: str) -> Table:
        differences = self._differences_against(opponent)
        header = ["", "seeds", "steps", "seconds", "% won", "margin"]
        if differences:
            header += ["difference in % won", "in margin"]
        rows: list[Row] = []
        for name, figures in self._figures_against(opponent).items():
            costs = (f"{cost:,.0f}" for cost in self._mean_costs(name).values())
            row = [name, str(len(self.runs[name])), *costs, *_result_cells(figures, ".1f")]
            if differences:
                row += _result_cells(differences.get(name, {}), "+z.1f")
            rows.append(row)
        about_opponent = dict.fromkeys(self._lineup(name, opponent).note() for name in self.runs)
        table = Table(f"Against {opponent}", header, rows, self._note(bool(differences)))
        return table.with_note(self._caption(), *about_opponent)

    def _exploitability_table(self) -> Table:
        any_opponent = self.against[0]  # exploitability doesn't depend on it
        estimates = _exploitabilities(self._figures_against(any_opponent))
        differences = _exploitabilities(self._differences_against(any_opponent))
        header = ["", "points a round"]
        rows = {name: [name, estimate.format("z.4f")] for name, estimate in estimates.items()}
        if differences:
            header.append("difference")
            for name, row in rows.items():
                row.append(differences[name].format("+z.4f") if name in differences else "")
        table = Table("Exploitability", header, list(rows.values()), "At the end of training.")
        return table.with_note(self._note(bool(differences)), self._caption())

    def _cross_play_table(self) -> Table:
        names = self.runs
        rows: list[Row] = [
            [a, *(_result_cells(self._figures_between(a, b), ".1f") for b in names)] for a in names
        ]
        any_met = any(self._figures_between(a, b) for a in names for b in names)
        note = "The row's % of matches won, and margin a round, against the column."
        table = Table("Cross-play", ["", *names], rows if any_met else [], note)
        return table.with_note(_INTERVALS_NOTE, self._caption())


def _network_note(settings: RunSettings) -> str:
    sizes = (f", {size} {getattr(settings, size)}" for size in sizes_of(settings.network))
    return f"The network is {settings.network}{''.join(sizes)}."


def _lineup_of(opponent: str, pins: Pins, rules: Rules, players: int) -> Lineup:
    return Lineup.of({opponent: AgentSpec.parse(opponent, pins).build(seed=0)}, rules, players)


def _estimates(figures: Figures) -> dict[str, Estimate]:
    return {key: over_seeds(list(by_seed.values())) for key, by_seed in figures.items() if by_seed}


def _exploitabilities(by_condition: Mapping[str, Figures]) -> dict[str, Estimate]:
    """Return the mean exploitability of each condition that has one."""
    return {
        name: _estimates(figures)["exploitability"]
        for name, figures in by_condition.items()
        if figures.get("exploitability")
    }


def _columns(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return two columns for each estimate: its mean and its half-width."""
    columns: dict[str, Any] = {}
    for key, estimate in estimates.items():
        columns[key] = estimate.mean
        columns[f"{key}_half_width"] = estimate.half_width
    return columns


def _result_cells(figures: Figures, percent_format: str) -> tuple[str, str]:
    """Return the text of the win rate and of the margin, which is blank if there are none."""
    estimates = _estimates(figures)
    if not estimates:
        return "", ""
    return estimates["win_rate"].format(percent_format, 100), estimates["margin"].format("+z.2f")


def _with_the_same_keys(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each row the keys of the longest one, with None for those that it lacks."""
    blank = dict.fromkeys(max(rows, key=len, default=()))
    return [blank | row for row in rows]
