"""The weights that a run keeps on its way, and their names: "runs/a@500000", "runs/a@all".

A file is named by the multiple of `keep_every` that an update passed, or by the first and the last
if it passed several.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from casino_agents.common.settings import SETTINGS_FILE, read_toml
from casino_agents.common.user_code import split_options
from casino_env import CasinoError
from casino_env.errors import shown
from casino_env.files import as_path

SNAPSHOTS = "snapshots"

_ALL = re.compile(r"@all(?=\s*(?::|$))", re.IGNORECASE)
_STEPS = re.compile(r"[0-9][0-9_]{0,20}(\.[0-9]{1,15})?([eE]\+?[0-9]{1,2})?")
_FILE = re.compile(r"(?:([0-9]+)-)?([0-9]+)\.safetensors")


class Kept(NamedTuple):
    first: int
    last: int
    file: Path


def due_file(folder: Path, every: int, before: int, after: int) -> Path | None:
    """Where the weights go after an update from `before` steps to `after`, if they are kept."""
    first, last = (before // every + 1) * every, after // every * every
    name = f"{first}-{last}" if first < last else last
    return folder / SNAPSHOTS / f"{name}.safetensors" if first <= last else None


def kept_in(folder: Path) -> list[Kept]:
    """In order."""
    names = ((_FILE.fullmatch(file.name), file) for file in (folder / SNAPSHOTS).glob("*"))
    return sorted(Kept(int(name[1] or name[2]), int(name[2]), file) for name, file in names if name)


def split_snapshot(source: str) -> tuple[str, str] | None:
    """The run folder and what follows its @, if `source` names a snapshot and is no path itself."""
    folder, _, tag = source.rpartition("@")
    is_of_run = bool(folder) and os.path.isfile(f"{folder}/{SETTINGS_FILE}")  # noqa: PTH113
    goes_on = ":" in tag or ("+" in tag and not steps_in(tag))  # with a class, or a partner
    return (folder, tag) if is_of_run and not (goes_on or os.path.exists(source)) else None  # noqa: PTH110


def names_weights(source: str) -> bool:
    """Whether it stands for a run folder, a weights file or a snapshot."""
    return os.path.exists(source) or bool(split_snapshot(source))  # noqa: PTH110 (Path's may raise)


def weights_path(source: str) -> Path:
    """The file of a snapshot, and otherwise the run folder or the weights file as it is named."""
    path = as_path(source, "run or weights file")
    if not (parts := split_snapshot(str(path))):
        return path
    folder, tag = parts
    kept, every = _require_snapshots(folder), _keep_every(folder)
    if _ALL.fullmatch(f"@{tag}"):
        raise CasinoError(
            f"{source!r} is several agents; name one here, such as {folder}@{kept[-1].last}"
        )
    steps = steps_in(tag)
    for first, last, file in kept:
        if first <= steps <= last and not steps % every:
            return file
    raise CasinoError(
        f"{folder!r} has no snapshot {shown(tag)}; it kept one at each multiple of {every} steps, "
        f"from {kept[0].first} to {kept[-1].last}, less any that were deleted"
    )


def steps_in(tag: str) -> int:
    """The whole number after an @, which may be written as 1e6 or 1_000_000, or else 0."""
    steps = float(tag.replace("_", "")) if _STEPS.fullmatch(tag) else 0.0
    return int(steps) if steps.is_integer() else 0


def with_all_snapshots(name: str) -> list[str]:
    """A name for each snapshot of "runs/a@all", with its options. Any other name stays."""
    if not (parts := split_snapshot(split_options(name)[0])) or not _ALL.fullmatch(f"@{parts[1]}"):
        return [name]
    return [_ALL.sub(f"@{kept.last}", name, count=1) for kept in _require_snapshots(parts[0])]


def _require_snapshots(folder: str) -> list[Kept]:
    if not (kept := kept_in(Path(folder))):
        raise CasinoError(
            f"{folder!r} has no snapshots; train with --keep-every STEPS to keep some"
        )
    return kept


def _keep_every(folder: str) -> int:
    every = read_toml(Path(folder, SETTINGS_FILE)).values.get("keep_every")
    return every if isinstance(every, int) and every > 0 else 1
