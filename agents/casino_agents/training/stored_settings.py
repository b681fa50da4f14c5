"""A run's settings as its folder and its checkpoint hold them. Reading them runs no algorithm."""

from collections.abc import Mapping
from dataclasses import make_dataclass, replace
from functools import cache
from keyword import iskeyword
from typing import Any, ClassVar

from casino_agents.common.rule_settings import rule_flags
from casino_agents.common.settings import Layer, types_of
from casino_agents.common.settings_files import to_toml
from casino_agents.training.declarations import SETTING_NAME
from casino_agents.training.request import algorithm_settings_in, defaults_of, run_settings_in
from casino_agents.training.settings import TABLE, TrainRequest, TrainSettings, values_of
from casino_agents.training.unused_settings import unused_settings
from casino_env import CasinoError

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
