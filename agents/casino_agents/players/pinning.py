"""Agents as a folder means them, which may be as an earlier release did."""

import copy

from casino_agents.common.versions import Pins, warn_of_first_defaults
from casino_agents.players.base import Agent, Composite
from casino_agents.players.naming import pinned
from casino_agents.players.neural import NetworkAgent, agent_for
from casino_agents.players.registry import make_agent


def make_pinned(name: str, pins: Pins) -> Agent:
    """Return the agent that `name` means under a folder's `pins`."""
    return with_pinned_policy(make_agent(pinned(name, pins.agents), seed=0), pins)


def with_pinned_policy(agent: Agent, pins: Pins) -> Agent:
    """Return `agent`, or a copy in which each run that was given no policy plays the pinned one."""
    if not pins.has_first_defaults:
        return agent
    if isinstance(agent, NetworkAgent) and agent.has_default_policy:
        warn_of_first_defaults(pins)
        return agent_for(agent.network, "likeliest")
    if isinstance(agent, Composite):
        members = tuple(with_pinned_policy(member, pins) for member in agent.members)
        agent = copy.copy(agent)
        agent.members = members
    return agent
