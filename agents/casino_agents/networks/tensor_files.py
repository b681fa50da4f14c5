"""Named arrays and a few facts in one safetensors file, with a version and a checksum."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from casino_agents.common.plugins import one_line
from casino_env import CasinoError
from casino_env.lowlevel import Array, require_version, write_atomically

WEIGHTS_FILE = "weights.safetensors"

_LENGTH_BYTES = 8


class TensorFormat(NamedTuple):
    name: str
    version: int

    def save(self, path: Path, arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> None:
        """Equal contents give equal bytes."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        metadata = {key: json.dumps(fact) for key, fact in facts.items()}
        metadata |= {"format": self.name, "format_version": str(self.version)}
        metadata["sha256"] = checksum(arrays, metadata)
        write_atomically(path, _with_sorted_header(safetensors.numpy.save(arrays, metadata)))

    def load(self, path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
        name = repr(str(path))
        try:
            with safe_open(path, "np") as file:
                metadata = dict(file.metadata() or {})
                self._check_label(name, metadata)
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except CasinoError:
            raise
        # The others come from an array of a type that NumPy lacks.
        except (SafetensorError, TypeError, ValueError, AttributeError) as error:
            raise CasinoError(
                f"{name} is damaged, or is no {self.name} file: {one_line(error)}"
            ) from None
        except OSError as error:
            raise CasinoError(f"can't read {name}: {error.strerror or error}") from None
        if metadata.pop("sha256", None) != checksum(arrays, metadata):
            raise CasinoError(f"{name} is damaged: its checksum doesn't match its contents")
        del metadata["format"]
        return arrays, {key: json.loads(text) for key, text in metadata.items()}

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


def _with_sorted_header(content: bytes) -> bytes:
    """safetensors writes its metadata in an order that differs from process to process."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = json.loads(content[_LENGTH_BYTES:end])
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # the arrays stay aligned
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text + content[end:]
