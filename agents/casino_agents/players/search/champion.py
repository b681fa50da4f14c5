"""The champion: the search agent with a network in each of its parts.

Beyond `SearchAgent`, it shrinks each estimate towards the network's own, spends more
determinizations on close decisions, and plays for the probability of winning the match.
"""

import os
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casino_agents.common.process import torch_threads
from casino_agents.networks.legal import TIE, first_best
from casino_agents.players.base import Games, Moves, reads_history
from casino_agents.players.learned_belief import LearnedBelief, load_belief
from casino_agents.players.posterior import HandDistribution
from casino_agents.players.pretrained import PretrainedAgent, PretrainedV1
from casino_agents.players.search.agent import (
    MAX_DETERMINIZATIONS,
    Estimates,
    SearchAgent,
    all_alike,
)
from casino_agents.players.search.belief import BeliefWeighting, hands_by_weighting
from casino_agents.players.search.guide import (
    CAUTIOUS_CALIBRATION,
    TRAINED_GAME_CALIBRATION,
    Calibration,
    Guide,
    NetworkProposer,
    NetworkReader,
    NetworkRollouts,
    PlayerType,
    network_advantages,
    richest_tables,
)
from casino_agents.players.search.parts import Weighting, checked_likelihoods
from casino_agents.players.search.playouts import (
    PolicyOutput,
    games_in,
    has_two_sides,
    resample,
    sample_determinizations,
)
from casino_agents.players.spec import network_agent
from casino_agents.solving.endgame import (
    MARGINS,
    POINTS,
    hides_nothing,
    is_solvable,
    points_in_a_round,
    points_range,
    solve_quickly,
)
from casino_env import CasinoError, Move, Rules, View
from casino_env._jit import entry, kernel
from casino_env.arrays import BoolArray, Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import PackedViews
from casino_env.errors import require_flag, require_integer, shown
from casino_env.files import FilePath
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.state import States, side_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

# The network itself, any other search or network, `heuristic`, `greedy` and `random`. The middle
# three are rounded from maximum-likelihood fits to those agents' moves. The priors are chosen.
_PLAYER_TYPES = (
    PlayerType(temperature=0.03, random_share=0.01, prior=0.1),
    PlayerType(temperature=0.21, random_share=0.02, prior=0.6, capture_bonus=0.3, build_bonus=0.3),
    PlayerType(temperature=0.4, random_share=0.01, prior=0.15, capture_bonus=1.7, build_bonus=1.7),
    PlayerType(temperature=1.4, random_share=0.01, prior=0.05, capture_bonus=10, build_bonus=-10),
    PlayerType(temperature=1.0, random_share=1.0, prior=0.1),
)
_MAX_PASSES = 8
_TIE = 1e-3  # moves that lead to the same play must tie, however the network rounds in a batch

# A few determinizations say little about the variance of a difference, so it has a prior too.
_PRIOR_VARIANCE = 1.8
_PRIOR_VARIANCE_WEIGHT = 4
_OVERTAKING_DEVIATIONS = 1.1  # a move within so many standard deviations may yet be the best
_NEGLIGIBLE_LEAD = 0.02  # in points; it is not worth more determinizations

_MAX_NEED = 128  # points from the target. While both sides need over half of it, only margins count
_MAX_SURPLUS = len(POINTS)  # points past the target
_CONCENTRATION = 5.0  # of the beta distribution; it gives a round's margin its measured spread
_PAYOFF_RESOLUTION = 1 << 20  # the solver's payoffs are whole numbers
_MARGIN_WEIGHT = 0.002  # of win probability a point, to play well in a match that is all but over

_V1_PLAYER_TYPES = (
    PlayerType(temperature=1, random_share=0.02, prior=0.2),
    PlayerType(temperature=4, random_share=0.1, prior=0.2),
    PlayerType(temperature=12, random_share=0.15, prior=0.3),
    PlayerType(temperature=12, random_share=0.5, prior=0.15),
    PlayerType(temperature=1, random_share=1.0, prior=0.15),
)
_V1_CANDIDATES = 4
_V1_OVERSAMPLING = 3


class ChampionAgent(SearchAgent):
    """A search in which a network proposes moves, infers hands, plays rollouts and gives a prior.

    Args:
        worlds: The number of determinizations that every candidate is evaluated in at first.
        weights: A run folder or a weights file, in place of the `pretrained` networks.
        network: Your own class for those weights.
        belief: A run that learned a belief, or its weights file, to infer hands by. It is for two
            players, and not under `draw`.
        belief_network: Your own class for that belief's weights.
        passes: The most passes. While a decision stays close, each doubles its determinizations.
        inference: Weigh hidden hands by how well they explain their holders' moves.
        shrinkage: Pull each move's estimate towards the network's own.
        match_play: With two sides, play to win the match, and not for the round's margin.
    """

    def __init__(
        self,
        worlds: int = 48,
        *,
        weights: FilePath | None = None,
        network: str | type | None = None,
        belief: FilePath | None = None,
        belief_network: str | type | None = None,
        passes: int = 4,
        inference: bool = True,
        shrinkage: bool = True,
        match_play: bool = True,
    ) -> None:
        require_flag("inference", inference)
        require_flag("shrinkage", shrinkage)
        require_flag("match_play", match_play)
        self.passes = require_integer("passes", passes, 1, _MAX_PASSES)
        worlds = require_integer("worlds", worlds, 1, MAX_DETERMINIZATIONS)
        self.shrinkage = shrinkage
        self.match_play = match_play
        self.guide = self._new_guide(weights, network)
        learned = _loaded_belief(belief, belief_network, inference)
        weighting: Weighting = NetworkReader(self.guide, _PLAYER_TYPES) if inference else all_alike
        super().__init__(
            worlds,
            proposer=NetworkProposer(self.guide),
            evaluator=NetworkRollouts(self.guide),
            weighting=BeliefWeighting(learned) if learned else weighting,
            draws=min(worlds * 2 ** (self.passes - 1), MAX_DETERMINIZATIONS),
        )

    def _new_guide(self, weights: Any, network: str | type | None) -> Guide:
        if weights is None:
            if network is not None:
                raise CasinoError("network names the class of some weights, so give weights too")
            return Guide(PretrainedAgent(), _shipped_calibration)
        if not isinstance(weights, str | os.PathLike):
            raise CasinoError(f"weights must be a path, such as ./{weights}, not {shown(weights)}")
        return Guide(network_agent(weights, network))

    @property
    def belief(self) -> LearnedBelief | None:
        """The learned belief that it searches with, if any."""
        return self.weighting.belief if isinstance(self.weighting, BeliefWeighting) else None

    @property
    def reads_history(self) -> bool:
        """Whether its network needs the moves of the round so far."""
        return reads_history(self.guide.agent)

    def check_game(self, rules: Rules, players: int) -> None:
        self.guide.agent.check_game(rules, players)
        if self.belief:
            self.belief.check_game(rules, players)

    def beliefs(self, view: View) -> HandDistribution:
        """Say what the search believes about the other hand, in a game of two.

        Args:
            view: The view of the seat to move.

        Returns:
            The distribution from which its determinizations come, in the form of `posterior`.
        """
        with torch_threads(1):
            return hands_by_weighting(self.weighting, view)

    def network_at(self, view: View) -> "Network":
        return self.guide.agent.network_at(view)

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        with torch_threads(1):  # more only get in each other's way, in batches so small
            return super().moves(games, rows, streams)

    def values(self, view: View, moves: Iterable[Move | str] | None = None) -> dict[Move, float]:
        with torch_threads(1):
            return super().values(view, moves)

    def _solve(self, known: States, histories: RecordArray, streams: IntArray) -> Moves:
        for_the_match = self.match_play and (is_solvable(known) & score_matters(known)).any()
        best = solve_quickly(known, match_payoffs(known) if for_the_match else MARGINS)
        return Moves(best.openings, best.tables)

    def _estimate(
        self,
        candidates: Moves,
        known: States,
        histories: RecordArray,
        streams: IntArray,
        stop_early: bool = True,
    ) -> Estimates:
        sampled = sample_determinizations(known, histories, self.draws, streams)
        likelihoods = checked_likelihoods(self.weighting, sampled, histories)
        determinizations = resample(sampled, likelihoods, streams)
        prior = network_advantages(self.guide, candidates, known, histories)
        prior[hides_nothing(known)] = np.nan  # such rollouts have no noise to be guarded against
        prior_weight = self.guide.for_game(known).calibration.prior_weight if self.shrinkage else 0

        # Both are [games, candidates, determinizations], and stay NaN where a move is not tried.
        margins, utilities = np.full((2, *prior.shape, self.draws), np.nan)
        is_contender = candidates.openings != NO_OPENING
        start, end = 0, self.worlds
        while start < self.draws and is_contender.any():
            is_contender[:, 0] = is_contender.any(axis=1)  # the others are measured against it
            in_this_pass = np.zeros(self.draws, np.bool_)
            in_this_pass[start:end] = True
            game, move, sample = np.nonzero(is_contender[..., np.newaxis] & in_this_pass)
            moves = candidates.at((game, move))
            leaves, values = self._evaluate(moves, determinizations, histories, game, sample)
            margins[game, move, sample] = values
            if self.match_play and score_matters(known).any():
                values = match_utilities(known, game, leaves, values)
            utilities[game, move, sample] = values
            posterior = posterior_of(_in_points(utilities, margins), prior, prior_weight)
            if stop_early:
                is_contender &= posterior.contenders()
            start, end = end, 2 * end

        advantages = posterior_of(margins, prior, prior_weight).means
        best = first_best(posterior.means, _TIE)
        return Estimates(np.nanmean(margins[:, :1], axis=2) + advantages, best)


def _loaded_belief(
    belief: Any, network: str | type | None, inference: bool
) -> LearnedBelief | None:
    """Check the champion's options for a learned belief, and load it if there is one."""
    if belief is None:
        if network is not None:
            raise CasinoError("belief_network names the class of a belief, so give belief too")
        return None
    if not isinstance(belief, str | os.PathLike):
        raise CasinoError(f"belief must be a path, such as runs/b, not {shown(belief)}")
    if not inference:
        raise CasinoError("a belief is for inference, so leave out belief or inference=false")
    return load_belief(belief, network)


def _in_points(utilities: Float64Array, margins: Float64Array) -> Float64Array:
    """Scale each game's utilities to the standard deviation of its margins."""
    utility_deviation = np.nanstd(utilities, axis=(1, 2), keepdims=True) + 1e-9
    margin_deviation = np.nanstd(margins, axis=(1, 2), keepdims=True) + 1e-9
    scaled: Float64Array = utilities * margin_deviation / utility_deviation
    return scaled


def _shipped_calibration(views: PackedViews) -> Calibration:
    is_learned = PretrainedAgent.shipped.nearest_to_views(views).is_learned.item()
    return TRAINED_GAME_CALIBRATION if is_learned else CAUTIOUS_CALIBRATION


class Posterior(NamedTuple):
    """A normal belief about each candidate's advantage over the first, as [games, candidates]."""

    means: Float64Array
    variances: Float64Array

    def contenders(self) -> BoolArray:
        """Mark the best candidate and those that may yet overtake it. If none may, mark nothing."""
        best = np.arange(len(self.means)), self.means.argmax(axis=1)
        deviations = np.sqrt(self.variances + self.variances[best][:, np.newaxis])
        upper_bounds = self.means + _OVERTAKING_DEVIATIONS * deviations
        is_close = upper_bounds >= self.means[best][:, np.newaxis] + _NEGLIGIBLE_LEAD
        is_close[best] = True
        contenders: BoolArray = is_close & (is_close.sum(axis=1, keepdims=True) > 1)
        return contenders


def posterior_of(values: Float64Array, prior: Float64Array, prior_weight: float) -> Posterior:
    """Combine the rollouts' paired differences with the advantages that the network expects.

    The network counts as a fixed number of determinizations, whether the hidden cards matter much
    or little, because its error grows in step with the variance between determinizations.

    Args:
        values: [games, candidates, determinizations], with NaN where a move was not tried. The
            first candidate was tried wherever another was.
        prior: [games, candidates]: the expected advantages. NaN leaves a move to its rollouts.
        prior_weight: The number of determinizations that the prior counts as.
    """
    differences = values - values[:, :1]
    counts = np.isfinite(differences).sum(axis=2)
    totals = np.nansum(differences, axis=2)
    squares = np.nansum(differences**2, axis=2) - totals**2 / np.maximum(counts, 1)
    prior_squares = _PRIOR_VARIANCE_WEIGHT * _PRIOR_VARIANCE
    sample_variances = (squares + prior_squares) / (counts + _PRIOR_VARIANCE_WEIGHT)
    weights = np.maximum(counts, 1) + prior_weight * np.isfinite(prior)
    means = (totals + prior_weight * np.nan_to_num(prior)) / weights
    variances = sample_variances / weights
    means[:, 0] = variances[:, 0] = 0
    return Posterior(np.where(counts > 0, means, -np.inf), variances)


# The probability of winning a match of two sides.


def score_matters(known: States) -> BoolArray:
    """Tell which games are matches of two sides in which one is near enough to the target."""
    is_near = known["rules"]["target"] - known["scores"][:, :2].max(axis=1) <= _MAX_NEED // 2
    matters: BoolArray = has_two_sides(known) & is_near & ~known["single_round"]
    return matters


def match_payoffs(known: States) -> IntArray:
    """Return the solver's payoffs, [games, points, points]: win probability first, then margin."""
    matters = score_matters(known)[:, np.newaxis, np.newaxis]
    probabilities = _win_probabilities_after_round(known) * matters
    rounded = np.rint(probabilities * _PAYOFF_RESOLUTION).astype(np.int64)
    payoffs: IntArray = rounded * 2 * len(POINTS) + MARGINS
    return payoffs


def match_utilities(
    known: States, games: IntArray, leaves: States, margins: Float64Array
) -> Float64Array:
    """Convert rollouts' margins to the probability of winning the match, plus a little margin.

    Args:
        known: The games that are being searched.
        games: [rollouts]: which of `known` each rollout is from.
        leaves: [rollouts]: the state in which each stopped.
        margins: [rollouts]: the round's margin that each promises its game's mover.
    """
    tables, seats = _win_probabilities_after_round(known), known["turn"][games]
    probabilities = np.empty(len(margins))
    _win_probabilities_at_leaves(tables, games, leaves, seats, margins, probabilities)
    utilities: Float64Array = probabilities * score_matters(known)[games] + _MARGIN_WEIGHT * margins
    return utilities


def _win_probabilities_after_round(known: States) -> Float64Array:
    """Return how likely side 0 is to win, as [games, its points in this round, side 1's points]."""
    needs = known["rules"]["target"][:, np.newaxis] - known["scores"][:, :2]
    # A tie past the target goes on, and only the difference matters there.
    needs = needs - np.minimum(needs.min(axis=1, keepdims=True), 0)
    needs_after = np.minimum(needs, _MAX_NEED - 1)[:, :, np.newaxis] + _MAX_SURPLUS - POINTS
    own, other = needs_after[:, 0], needs_after[:, 1]
    table = _win_probabilities_by_need(points_in_a_round(known[:1]))
    probabilities: Float64Array = table[own[:, :, np.newaxis], other[:, np.newaxis, :]]
    return probabilities


@cache
def _win_probabilities_by_need(round_points: int) -> Float64Array:
    """Tabulate how likely a side is to win, before a round that pays `round_points` is dealt.

    The indices are the points that the side and the other still need, each plus `_MAX_SURPLUS`.
    """
    table = np.empty((_MAX_SURPLUS + _MAX_NEED, _MAX_SURPLUS + _MAX_NEED))
    _fill_win_probabilities(round_points, table)
    return table


@entry
def _fill_win_probabilities(points: int, table: Float64Array) -> None:
    for own in range(len(table)):
        for other in range(len(table)):
            if min(own, other) <= _MAX_SURPLUS:  # a side has reached the target
                table[own, other] = 0.5 if own == other else own < other
            else:
                table[own, other] = _beta_binomial_mean(table, own, other - points, -1, points, 0.5)


@entry
def _win_probabilities_at_leaves(
    tables: Float64Array,
    games: IntArray,
    leaves: States,
    seats: IntArray,
    margins: Float64Array,
    out: Float64Array,
) -> None:
    for row in range(len(leaves)):
        is_side_0 = side_of(leaves[row], seats[row]) == 0
        own, most = points_range(leaves[row], 0)
        other, _ = points_range(leaves[row], 1)
        still_open = most - own
        # Side 0's share of the open points that would give the promised margin.
        to_come = (margins[row] if is_side_0 else -margins[row]) - (own - other)
        share = min(max(0.5 + 0.5 * to_come / max(1, still_open), 1e-6), 1 - 1e-6)
        table = tables[games[row]]
        probability = _beta_binomial_mean(table, own, other + still_open, 1, still_open, share)
        out[row] = probability if is_side_0 else 1 - probability


@kernel
def _beta_binomial_mean(
    table: Float64Array, row: int, column: int, step: int, points: int, share: float
) -> float:
    """Average `table[row + step * k, column - step * k]`, where a side wins k of `points`.

    k is taken to be beta-binomial, with a mean of `share * points`.
    """
    alpha, beta = _CONCENTRATION * share, _CONCENTRATION * (1 - share)
    weight = 1.0
    weights = total = 0.0
    for won in range(points + 1):
        weights += weight
        total += weight * table[row + step * won, column - step * won]
        if won < points:
            weight *= (points - won) * (won + alpha) / ((won + 1) * (points - won - 1 + beta))
    return total / weights


# The first champion. How it plays is fixed for good.


class ChampionV1(SearchAgent):
    """A search in which the `pretrained-v1` network proposes moves, infers hands and rolls out.

    Args:
        worlds: The number of determinizations that each candidate is evaluated in.
        inference: Weigh hidden hands by how well they explain their holders' moves.
    """

    def __init__(self, worlds: int = 48, *, inference: bool = True) -> None:
        require_flag("inference", inference)
        worlds = require_integer("worlds", worlds, 1, MAX_DETERMINIZATIONS // _V1_OVERSAMPLING)
        self._guide = Guide(PretrainedV1(), _uncalibrated, "valued_at_own_turn")
        super().__init__(
            worlds,
            proposer=self._propose,
            evaluator=NetworkRollouts(self._guide),
            weighting=NetworkReader(self._guide, _V1_PLAYER_TYPES) if inference else all_alike,
            draws=worlds * _V1_OVERSAMPLING if inference else worlds,
        )

    def network_at(self, view: View) -> "Network":
        return self._guide.agent.network_at(view)

    def _propose(self, known: States) -> Moves:
        """Propose the network's own move, and then the richest move of its next best openings."""
        games, rows = games_in(known.copy()), np.arange(len(known), dtype=np.int64)
        openings = _likeliest_openings(self._guide.for_game(known).predictor.policy(games))
        tables = richest_tables(known, openings)
        openings[:, 0], tables[:, 0] = self._guide.agent.moves(games, rows, np.zeros_like(rows))
        return Moves(openings, tables)


def _uncalibrated(views: PackedViews) -> Calibration:
    return Calibration(points_per_logit=1, error=np.inf, prior_weight=0)


def _likeliest_openings(policy: PolicyOutput) -> IntArray:
    """Return each position's likeliest openings, as [positions, candidates].

    Openings whose logits tie differ only in suits that don't matter, so the first stands for all.
    """
    logits = policy.logits
    is_tie = np.isclose(logits[:, :, np.newaxis], logits[:, np.newaxis, :], rtol=0, atol=TIE)
    first_tied = is_tie.argmax(axis=2)
    openings = np.where(first_tied == np.arange(logits.shape[1]), policy.openings, NO_OPENING)
    rows = np.arange(len(logits))[:, np.newaxis]
    order = np.argsort(-logits[rows, first_tied], kind="stable")[:, :_V1_CANDIDATES]
    return openings[rows, order].astype(np.int64)
