"""The search itself: which moves, in which worlds, and the best of them on average."""

import numpy as np

from casino_agents.players.contracts import Games, Moves, Player
from casino_agents.players.search.checks import (
    checked_candidates,
    checked_likelihoods,
    checked_values,
    require_totals,
)
from casino_agents.players.search.endgame import UNSOLVED, solve
from casino_agents.players.search.parts import Evaluator, Proposer, Weighting
from casino_agents.players.search.rollouts import roll_out
from casino_agents.players.search.shortlist import shortlist
from casino_agents.players.search.worlds import (
    afterstates_of,
    all_alike,
    draw_worlds,
    known_games,
    resample,
)
from casino_env import CasinoError
from casino_env.lowlevel import NO_OPENING, Array, States, require_integer, shown

MAX_WORLDS = 16_384
_DRAWS_AT_ONCE = 8192  # over all games; a state takes a kilobyte


class SearchAgent(Player):
    """Tries each candidate move in the same sampled worlds, and plays the best on average.

    With two players and an empty stock nothing is hidden, and it solves the round instead.

    Args:
        worlds: How many worlds each candidate is evaluated in.
        proposer: Chooses the candidates. By default, the moves that `heuristic` rates highest.
        evaluator: Values a move in a world. By default the rule-based players play on from it.
        weighting: Says how likely each drawn world is. By default all are alike.
        draws: How many worlds are drawn for `weighting` to choose among. By default `worlds`.
    """

    is_quick = False

    def __init__(
        self,
        worlds: int = 160,
        *,
        proposer: Proposer = shortlist,
        evaluator: Evaluator = roll_out,
        weighting: Weighting = all_alike,
        draws: int | None = None,
    ) -> None:
        super().__init__()
        self.worlds = require_integer("worlds", worlds, 1, MAX_WORLDS)
        draws = self.worlds if draws is None else draws
        self.draws = require_integer("draws", draws, self.worlds, MAX_WORLDS)
        self.proposer, self.evaluator, self.weighting = proposer, evaluator, weighting
        for name in ("proposer", "evaluator", "weighting"):
            if not callable(part := getattr(self, name)):
                raise CasinoError(f"a search's {name} must be a function, not {shown(part)}")

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        known, pages = known_games(games, rows)
        moves, _ = solve(known)
        unsolved = np.flatnonzero(moves.openings == UNSOLVED)
        at_once = max(1, _DRAWS_AT_ONCE // self.draws)
        for start in range(0, len(unsolved), at_once):
            some = unsolved[start : start + at_once]
            own_streams = streams[some]
            found = self._search(known[some], pages[some], own_streams)
            moves.openings[some], moves.tables[some] = found
            streams[some] = own_streams
        return moves

    def _search(self, known: States, pages: Array, streams: Array) -> Moves:
        openings, tables = checked_candidates(self.proposer, known)
        best = np.zeros(len(known), np.int64)
        choosing = np.flatnonzero((openings != NO_OPENING).sum(axis=1) > 1)
        if len(choosing):
            own_streams = streams[choosing]
            worlds = draw_worlds(known[choosing], pages[choosing], self.draws, own_streams)
            streams[choosing] = own_streams
            weights = resample(
                checked_likelihoods(self.weighting, worlds, pages[choosing]), self.worlds
            )
            candidates = Moves(openings[choosing], tables[choosing])
            best[choosing] = self._totals(candidates, worlds, weights).argmax(axis=1)
        games = np.arange(len(known))
        return Moves(openings[games, best], tables[games, best])

    def _totals(self, candidates: Moves, worlds: States, weights: Array) -> Array:
        """Each candidate's weighted sum of values, over its game's worlds that have any weight."""
        offered = candidates.openings != NO_OPENING
        game, move, world = np.nonzero(offered[:, :, None] & (weights > 0)[:, None, :])
        tried = Moves(candidates.openings[game, move], candidates.tables[game, move])
        afterstates = afterstates_of(worlds.ravel(), game * self.draws + world, tried)
        values = checked_values(self.evaluator, afterstates, worlds["turn"][game, world])
        totals = np.where(offered, 0.0, -np.inf)
        with np.errstate(invalid="ignore"):
            np.add.at(totals, (game, move), weights[game, world] * values)
        require_totals(self.evaluator, totals)
        return totals
