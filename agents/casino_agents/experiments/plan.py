"""An experiment file: the conditions to compare, and the seeds to train each with.

A condition is a variant at one point of the grid. Its settings are three layers: the file's shared
`settings`, the variant's, and the point's. It leaves out the keys that only other conditions use.
"""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.arena.entrants import MAX_MATCHES
from casino_agents.common.names import FIRST_DEFAULTS, Pins, newest_pins
from casino_agents.common.settings import Layer, plain_keys, read_toml, typed, with_defaults
from casino_agents.config import RunSettings
from casino_agents.experiments.runs import DEFAULT_OPPONENT, TrainingJob
from casino_agents.migrations import (
    LAST_OLD_SETTINGS,
    migrate_agent_names,
    migrate_settings,
    migrate_start_from,
)
from casino_agents.training.algorithm_loading import belief_agent, declared_by
from casino_agents.training.flat_config import (
    CONDITIONAL,
    QUALIFIER,
    RUN_SETTINGS,
    check_evaluation_opponents,
    checked_settings,
    resolve,
    stored_settings,
    unused_under,
    with_qualified_keys,
)
from casino_agents.training.run import settings_of
from casino_agents.training.start import with_starting_network
from casino_env import CasinoError
from casino_env.errors import int_if_whole, require_choice, require_integer, shown, unknown
from casino_env.files import FilePath
from casino_env.rules.rng import MAX_SEED

MAX_RUNS = 10_000

_KEYS = ("seeds", "matches", "against", "baseline", "settings", "variants", "grid")
_NOT_FOR_A_CONDITION = {
    "pinned_agents": "name a version, such as champion-v1",
    "pinned_defaults": "give the settings themselves",
    "seed": "list the seeds at the top, as seeds = [0, 1, 2]",
}
_LONGEST_FOLDER_NAME = 200

Values = Mapping[str, Any]
Grid = Mapping[str, list[Any]]


@dataclass(frozen=True)
class Plan:
    """What an experiment file asks for."""

    conditions: dict[str, RunSettings]
    """The checked settings of each condition, by its name."""
    seeds: tuple[int, ...]
    matches: int
    """For each pairing of the cross-play, and each seed."""
    against: tuple[str, ...]
    """The evaluation opponents."""
    baseline: str | None
    """The condition that the others are compared with."""

    def jobs(self, out: Path) -> list[TrainingJob]:
        """Return the runs seed by seed, so that an unfinished experiment has a little of each."""
        return [
            TrainingJob(
                name, settings.replace(seed=seed), out / _folder_name(name) / f"seed-{seed}"
            )
            for seed in self.seeds
            for name, settings in self.conditions.items()
        ]

    def with_starting_networks(self, out: Path) -> "Plan":
        """Return the plan with the settings that its conditions take from `start_from`.

        A condition that has runs in the folder `out` keeps what those took.
        """
        conditions = {}
        for name, settings in self.conditions.items():
            begun = settings_of(sorted((out / _folder_name(name)).glob("seed-*")))
            try:
                conditions[name] = with_starting_network(settings, begun)
            except CasinoError as error:
                raise CasinoError(f"under {name!r}: {error}") from None
        return replace(self, conditions=conditions)


def read_plan(path: FilePath, pins: Pins | None = None) -> Plan:
    """Read an experiment file, under the `pins` of the runs that its folder has already, if any.

    So a seed or a condition that is added later has the same agents and defaults as the first did.
    """
    file = read_toml(path, "experiment file")
    if pins is None:
        implied = stored_settings(Layer(migrate_settings({}, file.version))).pins
        pins = implied._replace(agents=implied.agents or newest_pins())
    with file.blamed():
        return _plan(file, pins)


def _plan(file: Layer, pins: Pins) -> Plan:
    # Runs of an earlier release show that a file is old, even if it doesn't give its version.
    is_old = file.version <= LAST_OLD_SETTINGS or pins.has_first_defaults
    migrated = migrate_agent_names if is_old else dict
    contents = migrated(file.values)
    for key in contents:
        if key in RUN_SETTINGS and key not in (*_KEYS, *_NOT_FOR_A_CONDITION):
            raise CasinoError(
                f"{key} belongs under [settings]; or, if this file is for a single run, give it to "
                "casino train --config"
            )
        require_choice("key", key, _KEYS)
    seeds = _seeds(contents.get("seeds", [0, 1, 2]))
    shared = _settings_table("settings", contents.get("settings", {}))
    tables = _table("variants", contents.get("variants", {})) or {"": {}}
    variants = {name: _settings_table(f"variants.{name}", table) for name, table in tables.items()}
    grid = _grid(contents.get("grid", {}))
    runs = len(seeds) * len(variants) * prod(map(len, grid.values()))
    if runs > MAX_RUNS:
        raise CasinoError(f"that makes {runs:,} runs, and the limit is {MAX_RUNS:,}")

    defaults = (FIRST_DEFAULTS if pins.has_first_defaults else {}) | pins.as_dict()
    defaults["final_matches"] = 0  # the runs are compared with each other when all are done
    schema = with_defaults(RUN_SETTINGS, defaults)
    select = _every_condition if pins.has_first_defaults else _distinct_conditions
    conditions: dict[str, RunSettings] = {}
    folders: set[str] = set()
    default_networks: set[str] = set()
    for name, layers in select(list(_candidates(shared, variants, grid))):
        if _folder_name(name) in folders:
            raise CasinoError(f"{name!r} is given twice, or is too like another condition's name")
        folders.add(_folder_name(name))
        # Only now, since a condition and its folder are named by the values as they are written.
        layers = [Layer(migrated(layer.values)) for layer in layers]
        try:
            values = resolve(schema, layers)
            conditions[name] = checked_settings(migrate_start_from(values) if is_old else values)
            if belief_agent(values["algorithm"], conditions[name].algorithm_settings) is not None:
                raise CasinoError(
                    "an experiment compares players, and a belief network is none; train each by "
                    "itself, and compare them with casino beliefs"
                )
        except CasinoError as error:
            raise CasinoError(f"under {name!r}: {error}") from None
        if values["network"] and not any("network" in layer.values for layer in layers):
            default_networks.add(conditions[name].network)
    if "gru" in default_networks and len(default_networks) > 1:
        raise CasinoError(
            "face_down also changes the default network, so these conditions would compare "
            f"{' with '.join(sorted(default_networks))}; give network too, such as plain or gru"
        )

    matches = int_if_whole(contents.get("matches", 1000))
    matches = require_integer("matches", matches, 1, MAX_MATCHES)
    against = typed("against", contents.get("against", DEFAULT_OPPONENT), tuple[str, ...])
    check_evaluation_opponents(against)
    baseline = typed("baseline", contents.get("baseline"), str | None)
    return Plan(conditions, seeds, matches, against, _condition_named(baseline, conditions))


def _seeds(given: Any) -> tuple[int, ...]:
    if not isinstance(given, list) or not given:
        raise CasinoError(f"seeds must be a list, such as [0, 1, 2], not {shown(given)}")
    seeds = [require_integer("a seed", int_if_whole(seed), 0, MAX_SEED) for seed in given]
    if len(set(seeds)) < len(seeds):
        raise CasinoError(f"seeds must differ, and {seeds} don't")
    return tuple(seeds)


def _grid(table: Any) -> Grid:
    grid = _settings_table("grid", table)
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise CasinoError(
                f"grid.{key} must be a list of the values to try, not {shown(values)}"
            )
    return grid


def _table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise CasinoError(f"{name} must be a table, begun by a line [{name}], not {shown(table)}")
    return table


def _settings_table(name: str, table: Any) -> dict[str, Any]:
    """Return the settings in the file's table of this name, with the algorithm's keys qualified."""
    changes = with_qualified_keys(plain_keys(_table(name, table)))
    for key, advice in _NOT_FOR_A_CONDITION.items():
        if key in changes:
            raise CasinoError(f"{name} can't set {key}; {advice}")
    return changes


def _condition_named(name: str | None, conditions: Collection[str]) -> str | None:
    """Return the condition of this name, whatever its letter case and spacing."""
    if name is None or name in conditions:
        return name
    alike = [one for one in conditions if one.lower().split() == name.lower().split()]
    if not alike:
        raise unknown("baseline", name, conditions)
    return alike[0]


def _folder_name(condition: str) -> str:
    """Return a name for a condition's folder that is safe on any system."""
    plain = re.sub(r"[^\w.+-]+", "_", condition.lower()).strip("._")
    return plain.encode()[:_LONGEST_FOLDER_NAME].decode(errors="ignore") or "condition"


# From the variants and the grid to the conditions.


class _Condition(NamedTuple):
    """A variant at one point of the grid, before its settings are checked."""

    variant: str
    indices: Mapping[str, int]
    """Where it stands along each axis of the grid."""
    shared: Values
    own: Values
    """The variant's settings."""
    point: Values
    """The settings of the grid's point."""

    @property
    def layers(self) -> list[Layer]:
        return [Layer(self.shared), Layer(self.own), Layer(self.point)]

    @property
    def name(self) -> str:
        axes = (f"{_short_key(key)}={_value_in_name(value)}" for key, value in self.point.items())
        return " ".join([self.variant, *axes]).strip() or "base"

    def conditional_in_use(self) -> frozenset[str]:
        """Return the `CONDITIONAL` settings that have an effect on this condition."""
        with suppress(CasinoError):  # the plan reports it, with the condition's name
            return CONDITIONAL.difference(unused_under(self.layers))
        return CONDITIONAL


def _candidates(shared: Values, variants: Mapping[str, Values], grid: Grid) -> Iterator[_Condition]:
    """Yield each variant at each point of the grid, without the keys of other algorithms."""
    algorithms = {name: _algorithms({**shared, **own}, grid) for name, own in variants.items()}
    every = {algorithm for own in algorithms.values() for algorithm in own}
    for variant, own in variants.items():
        if both := set(map(_short_key, own)) & set(map(_short_key, grid)):
            raise CasinoError(f"variants.{variant} and grid both set {min(both)}; keep one of them")
        for places in product(*(range(len(values)) for values in grid.values())):
            indices = dict(zip(grid, places, strict=True))
            algorithm = algorithms[variant][indices.get("algorithm", 0)]
            axes = _used_by(algorithm, grid, every)
            if any(indices[key] for key in grid.keys() - axes.keys()):
                continue  # it would repeat the condition with that axis's first value
            yield _Condition(
                variant,
                indices,
                shared=_used_by(algorithm, shared, every),
                own=_used_by(algorithm, own, algorithms[variant]),
                point={key: values[indices[key]] for key, values in axes.items()},
            )


def _distinct_conditions(candidates: list[_Condition]) -> Iterator[tuple[str, list[Layer]]]:
    """Yield each condition's name and layers, less the settings that affect only the others."""
    in_use = [candidate.conditional_in_use() for candidate in candidates]
    by_variant: dict[str, set[str]] = {}
    for candidate, used in zip(candidates, in_use, strict=True):
        by_variant.setdefault(candidate.variant, set()).update(used)
    by_any = set().union(*in_use)
    for candidate, used in zip(candidates, in_use, strict=True):
        left_out = by_any - used
        if any(candidate.indices.get(key) for key in left_out):
            continue  # it would repeat the condition with that axis's first value
        kept = candidate._replace(
            shared=_without(left_out, candidate.shared),
            own=_without(left_out & by_variant[candidate.variant], candidate.own),
            point=_without(left_out, candidate.point),
        )
        yield kept.name, kept.layers


def _every_condition(candidates: list[_Condition]) -> Iterator[tuple[str, list[Layer]]]:
    """Yield each condition's name and layers, in a folder that keeps version 1 of the defaults.

    Earlier releases made a condition for each value of a setting, even where it had no effect. Such
    conditions keep their names and their runs, and that setting is passed over.
    """
    for candidate in candidates:
        unused = CONDITIONAL - candidate.conditional_in_use()
        yield candidate.name, [Layer(_without(unused, one.values)) for one in candidate.layers]


def _algorithms(settings: Values, grid: Grid) -> list[str]:
    """Return the algorithms of a variant: those of the grid's axis, or else its one."""
    own = settings.get("algorithm", RUN_SETTINGS["algorithm"].default)
    return [typed("algorithm", name, str) for name in grid.get("algorithm", [own])]


def _used_by(algorithm: str, settings: Values, others: Iterable[str]) -> dict[str, Any]:
    """Return `settings` less those that belong to one of the `others` and not to `algorithm`."""
    unused = {name for one in others for name in declared_by(one)} - declared_by(algorithm).keys()
    return {
        key: value
        for key, value in settings.items()
        if key in RUN_SETTINGS or key.removeprefix(QUALIFIER) not in unused
    }


def _without(keys: Container[str], values: Values) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _short_key(key: str) -> str:
    """Return a key without its qualifier, unless that tells it from a setting of the run's own."""
    name = key.removeprefix(QUALIFIER)
    return key if name in RUN_SETTINGS else name


def _value_in_name(value: Any) -> str:
    """Return a value of the grid as a condition's name has it."""
    if isinstance(value, list):
        return "+".join(map(_value_in_name, value))
    if value == {}:
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
