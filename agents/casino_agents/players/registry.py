"""Agents by name: "greedy", "runs/a:temperature=1", "my_bot.py:MyAgent"."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from casino_agents.common.names import check_options, split_options
from casino_agents.common.plugins import load_object, users_code
from casino_agents.common.versions import NEWEST
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.contracts import Agent, reset_agent
from casino_env import CasinoError
from casino_env.lowlevel import as_path, check_seed, shown, unknown, warn


class BuiltIn(NamedTuple):
    reference: str
    """Named, not imported, so that only the agents in use are loaded."""
    version: int
    """Of how it plays. Folders know it by this, so it goes up if mending a bug changes a move."""
    weights: Path | None = None
    """The folder of the networks that it plays with."""


_V1, _V2 = (Path(__file__).with_name("weights") / folder for folder in ("v1", "v2"))
BUILT_IN = {
    "random": BuiltIn("casino_agents.players.baselines:RandomAgent", 1),
    "greedy": BuiltIn("casino_agents.players.baselines:GreedyAgent", 1),
    "heuristic": BuiltIn("casino_agents.players.heuristic:HeuristicAgent", 1),
    "search": BuiltIn("casino_agents.players.search:SearchAgent", 1),
    "pretrained-v1": BuiltIn("casino_agents.players.pretrained:PretrainedV1", 1, _V1),
    "pretrained-v2": BuiltIn("casino_agents.players.pretrained:PretrainedAgent", 1, _V2),
    "champion-v1": BuiltIn("casino_agents.players.champion:ChampionV1", 1, _V1),
    "champion-v2": BuiltIn("casino_agents.players.champion:ChampionAgent", 1, _V2),
    "nash": BuiltIn("casino_agents.players.nash:NashAgent", 1),
    "ismcts": BuiltIn("casino_agents.players.ismcts:ISMCTSAgent", 1),
}
FROM_WEIGHTS = BuiltIn("casino_agents.players.neural:load_agent", 1)


def make_agent(name: str | os.PathLike[str], seed: int = 0) -> Agent:
    """A built-in agent, a run folder, a weights file, `module:Class` or `file.py:Class`.

    Options follow a colon, and are separated by commas: "search:worlds=64".
    """
    if not isinstance(name, str | os.PathLike):
        raise CasinoError(f"an agent's name is text or a path, not {shown(name)}")
    seed = check_seed(seed)
    source, options = split_options(os.fspath(name))
    factory = _factory(source)
    if isinstance(factory, type) or not hasattr(factory, "choose"):
        agent = _build(source, factory, options)
    else:
        agent = _build(source, lambda: factory, options)
    if not callable(getattr(agent, "choose", None)):
        raise CasinoError(f"{source!r} is no agent: it has no method choose(view)")
    with users_code(f"reset(seed) of {source!r} failed"):
        reset_agent(agent, seed)
    return cast(Agent, agent)


def built_in(source: str) -> BuiltIn | None:
    return BUILT_IN.get(NEWEST.get(source, source))


def files_named_in(name: str) -> list[str]:
    """The parts of an agent's name that may be paths or users' classes."""
    source, options = split_options(name)
    words = [value for value in options.values() if isinstance(value, str)]
    return list(map(_weights_in, words if built_in(source) else [*words, source]))


def _weights_in(word: str) -> str:
    """Of a run folder, an agent needs nothing else."""
    weights = f"{word}/{WEIGHTS_FILE}"
    return weights if os.path.exists(weights) else word  # noqa: PTH110


def _factory(source: str) -> Any:
    if own := built_in(source):
        if Path(source, WEIGHTS_FILE).exists():
            warn(f"{source!r} is the built-in agent; the run of that name is './{source}'")
        return load_object(own.reference)
    if source.endswith(".py"):
        raise CasinoError(f"name the agent's class too, as in {source + ':MyAgent'!r}")
    if os.path.exists(source):  # noqa: PTH110
        return partial(load_object(FROM_WEIGHTS.reference), Path(source))
    place, _, rest = source.partition(":")
    is_run = os.path.isdir(place) and not rest.isidentifier()  # noqa: PTH112
    if rest and (built_in(place) or is_run):
        raise CasinoError(f"can't read the options in {source!r}; write them as {place}:key=value")
    if rest:
        return load_object(source)
    as_path(source, "agent")  # refuses a path that backslashes have spoilt, and says how
    others = ("a run folder", "a weights file", "module:Class", "file.py:Class")
    raise unknown("agent", source, (*BUILT_IN, *NEWEST, *others))


def _build(source: str, factory: Callable[..., Any], options: dict[str, Any]) -> Any:
    if not callable(factory):
        raise CasinoError(f"{source!r} is neither an agent nor a class or function that makes one")
    with users_code(f"can't make the agent {source!r}", passing=CasinoError):
        if options:
            check_options(source, factory, options)
        return factory(**options)
