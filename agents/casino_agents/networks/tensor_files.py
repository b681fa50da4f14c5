"""The file format of weights and checkpoints: safetensors, with a version and a checksum.

A file holds named arrays, and facts as JSON in its metadata. Reading one never runs any code.
"""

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
from casino_env.arrays import AnyArray
from casino_env.errors import require_version
from casino_env.files import write_atomically

WEIGHTS_FILE = "weights.safetensors"
"""The name of the weights file in a run folder."""

_LENGTH_BYTES = 8  # a safetensors file begins with the length of its header
_ATTACHED = "attachment/"

Contents = tuple[dict[str, AnyArray], dict[str, Any]]
"""A file's arrays and its facts, each by name."""


class Attachments(NamedTuple):
    """Byte strings of known sizes, written one by one at a file's end, outside its checksum."""

    sizes: Sequence[int] = ()
    pieces: Iterable[bytes] = ()


_NONE = Attachments()


class TensorFormat(NamedTuple):
    """One kind of tensor file, by the name that such files carry and their newest version."""

    name: str
    version: int

    def save(
        self,
        path: Path,
        arrays: Mapping[str, AnyArray],
        facts: Mapping[str, Any],
        attachments: Attachments = _NONE,
    ) -> None:
        """Write a file atomically. Equal contents give equal bytes."""
        content = self.encode(arrays, facts, attachments.sizes)
        write_atomically(path, chain([content], attachments.pieces))

    def encode(
        self, arrays: Mapping[str, AnyArray], facts: Mapping[str, Any], attached: Sequence[int] = ()
    ) -> bytes:
        """Return a file's bytes, up to where attachments of the sizes `attached` would begin."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        metadata = {key: json.dumps(fact) for key, fact in facts.items()}
        metadata |= {"format": self.name, "format_version": str(self.version)}
        metadata["sha256"] = checksum(arrays, metadata)
        header, data = _split(safetensors.numpy.save(arrays, metadata))
        offsets = accumulate(attached, initial=len(data))
        for number, (start, end) in enumerate(pairwise(offsets)):
            entry = {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
            header[f"{_ATTACHED}{number}"] = entry
        # safetensors writes its metadata in an order that differs from process to process.
        text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _LENGTH_BYTES)  # the arrays stay aligned
        return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, data])

    def load(self, path: Path) -> Contents:
        """Read arrays and facts, refusing a damaged file, another kind or a newer version."""
        name = repr(str(path))
        with self._reading(name), safe_open(path, "np") as file:
            metadata = dict(file.metadata() or {})
            self._check_format(name, metadata)
            keys = [key for key in file.keys() if not key.startswith(_ATTACHED)]  # noqa: SIM118
            arrays = {key: file.get_tensor(key) for key in keys}
        return _verified(name, arrays, metadata)

    def decode(self, content: bytes, name: str) -> Contents:
        """Read bytes from `encode` as `load` reads a file. Errors call them `name`."""
        with self._reading(name):
            arrays = safetensors.numpy.load(content)
            header, _ = _split(content)
            metadata = header.get("__metadata__", {})
            self._check_format(name, metadata)
        return _verified(name, arrays, metadata)

    def attachment(self, path: Path, number: int) -> bytes:
        """Read one attachment of a file, counting from 0."""
        with self._reading(repr(str(path))), safe_open(path, "np") as file:
            return bytes(file.get_tensor(f"{_ATTACHED}{number}"))

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """Turn the errors of reading the file called `name` into a `CasinoError`."""
        try:
            yield
        except CasinoError:
            raise
        # All but the first come from an array of a type that NumPy lacks.
        except (SafetensorError, TypeError, ValueError, AttributeError, KeyError) as error:
            raise CasinoError(
                f"{name} is damaged, or is no {self.name} file: {one_line(error)}"
            ) from None
        except OSError as error:
            raise CasinoError(f"can't read {name}: {error.strerror or error}") from None

    def _check_format(self, name: str, metadata: dict[str, str]) -> None:
        found = metadata.get("format")
        if found != self.name:
            raise CasinoError(f"{name} is no {self.name} file: its format is {found!r}")
        version = metadata.get("format_version")
        number = re.fullmatch("[0-9]{1,9}", version or "")
        require_version(name, int(number[0]) if number else version, self.version)


def checksum(arrays: Mapping[str, AnyArray], metadata: Mapping[str, str]) -> str:
    """Return the SHA-256 of the metadata and of the arrays' names, types, shapes and bytes."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _verified(name: str, arrays: dict[str, AnyArray], metadata: dict[str, str]) -> Contents:
    """Check the checksum, and return the arrays with the facts decoded from the metadata."""
    if metadata.pop("sha256", None) != checksum(arrays, metadata):
        raise CasinoError(f"{name} is damaged: its checksum doesn't match its contents")
    del metadata["format"]
    return arrays, {key: json.loads(text) for key, text in metadata.items()}


def _split(content: bytes) -> tuple[dict[str, Any], memoryview]:
    """Split the bytes of a safetensors file into its header and its arrays' bytes."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    return json.loads(content[_LENGTH_BYTES:end]), memoryview(content)[end:]
