"""Finding users' own classes, named as `module:Name` or `file.py:Name`."""

import hashlib
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from casino_env.errors import CasinoError, unknown
from casino_env.files import as_path

_neighbour_folders: dict[str, Path] = {}
"""By name, where each module lies that a user's file imported from beside itself."""


def load_object(reference: str) -> Any:
    """What `reference` names. A module is looked for in the working folder too."""
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise CasinoError(f"expected module:Name or file.py:Name, not {reference!r}")
    with users_code(f"can't import {place!r}", passing=CasinoError):
        is_file = place.endswith(".py")
        module = _load_file(as_path(place, "file")) if is_file else _load_module(place)
    if not hasattr(module, name):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"name in {place!r}:", name, public)
    return getattr(module, name)


@contextmanager
def users_code(failure: str, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turn what the block raises, and its `sys.exit`, into one line that begins with `failure`."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        raise CasinoError(f"{failure}: {one_line(error)}") from error


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _load_module(name: str) -> ModuleType:
    folder = str(Path.cwd())
    importlib.invalidate_caches()
    if folder in sys.path:
        return importlib.import_module(name)
    sys.path.append(folder)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)


@contextmanager
def _among_its_neighbours(folder: Path) -> Iterator[None]:
    """Let a file import the modules in its folder, even if another file had ones so named."""
    own = {module.name for module in pkgutil.iter_modules([str(folder)])}
    rivals = {name for name in own if _neighbour_folders.get(name, folder) != folder}
    for name in [name for name in sys.modules if name.partition(".")[0] in rivals]:
        del sys.modules[name]
    unloaded = own - sys.modules.keys()
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        _neighbour_folders.update(dict.fromkeys(unloaded & sys.modules.keys(), folder))


def _load_file(path: Path) -> ModuleType:
    """Run the file once for each version of its text, under a name that shadows no module."""
    if not path.is_file():
        raise CasinoError(f"the file {str(path)!r} does not exist")
    path, source = path.resolve(), path.read_bytes()
    name = f"casino_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            with _among_its_neighbours(path.parent):
                exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
