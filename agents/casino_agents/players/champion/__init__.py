"""The search agent with a network in each of its parts."""

from casino_agents.players.champion.agent import ChampionAgent
from casino_agents.players.champion.v1 import ChampionV1

__all__ = ["ChampionAgent", "ChampionV1"]
