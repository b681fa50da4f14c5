"""Reading `probabilities(view)` of an agent that may be a user's, and so may be wrong."""

import math
from collections.abc import Container, Mapping
from typing import Any

from casino_agents.common.plugins import users_code
from casino_agents.common.source_files import is_own
from casino_env import CasinoError, Move, View
from casino_env.lowlevel import as_move, shown

Chances = dict[Move, float]

TOLERANCE = 1e-4
"""Chances this close are the same answer: a network rounds differently from batch to batch."""


def declares(agent: object, attribute: str) -> bool:
    """Whether it has `attribute`, and not from a built-in agent whose `choose` it has replaced."""
    if _is_built_in(agent, attribute):
        return _is_built_in(agent, "choose")
    return hasattr(agent, attribute)


def is_observation_only(agent: Any) -> bool:
    return declares(agent, "observation_only") and agent.observation_only is True


def _is_built_in(agent: object, attribute: str) -> bool:
    if attribute in getattr(agent, "__dict__", ()):
        return False
    holder = next((base for base in type(agent).__mro__ if attribute in vars(base)), object)
    return is_own(holder.__module__)


def stated_chances(agent: Any, name: str, view: View) -> Chances:
    with users_code(f"probabilities(view) of {name!r} failed"):
        given = agent.probabilities(view)
        if not isinstance(given, Mapping):
            raise CasinoError(f"expected a mapping from Move to chance, not {shown(given)}")
        pairs = [(as_move(move), float(chance)) for move, chance in given.items()]
    numbers = [chance for _, chance in pairs]
    if not (all(chance >= 0 for chance in numbers) and abs(sum(numbers) - 1) <= TOLERANCE):
        raise CasinoError(
            f"the probabilities of {name!r} must be from 0 up and add up to 1, and {numbers} don't"
        )
    chances, total = Chances(), math.fsum(numbers)
    for move, chance in pairs:
        chances[move] = chances.get(move, 0.0) + chance / total
    return chances


def require_legal(chances: Chances, legal: Container[Move], name: str, view: View) -> None:
    for move, chance in chances.items():
        if chance and move not in legal:
            game = view.sample_game(0)
            with users_code(f"{name!r} would make an illegal move in {game.position()!r}"):
                game.play(move)


def differ(one: Chances, other: Chances) -> bool:
    return any(abs(one.get(move, 0) - other.get(move, 0)) > TOLERANCE for move in one | other)
