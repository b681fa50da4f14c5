"""An experiment file: the conditions to compare, and the seeds to train each with."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.ppo.checks import checked
from casino_agents.ppo.settings import TrainSettings
from casino_agents.settings_file import plain_keys, read_toml, with_changes
from casino_env.errors import CasinoError, int_if_whole, require_choice, require_integer, shown
from casino_env.files import FilePath
from casino_env.rules.rng import MAX_SEED

MAX_RUNS = 10_000

_KEYS = ("seeds", "matches", "settings", "variants", "grid")
# Runs are compared with each other when all are done.
_DEFAULTS = TrainSettings(final_matches=0)
_LONGEST_FOLDER_NAME = 200


class Job(NamedTuple):
    condition: str
    settings: TrainSettings
    folder: Path


@dataclass(frozen=True)
class Plan:
    conditions: dict[str, TrainSettings]
    seeds: tuple[int, ...]
    matches: int
    """For each pairing of the cross-play, and each seed."""

    def jobs(self, out: Path) -> list[Job]:
        """Seed by seed, so that an unfinished experiment has a little of everything."""
        return [
            Job(name, replace(settings, seed=seed), out / _folder_name(name) / f"seed-{seed}")
            for seed in self.seeds
            for name, settings in self.conditions.items()
        ]


def read_plan(path: FilePath) -> Plan:
    file = read_toml(path, "experiment file")
    try:
        return _plan(file.values, with_changes(_DEFAULTS, file.implied(_DEFAULTS)))
    except CasinoError as error:
        raise CasinoError(f"in {file.name}: {error}") from None


def _plan(contents: Mapping[str, Any], defaults: TrainSettings) -> Plan:
    for key in contents:
        require_choice("key", key, _KEYS)
    seeds = contents.get("seeds", [0, 1, 2])
    if not isinstance(seeds, list) or not seeds:
        raise CasinoError(f"seeds must be a list, such as [0, 1, 2], not {shown(seeds)}")
    seeds = [require_integer("a seed", int_if_whole(seed), 0, MAX_SEED) for seed in seeds]
    if len(set(seeds)) < len(seeds):
        raise CasinoError(f"seeds must differ, and {seeds} don't")
    base = with_changes(defaults, _changes("settings", contents.get("settings", {})))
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
    for name, changes in _conditions(variants, grid):
        if _folder_name(name) in folders:
            raise CasinoError(f"{name!r} is given twice, or is too like another condition's name")
        folders.add(_folder_name(name))
        try:
            conditions[name] = checked(with_changes(base, changes))
        except CasinoError as error:
            raise CasinoError(f"under {name!r}: {error}") from None
    matches = require_integer(
        "matches", int_if_whole(contents.get("matches", 1000)), 1, MAX_MATCHES
    )
    return Plan(conditions, tuple(seeds), matches)


def _conditions(
    variants: Mapping[str, Any], grid: Mapping[str, list[Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for variant, table in variants.items():
        changes = _changes(f"variants.{variant}", table)
        if both := changes.keys() & grid.keys():
            raise CasinoError(f"variants.{variant} and grid both set {min(both)}; keep one of them")
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            parts = [variant, *(f"{key}={_spelt(value)}" for key, value in point.items())]
            name = " ".join(parts).strip() or "base"
            yield name, changes | point


def _table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise CasinoError(f"{name} must be a table, begun by a line [{name}], not {shown(table)}")
    return table


def _changes(name: str, table: Any) -> dict[str, Any]:
    changes = plain_keys(_table(name, table))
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
