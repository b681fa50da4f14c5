"""The weights that a run keeps on its way, and their names: `runs/a@500000`, `runs/a@all`.

A snapshot's file is named by the multiple of `keep_every` that an update passed, or by the first
and the last if it passed several.
"""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from casino_agents.common.settings import SETTINGS_FILE, read_toml
from casino_env import CasinoError

SNAPSHOTS = "snapshots"
"""The folder within a run's folder."""

Steps = int | Literal["all"]
"""What follows the `@` in the name of a snapshot."""

_NAME = re.compile(
    r"(?P<run>.+)@(?P<steps>all|[0-9][0-9_]{0,20}(\.[0-9]{1,15})?(e\+?[0-9]{1,2})?)",
    re.IGNORECASE | re.DOTALL,
)
_FILE = re.compile(r"(?:(?P<first>[0-9]+)-)?(?P<last>[0-9]+)\.safetensors")


class Kept(NamedTuple):
    """One file of weights, which serves every multiple of `keep_every` from `first` to `last`."""

    first: int
    last: int
    file: Path


def split_snapshot(source: str) -> tuple[str, Steps | None]:
    """Return the path and the steps in `PATH@STEPS`, or else the whole text and None."""
    found = _NAME.fullmatch(source)
    if found is None:
        return source, None
    if found["steps"].lower() == "all":
        return found["run"], "all"
    steps = float(found["steps"].replace("_", ""))
    return (found["run"], int(steps)) if steps.is_integer() else (source, None)


def due_file(folder: Path, every: int, before: int, after: int) -> Path | None:
    """Return where the weights go after an update from `before` to `after` steps, if anywhere."""
    first, last = (before // every + 1) * every, after // every * every
    name = f"{first}-{last}" if first < last else last
    return folder / SNAPSHOTS / f"{name}.safetensors" if first <= last else None


def kept_in(folder: Path) -> list[Kept]:
    """Return the snapshots of a run, earliest first."""
    kept = []
    for file in (folder / SNAPSHOTS).glob("*"):
        if name := _FILE.fullmatch(file.name):
            kept.append(Kept(int(name["first"] or name["last"]), int(name["last"]), file))
    return sorted(kept)


def kept_steps(folder: Path) -> list[int]:
    """Return the steps that `@all` stands for, and refuse a run that has no snapshots."""
    kept = kept_in(folder)
    if not kept:
        raise CasinoError(
            f"{str(folder)!r} has no snapshots; train with --keep-every STEPS to keep some"
        )
    return [one.last for one in kept]


def snapshot_file(folder: Path, steps: Steps) -> Path:
    """Return the file of one snapshot, or raise an error that says which ones the run has."""
    latest = kept_steps(folder)[-1]
    if steps == "all":
        raise CasinoError(
            f"'{folder}@all' is several agents; name one here, such as {folder}@{latest}"
        )
    every = read_toml(folder / SETTINGS_FILE).values.get("keep_every")
    every = every if isinstance(every, int) and every > 0 else 1
    kept = kept_in(folder)
    for first, last, file in kept:
        if first <= steps <= last and steps % every == 0:
            return file
    raise CasinoError(
        f"{str(folder)!r} has no snapshot '{steps}'; it kept one at each multiple of {every} "
        f"steps, from {kept[0].first} to {latest}, less any that were deleted"
    )
