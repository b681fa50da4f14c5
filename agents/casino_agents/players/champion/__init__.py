"""The search agent with a pretrained network in each of its parts."""

from casino_agents.players.champion.agent import ChampionAgent

__all__ = ["ChampionAgent"]
