"""Determinized Monte Carlo search, with its rule-based proposer and evaluator."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from casino_agents.players.base import Games, Moves, Player, games_of, reads_history
from casino_agents.players.baselines import greedy_move
from casino_agents.players.heuristic import heuristic_move, merit_of, outlook_of
from casino_agents.players.search.endgame import UNSOLVED, exact_values, is_solvable, solve
from casino_agents.players.search.parts import (
    Evaluator,
    Proposer,
    Weighting,
    checked_candidates,
    checked_likelihoods,
    checked_moves,
    checked_values,
    require_totals,
)
from casino_agents.players.search.playouts import (
    all_alike,
    games_after,
    known_games,
    resample,
    sample_determinizations,
)
from casino_env import CasinoError, Move, View
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import Array
from casino_env.encoding.turn import NO_OPENING, TURN, Turn, begin_turn
from casino_env.errors import require_integer, shown
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.cards import DECK, SPADES, Cards, count
from casino_env.rules.legality import TOO_MANY, list_moves, list_openings, richest_table
from casino_env.rules.play import (
    MOST_CARDS_POINTS,
    apply_move,
    certain_points,
    close_round,
    is_round_over,
    side_pile,
    side_sweeps,
)
from casino_env.rules.rng import below
from casino_env.rules.state import State, States, cards_in_hands, side_count, side_of

# The search's own proposer: the moves that `heuristic` rates highest.


_WIDTH = 4


def shortlist(known: States, width: int = _WIDTH) -> Moves:
    """The best `width` whole moves. If there are over 64, only each opening's richest counts."""
    openings, tables = np.zeros((2, len(known), MAX_LEGAL_ACTIONS), np.int64)
    merits = np.full(openings.shape, -np.inf)
    _rate_moves(known, openings, tables, merits)
    openings[merits == -np.inf] = NO_OPENING
    best = np.arange(len(known))[:, None], np.argsort(-merits, kind="stable")[:, :width]
    return Moves(openings[best], tables[best])


@entry
def _rate_moves(known: States, openings: Array, tables: Array, merits: Array) -> None:
    for game in range(len(known)):
        state = known[game]
        found = list_moves(state, openings[game], tables[game])
        if found == TOO_MANY:
            found = list_openings(state, openings[game])
            for move in range(found):
                tables[game, move] = richest_table(state, openings[game, move])
        outlook = outlook_of(state)
        for move in range(found):
            merits[game, move] = merit_of(state, outlook, openings[game, move], tables[game, move])


# The search's own evaluator: rule-based players play on, and then the piles are judged.


_SPREAD = 1.2  # the variance of a lead grows by about this much for each card still in play


def roll_out(afterstates: States, seats: Array) -> Array:
    """Each seat's likely margin for the round, after the rest of the deal and a turn more each.

    The extra turns show what the deal leaves on the table. Under `draw`, a deal is a turn for
    each card now in hand.
    """
    margins = np.empty(len(afterstates))
    _roll_out(afterstates, seats, np.zeros(1, TURN), margins)
    return margins


@entry
def _roll_out(states: States, seats: Array, turns: Array, margins: Array) -> None:
    for index, seat in enumerate(seats):
        _play_on(states[index], seat, turns[0])
        margins[index] = _likely_margin(states[index], seat)


@kernel
def _play_on(state: State, seat: int, turn: Turn) -> None:
    """`heuristic` plays, except that in half of the worlds `seat`'s opponents are greedy."""
    stream = scratch(1)
    stream[0] = state.seed
    against_greedy = below(stream, 2) == 0
    moves = state.players + cards_in_hands(state)
    while moves and not is_round_over(state):
        if against_greedy and side_of(state, state.turn) != side_of(state, seat):
            begin_turn(state, turn)
            opening, table = greedy_move(state, turn, stream)
        else:
            opening, table = heuristic_move(state)
        apply_move(state, opening, table)
        moves -= 1
    if is_round_over(state):
        close_round(state)


@kernel
def _likely_margin(state: State, seat: int) -> float:
    """The points of `seat`'s side less the mean of the others'. Exact once the round is closed."""
    margin, others = 0.0, side_count(state) - 1
    spades_points = 0 if state.rules.spade_scoring else state.rules.spades_points
    for side in range(side_count(state)):
        points = (
            certain_points(state, side_pile(state, side))
            + side_sweeps(state, side)
            + MOST_CARDS_POINTS * _chance_of_most(state, side, DECK)
            + spades_points * _chance_of_most(state, side, SPADES)
        )
        margin += points if side == side_of(state, seat) else -points / others
    return margin


@kernel
def _chance_of_most(state: State, side: int, kind: Cards) -> float:
    own = count(side_pile(state, side) & kind)
    best_other, in_play = 0, count(kind & state.rules.deck) - own
    for other in range(side_count(state)):
        if other != side:
            taken = count(side_pile(state, other) & kind)
            best_other, in_play = max(best_other, taken), in_play - taken
    lead = own - best_other
    if abs(lead) > in_play or in_play == 0:
        return 1.0 if lead > 0 else 0.0
    # An S-curve from roots alone, which unlike exp give the same bits on every machine.
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + _SPREAD * in_play)


# The search itself: which moves, in which worlds, and the best of them on average.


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
        worlds = sample_determinizations(known, pages, self.draws, streams)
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
