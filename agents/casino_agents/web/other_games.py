"""The warning that an agent's network learned another game than the one at hand."""

from dataclasses import replace
from typing import TYPE_CHECKING

from casino_agents.common.table import printable
from casino_agents.players.composite import leaves_of
from casino_agents.players.contracts import Agent, Player
from casino_env import Game, View
from casino_env.lowlevel import Situation, headline, read_rules

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


def other_game_warnings(agent: Agent, called: str, game: Situation) -> list[str]:
    """Return a sentence for each game that the agent's networks learned in place of this one.

    Args:
        agent: Any agent. One without a network gets no warning.
        called: The subject of the sentences, such as "The coach runs/a".
        game: Only its rules and its number of players matter.
    """
    # An agent picks its network from the view of a seat to move, which `game` may not have.
    opening = Game(game.rules, game.players, seed=0)
    networks = (network_of(leaf, opening.view(opening.turn)) for leaf in leaves_of(agent))
    warnings = []
    for text, players in sorted({one.learned for one in networks if one and one.learned}):
        rules = read_rules(text)
        # How long a match lasts makes no other game.
        alike = replace(rules, target=game.rules.target, max_rounds=game.rules.max_rounds)
        if (alike, players) != (game.rules, game.players):
            warnings.append(
                f"{printable(called)} has a network that learned another game: "
                f"{headline(rules)}, for {players} players. It may be weaker here."
            )
    return warnings


def network_of(agent: Agent, view: View) -> "Network | None":
    """Return the network, if any, that the agent plays with in the game of a seat to move."""
    return agent.network_at(view) if isinstance(agent, Player) else None
