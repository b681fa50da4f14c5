"""What follows from an agent's name without making it: its versions, snapshots and files."""

import os
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

from casino_agents.common.settings import SETTINGS_FILE
from casino_agents.common.snapshots import (
    split_snapshot,
    steps_in,
    weights_path,
    with_all_snapshots,
)
from casino_agents.common.user_code import split_options
from casino_agents.common.versions import lasting_name
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.bundle import with_relative_paths
from casino_agents.players.catalogue import built_in
from casino_agents.players.team_names import members_of, team_of, with_each_member


class Stage(NamedTuple):
    run: str
    """The snapshot's name without its steps."""
    steps: int


def pinned(name: str, pins: Iterable[str]) -> str:
    """With `pretrained` and `champion` as the lasting names that they have under `pins`."""
    return with_each_member(partial(lasting_name, pins=pins), name)


def expanded(name: str) -> list[str]:
    """A name for each snapshot that "@all" stands for, in either partner."""
    choices = list(map(with_all_snapshots, members := members_of(name)))
    if choices == [[member] for member in members]:
        return [name]
    return list(map(team_of, product(*choices)))


def stage_of(name: str) -> Stage | None:
    """Where a snapshot stands in its run. Of two partners, the first that is one counts."""
    for member in members_of(name):
        if parts := split_snapshot(split_options(member)[0]):
            return Stage(name.replace(f"@{parts[1]}", "", 1), steps_in(parts[1]))
    return None


def as_sent(name: str) -> str:
    """As another machine must spell it, among the files that travel."""
    return with_each_member(with_relative_paths, name)


def files_named_in(name: str) -> list[str]:
    """The parts of an agent's name that may be paths or users' classes."""
    words = []
    for source, options in map(split_options, members_of(name)):
        words += [] if built_in(source) else [source]
        for value in options.values():
            listed = value if isinstance(value, list | tuple | dict) else [value]
            words += [word for word in listed if isinstance(word, str)]
    return [file for word in words for file in _needed_of(word)]


def _needed_of(word: str) -> list[str]:
    """Of a run folder, an agent needs only its own weights."""
    if parts := split_snapshot(word):
        return [str(weights_path(word)), f"{parts[0]}/{SETTINGS_FILE}"]
    weights = f"{word}/{WEIGHTS_FILE}"
    return [weights if os.path.exists(weights) else word]  # noqa: PTH110
