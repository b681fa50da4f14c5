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
    reported_probabilities,
)
from casino_agents.players.spec import AgentSpec, Entry
from casino_env import CasinoError, Move, View
from casino_env.arrays import Float64Array, IntArray
from casino_env.errors import shown
from casino_env.rules.rng import derived_seed

_SAMPLING, _MEMBER = range(2)  # branches of an episode's seed
_SEED_LIMIT = 2**32


class Mixture(Composite):
    """A population as one agent, which samples one member to play each whole episode.

    The member is sampled at each `reset(seed)`. Under partnerships, one member plays both seats of
    a side.

    Args:
        agents: Names or agents, or a mapping from those to their weights.
        weights: In proportion to which the members are sampled. By default all are equal.

    Example:
        >>> from casino_agents import Mixture
        >>> mixture = Mixture(["greedy", "heuristic"], weights=[1, 3])
        >>> mixture.labels, mixture.weights.tolist()
        (('greedy', 'heuristic'), [0.25, 0.75])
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
        specs = [AgentSpec.parse(entry) for entry in agents]
        if weights is None:
            specs = [snapshot for spec in specs for snapshot in spec.expanded()]
        shares = _shares([1] * len(specs) if weights is None else weights, len(specs))
        used = [spec for spec, share in zip(specs, shares, strict=True) if share]
        super().__init__(spec.build() for spec in used)
        self.labels, self.weights = tuple(spec.label for spec in used), shares[shares > 0]
        self.reset(fresh_agent_seed())

    def assign(self, seats: IntArray, seeds: IntArray) -> IntArray:
        uniforms = _derived_seeds(seeds, _SAMPLING) / _SEED_LIMIT
        return np.searchsorted(self.weights.cumsum()[:-1], uniforms, side="right")

    def member_seeds(self, seeds: IntArray) -> IntArray:
        return _derived_seeds(seeds, _MEMBER)

    def probabilities(self, view: View) -> dict[Move, float]:
        """Report the mixture's policy, as an opponent that doesn't know the member must see it.

        Each member's probabilities are weighted by the posterior probability of that member, given
        the seat's earlier moves. If no member would have made those, the prior weights are used.

        Args:
            view: The view of the seat to move.

        Returns:
            The probability of each move.
        """
        self._require_probabilities(view)
        posterior = self.weights.copy()
        for earlier_view, move in _earlier_decisions(view):
            for number in np.flatnonzero(posterior).tolist():
                posterior[number] *= self._member_policy(number, earlier_view).get(move, 0.0)
            if not posterior.any():
                posterior = self.weights
                break
            posterior /= posterior.sum()
        mixed = MoveDistribution()
        for number in np.flatnonzero(posterior).tolist():
            for move, probability in self._member_policy(number, view).items():
                mixed[move] = mixed.get(move, 0.0) + posterior.item(number) * probability
        return mixed

    def _member_policy(self, number: int, view: View) -> MoveDistribution:
        return reported_probabilities(self.members[number], self.labels[number], view)

    def _require_probabilities(self, view: View) -> None:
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


def _shares(weights: Iterable[float], count: int) -> Float64Array:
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


def _derived_seeds(seeds: IntArray, branch: int) -> IntArray:
    """Return a new seed for each, of the 32 bits that any library's generator takes."""
    return np.array([derived_seed(seed, branch) % _SEED_LIMIT for seed in seeds.tolist()], np.int64)


def _earlier_decisions(view: View) -> list[tuple[View, Move]]:
    """Return the seat's earlier views and moves. Any determinization gives the same ones."""
    steps = zip(view.sample_game(0).replay(), view.history, strict=False)
    return [(past.view(seat), move) for past, (seat, move) in steps if seat == view.seat]
