"""Agents by name: "greedy", "runs/a:temperature=1", "my_bot.py:MyAgent"."""

import ast
import inspect
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.contracts import Agent, reset_agent
from casino_agents.plugins import load_object, users_code
from casino_agents.versions import NEWEST
from casino_env.errors import CasinoError, shown, unknown, warn
from casino_env.files import as_path, with_home
from casino_env.game.game import check_seed

MAX_NAME_LENGTH = 10_000


class BuiltIn(NamedTuple):
    reference: str
    """Named, not imported, so that only the agents in use are loaded."""
    version: int
    """Of how it plays. Folders know it by this, so it goes up if mending a bug changes a move."""
    weights: Path | None = None
    """The folder of the networks that it plays with."""


WEIGHTS_V1 = Path(__file__).with_name("weights") / "v1"
_PLAYERS = "casino_agents.players"
BUILT_IN = {
    "random": BuiltIn(f"{_PLAYERS}.baselines:RandomAgent", 1),
    "greedy": BuiltIn(f"{_PLAYERS}.baselines:GreedyAgent", 1),
    "heuristic": BuiltIn(f"{_PLAYERS}.heuristic:HeuristicAgent", 1),
    "search": BuiltIn(f"{_PLAYERS}.search:SearchAgent", 1),
    "pretrained-v1": BuiltIn(f"{_PLAYERS}.pretrained:PretrainedAgent", 1, WEIGHTS_V1),
    "champion-v1": BuiltIn(f"{_PLAYERS}.champion:ChampionAgent", 1, WEIGHTS_V1),
    "ismcts": BuiltIn("casino_agents.integrations.openspiel.ismcts:ISMCTSAgent", 1),
}
FROM_WEIGHTS = BuiltIn(f"{_PLAYERS}.neural:load_agent", 1)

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
    with users_code(f"reset(seed) of {source!r} failed"):
        reset_agent(agent, seed)
    return cast(Agent, agent)


def built_in(source: str) -> BuiltIn | None:
    return BUILT_IN.get(NEWEST.get(source, source))


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """An agent's name without its options, and those options as Python values."""
    if len(name) > MAX_NAME_LENGTH:
        raise CasinoError(f"an agent's name has at most {MAX_NAME_LENGTH:,} characters")
    name = with_home(name)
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
        with warnings.catch_warnings(action="ignore"):  # Python remarks on text such as 1st
            return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        return text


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
            _check_options(source, factory, options)
        return factory(**options)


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
