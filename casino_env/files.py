"""Reading the text files that people save, whatever editor they used, and writing them."""

import codecs
import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from casino_env.errors import CasinoError, shown

MAX_FILE_BYTES = 16 << 20

FilePath = str | os.PathLike[str]


BACKSLASH_ADVICE = (
    "a backslash in double quotes begins an escape, so write / or, in TOML, single quotes"
)

_ESCAPED = re.compile(r"[\a\b\t\n\v\f\r]")


def as_path(path: FilePath, what: str) -> Path:
    """Every path that a user gives comes through here. A leading ~ is the home folder."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not _is_spellable(text):
        raise CasinoError(f"expected the path of a {what}, not {shown(path)}")
    file = Path(with_home(text))
    spoilt = (part for part in (file, *file.parents) if _ESCAPED.search(part.name))
    if _ESCAPED.search(text) and not all(map(os.path.exists, spoilt)):
        raise CasinoError(f"the {what} {text!r} has a control character; {BACKSLASH_ADVICE}")
    # Path drops the dot of ./~, which a second call would take for the home folder.
    return file.absolute() if file.parts[:1] == ("~",) else file


def with_home(text: str) -> str:
    """`text` with the home folder for a leading ~, if it can be a path at all."""
    return os.path.expanduser(text) if _is_spellable(text) else text  # noqa: PTH111 (Path's raises)


def _is_spellable(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def read_text(path: FilePath, what: str) -> str:
    """The text of a UTF-8 or UTF-16 file, with plain line ends and no byte-order mark.

    `what` names the kind of file in errors, as in "settings file".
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
    return plain_text(_decode(data, name))


def write_text(path: FilePath, text: str, what: str) -> None:
    """Write UTF-8 to a path that a user gave, which may be a link."""
    file = Path(os.path.realpath(as_path(path, what)))
    name = f"the {what} {str(path)!r}"
    if os.path.exists(file) and not file.is_file():  # noqa: PTH110 (Path's raises on a long name)
        raise CasinoError(f"can't write {name}: it is not a plain file")
    write_atomically(file, text, name)


def write_atomically(
    path: Path, content: str | bytes | Iterable[bytes], name: str | None = None
) -> None:
    """Replace `path` with all of `content`, or leave it as it was. `name` is for errors."""
    name = name or repr(str(path))
    draft = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with draft.open("wb") as stream:
            data = content.encode() if isinstance(content, str) else content
            stream.writelines([data] if isinstance(data, bytes) else data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise CasinoError(f"can't write {name}: {error.strerror}") from error
    except UnicodeEncodeError:
        raise CasinoError(f"can't write {name}: a name in it is not UTF-8") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def plain_text(text: str) -> str:
    """`text` with plain line ends and no byte-order mark."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, name: str) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8")
    except UnicodeDecodeError as error:
        if b"\0" not in data:
            line = plain_text(data[: error.start].decode("latin-1")).count("\n") + 1
            raise CasinoError(f"line {line} of {name} is not UTF-8; save it as UTF-8") from None
    else:
        if "\0" not in text:
            return text
    raise CasinoError(f"{name} is not a text file; save it as UTF-8 text")
