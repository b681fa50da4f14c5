"""Named arrays and a few facts in one safetensors file, with a version and a checksum."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from casino_agents.common.user_code import one_line
from casino_env import CasinoError
from casino_env.arrays import Array
from casino_env.errors import require_version
from casino_env.files import write_atomically

WEIGHTS_FILE = "weights.safetensors"

_LENGTH_BYTES = 8
_ATTACHED = "attachment/"

Contents = tuple[dict[str, Array], dict[str, Any]]
"""Arrays and facts, by name."""


class Attachments(NamedTuple):
    """Bytes that go at the end of a file, one piece at a time. Its checksum leaves them out."""

    sizes: Sequence[int] = ()
    pieces: Iterable[bytes] = ()


_NONE = Attachments()


class TensorFormat(NamedTuple):
    name: str
    version: int

    def save(
        self,
        path: Path,
        arrays: Mapping[str, Array],
        facts: Mapping[str, Any],
        attachments: Attachments = _NONE,
    ) -> None:
        """Equal contents give equal bytes."""
        content = self.encode(arrays, facts, attachments.sizes)
        write_atomically(path, chain([content], attachments.pieces))

    def encode(
        self, arrays: Mapping[str, Array], facts: Mapping[str, Any], attached: Sequence[int] = ()
    ) -> bytes:
        """A file's bytes, up to any attachments of those sizes."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        metadata = {key: json.dumps(fact) for key, fact in facts.items()}
        metadata |= {"format": self.name, "format_version": str(self.version)}
        metadata["sha256"] = checksum(arrays, metadata)
        header, data = _split(safetensors.numpy.save(arrays, metadata))
        for number, (start, end) in enumerate(pairwise(accumulate(attached, initial=len(data)))):
            entry = {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
            header[f"{_ATTACHED}{number}"] = entry
        # safetensors writes its metadata in an order that differs from process to process.
        text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _LENGTH_BYTES)  # the arrays stay aligned
        return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, data])

    def load(self, path: Path) -> Contents:
        with self._reading(name := repr(str(path))), safe_open(path, "np") as file:
            self._check_label(name, metadata := dict(file.metadata() or {}))
            keys = [key for key in file.keys() if not key.startswith(_ATTACHED)]  # noqa: SIM118
            arrays = {key: file.get_tensor(key) for key in keys}
        return _verified(name, arrays, metadata)

    def decode(self, content: bytes, name: str) -> Contents:
        with self._reading(name):
            arrays = safetensors.numpy.load(content)
            self._check_label(name, metadata := _split(content)[0].get("__metadata__", {}))
        return _verified(name, arrays, metadata)

    def attachment(self, path: Path, number: int) -> bytes:
        with self._reading(repr(str(path))), safe_open(path, "np") as file:
            return bytes(file.get_tensor(f"{_ATTACHED}{number}"))

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except CasinoError:
            raise
        # The others come from an array of a type that NumPy lacks.
        except (SafetensorError, TypeError, ValueError, AttributeError, KeyError) as error:
            raise CasinoError(
                f"{name} is damaged, or is no {self.name} file: {one_line(error)}"
            ) from None
        except OSError as error:
            raise CasinoError(f"can't read {name}: {error.strerror or error}") from None

    def _check_label(self, name: str, metadata: dict[str, str]) -> None:
        found, version = metadata.get("format"), metadata.get("format_version")
        if found != self.name:
            raise CasinoError(f"{name} is no {self.name} file: its format is {found!r}")
        is_number = version is not None and re.fullmatch("[0-9]{1,9}", version)
        require_version(name, int(version) if version and is_number else version, self.version)


def checksum(arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _verified(name: str, arrays: dict[str, Array], metadata: dict[str, str]) -> Contents:
    if metadata.pop("sha256", None) != checksum(arrays, metadata):
        raise CasinoError(f"{name} is damaged: its checksum doesn't match its contents")
    del metadata["format"]
    return arrays, {key: json.loads(text) for key, text in metadata.items()}


def _split(content: bytes) -> tuple[dict[str, Any], memoryview]:
    """Into the header and the arrays' bytes."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    return json.loads(content[_LENGTH_BYTES:end]), memoryview(content)[end:]
