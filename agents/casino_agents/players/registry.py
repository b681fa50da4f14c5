"""Agents by name: "greedy", "runs/a:temperature=1", "my_bot.py:MyAgent", "search+greedy"."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from casino_agents.common.snapshots import names_weights, weights_path
from casino_agents.common.user_code import check_options, load_object, split_options, users_code
from casino_agents.common.versions import NEWEST
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.base import Agent, fresh_agent_seed, reset_agent
from casino_agents.players.catalogue import BUILT_IN, FROM_NETWORK, FROM_WEIGHTS, TEAM, built_in
from casino_agents.players.team_names import members_of
from casino_env import CasinoError
from casino_env.errors import shown, unknown, warn
from casino_env.files import as_path
from casino_env.game.game import check_seed

Entry = str | os.PathLike[str] | Agent
"""An agent, or its name."""


def make_agent(name: str | os.PathLike[str], seed: int | None = None) -> Agent:
    """A built-in agent, a run folder, a weights file, `module:Class` or `file.py:Class`.

    Options follow a colon, and are separated by commas: "search:worlds=64". A run's snapshot
    is "runs/a@STEPS", and two partners are "a+b", or "a + b" if they have options.

    The agent's `reset` is called with `seed`, or with a seed from the operating system if there is
    none. A built-in agent keeps it as `agent.seed`.
    """
    if not isinstance(name, str | os.PathLike):
        raise CasinoError(f"an agent's name is text or a path, not {shown(name)}")
    seed = fresh_agent_seed() if seed is None else check_seed(seed)
    if len(members := members_of(source := str(name_of(name)))) > 1:
        factory: Any = partial(load_object(TEAM.reference), *members)
        options: dict[str, Any] = {}
    else:
        source, options = split_options(source)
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


def name_of(entry: object) -> str | None:
    """Return an entry's name, or None for an object. A `Run` adds its user's network class."""
    if not isinstance(entry, str | os.PathLike):
        return None
    return getattr(entry, "agent_name", None) or os.fspath(entry)


def label_of(entry: object) -> str:
    return os.fspath(entry) if isinstance(entry, str | os.PathLike) else type(entry).__name__


def as_agent(entry: Any, label: str | None = None, seed: int | None = None) -> Agent:
    """The agent of this name, or else the object itself once it is checked."""
    agent: Any = entry if (name := name_of(entry)) is None else make_agent(name, seed)
    if isinstance(agent, type):
        raise CasinoError(f"{agent.__name__} is a class; enter an instance, {agent.__name__}()")
    if hasattr(agent, "declared_policy"):  # a network, which can't be named without loading torch
        agent = load_object(FROM_NETWORK.reference)(agent.frozen_copy())
    if not callable(getattr(agent, "choose", None)):
        advice = "wrap a policy in PolicyAgent" if callable(agent) else "give a name or an agent"
        raise CasinoError(
            f"{label or label_of(entry)!r} is no agent: it has no method choose(view); {advice}"
        )
    return cast(Agent, agent)


def _factory(source: str) -> Any:
    if own := built_in(source):
        if Path(source, WEIGHTS_FILE).exists():
            warn(f"{source!r} is the built-in agent; the run of that name is './{source}'")
        return load_object(own.reference)
    if source.endswith(".py"):
        raise CasinoError(f"name the agent's class too, as in {source + ':MyAgent'!r}")
    if names_weights(source):
        return partial(load_object(FROM_WEIGHTS.reference), weights_path(source))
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
