"""Finding and loading users' own classes, named as `module:Name` or `file.py:Name`."""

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

# The source files of a user's code: which they are, and a digest of what each one does.


OWN_PACKAGES = ("casino_env", "casino_agents")

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def is_own(module_name: str) -> bool:
    """Return whether the module of this name is a part of this project."""
    return module_name.partition(".")[0] in OWN_PACKAGES


def file_of(module: ModuleType | None) -> Path | None:
    """Return the file that a module was loaded from, if there is one."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def is_installed(module: ModuleType | None) -> bool:
    """Return whether a module is a part of Python or of an installed library."""
    return (file := file_of(module)) is not None and _is_in_a_library(file)


def _is_in_a_library(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(path.parts)


def source_files(module: ModuleType) -> list[Path]:
    """Return a module's file, after those of the user's own modules that it imports.

    Import statements are followed however deep, also inside functions, and nothing is run.
    Installed libraries are left out, except for the package that `module` itself is in.
    """
    if (file := file_of(module)) is None:
        return []
    name = f"{module.__name__}.__init__" if file.stem == "__init__" else module.__name__
    root = file.parents[min(name.count("."), len(file.parents) - 1)]
    return _followed([file], root, name.partition(".")[0])


def files_imported_in(source: bytes, folder: Path) -> list[Path]:
    """Return the files of the user's modules that some source in `folder` imports, however deep."""
    return _followed(_files_imported_by(source, folder, folder, ""), folder, "")


def _followed(files: Iterable[Path], root: Path, own_package: str) -> list[Path]:
    seen, ordered = set[Path](), list[Path]()

    def visit(file: Path) -> None:
        if file not in seen:
            seen.add(file)
            for imported in _files_imported_by(bytes_of(file), file.parent, root, own_package):
                visit(imported)
            ordered.append(file)

    for file in files:
        visit(file)
    return ordered


def _files_imported_by(source: bytes, here: Path, root: Path, own_package: str) -> Iterator[Path]:
    for level, name in _imports_in(source):
        top = name.partition(".")[0]
        if level:
            yield from _files_along([here, *here.parents][:level][-1], name)
        elif not is_own(top):
            for folder in root, *_home_of(top), Path.cwd():
                if _is_in_a_library(folder) and top != own_package:
                    continue
                if files := _files_along(folder, name):
                    yield from files
                    break


def _home_of(top: str) -> list[Path]:
    """Return the folders that Python imports a top-level module or package from."""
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


@lru_cache(maxsize=1024)
def _imports_in(source: bytes) -> list[tuple[int, str]]:
    """Return each name that the source may import, with the number of dots before it."""
    imports = []
    for node in ast.walk(syntax_tree(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [(node.level, prefix + alias.name) for alias in node.names]
    return imports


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


# Finding users' own classes, named as `module:Name` or `file.py:Name`.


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
