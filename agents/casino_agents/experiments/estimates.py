"""An experiment's figures: for each seed, as means over seeds, and as differences between those."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.stats.intervals import mean_reach
from casino_agents.common.versions import Pins
from casino_agents.experiments.cross_play import CrossPlayResult
from casino_agents.players.learned import Lineup
from casino_agents.players.pinning import make_pinned
from casino_agents.training.curve import has_two_policies
from casino_agents.training.run import Run
from casino_agents.training.settings import TrainSettings
from casino_env import Rules
from casino_env.lowlevel import Array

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
