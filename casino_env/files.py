"""Checking the paths that users give, reading their text files, and writing files atomically.

In each function, `what` names the kind of file in errors, as in "settings file".
"""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import webencodings

from casino_env.errors import CasinoError, shown

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 16 << 20
BACKSLASH_ADVICE = (
    "a backslash in double quotes begins an escape, so write / or, in TOML, single quotes"
)

# What the backslashes of a Windows path such as "runs\new" become in double quotes.
_CONTROL_CHARACTER = re.compile(r"[\a\b\t\n\v\f\r]")


def as_path(path: FilePath, what: str) -> Path:
    """Return a user's path as a Path, with the home folder for a leading ~.

    Every path that a user gives comes through here, to be refused if it can't be one or was spoilt
    by backslash escapes.
    """
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not _is_valid_path(text):
        raise CasinoError(f"expected the path of a {what}, not {shown(path)}")
    file = Path(with_home(text))
    suspects = (part for part in (file, *file.parents) if _CONTROL_CHARACTER.search(part.name))
    if _CONTROL_CHARACTER.search(text) and not all(map(os.path.exists, suspects)):
        raise CasinoError(f"the {what} {text!r} has a control character; {BACKSLASH_ADVICE}")
    # Path drops the dot of ./~, which a second call would take for the home folder.
    return file.absolute() if file.parts[:1] == ("~",) else file


def with_home(text: str) -> str:
    """Return `text` with the home folder for a leading ~. Text that is no path stays as it is."""
    return os.path.expanduser(text) if _is_valid_path(text) else text  # noqa: PTH111 (Path's raises)


def _is_valid_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def read_text(path: FilePath, what: str) -> str:
    """Return the text of a file in UTF-8, or in UTF-16 with a byte-order mark.

    The result has no byte-order mark, and its lines end in a line feed.
    """
    file = as_path(path, what)
    name = f"the {what} {str(file)!r}"
    try:
        if file.is_dir():
            raise CasinoError(f"{name} is a folder, not a file")
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)  # a pipe has no size to ask for beforehand
    except FileNotFoundError:
        raise CasinoError(f"{name} does not exist") from None
    except OSError as error:
        raise CasinoError(f"can't read {name}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise CasinoError(f"{name} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB")
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")  # or by its byte-order mark
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CasinoError(
            f"line {line} of {name} is not UTF-8, or it is not a text file; save it as UTF-8 text"
        ) from None
    if "\0" in text:
        raise CasinoError(f"{name} is not a text file; save it as UTF-8 text")
    return normalize_newlines(text)


def write_text(path: FilePath, text: str, what: str) -> None:
    """Write UTF-8 atomically to a path that a user gave, which may be a link."""
    write_atomically(file_to_write(path, what), text, f"the {what} {str(path)!r}")


def file_to_write(path: FilePath, what: str) -> Path:
    """Return the file that a user's path leads to through any links. Refuse a folder or device."""
    file = Path(os.path.realpath(as_path(path, what)))
    if os.path.exists(file) and not file.is_file():  # noqa: PTH110 (Path's raises on a long name)
        raise CasinoError(f"can't write the {what} {str(path)!r}: it is not a plain file")
    return file


def write_atomically(
    path: Path, content: str | bytes | Iterable[bytes], name: str | None = None
) -> None:
    """Replace `path` with all of `content`, or leave it as it was. `name` is for errors."""
    with atomic_file(path, name) as stream:
        data = content.encode() if isinstance(content, str) else content
        stream.writelines([data] if isinstance(data, bytes) else data)


@contextmanager
def atomic_file(path: Path, name: str | None = None) -> Iterator[BinaryIO]:
    """Give a stream that replaces `path` if the block ends without error. `name` is for errors."""
    name = name or repr(str(path))
    temporary = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with temporary.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        raise CasinoError(f"can't write {name}: {error.strerror or error}") from error
    except UnicodeEncodeError:
        raise CasinoError(f"can't write {name}: a name in it is not UTF-8") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def normalize_newlines(text: str) -> str:
    """Return `text` with a line feed for each Windows or classic Mac line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
