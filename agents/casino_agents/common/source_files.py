"""The source files of a user's code: which they are, and a digest of what each one does."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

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
    for node in ast.walk(_parsed(source) or ast.Pass()):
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


@lru_cache(maxsize=1024)
def code_digest(source: bytes) -> str:
    """Return a digest of Python source that ignores its comments, docstrings and layout."""
    tree = _parsed(source)
    return hashlib.sha256(ascii(_syntax(tree)).encode() if tree else source).hexdigest()[:16]


def _parsed(source: bytes) -> ast.AST | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _syntax(node: object) -> object:
    """Return a syntax tree as plain data. `ast.dump` won't do, as it differs between Pythons."""
    if not isinstance(node, ast.AST):
        return node
    parts = [
        (name, _syntax(one))
        for name, value in ast.iter_fields(node)
        for one in (value if isinstance(value, list) else [value])
        if one is not None and not _says_nothing(one, node)
    ]
    return type(node).__name__, parts


def _says_nothing(node: object, parent: ast.AST) -> bool:
    """Return whether it is a docstring, or the empty text that some Pythons put in an f-string."""
    if isinstance(parent, ast.JoinedStr):
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def module_of(definition: object) -> ModuleType | None:
    """Return the loaded module that defines a class or a function."""
    return sys.modules.get(getattr(definition, "__module__", None) or "")
