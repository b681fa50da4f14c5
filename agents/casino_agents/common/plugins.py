"""Finding users' own classes, named as `module:Name` or `file.py:Name`."""

import hashlib
import importlib
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from casino_agents.common.source_files import (
    bytes_of,
    file_of,
    is_installed,
    is_own,
    source_files,
)
from casino_env import CasinoError
from casino_env.lowlevel import as_path, unknown

_neighbour_folders: dict[str, Path] = {}
"""By name, where each module lies that a user's file imported from beside itself."""
_unimportable: dict[str, type] = {}
"""By reference, the classes that were given as objects and that no import would find."""
_loaded_sources: dict[str, dict[Path, bytes]] = {}
"""By a user's module: the text of its file and of those that it imports, when it was last used."""
_FILE_MODULE = "casino_plugin_"


def load_object(reference: str) -> Any:
    """What `reference` names. A module is looked for in the working folder too."""
    if reference in _unimportable:
        return _unimportable[reference]
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise CasinoError(f"expected module:Name or file.py:Name, not {reference!r}")
    if not hasattr(module := load_module(place), name):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"name in {place!r}:", name, public)
    return getattr(module, name)


def load_module(place: str) -> ModuleType:
    """Return the module of this name or in this file, as its source now stands on disk."""
    with users_code(f"can't import {place!r}", passing=CasinoError):
        module = _load_file(as_path(place, "file")) if place.endswith(".py") else _import(place)
        if not (is_own(place) or is_installed(module) or place == "__main__"):
            _run_again_if_edited(module)
    return module


def _run_again_if_edited(module: ModuleType) -> None:
    """Keep the code that runs the same as the code that a fingerprint reads from disk."""
    sources = {file: bytes_of(file) for file in source_files(module)}
    before = _loaded_sources.get(module.__name__, {})
    if any(text and before.get(file, text) != text for file, text in sources.items()):
        loaded = {file_of(one): one for one in (*sys.modules.values(), module)}
        with _among_its_neighbours(list(sources)[-1].parent):
            for file, text in sources.items():
                if file in loaded and loaded[file].__name__ != "__main__":
                    exec(compile(text, file, "exec"), vars(loaded[file]))
    _loaded_sources[module.__name__] = sources


def reference_to(given: type) -> str:
    """What `load_object` finds a class by. One made in a function lasts only for this process."""
    module = sys.modules.get(given.__module__)
    is_file = module and given.__module__.startswith(_FILE_MODULE)
    reference = (
        f"{module.__file__ if module and is_file else given.__module__}:{given.__qualname__}"
    )
    _unimportable.pop(reference, None)
    if getattr(module, given.__qualname__, None) is not given:
        _unimportable[reference] = given
    return reference


def classes_by_value(references: Iterable[str]) -> bytes:
    """For `adopt_classes` in another process: those of these classes that it may fail to import."""
    import cloudpickle

    pickles = {}
    for reference in references:
        is_local = reference in _unimportable
        if is_local or reference.startswith("__main__:"):
            # Where this fails for a script's class, the other process may yet find it there.
            failure = users_code(f"can't send {reference} to another process")
            with failure if is_local else suppress(Exception):
                pickles[reference] = cloudpickle.dumps(load_object(reference))
    return pickle.dumps(pickles)


def adopt_classes(classes: bytes) -> None:
    _unimportable.update({key: pickle.loads(one) for key, one in pickle.loads(classes).items()})


@contextmanager
def users_code(failure: str, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turn what the block raises, and its `sys.exit`, into one line that begins with `failure`."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        raise CasinoError(f"{failure}: {one_line(error)}{_users_line(error)}") from error


@contextmanager
def users_class(given: type) -> Iterator[None]:
    """Add to an error the last line that it passed in a user's code, or else the class's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_own(given.__module__):
            raise
        place = _users_line(error, [base.__module__ for base in given.__mro__])
        place = place or f" ({reference_to(given)})"
        cause = error if isinstance(error, CasinoError) else one_line(error)
        raise CasinoError(f"{given.__name__} failed: {cause}{place}") from error


def _users_line(error: BaseException, modules: Container[str] = ()) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users_frame(frame, modules):
            return f" ({frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
    return ""


def is_users_frame(frame: FrameType, modules: Container[str] = ()) -> bool:
    """Return whether code is no part of this project, and is in `modules` or not installed."""
    module = frame.f_globals.get("__name__", "")
    is_library = module not in modules and is_installed(sys.modules.get(module))
    return not (is_library or is_own(module))


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _import(name: str) -> ModuleType:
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
    name = f"{_FILE_MODULE}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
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
