"""The champion: the search agent with a network in each of its parts.

Beyond `SearchAgent`, it shrinks each estimate towards the network's own, spends more
determinizations on close decisions, and plays for the probability of winning the match.
"""

import os
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from casino_agents.common.process import torch_threads
from casino_agents.networks.legal import TIE, first_best
from casino_agents.players.base import Games, Moves, reads_history
from casino_agents.players.learned_belief import LearnedBelief, load_belief
from casino_agents.players.neural import NetworkAgent, load_agent
from casino_agents.players.posterior import HandDistribution
from casino_agents.players.pretrained import (
    V3,
    PretrainedAgent,
    PretrainedV1,
    PretrainedV2,
)
from casino_agents.players.search.agent import (
    MAX_DETERMINIZATIONS,
    Estimates,
    SearchAgent,
    all_alike,
)
from casino_agents.players.search.belief import BeliefWeighting, hands_by_weighting
from casino_agents.players.search.guide import (
    CAUTIOUS_CALIBRATION,
    Calibration,
    Guide,
    NetworkProposer,
    NetworkRollouts,
    network_advantages,
    richest_tables,
)
from casino_agents.players.search.inference import NetworkReader, PlayerType
from casino_agents.players.search.match_play import match_payoffs, match_utilities, score_matters
from casino_agents.players.search.parts import Weighting, checked_likelihoods
from casino_agents.players.search.playouts import (
    PolicyOutput,
    games_in,
    resample,
    sample_determinizations,
)
from casino_agents.players.spec import network_agent
from casino_agents.solving.endgame import (
    MARGINS,
    hides_nothing,
    is_solvable,
    solve_quickly,
)
from casino_env import CasinoError, Move, Rules, View
from casino_env.arrays import BoolArray, Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import PackedViews
from casino_env.errors import require_flag, require_integer, shown
from casino_env.files import FilePath
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.state import States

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
# The last type is `search` itself, as a maximum-likelihood fit of the network and its clone.
_CLONE_PRIOR = 0.4
_TYPES_WITH_CLONE = (
    *(one._replace(prior=one.prior * (1 - _CLONE_PRIOR)) for one in _PLAYER_TYPES),
    PlayerType(temperature=1, random_share=0.01, prior=_CLONE_PRIOR, clone_weight=0.75),
)
_MAX_PASSES = 8
_TIE = 1e-3  # moves that lead to the same play must tie, however the network rounds in a batch

# A few determinizations say little about the variance of a difference, so it has a prior too.
_PRIOR_VARIANCE = 1.8
_PRIOR_VARIANCE_WEIGHT = 4
_OVERTAKING_DEVIATIONS = 1.1  # a move within so many standard deviations may yet be the best
_NEGLIGIBLE_LEAD = 0.02  # in points; it is not worth more determinizations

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
        clone: With the `pretrained` networks, let that inference also use a small network which
            has learned to imitate `search`.
        shrinkage: Pull each move's estimate towards the network's own.
        match_play: With two sides, play to win the match, and not for the round's margin.
    """

    _pretrained: ClassVar[type[PretrainedAgent]] = PretrainedAgent
    _calibration: ClassVar = Calibration(points_per_logit=1, error=0.35, prior_weight=15)
    """For the shipped networks in the games that they learned. It is tuned against `search`."""

    def __init__(
        self,
        worlds: int = 32,
        *,
        weights: FilePath | None = None,
        network: str | type | None = None,
        belief: FilePath | None = None,
        belief_network: str | type | None = None,
        passes: int = 4,
        inference: bool = True,
        clone: bool = True,
        shrinkage: bool = True,
        match_play: bool = True,
    ) -> None:
        require_flag("inference", inference)
        require_flag("clone", clone)
        require_flag("shrinkage", shrinkage)
        require_flag("match_play", match_play)
        self.passes = require_integer("passes", passes, 1, _MAX_PASSES)
        worlds = require_integer("worlds", worlds, 1, MAX_DETERMINIZATIONS)
        self.shrinkage = shrinkage
        self.match_play = match_play
        self.guide = self._new_guide(weights, network)
        learned = _loaded_belief(belief, belief_network, inference)
        weighting: Weighting
        if learned:
            weighting = BeliefWeighting(learned)
        elif not inference:
            weighting = all_alike
        elif clone and weights is None:
            cloned = Guide(NetworkAgent(_clone_of_search()), _uncalibrated)
            weighting = NetworkReader(self.guide, _TYPES_WITH_CLONE, cloned)
        else:
            weighting = NetworkReader(self.guide, _PLAYER_TYPES)
        super().__init__(
            worlds,
            proposer=NetworkProposer(self.guide),
            evaluator=NetworkRollouts(self.guide),
            weighting=weighting,
            draws=min(worlds * 2 ** (self.passes - 1), MAX_DETERMINIZATIONS),
        )

    def _new_guide(self, weights: Any, network: str | type | None) -> Guide:
        if weights is None:
            if network is not None:
                raise CasinoError("network names the class of some weights, so give weights too")
            return Guide(self._pretrained(), self._shipped_calibration)
        if not isinstance(weights, str | os.PathLike):
            raise CasinoError(f"weights must be a path, such as ./{weights}, not {shown(weights)}")
        return Guide(network_agent(weights, network))

    @classmethod
    def _shipped_calibration(cls, views: PackedViews) -> Calibration:
        is_learned = cls._pretrained.shipped.nearest_to_views(views).is_learned.item()
        return cls._calibration if is_learned else CAUTIOUS_CALIBRATION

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


@cache
def _clone_of_search() -> "Network":
    """Return the network that imitates `search`, which is loaded once for the whole process."""
    return load_agent(V3.file(0).with_stem("search-clone")).network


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


# The earlier champions. How they play is fixed for good.


class ChampionV2(ChampionAgent):
    """The champion's search with the `pretrained-v2` networks, and no clone of an opponent.

    The arguments are those of `ChampionAgent`.
    """

    _pretrained = PretrainedV2
    _calibration = Calibration(points_per_logit=1, error=0.28, prior_weight=25)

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
        super().__init__(
            worlds,
            weights=weights,
            network=network,
            belief=belief,
            belief_network=belief_network,
            passes=passes,
            inference=inference,
            clone=False,
            shrinkage=shrinkage,
            match_play=match_play,
        )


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
