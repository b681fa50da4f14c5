"""The champion, put together from its parts."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from casino_agents.common.snapshots import names_weights
from casino_agents.common.threads import torch_threads
from casino_agents.networks.sampling import first_best
from casino_agents.players.catalogue import built_in
from casino_agents.players.champion.calibration import AT_HOME, ELSEWHERE, Calibration
from casino_agents.players.champion.candidates import NetworkProposer, network_advantages
from casino_agents.players.champion.evidence import belief_from
from casino_agents.players.champion.guide import Guide, NetworkRollouts
from casino_agents.players.champion.inference import Kind, NetworkReader
from casino_agents.players.champion.match_play import match_merits, match_payoffs, score_matters
from casino_agents.players.contracts import Games, Moves
from casino_agents.players.neural import network_agent
from casino_agents.players.pretrained import PretrainedAgent
from casino_agents.players.search.agent import MAX_WORLDS, Estimates, SearchAgent
from casino_agents.players.search.checks import checked_likelihoods
from casino_agents.players.search.endgame import MARGINS, is_solvable, solve_quickly
from casino_agents.players.search.worlds import all_alike, draw_worlds, hides_nothing, picked_worlds
from casino_env import CasinoError, Move, View
from casino_env.lowlevel import (
    NO_OPENING,
    Array,
    FilePath,
    PackedViews,
    States,
    require_flag,
    require_integer,
    shown,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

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
        if not (built_in(name := os.fspath(weights)) or names_weights(name)):
            raise CasinoError(f"there is no run or weights file {shown(name)}")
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
        drawn = draw_worlds(known, pages, self.draws, streams)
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
