"""An agent that looks ahead over guesses at the hidden cards."""

from casino_agents.players.search.agent import SearchAgent

__all__ = ["SearchAgent"]
