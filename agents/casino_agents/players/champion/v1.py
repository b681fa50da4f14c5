"""The first champion. How it plays is fixed for good."""

from typing import TYPE_CHECKING

import numpy as np

from casino_agents.networks.sampling import TIE
from casino_agents.players.champion.calibration import Calibration
from casino_agents.players.champion.candidates import richest_tables
from casino_agents.players.champion.guide import Guide, NetworkRollouts
from casino_agents.players.champion.inference import Kind, NetworkReader
from casino_agents.players.contracts import Moves
from casino_agents.players.pretrained import PretrainedV1
from casino_agents.players.search.agent import MAX_WORLDS, SearchAgent
from casino_agents.players.search.playouts import games_in
from casino_agents.players.search.predictor import PolicyOutput
from casino_agents.players.search.worlds import all_alike
from casino_env import View
from casino_env.lowlevel import (
    NO_OPENING,
    Array,
    PackedViews,
    States,
    require_flag,
    require_integer,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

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
