"""Where compiled code is kept on disk, and how a stale or damaged copy is noticed."""

import hashlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile

_OWN_IMPORT = re.compile(rb"^from (casino_\w+[\w.]*) import", re.MULTILINE)
_CHECKSUM_SIZE = hashlib.sha256().digest_size

if not Path(__file__).is_file():
    raise ImportError("casino-env can't run from a zip file: unpack it, or install it with pip")


def keep_on_disk(dispatcher: Any) -> None:
    """Cache what a Numba dispatcher compiles, if there is anywhere to write."""
    folder = _cache_folder(dispatcher.py_func.__module__)
    if folder is None:
        return
    # Numba reads CACHE_DIR as it sets a cache up, so the setting need not outlive this call.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = users_folder
    dispatcher._cache._cache_file.__class__ = _CheckedFiles


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba runs whatever its files hold. Here each ends in a checksum, or counts as missing."""

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk the code still runs
            super().save(key, data)

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_SIZE]).digest() == content[-_CHECKSUM_SIZE:]


@cache
def _source(module: str) -> bytes:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_bytes() if file else b""


def _fingerprint(module: str) -> str:
    """A hash of `module` and of every module of this project that it imports, however deep.

    Numba itself checks only the file of the cached function, and so misses a changed callee.
    """
    found = [module]
    for importer in found:
        names = dict.fromkeys(name.decode() for name in _OWN_IMPORT.findall(_source(importer)))
        found += [name for name in names if name not in found]
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name in found:
        digest.update(_source(name))
    return digest.hexdigest()[:16]


@cache
def _cache_folder(module: str) -> Path | None:
    """The first place that can be written to, or None if the code can't be cached at all."""
    roots = [
        numba.config.CACHE_DIR or Path(__file__).parent / "__pycache__",
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111
    ]
    for root in roots:
        folder = Path(root, "casino-kernels", _fingerprint(module))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None
