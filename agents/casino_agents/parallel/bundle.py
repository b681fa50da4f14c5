"""The files that are sent with work to another machine: weights, and users' own code.

A worker lays them out in a scratch folder as they lay here, and goes to the place of our working
folder. So a relative path means the same there.

Ray's `working_dir` and `py_modules` can't keep the manual's promises. They upload local files only
in `ray.init`, which the user may have called already. They send whole folders, of at most 512 MiB,
and no path can lead out of them, as `../runs/a` does. And torchrun's workers have no Ray.
"""

import hashlib
import os
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import casino_env
from casino_agents.common.names import join_options, split_options, split_snapshot
from casino_agents.common.user_code import OWN_PACKAGES, is_installed
from casino_env import CasinoError
from casino_env.files import with_home

MAX_BYTES = 1 << 30
SAME_RELEASE = "install the same release of casino-env, with the same extras, on every machine"


class FileBundle(NamedTuple):
    """Files by their absolute paths, with the folders to work in and to import from."""

    files: dict[Path, bytes]
    working_folder: Path
    import_folders: list[Path]

    @contextmanager
    def unpacked(self, root: Path) -> Iterator[None]:
        """Work among the files, under `root`, for the length of the block.

        They are removed after every block, since Ray ends a worker with no time to tidy up.
        """

        def moved(path: Path) -> Path:
            return root.joinpath(*path.parts[1:])

        for file, content in self.files.items():
            moved(file).parent.mkdir(parents=True, exist_ok=True)
            moved(file).write_bytes(content)
        moved(self.working_folder).mkdir(parents=True, exist_ok=True)
        folders = [str(moved(folder)) for folder in self.import_folders]
        sys.path += [folder for folder in folders if folder not in sys.path]
        try:
            with chdir(moved(self.working_folder)):
                yield
        finally:
            shutil.rmtree(root, ignore_errors=True)


def pack(words: Iterable[str], *, objects: bool = False) -> FileBundle:
    """Return a bundle of the files that some work needs.

    Args:
        words: Paths of files or folders, and names of classes such as `bot.py:Bot`. Any other word
            is passed over.
        objects: Whether the work has pickled objects, which may need any of the user's modules.
    """
    files: set[Path] = set()
    has_code = objects
    for word in map(with_home, set(words)):
        place, _, member = word.rpartition(":")
        if _exists(word):
            files.update([Path(word)], Path(word).rglob("*"))
        elif place and member.isidentifier():
            files.update(_code_for(place))
            has_code = True
    modules = dict(_users_modules()) if has_code else {}
    folders = list(dict.fromkeys(modules.values()))
    files.update(modules, *map(_code_in, folders))
    return FileBundle(_read(files), Path.cwd(), folders)


def source_digest() -> str:
    """Return a hash of our source. Installs from a repository may share a version number."""
    digest = hashlib.sha256()
    for package in (Path(casino_env.__file__).parent, Path(__file__).parents[1]):
        for file in sorted([*package.rglob("*.py"), *package.rglob("*.safetensors")]):
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def require_same_source(digest: str) -> None:
    """Raise unless this machine's source has that digest. No bundle holds our own code."""
    if digest != source_digest():
        raise CasinoError(f"{socket.gethostname()} has other code than ours; {SAME_RELEASE}")


def with_relative_paths(name: str) -> str:
    """Return a name with its absolute paths made relative, so that it holds in a bundle."""
    source, options = split_options(name)
    moved = {key: _relative(value) for key, value in options.items() if isinstance(value, str)}
    if _relative(source) == source and moved.items() <= options.items():
        return name
    return join_options(_relative(source), options | moved)


def _relative(given: str) -> str:
    """Return `path`, `path@steps` or `path:Class` with a relative path, or any other word as is."""
    word = with_home(given)
    separator = ":" if split_snapshot(word)[1] is None else "@"
    path = word if _exists(word) else word.rpartition(separator)[0]
    if not (_exists(path) and Path(path).is_absolute()):
        return given
    return f"./{os.path.relpath(path)}{word.removeprefix(path)}"


def _exists(word: str) -> bool:
    return os.path.exists(word)  # noqa: PTH110 (Path.exists raises on an overlong name)


def _code_for(place: str) -> list[Path]:
    """Return the source files that `file.py` or a module needs, or none if it is installed."""
    if place.endswith(".py"):
        return [Path(place), *_code_in(Path(place).parent)]
    top = place.partition(".")[0]
    if top in OWN_PACKAGES or not (top and (_exists(top) or _exists(f"{top}.py"))):
        return []
    return [*Path(top).rglob("*.py"), *_code_in(Path())]


def _code_in(folder: Path) -> list[Path]:
    """Return the source files in `folder` and in its packages, apart from our own."""
    packages = [file.parent for file in folder.glob("*/__init__.py")]
    inner = [package.rglob("*.py") for package in packages if package.name not in OWN_PACKAGES]
    return [file for files in (folder.glob("*.py"), *inner) for file in files]


def _users_modules() -> Iterator[tuple[Path, Path]]:
    """Yield the file and the import folder of each loaded module that is not installed."""
    for name, module in list(sys.modules.items()):
        file = Path(str(getattr(module, "__dict__", {}).get("__file__")))
        if is_installed(module) or name.startswith((*OWN_PACKAGES, "__")) or not file.is_absolute():
            continue
        depth = name.count(".") + (file.stem == "__init__")
        if file.suffix == ".py" and depth < len(file.parents):
            yield file, file.parents[depth]


def _read(paths: Iterable[Path]) -> dict[Path, bytes]:
    files = {Path(os.path.abspath(path)): path for path in paths if path.is_file()}  # noqa: PTH100
    sizes = {path: path.stat().st_size for path in files.values()}
    if sum(sizes.values()) > MAX_BYTES:
        raise CasinoError(
            f"the files to send to the cluster exceed {MAX_BYTES:,} bytes, and the largest is "
            f"{str(max(sizes, key=sizes.__getitem__))!r}; name only the files that are needed"
        )
    try:
        return {place: path.read_bytes() for place, path in files.items()}
    except OSError as error:
        raise CasinoError(f"can't read {error.filename!r}: {error.strerror}") from None
