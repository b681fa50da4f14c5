"""What an agent makes of the positions of a recorded game."""

from typing import NamedTuple

import numpy as np

from casino_agents.common.plugins import one_line
from casino_agents.common.table import printable
from casino_agents.players.contracts import Agent, reads_history
from casino_agents.web.match import checked_choice
from casino_agents.web.other_games import network_of
from casino_env import CasinoError, Game, Move, describe, encode

_MOST_PREFERENCES = 5


class Opinion(NamedTuple):
    """From the mover's seat. Only networks have more than a choice."""

    choice: Move
    preferences: dict[str, float]
    """The likeliest first actions of the turn, with their probabilities."""
    value: float | None = None
    in_points: bool = False
    """The value is the round's expected margin, and not in the units of some reward."""


def opinion_of(agent: Agent, name: str, game: Game) -> Opinion:
    choice = checked_choice(agent, name, game)
    if not callable(outputs := getattr(agent, "outputs", None)):
        return Opinion(choice, {})
    view = game.view(game.turn)
    seen = encode(view, history=reads_history(agent))
    arrays = [np.asarray(array)[np.newaxis] for array in seen.values()]
    legal = np.flatnonzero(seen["action_mask"])
    try:
        logits, values = outputs(*arrays)
        logits, value = np.asarray(logits)[0, legal], np.asarray(values).item()
    except (Exception, SystemExit) as error:
        cause = f"outputs(observations, masks) of {name!r} failed: {one_line(error)}"
        raise CasinoError(printable(cause)) from error
    weights = np.exp(logits - logits.max())
    best = np.argsort(-weights, kind="stable")[:_MOST_PREFERENCES]
    preferences = {describe(legal[index]): float(weights[index] / weights.sum()) for index in best}
    if (network := network_of(agent, view)) and network.points:
        return Opinion(choice, preferences, network.margins(*arrays).item(), in_points=True)
    return Opinion(choice, preferences, value)
