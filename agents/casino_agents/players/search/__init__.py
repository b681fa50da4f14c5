"""Agents that look ahead in determinizations: samples of the cards that they can't see."""

from casino_agents.players.search.agent import SearchAgent

__all__ = ["SearchAgent"]
