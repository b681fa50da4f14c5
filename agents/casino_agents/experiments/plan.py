"""An experiment file: the conditions to compare, and the seeds to train each with."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.common.settings import resolve_settings, typed_values
from casino_agents.common.settings_files import plain_keys, read_toml
from casino_agents.common.versions import FIRST_DEFAULTS, Pins, newest_pins
from casino_agents.experiments.conditions import conditions_of
from casino_agents.experiments.cross_play import USUAL_YARDSTICK
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.training.checks import check_yardsticks, checked
from casino_agents.training.request import with_layers, with_qualified_keys
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import (
    MAX_SEED,
    FilePath,
    int_if_whole,
    require_choice,
    require_integer,
    shown,
    unknown,
)

MAX_RUNS = 10_000

_KEYS = ("seeds", "matches", "against", "baseline", "settings", "variants", "grid")
# Runs are compared with each other when all are done.
_DEFAULTS = TrainSettings(final_matches=0)
_COMPARING = {"against": tuple[str, ...], "baseline": str | None}
_LONGEST_FOLDER_NAME = 200


@dataclass(frozen=True)
class Plan:
    conditions: dict[str, TrainSettings]
    seeds: tuple[int, ...]
    matches: int
    """For each pairing of the cross-play, and each seed."""
    against: tuple[str, ...]
    """The yardsticks."""
    baseline: str | None
    """The condition that the others are compared with."""

    def jobs(self, out: Path) -> list[TrainingJob]:
        """Seed by seed, so that an unfinished experiment has a little of everything."""
        return [
            TrainingJob(
                name, replace(settings, seed=seed), out / _folder_name(name) / f"seed-{seed}"
            )
            for seed in self.seeds
            for name, settings in self.conditions.items()
        ]


def read_plan(path: FilePath, pins: Pins | None = None) -> Plan:
    """Read an experiment file, under the `pins` of the runs that its folder has already, if any.

    So a seed or a condition that is added later has the same agents and defaults as the first did.
    """
    file = read_toml(path, "experiment file")
    with file.blamed():
        defaults = resolve_settings(_DEFAULTS, [replace(file, values={})])
        pins = pins or defaults.pins._replace(agents=defaults.pinned_agents or newest_pins())
        older = FIRST_DEFAULTS if pins.has_first_defaults else {}
        return _plan(file.values, replace(defaults, **older | pins.as_dict()))


def _plan(contents: Mapping[str, Any], defaults: TrainSettings) -> Plan:
    for key in contents:
        require_choice("key", key, _KEYS)
    seeds = contents.get("seeds", [0, 1, 2])
    if not isinstance(seeds, list) or not seeds:
        raise CasinoError(f"seeds must be a list, such as [0, 1, 2], not {shown(seeds)}")
    seeds = [require_integer("a seed", int_if_whole(seed), 0, MAX_SEED) for seed in seeds]
    if len(set(seeds)) < len(seeds):
        raise CasinoError(f"seeds must differ, and {seeds} don't")
    base = _changes("settings", contents.get("settings", {}))
    variants = _table("variants", contents.get("variants", {})) or {"": {}}
    grid = _changes("grid", contents.get("grid", {}))
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise CasinoError(
                f"grid.{key} must be a list of the values to try, not {shown(values)}"
            )
    if (runs := len(seeds) * len(variants) * prod(map(len, grid.values()))) > MAX_RUNS:
        raise CasinoError(f"that makes {runs:,} runs, and the limit is {MAX_RUNS:,}")
    conditions: dict[str, TrainSettings] = {}
    folders: set[str] = set()
    changes = {name: _changes(f"variants.{name}", table) for name, table in variants.items()}
    for name, layers in conditions_of(base, changes, grid, defaults.pins.has_first_defaults):
        if _folder_name(name) in folders:
            raise CasinoError(f"{name!r} is given twice, or is too like another condition's name")
        folders.add(_folder_name(name))
        try:
            conditions[name] = checked(with_layers(defaults, layers))
        except CasinoError as error:
            raise CasinoError(f"under {name!r}: {error}") from None
    matches = require_integer(
        "matches", int_if_whole(contents.get("matches", 1000)), 1, MAX_MATCHES
    )
    comparing = {"against": USUAL_YARDSTICK, "baseline": None} | {
        key: contents[key] for key in _COMPARING if key in contents
    }
    against, baseline = typed_values(comparing, _COMPARING).values()
    check_yardsticks(against)
    return Plan(conditions, tuple(seeds), matches, against, _condition_named(baseline, conditions))


def _condition_named(name: str | None, conditions: Collection[str]) -> str | None:
    if name is None or name in conditions:
        return name
    alike = [one for one in conditions if one.lower().split() == name.lower().split()]
    if not alike:
        raise unknown("baseline", name, conditions)
    return alike[0]


def _table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise CasinoError(f"{name} must be a table, begun by a line [{name}], not {shown(table)}")
    return table


def _changes(name: str, table: Any) -> dict[str, Any]:
    changes = with_qualified_keys(plain_keys(_table(name, table)))
    if "pinned_agents" in changes:
        raise CasinoError(f"{name} can't set pinned_agents; name a version, such as champion-v1")
    if "pinned_defaults" in changes:
        raise CasinoError(f"{name} can't set pinned_defaults; give the settings themselves")
    if "seed" in changes:
        raise CasinoError(f"{name} can't set seed; list the seeds at the top, as seeds = [0, 1, 2]")
    return changes


def _folder_name(condition: str) -> str:
    """Safe on any system, and as part of an agent's name."""
    plain = re.sub(r"[^\w.+-]+", "_", condition.lower()).strip("._")
    return plain.encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore") or "condition"
