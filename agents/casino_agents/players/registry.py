"""Agents by name: "greedy", "runs/a:temperature=1", "my_bot.py:MyAgent"."""

import ast
import inspect
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from casino_agents.players.contracts import Agent, reset_agent
from casino_agents.plugins import load_object, one_line
from casino_env.errors import CasinoError, shown, unknown
from casino_env.game.game import check_seed

# Named, not imported, so that only the agents in use are loaded.
BUILT_IN = {
    "random": "casino_agents.players.baselines:RandomAgent",
    "greedy": "casino_agents.players.baselines:GreedyAgent",
    "heuristic": "casino_agents.players.heuristic:HeuristicAgent",
    "search": "casino_agents.players.search:SearchAgent",
    "pretrained": "casino_agents.players.pretrained:PretrainedAgent",
    "pretrained-v1": "casino_agents.players.pretrained:PretrainedAgent",
    "champion": "casino_agents.players.champion:ChampionAgent",
    "ismcts": "casino_agents.integrations.openspiel.ismcts:ISMCTSAgent",
}
_FROM_WEIGHTS = "casino_agents.players.neural:load_agent"
_OPTION = re.compile(r"[:,]\s*([A-Za-z_]\w*)\s*=")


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
    try:
        reset_agent(agent, seed)
    except Exception as error:
        raise CasinoError(f"reset(seed) of {source!r} failed: {one_line(error)}") from error
    return cast(Agent, agent)


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """An agent's name without its options, and those options as Python values."""
    if os.path.exists(name):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return name, {}
    first = next((found for found in _OPTION.finditer(name) if found[0][0] == ":"), None)
    if first is None:
        return name.strip(), {}
    _, *parts = _OPTION.split(name[first.start() :])
    keys, values = parts[::2], parts[1::2]
    if len(set(keys)) < len(keys):
        raise CasinoError(f"{name!r} gives one option twice")
    return name[: first.start()].strip(), dict(zip(keys, map(_value, values), strict=True))


def _value(text: str) -> Any:
    text = text.strip()
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _factory(source: str) -> Any:
    if source in BUILT_IN:
        return load_object(BUILT_IN[source])
    if source.endswith(".py"):
        raise CasinoError(f"name the agent's class too, as in {source + ':MyAgent'!r}")
    if os.path.exists(source):  # noqa: PTH110
        return partial(load_object(_FROM_WEIGHTS), Path(source))
    place, _, rest = source.partition(":")
    is_run = os.path.isdir(place) and not rest.isidentifier()  # noqa: PTH112
    if rest and (place in BUILT_IN or is_run):
        raise CasinoError(f"can't read the options in {source!r}; write them as {place}:key=value")
    if rest:
        return load_object(source)
    others = ("a run folder", "a weights file", "module:Class", "file.py:Class")
    raise unknown("agent", source, (*BUILT_IN, *others))


def _build(source: str, factory: Callable[..., Any], options: dict[str, Any]) -> Any:
    if not callable(factory):
        raise CasinoError(f"{source!r} is neither an agent nor a class or function that makes one")
    try:
        if options:
            _check_options(source, factory, options)
        return factory(**options)
    except CasinoError:
        raise
    except Exception as error:
        raise CasinoError(f"can't make the agent {source!r}: {one_line(error)}") from error


def _check_options(source: str, factory: Callable[..., Any], options: dict[str, Any]) -> None:
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a class written in C may have no signature
        return
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in options:
        if not parameters:
            raise CasinoError(f"{source!r} takes no options, but was given {option!r}")
        if option not in parameters:
            raise unknown(f"option of {source!r}:", option, parameters)
