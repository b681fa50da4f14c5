"""What an agent makes of the positions of a recorded game."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from casino_agents.common.plugins import one_line
from casino_agents.common.table import printable
from casino_agents.players.composite import leaves_of
from casino_agents.players.contracts import Agent, Player, reads_history
from casino_agents.web.match import checked_choice
from casino_env import CasinoError, Game, Move, View, describe, encode
from casino_env.lowlevel import headline, read_rules

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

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
    if (network := _network_of(agent, view)) and network.points:
        return Opinion(choice, preferences, network.margins(*arrays).item(), in_points=True)
    return Opinion(choice, preferences, value)


def other_games_learned(agent: Agent, view: View) -> list[str]:
    """In words, the games that the agent's networks learned in place of this one."""
    networks = (_network_of(leaf, view) for leaf in leaves_of(agent))
    others = []
    for text, players in sorted({one.learned for one in networks if one and one.learned}):
        rules = read_rules(text)
        # How long a match lasts makes no other game.
        alike = replace(rules, target=view.rules.target, max_rounds=view.rules.max_rounds)
        if (alike, players) != (view.rules, view.players):
            others.append(f"{headline(rules)}, for {players} players")
    return others


def _network_of(agent: Agent, view: View) -> "Network | None":
    return agent.network_at(view) if isinstance(agent, Player) else None
