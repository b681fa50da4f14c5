"""Output folders and stored files: who may write them, and how they are kept whole."""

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

# Keeping stored files whole: against a second writer, and against damage.


SIGNATURE = "Written by casino-env"

_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)


@contextmanager
def sole_writer(folder: Path, lock: str = ".casino-lock") -> Iterator[None]:
    """Make the folder, and hold it against others. The system frees it if this process dies."""
    name = repr(str(folder))
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / lock).acquire(timeout=0))
            stack.callback(_remove, folder / lock)  # while it is still held
        except Timeout:
            raise CasinoError(
                f"another process is writing in {name}; wait for it, or choose another folder"
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise CasinoError(f"can't use the folder {name}: {error.strerror}") from None
            warn(f"the file system of {name} has no locks, so let nothing else write there")
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in an error of the system's, such as a full disk, which names no file itself."""
    try:
        yield
    except OSError as error:
        raise CasinoError(f"can't write {str(path)!r}: {error.strerror or error}") from error


def json_object(text: bytes | str) -> dict[str, Any]:
    """The object that `text` spells, or an empty one, for the caller to find wanting."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


# The one rule for output folders.
#
# A command writes in a folder that is new, empty or its own. There it replaces or deletes only the
# files that it wrote and that nobody has changed since, and never one of its own inputs. It knows
# those by a hidden list in the folder, which has a line with the digest of each file that it
# writes.


FILE_LIST_VERSION = 1
FILE_LISTS = ".casino-*.jsonl"

ContentTest = Callable[[bytes], bool]


class FolderKind(NamedTuple):
    """What one command's folders are recognised by."""

    name: str
    is_one: Callable[[Path], bool]
    """Tells by a folder's content that it is of this kind, even if it has no list of its files."""
    reports: Mapping[str, ContentTest]
    """For a folder without that list, by pattern of names: whether the command wrote a file."""
    lock: str = ".casino-lock"


def has_mark(mark: str = SIGNATURE) -> ContentTest:
    """Return a test for a file that has `mark` near its start."""
    return lambda content: mark.encode() in content[:1024]


def has_no_comments_but(start: str) -> ContentTest:
    """Return a test for a record that nobody has annotated: its comments all begin so."""

    def test(content: bytes) -> bool:
        comments = [line for line in content.splitlines() if b"#" in line]
        return bool(comments) and all(line.startswith(start.encode()) for line in comments)

    return test


def passes(file: Path, test: ContentTest) -> bool:
    """Return whether there is such a file, and its content passes the test."""
    try:
        return file.is_file() and test(file.read_bytes())
    except OSError:
        return False


def is_free_for(file: Path, test: ContentTest) -> bool:
    """Return whether a command whose output is one file may write it here.

    It may if there is no such file, or one that passes `test` and is in no folder's list.
    """
    if not os.path.lexists(file):
        return True
    listed = (_read_list(one)[1] for one in file.parent.glob(FILE_LISTS))
    return passes(file, test) and not any(file.name in digests for digests in listed)


class OutputFolder:
    """A folder that a command may write in. Making this object checks that, and writes nothing.

    Args:
        path: The folder, which need not exist.
        kind: The command's kind of folder.
        inputs: The files that the command reads.
    """

    def __init__(self, path: Path, kind: FolderKind, inputs: Iterable[Path] = ()) -> None:
        self.path, self._kind = path, kind
        self._list = path / FILE_LISTS.replace("*", kind.name)
        try:
            self._is_empty = not (path.exists() and _first_entry(path))
            header, self._digests = ({}, {}) if self._is_empty else _read_list(self._list)
            # Only a folder that was begun without a list has files of ours that the list lacks.
            self._was_unlisted = not self._is_empty and header.get("was_unlisted") is not False
            self._has_list = bool(header)
            self._require_own()
            self._require_kept(inputs)
        except OSError as error:
            raise CasinoError(f"can't use the folder {str(path)!r}: {error.strerror}") from None

    def _require_own(self) -> None:
        if not (
            self._is_empty or any(map(self.wrote, self._digests)) or self._kind.is_one(self.path)
        ):
            raise CasinoError(
                f"{str(self.path)!r} holds {_first_entry(self.path)!r}, and is not this "
                "command's own folder; choose a new or empty folder"
            )

    def _require_kept(self, inputs: Iterable[Path]) -> None:
        root = self.path.resolve()
        for file in inputs:
            whole = Path(os.path.realpath(file))
            if whole.is_relative_to(root) and self.wrote(whole.relative_to(root).as_posix()):
                raise CasinoError(
                    f"the input {str(file)!r} is a file that this command would replace or delete "
                    f"in {str(self.path)!r}; choose another folder"
                )

    def wrote(self, name: str) -> bool:
        """Return whether the file of this name is there, just as the command wrote it."""
        if name in self._digests:
            return passes(self.path / name, lambda found: _digest(found) in self._digests[name])
        tests = (test for pattern, test in self._kind.reports.items() if Path(name).match(pattern))
        return self._was_unlisted and any(passes(self.path / name, test) for test in tests)

    def write(self, name: str, content: str | bytes, *, durable: bool = True) -> None:
        """Write a file, unless that would replace one of the user's. A warning then says so.

        Args:
            name: The file's path within the folder.
            content: Text or bytes.
            durable: False for one of many small files, where waiting for the disk costs too much.
        """
        file = self.path / name
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        # A full disk may have cut short a file that was not written durably.
        loses_nothing = passes(
            file, (lambda old: old in (b"", data)) if durable else data.startswith
        )
        if os.path.lexists(file) and not (loses_nothing or self.wrote(name)):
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
        """Delete those of the command's own files whose names match a pattern."""
        for file in self.path.glob(pattern):
            if self.wrote(file.relative_to(self.path).as_posix()):
                file.unlink()

    def _add_to_list(self, name: str, digest: str) -> None:
        with writing(self._list):
            if not self._has_list:
                for stale in self.path.glob(FILE_LISTS) if self._is_empty else ():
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
    """Make or open a command's folder, and hold it against other processes.

    The arguments are those of `OutputFolder`.
    """
    with sole_writer(path, kind.lock):
        yield OutputFolder(path, kind, inputs)


def _first_entry(folder: Path) -> str | None:
    """Return the first name in a folder. Hidden files, such as a lock or .gitkeep, don't count."""
    return min((file.name for file in folder.iterdir() if file.name[0] != "."), default=None)


def _read_list(file: Path) -> tuple[dict[str, object], dict[str, set[str]]]:
    """Return a list's header, and by file each digest that it has had. Cut lines are skipped."""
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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
