"""Keeping stored files whole: against a kill, a full disk, damage, and a second writer."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from casino_env.errors import CasinoError, warn

_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with all of `content`, or leave it as it was."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise CasinoError(f"can't write {str(path)!r}: {error.strerror}") from error
    except UnicodeEncodeError:
        raise CasinoError(f"can't write {str(path)!r}: a name in it is not UTF-8") from None
    finally:
        _remove(draft)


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


def json_object(text: bytes | str) -> dict[str, Any]:
    """The object that `text` spells, or an empty one, for the caller to find wanting."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
