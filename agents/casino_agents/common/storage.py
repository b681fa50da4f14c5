"""Output folders: where a command may write, and which files it may replace.

A command writes in a folder that is new, empty or its own, and holds a lock while it does. There it
replaces or deletes only the files that it wrote and that nobody has changed since, and never one of
its own inputs. It knows those files by a *file list*: a hidden file in the folder, with a header
and then a line with the digest of each file that it writes. In a folder that has no list, as after
a copy without hidden files, it knows them by their content. See docs/folders.md.
"""

import errno
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from casino_env import CasinoError
from casino_env.errors import require_version, warn
from casino_env.files import write_atomically

FILE_LIST_VERSION = 1
FILE_LISTS = ".casino-*.jsonl"
"""The pattern of the file lists' names. The star is the name of a `FolderKind`."""
SIGNATURE = "Written by casino-env"
"""The text near the start of a picture, a page or a table by which it is recognised as ours."""

_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)

ContentTest = Callable[[bytes], bool]
"""A function that tells from a file's content whether a command wrote that file."""


class FolderKind(NamedTuple):
    """One command's kind of folder, and how to recognise one that has no file list."""

    name: str
    """The word in the name of its file list, such as "run"."""
    is_one: Callable[[Path], bool]
    """Tells by a folder's content whether it is of this kind."""
    reports: Mapping[str, ContentTest]
    """For each pattern of file names, the test of whether the command wrote such a file."""
    lock: str = ".casino-lock"
    """The name of the lock file."""


class OutputFolder:
    """A folder that a command may write in. Making this object checks that, and writes nothing.

    Args:
        path: The folder, which need not exist.
        kind: The command's kind of folder.
        inputs: The files that the command reads.

    Raises:
        CasinoError: If the folder is not the command's own, or an input would be replaced.
    """

    def __init__(self, path: Path, kind: FolderKind, inputs: Iterable[Path] = ()) -> None:
        self.path = path
        self._kind = kind
        self._list = path / FILE_LISTS.replace("*", kind.name)
        try:
            self._is_empty = not (path.exists() and _first_visible_name(path))
            header, self._digests = ({}, {}) if self._is_empty else _read_file_list(self._list)
            # Only a folder that was begun without a list has files of ours that the list lacks.
            self._was_unlisted = not self._is_empty and header.get("was_unlisted") is not False
            self._has_list = bool(header)
            self._require_own_folder()
            self._require_inputs_kept(inputs)
        except OSError as error:
            raise CasinoError(f"can't use the folder {str(path)!r}: {error.strerror}") from None

    def write(self, name: str, content: str | bytes, *, durable: bool = True) -> None:
        """Write a file, unless that would replace one of the user's. A warning then says so.

        Args:
            name: The file's path within the folder.
            content: Text or bytes.
            durable: False for one of many small files, where waiting for the disk costs too much.
        """
        file = self.path / name
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content

        def loses_nothing(old: bytes) -> bool:
            # A full disk may have cut short a file that was not written durably.
            return old in (b"", data) if durable else data.startswith(old)

        if os.path.lexists(file) and not (passes(file, loses_nothing) or self._wrote(name)):
            warn(
                f"{str(file)!r} was not written by this command, or has been edited, so it is "
                "left as it is; move it away to get a new one"
            )
            return
        self._add_to_list(name, _digest(data))  # first, so that a crash leaves no file unlisted
        with writing(file):
            file.parent.mkdir(exist_ok=True)
            if durable:
                write_atomically(file, data)
            else:
                file.write_bytes(data)

    def remove(self, pattern: str) -> None:
        """Delete the command's own files whose names match a pattern."""
        for file in self.path.glob(pattern):
            if self._wrote(file.relative_to(self.path).as_posix()):
                file.unlink()

    def _wrote(self, name: str) -> bool:
        """Return whether the file of this name is there, just as the command wrote it."""
        if name in self._digests:
            return passes(self.path / name, lambda found: _digest(found) in self._digests[name])
        tests = (test for pattern, test in self._kind.reports.items() if Path(name).match(pattern))
        return self._was_unlisted and any(passes(self.path / name, test) for test in tests)

    def _require_own_folder(self) -> None:
        if self._is_empty or any(map(self._wrote, self._digests)) or self._kind.is_one(self.path):
            return
        raise CasinoError(
            f"{str(self.path)!r} holds {_first_visible_name(self.path)!r}, and is not this "
            "command's own folder; choose a new or empty folder"
        )

    def _require_inputs_kept(self, inputs: Iterable[Path]) -> None:
        root = self.path.resolve()
        for file in inputs:
            real = Path(os.path.realpath(file))
            if real.is_relative_to(root) and self._wrote(real.relative_to(root).as_posix()):
                raise CasinoError(
                    f"the input {str(file)!r} is a file that this command would replace or delete "
                    f"in {str(self.path)!r}; choose another folder"
                )

    def _add_to_list(self, name: str, digest: str) -> None:
        with writing(self._list):
            if not self._has_list:
                if self._is_empty:  # the user emptied it, but left the hidden files
                    for stale in self.path.glob(FILE_LISTS):
                        stale.unlink()
                header = {"version": FILE_LIST_VERSION, "was_unlisted": self._was_unlisted}
                write_atomically(self._list, json.dumps(header))
                self._has_list = True
            if digest not in self._digests.setdefault(name, set()):
                self._digests[name].add(digest)
                with self._list.open("a", encoding="utf-8") as stream:
                    stream.write("\n" + json.dumps({"file": name, "sha256": digest}))


@contextmanager
def output_folder(
    path: Path, kind: FolderKind, inputs: Iterable[Path] = ()
) -> Iterator[OutputFolder]:
    """Make or open an `OutputFolder`, and lock it against other processes while the block runs.

    The operating system frees the lock if this process dies.
    """
    name = repr(str(path))
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path / kind.lock).acquire(timeout=0))
            stack.callback(_try_to_delete, path / kind.lock)  # while it is still held
        except Timeout:
            raise CasinoError(
                f"another process is writing in {name}; wait for it, or choose another folder"
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise CasinoError(f"can't use the folder {name}: {error.strerror}") from None
            warn(f"the file system of {name} has no locks, so let nothing else write there")
        yield OutputFolder(path, kind, inputs)


def is_free_for(file: Path, test: ContentTest) -> bool:
    """Return whether a command whose output is one file may write it here.

    It may if there is no such file, or one that passes `test` and is in no folder's file list.
    """
    if not os.path.lexists(file):
        return True
    listed = (_read_file_list(one)[1] for one in file.parent.glob(FILE_LISTS))
    return passes(file, test) and not any(file.name in digests for digests in listed)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block, such as a full disk, into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise CasinoError(f"can't write {str(path)!r}: {error.strerror or error}") from error


# Recognising a file by its content.


def passes(file: Path, test: ContentTest) -> bool:
    """Return whether a file exists and its content passes the test."""
    try:
        return file.is_file() and test(file.read_bytes())
    except OSError:
        return False


def has_mark(mark: str = SIGNATURE) -> ContentTest:
    """Return a test for a file that has `mark` near its start."""
    return lambda content: mark.encode() in content[:1024]


def has_no_comments_but(start: str) -> ContentTest:
    """Return a test for a record that nobody has annotated: its comments all begin with `start`."""

    def test(content: bytes) -> bool:
        comments = [line for line in content.splitlines() if b"#" in line]
        return bool(comments) and all(line.startswith(start.encode()) for line in comments)

    return test


def json_object(text: bytes | str) -> dict[str, Any]:
    """Parse a JSON object. Anything else, damaged text included, gives an empty dictionary."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _read_file_list(file: Path) -> tuple[dict[str, object], dict[str, set[str]]]:
    """Return a list's header, and every digest that each file has had. Cut lines are skipped."""
    if not file.is_file():
        return {}, {}
    header, *entries = map(json_object, file.read_bytes().split(b"\n"))
    if header:
        require_version(repr(str(file)), header.get("version"), FILE_LIST_VERSION)
    digests: dict[str, set[str]] = {}
    for entry in entries:
        if isinstance(name := entry.get("file"), str):
            digests.setdefault(name, set()).add(str(entry.get("sha256")))
    return header, digests


def _first_visible_name(folder: Path) -> str | None:
    """Return the first name in a folder. Hidden files, such as a lock or .gitkeep, don't count."""
    return min((file.name for file in folder.iterdir() if file.name[0] != "."), default=None)


def _try_to_delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
