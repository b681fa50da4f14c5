"""An agent's fingerprint: ours by its version, a network by its weights, a user's by its code."""

from pathlib import Path
from pprint import pformat

from casino_agents.common.fingerprints import (
    UNREADABLE,
    Fingerprint,
    fingerprint_of_code,
    fingerprint_of_object,
)
from casino_agents.common.snapshots import names_weights, weights_path
from casino_agents.common.user_code import split_options
from casino_agents.players.base import Agent, Composite
from casino_agents.players.catalogue import FROM_WEIGHTS, built_in
from casino_agents.players.registry import make_agent
from casino_agents.players.team_names import members_of

NAME, OPTIONS, VERSION, WEIGHTS = "its name", "its options", "its version", "its weights"


def fingerprint_of(name: str | None, agent: Agent | None = None) -> Fingerprint:
    """Return an agent's fingerprint. The agent is never asked for a move.

    Args:
        name: Its lasting name, or None if it came as an object.
        agent: The agent, if it has been made already.
    """
    if name is None:
        return fingerprint_of_object(agent)
    if len(names := members_of(name)) > 1:
        members = agent.members if isinstance(agent, Composite) else (None, None)
        return of_a_team(list(map(fingerprint_of, names, members)))
    source, options = split_options(name)
    parts = {OPTIONS: pformat(options)}
    if own := built_in(source):
        weights = weights_of(str(options.get("weights", source)))
        parts |= {NAME: source, VERSION: str(own.version), WEIGHTS: weights}
    elif names_weights(source):
        parts |= {VERSION: str(FROM_WEIGHTS.version), WEIGHTS: weights_of(source)}
    else:
        made = make_agent(name, seed=0) if agent is None else agent
        return parts | {NAME: source.rpartition(":")[2]} | fingerprint_of_object(made, source)
    network = options.get("network")
    return parts | (fingerprint_of_code(network) if isinstance(network, str) else {})


def of_a_team(members: list[Fingerprint]) -> Fingerprint:
    """Return the fingerprint of two partners, from their own."""
    return {
        part if part == UNREADABLE else f"in partner {number}, {part}": digest
        for number, parts in enumerate(members, 1)
        for part, digest in parts.items()
    }


def weights_of(source: str) -> str:
    """Return the digests of a built-in agent's weights, or of the run or file of this name."""
    files: list[Path] = []
    if (own := built_in(source)) is None:
        files = [weights_path(source)]
    elif own.weights:
        files = sorted(own.weights.glob("*.safetensors"))
    if not files:
        return ""
    from casino_agents.networks.weights import weights_digest  # loads torch

    return " ".join(map(weights_digest, files))
