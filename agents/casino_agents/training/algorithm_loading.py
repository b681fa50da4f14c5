"""From an algorithm's name to its class, and to the settings that the class declares."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from casino_agents.algorithms import ALGORITHMS
from casino_agents.common import require_extra
from casino_agents.common.names import FIRST_MMD_DEFAULTS, Pins
from casino_agents.common.settings import Setting, bare_kind, declared_in, kind_in_words, typed
from casino_agents.common.user_code import load_object, reference_to, users_class, users_code
from casino_agents.config import AlgorithmConfig
from casino_env import CasinoError
from casino_env.errors import require_choice, unknown

if TYPE_CHECKING:
    from casino_agents.learning.algorithm import Algorithm

_SETTING_NAME = re.compile("[a-z][a-z0-9_]*")


def load_algorithm(name: str) -> "type[Algorithm]":
    """Import the algorithm of this name, which loads torch, and refuse one that can't be run."""
    if name.endswith(".py"):
        raise CasinoError(f"name the algorithm's class too, as in {name + ':MyAlgorithm'!r}")
    if name not in ALGORITHMS and ":" not in name:
        raise unknown("algorithm", name, (*ALGORITHMS, "file.py:Class", "module:Class"))
    require_extra("torch", "train")
    from casino_agents.learning.algorithm import Algorithm
    from casino_agents.networks.base import DeclaredPolicy

    try:
        found = load_object(ALGORITHMS.get(name, name))
    except CasinoError as error:
        if not name.startswith("__main__:"):
            raise
        raise CasinoError(
            f"{name!r} is known only in the script or notebook that defines it; go on from there, "
            "with one worker"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise CasinoError(f"{name!r} is no subclass of casino_agents.learning.Algorithm")
    if inspect.isabstract(found):
        raise CasinoError(f"{name!r} has no method {min(found.__abstractmethods__)}")
    require_choice(f"policy of {name!r}:", found.policy, get_args(DeclaredPolicy))
    if found.learns_belief and not isinstance(getattr(found.Settings, "agent", None), str):
        raise CasinoError(f'{name!r} learns a belief, so it needs the setting agent: str = "..."')
    if found.learns_from_data and not isinstance(getattr(found.Settings, "data", None), str):
        raise CasinoError(f'{name!r} learns from data, so it needs the setting data: str = ""')
    return found


def data_file(algorithm: str, algorithm_settings: Mapping[str, Any]) -> str | None:
    """Return the path of the data set that a run learns from, or None if its algorithm has none."""
    data = algorithm_settings.get("data")
    if not (isinstance(data, str) and load_algorithm(algorithm).learns_from_data):
        return None
    if not data:
        raise CasinoError(
            f"{algorithm} learns from a data set, so name one, as in --data games.parquet; "
            "casino dataset writes one"
        )
    return data


def belief_agent(algorithm: str, algorithm_settings: Mapping[str, Any]) -> str | None:
    """Return the name of the agent whose hands a run learns to predict, or None for a player's."""
    agent = algorithm_settings.get("agent")
    if not isinstance(agent, str):  # so nearly every other run is known without importing its code
        return None
    return agent if load_algorithm(algorithm).learns_belief else None


def name_of_algorithm(algorithm: type) -> str:
    """Return the name by which a run stores this class, and `load_algorithm` finds it."""
    reference = reference_to(algorithm)
    return next((name for name in ALGORITHMS if ALGORITHMS[name] == reference), reference)


def algorithm_config(name: str, values: Mapping[str, Any]) -> AlgorithmConfig:
    """Return the algorithm of this name, with an instance of its `Settings` that has `values`."""
    algorithm = load_algorithm(name)
    with users_class(algorithm):
        # `Settings` may be a plain class, which has no constructor that takes the values.
        settings = object.__new__(algorithm.Settings)
        vars(settings).update(values)
        if hasattr(settings, "__post_init__"):
            settings.__post_init__()
    return AlgorithmConfig(name, algorithm, settings, data_file(name, values))


def declared_by(name: str) -> dict[str, Setting]:
    """Return the settings of the algorithm of this name, and refuse any that is ill declared."""
    algorithm = load_algorithm(name)
    with users_code(f"can't read the Settings of {name!r}"):
        declared = declared_in(algorithm.Settings)
        for setting in declared.values():
            _check_declaration(setting)
        _check_none_is_missed(algorithm, declared)
    return declared


def defaults_of(name: str, pins: Pins) -> dict[str, Any]:
    """Return the default of each setting of the algorithm of this name, in the pinned version."""
    declared = declared_by(name)
    defaults = {key: typed(key, one.default, one.kind) for key, one in declared.items()}
    if pins.has_first_defaults and issubclass(load_algorithm(name), load_algorithm("mmd")):
        of_mmd = declared_by("mmd")
        inherited = [key for key in FIRST_MMD_DEFAULTS if declared[key] == of_mmd[key]]
        defaults |= {key: FIRST_MMD_DEFAULTS[key] for key in inherited}
    return defaults


def built_ins_with(setting: str) -> list[str]:
    """Return the names of the built-in algorithms that have this setting."""
    return [name for name in ALGORITHMS if setting in declared_by(name)]


def _check_declaration(setting: Setting) -> None:
    name = setting.name
    if not _SETTING_NAME.fullmatch(name):
        raise CasinoError(f"a setting's name is in lower case, and {name} is not")
    if not kind_in_words(setting.kind) or _has_a_path(setting.kind):
        raise CasinoError(
            f"{name} has the type {setting.kind}, and a setting is a bool, int, float, str or "
            "Literal, a tuple of those, or one of them or None"
        )
    if setting.default is inspect.Parameter.empty:
        raise CasinoError(f"{name} needs a default, as in `{name}: float = 0.1`")
    typed(name, setting.default, setting.kind)


def _has_a_path(kind: Any) -> bool:
    """Return whether a type has a `Path` in it, which settings.toml could not hold."""
    return bare_kind(kind) is Path or any(map(_has_a_path, get_args(bare_kind(kind))))


def _check_none_is_missed(algorithm: "type[Algorithm]", declared: Mapping[str, Setting]) -> None:
    """Refuse what the user surely meant as a setting, and what would silently be none."""
    if isinstance(getattr(algorithm, "settings", None), type):
        raise CasinoError("the class of settings is spelt Settings")
    for base in algorithm.__mro__:
        if declared_in(getattr(base, "Settings", object)).keys() - declared.keys():
            raise CasinoError(f"write class Settings({base.__name__}.Settings)")
    annotated = {
        key for base in algorithm.Settings.__mro__ for key in inspect.get_annotations(base)
    }
    for name, value in inspect.getmembers(algorithm.Settings):
        is_plain = isinstance(value, bool | int | float | str | tuple | list | None)
        if is_plain and not name.startswith("_") and name not in annotated:
            raise CasinoError(f"{name} needs a type, as in `{name}: float = 0.1`")
