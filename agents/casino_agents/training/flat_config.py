"""The flat view of a run's configuration: flags, keywords and settings files."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import make_dataclass, replace
from functools import cache, partial
from keyword import iskeyword
from typing import Any, ClassVar, TypeVar

from casino_agents.common.names import join_options
from casino_agents.common.settings import (
    SETTINGS_FILE,
    Layer,
    layers_of,
    plain_keys,
    read_toml,
    resolve_settings,
    rule_flags,
    to_toml,
    typed_values,
    types_of,
)
from casino_agents.common.user_code import reference_to
from casino_agents.training.config import (
    BUILT_IN_ALGORITHMS,
    CONDITIONAL,
    DEFAULT_ALGORITHM,
    SETTING_NAME,
    TABLE,
    TrainRequest,
    TrainSettings,
    built_ins_with,
    declared_by,
    unused_settings,
    values_of,
)
from casino_env import CasinoError, Rules
from casino_env.errors import require_flag, shown, unknown, warn
from casino_env.files import FilePath, as_path

# From files, flags and arguments to a run's settings, with the algorithm's in their own table.
#
# A key is the run's if it has a setting of that name, and otherwise the algorithm's. The qualified
# key `algorithm_settings.NAME` is always the algorithm's. A key that could be either, or that would
# have no effect, is refused.


Settings = TypeVar("Settings", bound=TrainSettings)
Request = TypeVar("Request", bound=TrainRequest)

QUALIFIER = f"{TABLE}."

_FIRST_VERSION_WITH_ALGORITHMS = 3


def as_changes(out: FilePath | None, resume: bool, changes: dict[str, Any]) -> dict[str, Any]:
    """Python's arguments as a settings file would spell them. Defaults leave the file its say."""
    require_flag("resume", resume)
    changes = dict(changes)
    if out is not None:
        changes["out"] = as_path(out, "run folder")
    if resume:
        changes["resume"] = True
    if isinstance(rules := changes.get("rules"), Rules):
        preset, options = rules.as_preset()
        changes = dict.fromkeys(rule_flags()) | options | changes | {"rules": preset}
    if isinstance(network := changes.get("network"), type):
        changes["network"] = reference_to(network)
    elif isinstance(network, partial) and isinstance(network.func, type) and not network.args:
        changes["network"] = join_options(reference_to(network.func), network.keywords)
    elif callable(network):
        raise CasinoError("give the network as a class, or as a partial of one with keywords")
    if isinstance(algorithm := changes.get("algorithm"), type):
        names = {reference: name for name, reference in BUILT_IN_ALGORITHMS.items()}
        changes["algorithm"] = names.get(reference := reference_to(algorithm), reference)
    return changes


def request_layers(
    defaults: TrainRequest, config: FilePath | None, changes: Mapping[str, Any]
) -> list[Layer]:
    """A resumed run's own settings, then the file `config`, then `changes`."""
    layers = layers_of(config, changes)
    return [*_resumed_layers(defaults, layers), *layers]


def _resumed_layers(defaults: TrainRequest, layers: Sequence[Layer]) -> list[Layer]:
    """Return the stored settings of the run that `layers` ask to resume, if there is one."""
    wanted = run_settings_in(defaults, layers)
    if wanted.resume and wanted.out:
        stored = as_path(wanted.out, "run folder") / SETTINGS_FILE
        if os.path.exists(stored):  # noqa: PTH110 (Path.exists raises on an overlong name)
            return [read_toml(stored)]
    return []


def resolve_request(
    defaults: Request, config: FilePath | None, changes: Mapping[str, Any]
) -> Request:
    layers = layers_of(config, changes)
    return with_layers(defaults, layers, _resumed_layers(defaults, layers))


def run_settings_in(defaults: Settings, layers: Sequence[Layer]) -> Settings:
    """Only the run's own settings, which takes no look at the algorithm."""
    own = types_of(type(defaults)).keys() - {TABLE}
    parts = [
        replace(layer, values={key: layer.values[key] for key in layer.values if key in own})
        for layer in layers
    ]
    return resolve_settings(defaults, parts)


def with_layers(
    defaults: Settings, layers: Sequence[Layer], resumed: Sequence[Layer] = ()
) -> Settings:
    """Return the run's settings, and a value for every setting that the algorithm declares.

    Args:
        defaults: The values of the settings that no layer gives.
        layers: What the user asks for. A key that is ambiguous or has no effect is refused.
        resumed: The stored settings of a run to resume, which lie beneath `layers`. They were
            accepted when the run began, and `layers` may repeat them.
    """
    settings, stored = _merged(defaults, [*resumed, *layers]), run_settings_in(defaults, resumed)
    is_repeated = {
        name: bool(resumed) and value == getattr(stored, name)
        for name, value in vars(settings).items()
    }
    for name in declared_by(settings.algorithm):
        if name in is_repeated and not is_repeated[name]:
            _refuse_if_ambiguous(name, settings.algorithm, layers)
    for name, reason in unused_settings(settings).items():
        giving = [layer for layer in layers if name in layer.values]
        if not giving or is_repeated[name]:
            continue
        layer, default = giving[-1], {name: getattr(defaults, name)}
        is_only_listed = _lists_all_settings(layer) and layer.values[name] == default[name]
        if not (is_only_listed or _has_effect_in_its_file(name, layer)):
            with layer.blamed():
                raise CasinoError(f"{name} has no effect here: {reason}")
        settings = replace(settings, **default)
    return settings


def unused_under(layers: Sequence[Layer]) -> Collection[str]:
    """Return the names of the settings that would have no effect on a run with these layers."""
    return unused_settings(_merged(TrainSettings(), layers)).keys()


def _lists_all_settings(layer: Layer) -> bool:
    """Return whether it is a whole set, as a run stores it, and not a choice of some to change."""
    return layer.values.keys() >= CONDITIONAL


def _has_effect_in_its_file(name: str, layer: Layer) -> bool:
    """Return whether the setting does something in a file, before flags change what it serves."""
    if layer.file is None:
        return False
    table = algorithm_settings_in(layer.values, types_of(TrainSettings))
    settings = replace(run_settings_in(TrainSettings(), [layer]), algorithm_settings=table)
    return name not in unused_settings(settings)


def _refuse_if_ambiguous(name: str, algorithm: str, layers: Sequence[Layer]) -> None:
    """Raise if a name that the run and the algorithm share is given only in its short spelling."""
    qualified = QUALIFIER + name
    clear = [layer.file for layer in layers if qualified in with_qualified_keys(layer.values)]
    for layer in layers:
        if name in layer.values and layer.file not in clear and not _lists_all_settings(layer):
            with layer.blamed():
                raise CasinoError(
                    f"{name} is a setting both of the run and of {algorithm}. For the algorithm's, "
                    f"write {qualified}. For the run's, give both {name} and {qualified}"
                )


def _merged(defaults: Settings, layers: Sequence[Layer]) -> Settings:
    settings = run_settings_in(defaults, layers)
    declared, own = declared_by(settings.algorithm), types_of(type(defaults))
    kinds = {name: one.kind for name, one in declared.items()}
    table = defaults_of(settings.algorithm)
    for layer in layers:
        with layer.blamed():
            given = algorithm_settings_in(layer.values, own)
            for name in given.keys() - declared.keys():
                if not _may_be_passed_over(name, layer, settings.algorithm):
                    raise _refusal(name, settings.algorithm, [*own.keys() - {TABLE}, *declared])
            table |= typed_values({key: given[key] for key in given if key in declared}, kinds)
    return replace(settings, algorithm_settings=table)


def defaults_of(algorithm: str) -> dict[str, Any]:
    declared = declared_by(algorithm).items()
    kinds = {name: one.kind for name, one in declared}
    return typed_values({name: one.default for name, one in declared}, kinds)


def with_qualified_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with a qualified key for each entry of the algorithm's table."""
    if not isinstance(table := values.get(TABLE, {}), Mapping):
        raise CasinoError(f"{TABLE} must be a table of names and values, not {shown(table)}")
    qualified = plain_keys({f"{QUALIFIER}{name}": value for name, value in table.items()})
    return {key: value for key, value in values.items() if key != TABLE} | qualified


def algorithm_settings_in(values: Mapping[str, Any], own: Collection[str]) -> dict[str, Any]:
    """By bare name, the values that are not for one of the `own` settings."""
    given: dict[str, Any] = {}
    for key, value in with_qualified_keys(values).items():
        if key not in own:
            name = key.removeprefix(QUALIFIER)
            value = None if isinstance(value, dict) and not value else value  # TOML has no None
            if name in given and given[name] != value:
                raise CasinoError(f"{name} is set twice, once as {QUALIFIER}{name}")
            given[name] = value
    return given


def _may_be_passed_over(name: str, layer: Layer, algorithm: str) -> bool:
    """Whether the key is in a file that was written for another algorithm, and belongs to that."""
    if layer.version is None:
        return False
    theirs = run_settings_in(TrainSettings(), [layer]).algorithm
    if layer.version < _FIRST_VERSION_WITH_ALGORITHMS and name in declared_by(DEFAULT_ALGORITHM):
        return True
    if theirs in BUILT_IN_ALGORITHMS or theirs == algorithm:
        return name in declared_by(theirs)
    # Only importing their code could tell, and it may be gone.
    warn(f"{layer.file} sets {name} for {theirs}, and {algorithm} passes over it")
    return True


def _refusal(name: str, algorithm: str, known: Collection[str]) -> CasinoError:
    if name in types_of(TrainRequest):
        return CasinoError(f"{name} is a setting of the run's own, so it can't be in {TABLE}")
    if others := built_ins_with(name):
        return CasinoError(f"{name} is a setting of {' and '.join(others)}, and not of {algorithm}")
    return unknown("setting", name, sorted(known))


# A run's settings as its folder and its checkpoint hold them. Reading them runs no algorithm.


_MOST_SETTINGS = 1000
# What may change when a run is resumed, perhaps on another machine. A folder keeps its own pins.
_INCIDENTAL = (
    "device",
    "threads",
    "worker_timeout",
    "precision",
    "checkpoint_seconds",
    "against",
    "final_matches",
    "pinned_agents",
    "pinned_defaults",
)


def settings_text(settings: TrainSettings) -> str:
    table: dict[str, Any] = {
        name: {} if value is None else value for name, value in settings.algorithm_settings.items()
    }
    return to_toml(values_of(settings) | {TABLE: table})


def stored_settings(layer: Layer) -> TrainSettings:
    """Files from before version 3 have the algorithm's settings among the others."""
    settings = run_settings_in(TrainSettings(), [layer])
    with layer.blamed():
        given = algorithm_settings_in(layer.values, types_of(TrainSettings))
        if len(given) > _MOST_SETTINGS:
            raise CasinoError(f"an algorithm has at most {_MOST_SETTINGS:,} settings")
    return replace(settings, algorithm_settings={key: _tupled(given[key]) for key in given})


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def flattened(settings: TrainSettings) -> TrainSettings:
    """The same settings, of which the algorithm's are fields too, as in `run.settings.clip`."""
    values, table = values_of(settings), settings.algorithm_settings
    flat = {name: value for name, value in table.items() if _is_free(name)}
    if len(flat) == len(table):
        del values[TABLE]
    made: TrainSettings = _flat_class(tuple(flat), TABLE in values)(**values, **flat)
    return made


def _is_free(name: str) -> bool:
    is_taken = name in (TABLE, "out", "resume", "config", "progress") or hasattr(TrainRequest, name)
    return bool(SETTING_NAME.fullmatch(name)) and not (is_taken or iskeyword(name))


@cache
def _flat_class(names: tuple[str, ...], keeps_table: bool) -> type:
    """Unless it is needed, the table is no field, so that `asdict` has each setting once."""
    fields: list[Any] = [(name, Any) for name in names]
    members: dict[str, Any] = {
        "__module__": __name__,
        "__reduce__": lambda self: (flattened, (TrainSettings(**values_of(self)),)),
    }
    if not keeps_table:
        fields.append((TABLE, ClassVar))
        members[TABLE] = property(lambda self: {name: getattr(self, name) for name in names})
    return make_dataclass(
        "TrainSettings",
        fields,
        bases=(TrainSettings,),
        namespace=members,
        frozen=True,
        kw_only=True,
    )


def differences(saved: TrainSettings, wanted: TrainSettings) -> list[str]:
    """The settings that make two runs different runs, in words."""
    same_rules = ["rules", *rule_flags()] if saved.game_rules() == wanted.game_rules() else []
    ignored = (TABLE, *_INCIDENTAL, *same_rules, *unused_settings(saved))
    found = _differences(values_of(saved), values_of(wanted), ignored)
    if saved.algorithm == wanted.algorithm:
        # A setting that the algorithm has gained since counts as having had its default.
        then = defaults_of(wanted.algorithm) | dict(saved.algorithm_settings)
        found += _differences(then, wanted.algorithm_settings, ())
    return found


def _differences(
    saved: Mapping[str, Any], wanted: Mapping[str, Any], ignored: tuple[str, ...]
) -> list[str]:
    return [
        f"{name} {value!r}, not {wanted.get(name)!r}"
        for name, value in saved.items()
        if name not in ignored and value != wanted.get(name)
    ]


def require_same_run(saved: TrainSettings, wanted: TrainSettings, source: str) -> None:
    if found := differences(saved, wanted):
        raise CasinoError(
            f"{source} is of a run with {'; '.join(found)}. To train on under other settings, "
            "begin a new run with start_from"
        )
