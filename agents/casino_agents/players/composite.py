"""Agents that are made of others, and hand each seat to one of them for a whole episode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TypeGuard

import numpy as np

from casino_agents.players.contracts import (
    Agent,
    Checked,
    games_of,
    keeps_methods_of,
    moves_in_batches,
    require_can_play,
    reset_agent,
)
from casino_env import Move, Rules, View
from casino_env.lowlevel import Array, check_seed


class Composite(Checked, ABC):
    """A batch plays its members in its place, so it is as quick as they are."""

    draws_for_side = False
    """Whether two partners that it plays must get the same member."""

    def __init__(self, members: Iterable[Agent]) -> None:
        self.members, self._drawing_seed = tuple(members), np.zeros(1, np.int64)
        self.seed: int | None = None
        """What `reset` was last given."""

    @abstractmethod
    def assign(self, seats: Array, seeds: Array) -> Array:
        """The number of the member that plays each seat, in an episode begun with its seed."""

    def passed_on(self, seeds: Array) -> Array:
        """The seeds that its members get."""
        return seeds

    def check_game(self, rules: Rules, players: int) -> None:
        for member in self.members:
            require_can_play(member, rules, players)

    def reset(self, seed: int) -> None:
        self.seed = check_seed(seed)
        self._drawing_seed = np.array([self.seed], np.int64)
        for member in self.members:
            reset_agent(member, self.passed_on(self._drawing_seed).item())

    def choose(self, view: View) -> Move:
        seats = games_of(view).states["turn"]
        self.check_game(view.rules, view.players)
        return self.members[int(self.assign(seats, self._drawing_seed)[0])].choose(view)


def draw_with_partner(agent: Agent, side_seed: int) -> None:
    """Make a mixture play the member that its partner, which was reset with `side_seed`, plays.

    Call it after the agent's own `reset`, whose seed still decides the member's moves. Any other
    agent is left as it is.
    """
    if isinstance(agent, Composite) and agent.draws_for_side:
        agent._drawing_seed = np.array([side_seed], np.int64)
        for member in agent.members:
            draw_with_partner(member, agent.passed_on(agent._drawing_seed).item())


def delegates(agent: Agent) -> TypeGuard[Composite]:
    """Whether its members may stand in for it: not if a user has replaced `choose` or `reset`."""
    return keeps_methods_of(Composite, agent)


def leaves_of(agent: Agent) -> list[Agent]:
    """The agents that make its moves."""
    if not delegates(agent):
        return [agent]
    return [leaf for member in agent.members for leaf in leaves_of(member)]


def is_quick(agent: Agent) -> bool:
    return all(moves_in_batches(leaf) and leaf.is_quick for leaf in leaves_of(agent))
