"""Finding an algorithm, and the settings that it declares. This module must stay quick to import.

A built-in algorithm's `Settings` are read from its source, so that `--help` needs no torch.
"""

import ast
import inspect
import re
import textwrap
import typing
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import pairwise
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, get_args, get_origin, get_type_hints

from casino_agents import algorithms
from casino_agents.common import bounds

if TYPE_CHECKING:
    from casino_agents.learning.contract import Algorithm

BUILT_IN = {name.lower(): reference for name, reference in algorithms.ALGORITHMS.items()}
SETTING_NAME = re.compile("[a-z][a-z0-9_]*")


class Declared(NamedTuple):
    kind: Any
    default: Any
    help: str


def load_algorithm(name: str) -> "type[Algorithm]":
    from casino_agents.common.plugins import load_object
    from casino_env import CasinoError
    from casino_env.lowlevel import require_choice, unknown

    if name.endswith(".py"):
        raise CasinoError(f"name the algorithm's class too, as in {name + ':MyAlgorithm'!r}")
    if name not in BUILT_IN and ":" not in name:
        raise unknown("algorithm", name, (*BUILT_IN, "file.py:Class", "module:Class"))
    from casino_agents.learning.contract import Algorithm  # loads torch
    from casino_agents.networks.base import DeclaredPolicy

    try:
        found = load_object(BUILT_IN.get(name, name))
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
    return found


def declared_by(algorithm: str) -> dict[str, Declared]:
    """By name, the settings of the algorithm of this name."""
    if algorithm in BUILT_IN:
        return _declared(_built_in_settings(algorithm))
    from casino_agents.common.plugins import users_code
    from casino_agents.common.settings import is_storable, typed_values
    from casino_env import CasinoError

    settings = (found := load_algorithm(algorithm)).Settings
    with users_code(f"can't read the Settings of {algorithm!r}"):
        declared = _declared(settings)
        for name, (kind, default, _) in declared.items():
            if not SETTING_NAME.fullmatch(name):
                raise CasinoError(f"a setting's name is in lower case, and {name} is not")
            if not is_storable(kind):
                raise CasinoError(
                    f"{name} has the type {kind}, and a setting is a bool, int, float, str or "
                    "Literal, a tuple of those, or one of them or None"
                )
            if default is inspect.Parameter.empty:
                raise CasinoError(f"{name} needs a default, as in `{name}: float = 0.1`")
            typed_values({name: default}, {name: kind})
        if isinstance(getattr(found, "settings", None), type):
            raise CasinoError("the class of settings is spelt Settings")
        for base in found.__mro__:
            if _declared(getattr(base, "Settings", object)).keys() - declared.keys():
                raise CasinoError(f"write class Settings({base.__name__}.Settings)")
        annotated = get_type_hints(settings)
        for name, value in inspect.getmembers(settings):
            if name[0] != "_" and name not in annotated and _is_plain(value):
                raise CasinoError(f"{name} needs a type, as in `{name}: float = 0.1`")
    return declared


def built_ins_with(setting: str) -> list[str]:
    return [algorithm for algorithm in BUILT_IN if setting in declared_by(algorithm)]


def _is_plain(value: object) -> bool:
    return isinstance(value, bool | int | float | str | tuple | list | None)


def _declared(settings: type) -> dict[str, Declared]:
    helps = {name: text for base in reversed(settings.__mro__) for name, text in _helps(base)}
    return {
        name: Declared(kind, getattr(settings, name, inspect.Parameter.empty), helps.get(name, ""))
        for name, kind in get_type_hints(settings, include_extras=True).items()
        if get_origin(kind) is not ClassVar
    }


@cache
def _helps(settings: type) -> list[tuple[str, str]]:
    """The docstrings under a class's attributes. One typed at a prompt has no source to read."""
    with suppress(OSError, TypeError, SyntaxError):
        node = vars(settings).get("_node")
        node = node or ast.parse(textwrap.dedent(inspect.getsource(settings))).body[0]
        return [
            (ast.unparse(above.target), " ".join(str(below.value.value).split()))
            for above, below in pairwise(getattr(node, "body", ()))
            if isinstance(above, ast.AnnAssign)
            and isinstance(below, ast.Expr)
            and isinstance(below.value, ast.Constant)
        ]
    return []


@cache
def _built_in_settings(algorithm: str) -> type:
    """Run that one class statement. It may use `typing`, `bounds` and another's `Settings`."""
    source = ast.parse(files(algorithms).joinpath(f"{algorithm}.py").read_bytes())
    classes = (node for node in ast.walk(source) if isinstance(node, ast.ClassDef))
    node = next(node for node in classes if node.name == "Settings")
    names = vars(typing) | vars(bounds)
    for owner in (ast.unparse(base).removesuffix(".Settings") for base in node.bases):
        names[owner] = SimpleNamespace(Settings=_built_in_settings(owner.lower()))
    exec(compile(ast.Module([node], []), algorithm, "exec"), names)
    settings: type = names["Settings"]
    settings._node = node  # type: ignore[attr-defined]
    return settings
