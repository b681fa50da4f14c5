"""A population as one agent: a mixed strategy over its members."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np

from casino_agents.players.base import (
    Composite,
    MoveDistribution,
    declares,
    fresh_agent_seed,
    games_of,
    stated_probabilities,
)
from casino_agents.players.spec import AgentSpec, Entry
from casino_env import CasinoError, Move, View
from casino_env.arrays import Array
from casino_env.errors import shown
from casino_env.rules.rng import derived_seed

_LOT, _MEMBER = range(2)  # branches of an episode's seed
_SEEDS = 2**32


class Mixture(Composite):
    """Draws one of `agents` at each `reset(seed)`, which then plays the whole episode.

    Under partnerships, one member is drawn for both seats of a side.

    Args:
        agents: Names or agents; or a mapping from those to weights.
        weights: In proportion to which they are drawn. By default all are alike.
    """

    one_member_for_a_side = True

    def __init__(
        self,
        agents: Iterable[Entry] | Mapping[Entry, float],
        weights: Iterable[float] | None = None,
    ) -> None:
        if isinstance(agents, Mapping):
            if weights is not None:
                raise CasinoError(
                    "a mapping from agents to weights has its weights; give no others"
                )
            weights = agents.values()
        if isinstance(agents, str) or not isinstance(agents, Iterable):
            raise CasinoError(f"a mixture needs a list of agents, not {shown(agents)}")
        entries = [AgentSpec.parse(entry) for entry in agents]
        if weights is None:
            entries = [snapshot for spec in entries for snapshot in spec.expanded()]
        shares = _shares([1] * len(entries) if weights is None else weights, len(entries))
        drawn = [entry for entry, share in zip(entries, shares, strict=True) if share]
        super().__init__(spec.build() for spec in drawn)
        self.labels, self.weights = tuple(spec.label for spec in drawn), shares[shares > 0]
        self.reset(fresh_agent_seed())

    def assign(self, seats: Array, seeds: Array) -> Array:
        lots = _derived(seeds, _LOT) / _SEEDS
        return np.searchsorted(self.weights.cumsum()[:-1], lots, side="right")

    def member_seeds(self, seeds: Array) -> Array:
        return _derived(seeds, _MEMBER)

    def probabilities(self, view: View) -> dict[Move, float]:
        """The members' chances, each weighed by its chance of the seat's earlier moves.

        Where no member would have made those, the weights are the mixture's own.
        """
        self._require_chances(view)
        earlier, chances = _earlier_decisions(view), MoveDistribution()
        weights = self.weights.copy()
        for past, move in earlier:
            for number in np.flatnonzero(weights).tolist():
                weights[number] *= self._chances(number, past).get(move, 0.0)
            if not weights.any():
                weights = self.weights
                break
            weights /= weights.sum()
        for number in np.flatnonzero(weights).tolist():
            for move, chance in self._chances(number, view).items():
                chances[move] = chances.get(move, 0.0) + weights.item(number) * chance
        return chances

    def _chances(self, number: int, view: View) -> MoveDistribution:
        return stated_probabilities(self.members[number], self.labels[number], view)

    def _require_chances(self, view: View) -> None:
        games_of(view)  # refuses a view that has no move to make
        for label, member in zip(self.labels, self.members, strict=True):
            if not declares(member, "probabilities"):
                raise CasinoError(
                    f"a mixture's probabilities come from its members', and {label!r} has none"
                )
        if view.rules.draw and len(view.rounds) > 1:
            raise CasinoError(
                "under draw a mixture has probabilities only in the first round: a view doesn't "
                "tell what its seat held in earlier ones"
            )


def _shares(weights: Iterable[float], count: int) -> Array:
    if not count:
        raise CasinoError("a mixture needs at least one agent")
    given = list(weights) if isinstance(weights, Iterable) else []
    are_numbers = all(isinstance(one, Real) and one >= 0 for one in given)
    if not (len(given) == count and are_numbers and 0 < sum(given) < math.inf):
        raise CasinoError(
            f"a mixture needs a weight from 0 up for each agent, {count} in all and not all 0, "
            f"but was given {shown(given or weights)}"
        )
    return np.array(given, np.float64) / sum(given)


def _derived(seeds: Array, branch: int) -> Array:
    """32 bits, as any library's generator takes."""
    return np.array([derived_seed(seed, branch) % _SEEDS for seed in seeds.tolist()], np.int64)


def _earlier_decisions(view: View) -> list[tuple[View, Move]]:
    """Any game that fits the view shows the seat what it saw then."""
    steps = zip(view.sample_game(0).replay(), view.history, strict=False)
    return [(past.view(seat), move) for past, (seat, move) in steps if seat == view.seat]
