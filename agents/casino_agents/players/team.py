"""A side of two different agents."""

from casino_agents.players.base import Composite
from casino_agents.players.registry import Entry, as_agent
from casino_env import CasinoError, Rules
from casino_env.arrays import Array


class Team(Composite):
    """Two partners, given as names or as agents. The name "a+b" makes one too.

    The first sits in seat 0 or 1, and the second in seat 2 or 3.
    """

    def __init__(self, first: Entry, second: Entry) -> None:
        super().__init__(map(as_agent, (first, second)))
        if any(isinstance(member, Team) for member in self.members):
            raise CasinoError("a side has two agents, so neither of them can be a pair itself")

    def assign(self, seats: Array, seeds: Array) -> Array:
        return seats // 2

    def check_game(self, rules: Rules, players: int) -> None:
        require_partnerships(rules)
        super().check_game(rules, players)


def require_partnerships(rules: Rules) -> None:
    if not rules.partnerships:
        raise CasinoError("a partner needs the rule partnerships: add --partnerships --players 4")
