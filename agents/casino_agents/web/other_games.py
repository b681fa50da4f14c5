"""The warning that an agent's network learned another game than the one at hand."""

from typing import TYPE_CHECKING

from casino_agents.common.table import printable
from casino_agents.players.contracts import Agent, Player
from casino_agents.players.learned import other_games_learned
from casino_env import Game, View
from casino_env.lowlevel import Situation, headline

if TYPE_CHECKING:
    from casino_agents.networks.base import Network
    from casino_agents.reviews.report import Review


def other_game_warnings(agent: Agent, called: str, game: Situation) -> list[str]:
    """Return a sentence for each game that the agent's networks learned in place of this one.

    Args:
        agent: Any agent. One without a network gets no warning.
        called: The subject of the sentences, such as "The coach runs/a".
        game: Only its rules and its number of players matter.
    """
    # An agent picks its network from the view of a seat to move, which `game` may not have.
    opening = Game(game.rules, game.players, seed=0)
    return [
        f"{printable(called)} has a network that learned another game: "
        f"{headline(rules)}, for {players} players. It may be weaker here."
        for rules, players in other_games_learned(agent, opening.view(opening.turn))
    ]


def judges_warnings(review: "Review") -> list[str]:
    """Return a sentence if the network of a review's judge learned another game."""
    judge = review.settings["judge"]
    learned = review.other_games.get(judge)
    return [printable(f"The judge {judge} learned another game: {learned}.")] if learned else []


def network_of(agent: Agent, view: View) -> "Network | None":
    """Return the network, if any, that the agent plays with in the game of a seat to move."""
    return agent.network_at(view) if isinstance(agent, Player) else None
