"""Users' own code: loading it, sending it to workers, reporting its errors and listing its files.

A *reference* names a class or a function, as `module:Name` or `file.py:Name`. Code is the user's if
it is no part of this project, of Python or of an installed library.
"""

import ast
import hashlib
import importlib
import pickle
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from casino_env import CasinoError
from casino_env.errors import unknown
from casino_env.files import as_path

OWN_PACKAGES = ("casino_env", "casino_agents")

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_FILE_MODULE = "casino_plugin_"
"""The start of the name of each module that is loaded from a `file.py:Name`."""

_unimportable: dict[str, type] = {}
"""By reference, the classes that were given as objects and that no import would find."""
_loaded_sources: dict[str, dict[Path, bytes]] = {}
"""For each user's module, the text of its file and of those it imports, when it was last loaded."""
_neighbour_folders: dict[str, Path] = {}
"""The folder of each module that a user's file has imported from beside itself."""


# Loading.


def load_object(reference: str) -> Any:
    """Return what `module:Name` or `file.py:Name` names. A module may be in the working folder."""
    if reference in _unimportable:
        return _unimportable[reference]
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise CasinoError(f"expected module:Name or file.py:Name, not {reference!r}")
    module = load_module(place)
    if not hasattr(module, name):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"name in {place!r}:", name, public)
    return getattr(module, name)


def load_module(place: str) -> ModuleType:
    """Return the module of this name or in this file, as its source now stands on disk."""
    with users_code(f"can't import {place!r}", passing=CasinoError):
        module = _load_file(as_path(place, "file")) if place.endswith(".py") else _import(place)
        if not (is_own(place) or is_installed(module) or place == "__main__"):
            _reload_if_edited(module)
    return module


def reference_to(given: type) -> str:
    """Return the reference by which `load_object` finds a class.

    A class that no import would find, such as one defined in a function, is remembered under its
    reference for as long as this process lasts.
    """
    module = sys.modules.get(given.__module__)
    place = file_of(module) if module and given.__module__.startswith(_FILE_MODULE) else None
    reference = f"{place or given.__module__}:{given.__qualname__}"
    if getattr(module, given.__qualname__, None) is given:
        _unimportable.pop(reference, None)
    else:
        _unimportable[reference] = given
    return reference


def _import(name: str) -> ModuleType:
    """Import a module, with the working folder at the end of the search path."""
    folder = str(Path.cwd())
    importlib.invalidate_caches()
    if folder in sys.path:
        return importlib.import_module(name)
    sys.path.append(folder)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)


def _load_file(path: Path) -> ModuleType:
    """Run a file once for each version of its text, under a name that shadows no module."""
    if not path.is_file():
        raise CasinoError(f"the file {str(path)!r} does not exist")
    path = path.resolve()
    source = path.read_bytes()
    name = f"{_FILE_MODULE}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            with _importing_from(path.parent):
                _execute(source, path, module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _reload_if_edited(module: ModuleType) -> None:
    """Run a module and the user's modules that it imports again, if any of them was edited.

    That keeps the code that runs the same as the code that a fingerprint reads from disk.
    """
    sources = {file: bytes_of(file) for file in source_files(module)}
    before = _loaded_sources.get(module.__name__, {})
    if any(text and before.get(file, text) != text for file, text in sources.items()):
        loaded = {file_of(one): one for one in (*sys.modules.values(), module)}
        own_file = list(sources)[-1]
        with _importing_from(own_file.parent):
            for file, text in sources.items():
                if file in loaded and loaded[file].__name__ != "__main__":
                    _execute(text, file, loaded[file])
    _loaded_sources[module.__name__] = sources


def _execute(source: bytes, file: Path, module: ModuleType) -> None:
    # Not importlib, whose cached bytecode misses an edit of the same size within the same second.
    exec(compile(source, file, "exec"), vars(module))


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let the block import a folder's modules, even if another folder's had the same names."""
    own = {module.name for module in pkgutil.iter_modules([str(folder)])}
    clashing = {name for name in own if _neighbour_folders.get(name, folder) != folder}
    for name in [name for name in sys.modules if name.partition(".")[0] in clashing]:
        del sys.modules[name]
    unloaded = own - sys.modules.keys()
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        _neighbour_folders.update(dict.fromkeys(unloaded & sys.modules.keys(), folder))


# Sending classes to another process.


def classes_by_value(references: Iterable[str]) -> bytes:
    """Pickle the classes that another process may fail to import, for its `adopt_classes`."""
    import cloudpickle

    pickles = {}
    for reference in references:
        if reference in _unimportable:
            with users_code(f"can't send {reference} to another process"):
                pickles[reference] = cloudpickle.dumps(load_object(reference))
        elif reference.startswith("__main__:"):
            with suppress(Exception):  # the other process may yet find it in the script
                pickles[reference] = cloudpickle.dumps(load_object(reference))
    return pickle.dumps(pickles)


def adopt_classes(classes: bytes) -> None:
    """Let `load_object` find the classes that `classes_by_value` pickled in another process."""
    _unimportable.update({key: pickle.loads(one) for key, one in pickle.loads(classes).items()})


# Reporting errors.


@contextmanager
def users_code(failure: str, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turn an error or a `sys.exit` in the block into a `CasinoError` of one line.

    Args:
        failure: The start of that line, which goes on with the cause and the user's line of code.
        passing: The kind of error that is raised as it is.
    """
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        raise CasinoError(f"{failure}: {one_line(error)}{_users_line(error)}") from error


@contextmanager
def users_class(given: type) -> Iterator[None]:
    """Blame an error in the block on a user's class. With a class of ours, it is raised as it is.

    The message names the last line that the error passed in the user's code, or else the class.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_own(given.__module__):
            raise
        place = _users_line(error, [base.__module__ for base in given.__mro__])
        place = place or f" ({reference_to(given)})"
        cause = error if isinstance(error, CasinoError) else one_line(error)
        raise CasinoError(f"{given.__name__} failed: {cause}{place}") from error


def one_line(error: BaseException) -> str:
    """Return an error's type and message, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def _users_line(error: BaseException, modules: Container[str] = ()) -> str:
    """Return " (file, line N, in function)" for the innermost frame of the user's, or else ""."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users_frame(frame, modules):
            return f" ({frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
    return ""


# Telling whose code something is.


def is_own(module_name: str) -> bool:
    """Return whether the module of this name is a part of this project."""
    return module_name.partition(".")[0] in OWN_PACKAGES


def is_installed(module: ModuleType | None) -> bool:
    """Return whether a module's file is a part of Python or of an installed library."""
    file = file_of(module)
    return file is not None and _is_in_a_library(file)


def is_users_frame(frame: FrameType, modules: Container[str] = ()) -> bool:
    """Return whether a frame runs the user's code. `modules` count as that even if installed."""
    module = frame.f_globals.get("__name__", "")
    is_library = module not in modules and is_installed(sys.modules.get(module))
    return not (is_library or is_own(module))


def file_of(module: ModuleType | None) -> Path | None:
    """Return the file that a module was loaded from, if there is one."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def _is_in_a_library(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(path.parts)


# Listing source files, by following import statements without running them.


def source_files(module: ModuleType) -> list[Path]:
    """Return a module's file, after the files of the user's own modules that it imports.

    Import statements are followed however deep, also inside functions. Installed libraries are left
    out, except for the package that `module` itself is in.
    """
    if (file := file_of(module)) is None:
        return []
    name = f"{module.__name__}.__init__" if file.stem == "__init__" else module.__name__
    root = file.parents[min(name.count("."), len(file.parents) - 1)]
    return _with_their_imports([file], root, name.partition(".")[0])


def files_imported_in(source: bytes, folder: Path) -> list[Path]:
    """Return the files of the user's modules that some source in `folder` imports, however deep."""
    return _with_their_imports(_direct_imports(source, folder, folder, ""), folder, "")


def bytes_of(file: Path) -> bytes:
    """Return a source file's content, which is empty if it can no longer be read."""
    try:
        return file.read_bytes()
    except OSError:
        return b""


def syntax_tree(source: bytes) -> ast.AST | None:
    """Parse Python source, and return None if it is not valid."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _with_their_imports(files: Iterable[Path], root: Path, package: str) -> list[Path]:
    """Return the files and all that they import, each after its own imports."""
    seen: set[Path] = set()
    ordered: list[Path] = []

    def visit(file: Path) -> None:
        if file not in seen:
            seen.add(file)
            for imported in _direct_imports(bytes_of(file), file.parent, root, package):
                visit(imported)
            ordered.append(file)

    for file in files:
        visit(file)
    return ordered


def _direct_imports(source: bytes, here: Path, root: Path, package: str) -> Iterator[Path]:
    """Yield the user's files that the import statements in some source name.

    Args:
        source: Python source.
        here: Its folder, from which relative imports start.
        root: The first folder in which absolute imports are looked for.
        package: The top-level package that is followed even if it is installed.
    """
    for dots, name in _imported_names(source):
        top = name.partition(".")[0]
        if dots:
            start = [here, *here.parents][:dots][-1]
            yield from _files_along(start, name)
        elif not is_own(top):
            for folder in root, *_folders_holding(top), Path.cwd():
                if _is_in_a_library(folder) and top != package:
                    continue
                if files := _files_along(folder, name):
                    yield from files
                    break


@lru_cache(maxsize=1024)
def _imported_names(source: bytes) -> list[tuple[int, str]]:
    """Return each dotted name that some source may import, with the number of dots before it."""
    imports = []
    for node in ast.walk(syntax_tree(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [(node.level, prefix + alias.name) for alias in node.names]
    return imports


def _folders_holding(top: str) -> list[Path]:
    """Return the folders that Python would import a top-level module or package from."""
    with suppress(ImportError, ValueError):
        if top != "__main__" and (spec := find_spec(top)):
            file = [spec.origin] if spec.origin and spec.has_location else []
            return [Path(place).parent for place in spec.submodule_search_locations or file]
    return []


def _files_along(folder: Path, name: str) -> list[Path]:
    """Return the files that importing a dotted name from `folder` runs, outermost first."""
    files = []
    for part in name.split("."):
        folder /= part
        files += [file for file in (folder / "__init__.py", Path(f"{folder}.py")) if file.is_file()]
    return files
