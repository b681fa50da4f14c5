"""Writing files so that a kill or a full disk never leaves half of one."""

import os
from pathlib import Path

from casino_env.errors import CasinoError


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with all of `content`, or leave it as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise CasinoError(f"can't write {str(path)!r}: {error.strerror}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
