"""What an agent is known by: ours by a version, a network by its weights, a user's by its code."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np

from casino_agents.arena.asking import open_asker
from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant
from casino_agents.arena.log import Identity, checksum
from casino_agents.common.names import split_options
from casino_agents.common.plugins import OWN_PACKAGES
from casino_agents.common.snapshots import names_weights, weights_path
from casino_agents.players.catalogue import FROM_WEIGHTS, built_in
from casino_agents.players.composite import Composite
from casino_agents.players.contracts import Moves
from casino_agents.players.team_names import members_of
from casino_agents.rollouts.batched_agent import AllAtOnce, BatchedAgent, seated
from casino_env import BatchEnv
from casino_env.lowlevel import Array

_SAMPLED_SHUFFLES = 16


def identity_of(entrant: Entrant, conditions: Conditions) -> Identity:
    facts, has_users_code = facts_of(entrant)
    if not has_users_code:
        return Identity(facts, replay=False)
    sample, again = (sample_of(entrant, conditions) for _ in range(2))
    return Identity(facts, replay=True, sample=sample if sample == again else None)


def sample_of(entrant: Entrant, conditions: Conditions) -> str | None:
    """A digest of its first move in a few shuffles, or None if it fails to make one."""
    batch = BatchEnv(_SAMPLED_SHUFFLES, 0, rules=conditions.rules, players=conditions.players)
    seats, rows = batch.reset(observe=False).seat, np.arange(len(batch), dtype=np.int64)
    with suppress(Exception, SystemExit):  # the tournament itself reports an agent's faults
        agent = seated(entrant.agent, batch)
        agent.sit(rows, seats, rows)
        return checksum([array.tolist() for array in _moves(agent, rows, conditions)])
    return None


def _moves(agent: BatchedAgent, rows: Array, conditions: Conditions) -> Moves:
    """Asked for as the tournament would: several at once, and within its time limit."""
    moves, parts = Moves.blank(len(rows)), list(agent.deciders(rows))
    with open_asker(conditions.concurrency, conditions.move_timeout) as asker:
        for decider, own in parts:
            if isinstance(decider, AllAtOnce):
                answers = [asker.ask(decider.question(own), len(own)).result()]
            else:
                answers = asker.ask_each([decider.question(row) for row in own[:, np.newaxis]])
            moves.openings[own], moves.tables[own] = np.hstack(answers)
    return moves


def facts_of(entrant: Entrant) -> tuple[dict[str, Any], bool]:
    """And whether it has a user's code in it, which may load or import anything."""
    if entrant.name is None:
        return {}, True
    if len(names := members_of(entrant.name)) > 1 and isinstance(team := entrant.agent, Composite):
        members = (
            facts_of(Entrant(name, name, one))
            for name, one in zip(names, team.members, strict=True)
        )
        each, has_users_code = zip(*members, strict=True)
        return {"team": list(each)}, any(has_users_code)
    source, options = split_options(entrant.name)
    facts: dict[str, Any] = {"options": pformat(options)}
    if own := built_in(source):
        weights = _weights(_weights_files(str(options.get("weights", source))))
        facts |= {"agent": source, "version": own.version, "weights": weights}
        return facts, "network" in options
    if names_weights(source):
        facts |= {"version": FROM_WEIGHTS.version, "weights": _weights([weights_path(source)])}
        return facts, "network" in options
    place, _, name = source.rpartition(":")
    return facts | {"agent": name, "code": _code(place, entrant)}, True


def _weights_files(source: str) -> list[Path]:
    """Those of a built-in agent, or the run or file of this name."""
    if own := built_in(source):
        return sorted(own.weights.glob("*.safetensors")) if own.weights else []
    return [weights_path(source)]


def _weights(paths: Sequence[Path]) -> list[str]:
    if not paths:
        return []
    from casino_agents.networks.weights import weights_digest  # loads torch

    return list(map(weights_digest, paths))


def _code(place: str, entrant: Entrant) -> list[str]:
    """The user's files that name and define it. An edit there may change only a rare move."""
    files = {Path(place)} if place.endswith(".py") else set()
    for holder in (sys.modules.get(place), inspect.getmodule(type(entrant.agent))):
        if holder and holder.__name__.partition(".")[0] not in OWN_PACKAGES:
            files.add(Path(getattr(holder, "__file__", None) or ""))
    digests = set()
    for file in files:
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            syntax = _syntax(ast.parse(file.read_bytes()))
            digests.add(hashlib.sha256(ascii(syntax).encode()).hexdigest()[:16])
    return sorted(digests)


def _syntax(node: object) -> object:
    """The code less its comments, docstrings and layout. `ast.dump` differs between Pythons."""
    if not isinstance(node, ast.AST):
        return node
    parts = [
        (name, _syntax(one))
        for name, value in ast.iter_fields(node)
        for one in (value if isinstance(value, list) else [value])
        if one is not None and not _says_nothing(one, node)
    ]
    return type(node).__name__, parts


def _says_nothing(node: object, parent: ast.AST) -> bool:
    """A docstring, or the empty text that some Pythons put in an f-string."""
    if isinstance(parent, ast.JoinedStr):
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
