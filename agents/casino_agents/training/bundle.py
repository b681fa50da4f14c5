"""What another machine needs of this one in order to train under some settings."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from casino_agents.learning.config import POOL, SELF
from casino_agents.parallel.bundle import FileBundle, pack, with_relative_paths
from casino_agents.players.spec import AgentSpec
from casino_agents.training.config import BUILT_IN_ALGORITHMS, TrainSettings


def names_in(settings: TrainSettings) -> list[str]:
    """Those that may stand for a user's files or classes."""
    agents = (*settings.opponent, settings.partner, *settings.against)
    names = (settings.algorithm, settings.network, settings.start_from, *agents)
    return [name for name in names if name and name not in (SELF, POOL, *BUILT_IN_ALGORITHMS)]


def bundle_for(runs: Iterable[TrainSettings]) -> FileBundle:
    words: list[str] = []
    for settings in runs:
        words += filter(_is_file, settings.algorithm_settings.values())
        words += [word for name in names_in(settings) for word in AgentSpec.parse(name).files()]
    return pack(words)


def with_relative_names(settings: TrainSettings) -> TrainSettings:
    """As they must be spelt among the bundle's files."""
    table = {
        name: with_relative_paths(value) if _is_file(value) else value
        for name, value in settings.algorithm_settings.items()
    }
    return replace(
        settings,
        algorithm=with_relative_paths(settings.algorithm),
        network=with_relative_paths(settings.network),
        start_from=settings.start_from and with_relative_paths(settings.start_from),
        opponent=tuple(map(as_sent, settings.opponent)),
        partner=settings.partner and as_sent(settings.partner),
        algorithm_settings=table,
    )


def as_sent(name: str) -> str:
    """Return a name as another machine must spell it, among the bundle's files."""
    return str(AgentSpec.parse(name).with_paths(with_relative_paths))


def _is_file(value: Any) -> bool:
    return isinstance(value, str) and os.path.isfile(value)  # noqa: PTH113 (Path's may raise)
