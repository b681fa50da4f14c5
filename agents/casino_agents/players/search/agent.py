"""The search itself: which moves, in which worlds, and the best of them on average."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from casino_agents.players.contracts import Games, Moves, Player, games_of, reads_history
from casino_agents.players.search.checks import (
    checked_candidates,
    checked_likelihoods,
    checked_moves,
    checked_values,
    require_totals,
)
from casino_agents.players.search.endgame import UNSOLVED, exact_values, is_solvable, solve
from casino_agents.players.search.parts import Evaluator, Proposer, Weighting
from casino_agents.players.search.playouts import games_after
from casino_agents.players.search.rollouts import roll_out
from casino_agents.players.search.shortlist import shortlist
from casino_agents.players.search.worlds import all_alike, draw_worlds, known_games, resample
from casino_env import CasinoError, Move, View
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    Array,
    States,
    require_integer,
    shown,
)

MAX_WORLDS = 16_384
_DRAWS_AT_ONCE = 8192  # over all games; a state takes a kilobyte
_VALUED_AT_ONCE = 8


class Estimates(NamedTuple):
    margins: Array
    """[games, candidates], and -inf where there is no candidate."""
    best: Array
    """For each game, the place of the candidate to play."""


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
        moves = self._solve(known, pages, streams)
        unsolved = np.flatnonzero(moves.openings == UNSOLVED)
        at_once = max(1, _DRAWS_AT_ONCE // self.draws)
        for start in range(0, len(unsolved), at_once):
            some = unsolved[start : start + at_once]
            own_streams = streams[some]
            found = self._search(known[some], pages[some], own_streams)
            moves.openings[some], moves.tables[some] = found
            streams[some] = own_streams
        return moves

    def values(self, view: View, moves: Iterable[Move | str] | None = None) -> dict[Move, float]:
        """The margin that the round is expected to end with after each move, the best first.

        By default the moves are those that `choose` would consider now, in the same worlds. Asking
        changes no later choice.
        """
        known, pages = known_games(games_of(view), np.zeros(1, np.int64))
        proposed = checked_candidates(self.proposer, known, pages)
        if moves is not None:
            valued = checked_moves(view, moves)
            margins = self._margins(valued, known, pages, compared_with=proposed.at((0, [0])))
        else:
            considered = shortlist(known, MAX_LEGAL_ACTIONS) if is_solvable(known) else proposed
            valued = considered.at(considered.openings != NO_OPENING)
            margins = self._margins(valued, known, pages)
        return valued.ranked_by(margins)

    def _margins(
        self, moves: Moves, known: States, pages: Array, compared_with: Moves | None = None
    ) -> Array:
        """For moves of one game. With `compared_with`, each is tried in every world."""
        rows = np.zeros_like(moves.openings)
        if is_solvable(known):  # a move earlier, it would deal the stand-ins for the unseen cards
            after = games_after(known, None, rows, moves)
            exact = exact_values(after.states, known["turn"][rows])
            if not np.isnan(exact).any():
                return exact
        if compared_with is None:
            found = self._estimate(moves.at(np.newaxis), known, pages, self._stream.copy())
            return found.margins.ravel()
        margins = np.empty(len(rows))
        for first in range(0, len(rows), _VALUED_AT_ONCE):
            some = slice(first, first + _VALUED_AT_ONCE)
            row = Moves(*np.hstack([compared_with, moves.at(some)])).at(np.newaxis)
            found = self._estimate(row, known, pages, self._stream.copy(), in_every_world=True)
            margins[some] = found.margins[0, 1:]
        return margins

    def _solve(self, known: States, pages: Array, streams: Array) -> Moves:
        """The moves that need no search, and elsewhere the opening UNSOLVED."""
        return solve(known)[0]

    def _search(self, known: States, pages: Array, streams: Array) -> Moves:
        candidates = checked_candidates(self.proposer, known, pages)
        best = np.zeros(len(known), np.int64)
        if len(rows := np.flatnonzero((candidates.openings != NO_OPENING).sum(axis=1) > 1)):
            own_streams = streams[rows]
            found = self._estimate(candidates.at(rows), known[rows], pages[rows], own_streams)
            best[rows], streams[rows] = found.best, own_streams
        return candidates.at((np.arange(len(known)), best))

    def _estimate(
        self,
        candidates: Moves,
        known: States,
        pages: Array,
        streams: Array,
        in_every_world: bool = False,
    ) -> Estimates:
        """Each candidate's weighted mean over its game's worlds that have any weight."""
        worlds = draw_worlds(known, pages, self.draws, streams)
        weights = resample(checked_likelihoods(self.weighting, worlds, pages), self.worlds)
        offered = candidates.openings != NO_OPENING
        game, move, world = np.nonzero(offered[:, :, None] & (weights > 0)[:, None, :])
        _, values = self._evaluate(candidates.at((game, move)), worlds, pages, game, world)
        totals = np.where(offered, 0.0, -np.inf)
        with np.errstate(invalid="ignore"):
            np.add.at(totals, (game, move), weights[game, world] * values)
        require_totals(self.evaluator, totals)
        return Estimates(totals / self.worlds, totals.argmax(axis=1))

    def _evaluate(
        self, moves: Moves, worlds: States, pages: Array, game: Array, world: Array
    ) -> tuple[States, Array]:
        """Make each move in its world. Returns the states as the evaluator left them, valued."""
        own_pages = pages.repeat(worlds.shape[1]) if reads_history(self.evaluator) else None
        after = games_after(worlds.ravel(), own_pages, game * worlds.shape[1] + world, moves)
        return after.states, checked_values(self.evaluator, after, worlds["turn"][game, world])
