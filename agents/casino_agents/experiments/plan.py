"""An experiment file: the conditions to compare, and the seeds to train each with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.common.settings import Layer, resolve_settings, types_of
from casino_agents.common.settings_files import plain_keys, read_toml
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.training.checks import checked
from casino_agents.training.declarations import declared_by
from casino_agents.training.request import QUALIFIER, with_layers, with_qualified_keys
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import (
    MAX_SEED,
    FilePath,
    int_if_whole,
    require_choice,
    require_integer,
    shown,
)

MAX_RUNS = 10_000

_KEYS = ("seeds", "matches", "settings", "variants", "grid")
# Runs are compared with each other when all are done.
_DEFAULTS = TrainSettings(final_matches=0)
_LONGEST_FOLDER_NAME = 200


@dataclass(frozen=True)
class Plan:
    conditions: dict[str, TrainSettings]
    seeds: tuple[int, ...]
    matches: int
    """For each pairing of the cross-play, and each seed."""

    def jobs(self, out: Path) -> list[TrainingJob]:
        """Seed by seed, so that an unfinished experiment has a little of everything."""
        return [
            TrainingJob(
                name, replace(settings, seed=seed), out / _folder_name(name) / f"seed-{seed}"
            )
            for seed in self.seeds
            for name, settings in self.conditions.items()
        ]


def read_plan(path: FilePath) -> Plan:
    file = read_toml(path, "experiment file")
    with file.blamed():
        return _plan(file.values, resolve_settings(_DEFAULTS, [replace(file, values={})]))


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
    for name, layers in _conditions(base, variants, grid):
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
    return Plan(conditions, tuple(seeds), matches)


def _conditions(
    base: dict[str, Any], variants: Mapping[str, Any], grid: Mapping[str, list[Any]]
) -> Iterator[tuple[str, list[Layer]]]:
    """A key that only other conditions' algorithms have is left out, and so is such an axis."""
    changes = {name: _changes(f"variants.{name}", table) for name, table in variants.items()}
    algorithms = {name: _algorithms(base | own, grid) for name, own in changes.items()}
    every = {algorithm for own in algorithms.values() for algorithm in own}
    for variant, own in changes.items():
        if both := set(map(_bare, own)) & set(map(_bare, grid)):
            raise CasinoError(f"variants.{variant} and grid both set {min(both)}; keep one of them")
        for places in product(*(range(len(values)) for values in grid.values())):
            place = dict(zip(grid, places, strict=True))
            algorithm = algorithms[variant][place.get("algorithm", 0)]
            axes = _used_by(algorithm, grid, every)
            if any(place[key] for key in grid.keys() - axes.keys()):
                continue  # it would repeat the condition with that axis's first value
            point = {key: values[place[key]] for key, values in axes.items()}
            parts = [variant, *(f"{_bare(key)}={_spelt(value)}" for key, value in point.items())]
            shared = _used_by(algorithm, base, every)
            layers = [shared, _used_by(algorithm, own, algorithms[variant]), point]
            yield " ".join(parts).strip() or "base", list(map(Layer, layers))


def _algorithms(changes: Mapping[str, Any], grid: Mapping[str, list[Any]]) -> list[str]:
    given = grid.get("algorithm", [changes.get("algorithm", _DEFAULTS.algorithm)])
    return [resolve_settings(_DEFAULTS, [Layer({"algorithm": one})]).algorithm for one in given]


def _used_by(algorithm: str, changes: Mapping[str, Any], others: Iterable[str]) -> dict[str, Any]:
    """`changes`, less the settings that it lacks and one of the `others` has."""
    unused = {name for one in others for name in declared_by(one)} - declared_by(algorithm).keys()
    own = types_of(TrainSettings)
    return {
        key: changes[key]
        for key in changes
        if key in own or key.removeprefix(QUALIFIER) not in unused
    }


def _bare(key: str) -> str:
    """Without the qualifier, unless that tells it from a setting of the run's own."""
    name = key.removeprefix(QUALIFIER)
    return key if name in types_of(TrainSettings) else name


def _table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise CasinoError(f"{name} must be a table, begun by a line [{name}], not {shown(table)}")
    return table


def _changes(name: str, table: Any) -> dict[str, Any]:
    changes = with_qualified_keys(plain_keys(_table(name, table)))
    if "pinned_agents" in changes:
        raise CasinoError(f"{name} can't set pinned_agents; name a version, such as champion-v1")
    if "seed" in changes:
        raise CasinoError(f"{name} can't set seed; list the seeds at the top, as seeds = [0, 1, 2]")
    return changes


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_spelt, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _folder_name(condition: str) -> str:
    """Safe on any system, and as part of an agent's name."""
    plain = re.sub(r"[^\w.+-]+", "_", condition.lower()).strip("._")
    return plain.encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore") or "condition"
