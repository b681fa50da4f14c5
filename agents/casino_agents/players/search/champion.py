"""The champion: the search agent with a network in each of its parts."""

import os
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casino_agents.common.process import torch_threads
from casino_agents.networks.legal import TIE, first_best
from casino_agents.players.base import Games, Moves
from casino_agents.players.pretrained import PretrainedAgent, PretrainedV1
from casino_agents.players.search.agent import MAX_WORLDS, Estimates, SearchAgent
from casino_agents.players.search.endgame import (
    MARGINS,
    POINTS,
    is_solvable,
    points_in_a_round,
    points_range,
    solve_quickly,
)
from casino_agents.players.search.guide import (
    AT_HOME,
    ELSEWHERE,
    Calibration,
    Guide,
    Kind,
    NetworkProposer,
    NetworkReader,
    NetworkRollouts,
    network_advantages,
    richest_tables,
)
from casino_agents.players.search.parts import checked_likelihoods
from casino_agents.players.search.playouts import (
    PolicyOutput,
    all_alike,
    games_in,
    hides_nothing,
    picked_worlds,
    sample_determinizations,
)
from casino_agents.players.spec import network_agent
from casino_env import CasinoError, Move, View
from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import NO_OPENING
from casino_env.errors import require_flag, require_integer, shown
from casino_env.files import FilePath
from casino_env.rules.state import States, side_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


# The search agent with a network in each of its parts.


__all__ = ["ChampionAgent", "ChampionV1"]


# What the worlds so far say of each candidate, and which decisions are still open.


# A few worlds say little of how far two moves' values scatter, so they start from the usual.
_USUAL_VARIANCE, _USUAL_WEIGHT = 1.8, 4
_DOUBT = 1.1  # standard deviations, within which a move may yet overtake the best
_TRIFLE = 0.02  # a lead in points that is not worth more worlds


class Belief(NamedTuple):
    """Normal, about each candidate's advantage over the first. Both are [games, candidates]."""

    means: Array
    variances: Array

    def contenders(self) -> Array:
        """The best and those that may yet overtake it, or none where there is no such other."""
        best = np.arange(len(self.means)), self.means.argmax(axis=1)
        deviations = np.sqrt(self.variances + self.variances[best][:, np.newaxis])
        close = self.means + _DOUBT * deviations >= self.means[best][:, np.newaxis] + _TRIFLE
        close[best] = True
        contenders: Array = close & (close.sum(axis=1, keepdims=True) > 1)
        return contenders


def belief_from(values: Array, expected: Array, prior_worlds: float) -> Belief:
    """Average the paired differences with the `expected` advantages, as if from `prior_worlds`.

    So the network counts as much where the cards matter little as where they matter a lot: its
    error grows in step with the scatter between worlds.

    `values` are [games, candidates, worlds], with NaN where a move was not tried. The first was
    tried wherever another was. A NaN in `expected` leaves a move to its worlds alone.
    """
    differences = values - values[:, :1]
    counts, totals = np.isfinite(differences).sum(axis=2), np.nansum(differences, axis=2)
    squares = np.nansum(differences**2, axis=2) - totals**2 / np.maximum(counts, 1)
    scatter = (squares + _USUAL_WEIGHT * _USUAL_VARIANCE) / (counts + _USUAL_WEIGHT)
    weights = np.maximum(counts, 1) + prior_worlds * np.isfinite(expected)
    means = (totals + prior_worlds * np.nan_to_num(expected)) / weights
    variances = scatter / weights
    means[:, 0] = variances[:, 0] = 0
    return Belief(np.where(counts > 0, means, -np.inf), variances)


# The chance of winning a match of two sides, from the score and how the round is going.
#
# The points that are still open are taken to fall as a beta-binomial, in this round and later ones.


_FAR = 128
"""Points from the target. While both sides are further than half of this, only margins count."""
_SURPLUS = len(POINTS)
_EVENNESS = 5.0  # of the beta distribution; it gives a round's margin its measured spread
_PAYOFF_STEPS = 1 << 20
_MARGIN_WEIGHT = 0.002  # chance a point, so that it plays well in a match that is all but decided


def score_matters(known: States) -> Array:
    has_two_sides = (known["players"] == 2) | known["rules"]["partnerships"]
    is_near = known["rules"]["target"] - known["scores"][:, :2].max(axis=1) <= _FAR // 2
    matters: Array = has_two_sides & is_near & ~known["single_round"]
    return matters


def match_payoffs(known: States) -> Array:
    """For the solver, a table for each game: the chance of the match, and then the margin."""
    chances = _chances_after_the_round(known) * score_matters(known)[:, np.newaxis, np.newaxis]
    payoffs: Array = np.rint(chances * _PAYOFF_STEPS).astype(np.int64) * 2 * len(POINTS) + MARGINS
    return payoffs


def match_merits(known: States, games: Array, leaves: States, margins: Array) -> Array:
    """For `leaves` of the `known` games at `games`, which promise those games' movers `margins`.

    A merit is the chance of the match, and a little of the margin.
    """
    chances, seats = np.empty(len(margins)), known["turn"][games]
    _expected_chances(_chances_after_the_round(known), games, leaves, seats, margins, chances)
    merits: Array = chances * score_matters(known)[games] + _MARGIN_WEIGHT * margins
    return merits


def _chances_after_the_round(known: States) -> Array:
    """[games, side 0's points in this round, side 1's]: the chance that side 0 wins the match."""
    needs = known["rules"]["target"][:, np.newaxis] - known["scores"][:, :2]
    # A tie past the target goes on, and only the difference matters there.
    needs = needs - np.minimum(needs.min(axis=1, keepdims=True), 0)
    own, other = (np.minimum(needs, _FAR - 1)[:, :, np.newaxis] + _SURPLUS - POINTS).swapaxes(0, 1)
    table = _chances_by_need(points_in_a_round(known[:1]))
    chances: Array = table[own[:, :, np.newaxis], other[:, np.newaxis, :]]
    return chances


@cache
def _chances_by_need(round_points: int) -> Array:
    """By the points that a side and the other lack, plus _SURPLUS, before a round is dealt."""
    chances = np.empty((_SURPLUS + _FAR, _SURPLUS + _FAR))
    _fill_chances(round_points, chances)
    return chances


@entry
def _fill_chances(points: int, chances: Array) -> None:
    for own in range(len(chances)):
        for other in range(len(chances)):
            if min(own, other) <= _SURPLUS:
                chances[own, other] = 0.5 if own == other else own < other
            else:
                chances[own, other] = _mean(chances, own, other - points, -1, points, 0.5)


@entry
def _expected_chances(
    tables: Array, games: Array, leaves: States, seats: Array, margins: Array, chances: Array
) -> None:
    for row in range(len(leaves)):
        is_side_0 = side_of(leaves[row], seats[row]) == 0
        (own, most), (other, _) = points_range(leaves[row], 0), points_range(leaves[row], 1)
        still_open = most - own
        to_come = (margins[row] if is_side_0 else -margins[row]) - (own - other)
        share = min(max(0.5 + 0.5 * to_come / max(1, still_open), 1e-6), 1 - 1e-6)
        chance = _mean(tables[games[row]], own, other + still_open, 1, still_open, share)
        chances[row] = chance if is_side_0 else 1 - chance


@kernel
def _mean(table: Array, row: int, column: int, step: int, points: int, share: float) -> float:
    """Of `table[row + step * k, column - step * k]`, where k of `points` fall to one side."""
    alpha, beta = _EVENNESS * share, _EVENNESS * (1 - share)
    weight, weights, total = 1.0, 0.0, 0.0
    for won in range(points + 1):
        weights += weight
        total += weight * table[row + step * won, column - step * won]
        if won < points:
            weight *= (points - won) * (won + alpha) / ((won + 1) * (points - won - 1 + beta))
    return total / weights


# The champion, put together from its parts.


# The network itself, any other search or network, `heuristic`, `greedy` and `random`. The middle
# three are rounded from maximum-likelihood fits to those agents' moves. The priors are chosen.
KINDS = (
    Kind(0.03, 0.01, prior=0.1),
    Kind(0.21, 0.02, prior=0.6, capture_bonus=0.3, build_bonus=0.3),
    Kind(0.4, 0.01, prior=0.15, capture_bonus=1.7, build_bonus=1.7),
    Kind(1.4, 0.01, prior=0.05, capture_bonus=10, build_bonus=-10),
    Kind(1.0, 1.0, prior=0.1),
)
_MAX_PASSES = 8
_TIE = 1e-3  # moves that lead to the same play must tie, however the network rounds in a batch


class ChampionAgent(SearchAgent):
    """`search`, in which a network proposes moves, reads hands, plays on and has the first word.

    Args:
        worlds: How many worlds every candidate is evaluated in at first.
        weights: A run folder or a weights file, in place of the `pretrained` networks.
        network: Your own class for those weights.
        passes: While a decision stays close, each further pass doubles its worlds.
        inference: Weigh hidden hands by how well they explain their holders' moves.
        shrinkage: Pull each move's estimate towards the network's own.
        match_play: With two sides, play for the chance of the match and not for the margin.
    """

    def __init__(
        self,
        worlds: int = 48,
        *,
        weights: FilePath | None = None,
        network: str | type | None = None,
        passes: int = 4,
        inference: bool = True,
        shrinkage: bool = True,
        match_play: bool = True,
    ) -> None:
        require_flag("inference", inference)
        require_flag("shrinkage", shrinkage)
        require_flag("match_play", match_play)
        self.passes = require_integer("passes", passes, 1, _MAX_PASSES)
        worlds = require_integer("worlds", worlds, 1, MAX_WORLDS)
        self.shrinkage, self.match_play = shrinkage, match_play
        self.guide = guide = self._new_guide(weights, network)
        super().__init__(
            worlds,
            proposer=NetworkProposer(guide),
            evaluator=NetworkRollouts(guide),
            weighting=NetworkReader(guide, KINDS) if inference else all_alike,
            draws=min(worlds * 2 ** (self.passes - 1), MAX_WORLDS),
        )

    def _new_guide(self, weights: Any, network: str | type | None) -> Guide:
        if weights is None:
            if network is not None:
                raise CasinoError("network names the class of some weights, so give weights too")
            return Guide(PretrainedAgent(), _shipped_calibration)
        if not isinstance(weights, str | os.PathLike):
            raise CasinoError(f"weights must be a path, such as ./{weights}, not {shown(weights)}")
        return Guide(network_agent(weights, network))

    def network_at(self, view: View) -> "Network":
        return self.guide.agent.network_at(view)

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        with torch_threads(1):  # more only get in each other's way, in batches so small
            return super().moves(games, rows, streams)

    def values(self, view: View, moves: Iterable[Move | str] | None = None) -> dict[Move, float]:
        with torch_threads(1):
            return super().values(view, moves)

    def _solve(self, known: States, pages: Array, streams: Array) -> Moves:
        if self.match_play and (is_solvable(known) & score_matters(known)).any():
            return solve_quickly(known, match_payoffs(known))
        return solve_quickly(known, MARGINS)

    def _estimate(
        self,
        candidates: Moves,
        known: States,
        pages: Array,
        streams: Array,
        in_every_world: bool = False,
    ) -> Estimates:
        drawn = sample_determinizations(known, pages, self.draws, streams)
        worlds = picked_worlds(drawn, checked_likelihoods(self.weighting, drawn, pages), streams)
        expected = network_advantages(self.guide, candidates, known, pages)
        expected[hides_nothing(known)] = np.nan  # the worlds have no noise to be guarded against
        prior_worlds = self.guide.for_game(known).calibration.prior_worlds if self.shrinkage else 0
        margins, merits = np.full((2, *expected.shape, self.draws), np.nan)
        trying, start, end = candidates.openings != NO_OPENING, 0, self.worlds
        while start < self.draws and trying.any():
            trying[:, 0] = trying.any(axis=1)  # the others are measured against it
            tried = game, move, world = np.nonzero(trying[..., None] & self._span(start, end))
            leaves, values = self._evaluate(candidates.at((game, move)), worlds, pages, game, world)
            margins[tried] = merits[tried] = values
            if self.match_play and score_matters(known).any():
                merits[tried] = match_merits(known, game, leaves, values)
            belief = belief_from(_in_points(merits, margins), expected, prior_worlds)
            if not in_every_world:
                trying &= belief.contenders()
            start, end = end, 2 * end
        advantages = belief_from(margins, expected, prior_worlds).means
        best = first_best(belief.means, _TIE)
        return Estimates(np.nanmean(margins[:, :1], axis=2) + advantages, best)

    def _span(self, start: int, end: int) -> Array:
        return (start <= np.arange(self.draws)) & (np.arange(self.draws) < end)


def _in_points(merits: Array, margins: Array) -> Array:
    """Scaled so that each game's merits scatter as its margins do."""
    spreads = [np.nanstd(one, axis=(1, 2), keepdims=True) + 1e-9 for one in (merits, margins)]
    scaled: Array = merits * spreads[1] / spreads[0]
    return scaled


def _shipped_calibration(views: PackedViews) -> Calibration:
    is_learned = PretrainedAgent.shipped.nearest_to_views(views).is_learned.item()
    return AT_HOME if is_learned else ELSEWHERE


# The first champion. How it plays is fixed for good.


_DRAWS_PER_WORLD = 3
_WIDTH = 4
_KINDS = (
    Kind(1, 0.02, prior=0.2),
    Kind(4, 0.1, prior=0.2),
    Kind(12, 0.15, prior=0.3),
    Kind(12, 0.5, prior=0.15),
    Kind(1, 1.0, prior=0.15),
)


class ChampionV1(SearchAgent):
    """`search`, in which the `pretrained-v1` network proposes moves, reads hands and plays on.

    Args:
        worlds: How many worlds each candidate is evaluated in.
        inference: Weigh hidden hands by how well they explain their holders' moves.
    """

    def __init__(self, worlds: int = 48, *, inference: bool = True) -> None:
        require_flag("inference", inference)
        worlds = require_integer("worlds", worlds, 1, MAX_WORLDS // _DRAWS_PER_WORLD)
        self._guide = guide = Guide(PretrainedV1(), _logits_as_they_are, "valued_at_own_turn")
        super().__init__(
            worlds,
            proposer=self._propose,
            evaluator=NetworkRollouts(guide),
            weighting=NetworkReader(guide, _KINDS) if inference else all_alike,
            draws=worlds * _DRAWS_PER_WORLD if inference else worlds,
        )

    def network_at(self, view: View) -> "Network":
        return self._guide.agent.network_at(view)

    def _propose(self, known: States) -> Moves:
        """The network's own move, picks and all, and then the richest of its next best openings."""
        games, rows = games_in(known.copy()), np.arange(len(known), dtype=np.int64)
        openings = _likeliest(self._guide.for_game(known).predictor.policy(games, rows))
        tables = richest_tables(known, openings)
        openings[:, 0], tables[:, 0] = self._guide.agent.moves(games, rows, np.zeros_like(rows))
        return Moves(openings, tables)


def _logits_as_they_are(views: PackedViews) -> Calibration:
    return Calibration(points_per_logit=1, error=np.inf, prior_worlds=0)


def _likeliest(policy: PolicyOutput) -> Array:
    """Openings that tie differ only in suits that don't matter, so the first stands for all."""
    logits, rows = policy.logits, np.arange(len(policy.logits))[:, np.newaxis]
    tied = np.isclose(logits[:, :, np.newaxis], logits[:, np.newaxis, :], rtol=0, atol=TIE)
    first_twin = tied.argmax(axis=2)
    openings = np.where(first_twin == np.arange(logits.shape[1]), policy.openings, NO_OPENING)
    order = np.argsort(-logits[rows, first_twin], kind="stable")[:, :_WIDTH]
    return openings[rows, order].astype(np.int64)
