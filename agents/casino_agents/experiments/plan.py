"""An experiment file: the conditions to compare, and the seeds to train each with."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from casino_agents.arena.entrants import MAX_MATCHES
from casino_agents.common.settings import (
    Layer,
    plain_keys,
    read_toml,
    resolve_settings,
    typed_values,
    types_of,
)
from casino_agents.common.versions import FIRST_DEFAULTS, Pins, newest_pins
from casino_agents.experiments.runs import USUAL_YARDSTICK, TrainingJob
from casino_agents.training.config import (
    CONDITIONAL,
    DEFAULT_ALGORITHM,
    TrainSettings,
    check_yardsticks,
    checked,
    declared_by,
)
from casino_agents.training.flat_config import (
    QUALIFIER,
    unused_under,
    with_layers,
    with_qualified_keys,
)
from casino_env import CasinoError
from casino_env.errors import int_if_whole, require_choice, require_integer, shown, unknown
from casino_env.files import FilePath
from casino_env.rules.rng import MAX_SEED

# An experiment's conditions: each variant at each point of the grid.


def conditions_of(
    base: dict[str, Any],
    variants: Mapping[str, dict[str, Any]],
    grid: Mapping[str, list[Any]],
    is_old_folder: bool = False,
) -> Iterator[tuple[str, list[Layer]]]:
    """Yield each condition's name and layers, without the keys and axes that only others use.

    An earlier release made conditions also of the settings that had no effect. In its folders those
    conditions keep their names and their runs, and such settings are passed over.
    """
    points = list(_points(base, variants, grid))
    if is_old_folder:
        for variant, _, layers in points:
            unused = CONDITIONAL - _conditional_in_use(layers)
            kept = [Layer(_without(unused, layer.values)) for layer in layers]
            yield _name(variant, layers[-1].values), kept
        return
    used: dict[str, set[str]] = {variant: set() for variant in variants}
    for variant, _, layers in points:
        used[variant] |= _conditional_in_use(layers)
    used_by_any = set().union(*used.values())
    for variant, place, layers in points:
        left_out = used_by_any - _conditional_in_use(layers)
        if any(place.get(key) for key in left_out):
            continue  # it would repeat the condition with that axis's first value
        shared, own, point = (
            _without(without, layer.values)
            for layer, without in zip(
                layers, (left_out, left_out & used[variant], left_out), strict=True
            )
        )
        yield _name(variant, point), list(map(Layer, (shared, own, point)))


def _name(variant: str, point: Mapping[str, Any]) -> str:
    parts = [variant, *(f"{_bare(key)}={_spelt(value)}" for key, value in point.items())]
    return " ".join(parts).strip() or "base"


def _without(keys: Container[str], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _conditional_in_use(layers: list[Layer]) -> frozenset[str]:
    """Return those settings that not every run uses, and a run with these layers does."""
    with suppress(CasinoError):  # the plan reports it, with the condition's name
        return CONDITIONAL.difference(unused_under(layers))
    return CONDITIONAL


def _points(
    base: dict[str, Any], variants: Mapping[str, dict[str, Any]], grid: Mapping[str, list[Any]]
) -> Iterator[tuple[str, dict[str, int], list[Layer]]]:
    """Yield each variant, place in the grid and layers, without other algorithms' keys."""
    algorithms = {name: _algorithms(base | own, grid) for name, own in variants.items()}
    every = {algorithm for own in algorithms.values() for algorithm in own}
    for variant, own in variants.items():
        if both := set(map(_bare, own)) & set(map(_bare, grid)):
            raise CasinoError(f"variants.{variant} and grid both set {min(both)}; keep one of them")
        for places in product(*(range(len(values)) for values in grid.values())):
            place = dict(zip(grid, places, strict=True))
            algorithm = algorithms[variant][place.get("algorithm", 0)]
            axes = _used_by(algorithm, grid, every)
            if any(place[key] for key in grid.keys() - axes.keys()):
                continue  # it would repeat the condition with that axis's first value
            point = {key: values[place[key]] for key, values in axes.items()}
            shared = _used_by(algorithm, base, every)
            layers = [shared, _used_by(algorithm, own, algorithms[variant]), point]
            yield variant, place, list(map(Layer, layers))


def _algorithms(changes: Mapping[str, Any], grid: Mapping[str, list[Any]]) -> list[str]:
    given = grid.get("algorithm", [changes.get("algorithm", DEFAULT_ALGORITHM)])
    return [
        resolve_settings(TrainSettings(), [Layer({"algorithm": one})]).algorithm for one in given
    ]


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


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_spelt, value))
    if value == {}:
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


# An experiment file: the conditions to compare, and the seeds to train each with.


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
