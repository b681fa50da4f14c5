"""Keeping stored files whole: against a second writer, and against damage."""

import errno
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from casino_env import CasinoError
from casino_env.lowlevel import warn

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
