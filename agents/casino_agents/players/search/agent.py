"""Determinized Monte Carlo search, with its rule-based proposer and evaluator.

A *determinization* is a game in which the cards that the mover can't see have been sampled. Every
candidate move is tried in the same determinizations, so that luck cancels out between them.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from casino_agents.players.base import Games, Moves, Player, games_of, reads_history
from casino_agents.players.baselines import greedy_move
from casino_agents.players.heuristic import heuristic_move, merit_of, outlook_of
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
    games_after,
    known_games,
    resampling_counts,
    sample_determinizations,
)
from casino_agents.solving.endgame import UNSOLVED, exact_values, is_solvable, solve
from casino_env import CasinoError, Move, View
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.encoding.turn import TURN, Turn, begin_turn
from casino_env.errors import require_integer, shown
from casino_env.rules.actions import MAX_LEGAL_ACTIONS, NO_OPENING
from casino_env.rules.cards import DECK, SPADES, Cards, count
from casino_env.rules.legality import TOO_MANY, list_moves, list_openings, richest_table
from casino_env.rules.play import (
    MOST_CARDS_POINTS,
    apply_move,
    banked_points,
    close_round,
    is_round_over,
    most_spades_points,
    side_pile,
)
from casino_env.rules.rng import below
from casino_env.rules.state import (
    State,
    States,
    cards_in_hands,
    pick_records,
    side_count,
    side_of,
    undealt_cards,
)

MAX_DETERMINIZATIONS = 16_384

_DETERMINIZATIONS_AT_ONCE = 8192  # over all games; a state takes a kilobyte
_MOVES_VALUED_AT_ONCE = 8
_VARIANCE_PER_CARD = 1.2  # what each card still in play adds to the variance of a lead in cards


def shortlist(known: States, width: int = 4) -> Moves:
    """Propose the moves that `heuristic` rates highest, as [games, width]: the default proposer.

    Where there are over 64 moves, only each opening's richest is rated.
    """
    openings, tables = np.zeros((2, len(known), MAX_LEGAL_ACTIONS), np.int64)
    merits = np.full(openings.shape, -np.inf)
    _rate_moves(known, openings, tables, merits)
    openings[merits == -np.inf] = NO_OPENING
    best = np.arange(len(known))[:, None], np.argsort(-merits, kind="stable")[:, :width]
    return Moves(openings[best], tables[best])


def all_alike(determinizations: States, histories: RecordArray) -> Float64Array:
    """Give every determinization the same likelihood: the default weighting."""
    return np.ones(determinizations.shape)


def roll_out(afterstates: States, seats: IntArray) -> Float64Array:
    """Estimate each seat's margin for the round by a rule-based rollout: the default evaluator.

    It plays the rest of the deal, and one more turn each to show what the deal leaves on the table.
    Under `draw`, a deal is a turn for each card now in hand.
    """
    margins = np.empty(len(afterstates))
    _roll_out(afterstates, seats, np.zeros(1, TURN), margins)
    return margins


class Estimates(NamedTuple):
    """What a search has found out about its candidates."""

    margins: Float64Array
    """[games, candidates], and -inf where there is no candidate."""
    best: IntArray
    """[games]: the index of the candidate to play."""


class SearchAgent(Player):
    """An agent that plays the move with the best mean value over samples of the hidden cards.

    With two players, once nothing is hidden any more, it solves the round instead.

    Args:
        worlds: The number of determinizations that each candidate move is evaluated in.
        proposer: Chooses the candidates. By default, the moves that `heuristic` rates highest.
        evaluator: Values a move in a determinization. By default rule-based players play on.
        weighting: Says how likely each sampled determinization is. By default all are equally so.
        draws: How many determinizations are sampled for `weighting` to choose among. By default
            `worlds`.

    Example:
        >>> from casino_agents.players.search import SearchAgent
        >>> from casino_env import Game
        >>> agent = SearchAgent(worlds=32)
        >>> agent.reset(seed=0)
        >>> agent.choose(Game.setup(["TC 9C", "2D 5S"], "TD 3H").view(0))
        Move.parse('TC takes TD')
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
        self.worlds = require_integer("worlds", worlds, 1, MAX_DETERMINIZATIONS)
        draws = self.worlds if draws is None else draws
        self.draws = require_integer("draws", draws, self.worlds, MAX_DETERMINIZATIONS)
        parts = {"proposer": proposer, "evaluator": evaluator, "weighting": weighting}
        for name, part in parts.items():
            if not callable(part):
                raise CasinoError(f"a search's {name} must be a function, not {shown(part)}")
        self.proposer, self.evaluator, self.weighting = proposer, evaluator, weighting

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        """Search several games at once, each of which stands at the start of a turn.

        Args:
            games: The games. They are not changed, and their hidden cards are not read.
            rows: [n]: which of the games to move in.
            streams: [n]: a random stream for each row, which is advanced in place.

        Returns:
            The opening and the table cards of each row's move, both [n].
        """
        known, histories = known_games(games, rows)
        moves = self._solve(known, histories, streams)
        unsolved = np.flatnonzero(moves.openings == UNSOLVED)
        batch_size = max(1, _DETERMINIZATIONS_AT_ONCE // self.draws)
        for start in range(0, len(unsolved), batch_size):
            batch = unsolved[start : start + batch_size]
            batch_streams = streams[batch]
            found = self._search(known[batch], histories[batch], batch_streams)
            moves.openings[batch], moves.tables[batch] = found
            streams[batch] = batch_streams
        return moves

    def values(self, view: View, moves: Iterable[Move | str] | None = None) -> dict[Move, float]:
        """Estimate what each move is worth, without changing any later choice.

        Args:
            view: The view of the seat to move.
            moves: Any legal moves. By default, those that `choose` would consider now. They are
                valued in the determinizations that the next `choose` will use.

        Returns:
            The margin that the round is expected to end with after each move, the best move first.

        Raises:
            IllegalMoveError: One of `moves` is not legal.
        """
        known, histories = known_games(games_of(view), np.zeros(1, np.int64))
        proposed = checked_candidates(self.proposer, known, histories)
        if moves is not None:
            valued = checked_moves(view, moves)
            margins = self._margins(valued, known, histories, baseline=proposed.at((0, [0])))
        else:
            considered = shortlist(known, MAX_LEGAL_ACTIONS) if is_solvable(known) else proposed
            valued = considered.at(considered.openings != NO_OPENING)
            margins = self._margins(valued, known, histories)
        return valued.ranked_by(margins)

    def _margins(
        self, moves: Moves, known: States, histories: RecordArray, baseline: Moves | None = None
    ) -> Float64Array:
        """Value some moves of one game, exactly if it can be solved.

        With a `baseline` move, each is compared with that one in every determinization.
        """
        rows = np.zeros_like(moves.openings)
        # Asked before the moves, since one that empties the stock deals mere stand-ins.
        if is_solvable(known):
            after = games_after(known, None, rows, moves)
            exact = exact_values(after.states, known["turn"][rows])
            if not np.isnan(exact).any():
                return exact
        if baseline is None:
            found = self._estimate(moves.at(np.newaxis), known, histories, self._stream.copy())
            return found.margins.ravel()
        margins = np.empty(len(rows))
        for start in range(0, len(rows), _MOVES_VALUED_AT_ONCE):
            batch = slice(start, start + _MOVES_VALUED_AT_ONCE)
            row = Moves(*np.hstack([baseline, moves.at(batch)])).at(np.newaxis)
            found = self._estimate(row, known, histories, self._stream.copy(), stop_early=False)
            margins[batch] = found.margins[0, 1:]
        return margins

    def _solve(self, known: States, histories: RecordArray, streams: IntArray) -> Moves:
        """Return the moves that need no search, and the opening UNSOLVED for the other games."""
        return Moves(*solve(known)[:2])

    def _search(self, known: States, histories: RecordArray, streams: IntArray) -> Moves:
        """Return each game's best candidate. A game with only one is not searched."""
        candidates = checked_candidates(self.proposer, known, histories)
        best = np.zeros(len(known), np.int64)
        rows = np.flatnonzero((candidates.openings != NO_OPENING).sum(axis=1) > 1)
        if len(rows):
            row_streams = streams[rows]
            found = self._estimate(candidates.at(rows), known[rows], histories[rows], row_streams)
            best[rows] = found.best
            streams[rows] = row_streams
        return candidates.at((np.arange(len(known)), best))

    def _estimate(
        self,
        candidates: Moves,
        known: States,
        histories: RecordArray,
        streams: IntArray,
        stop_early: bool = True,
    ) -> Estimates:
        """Average each of `candidates`, [games, candidates], over its game's determinizations.

        `stop_early` allows a subclass to give up on a candidate that is clearly worse.
        """
        determinizations = sample_determinizations(known, histories, self.draws, streams)
        likelihoods = checked_likelihoods(self.weighting, determinizations, histories)
        weights = resampling_counts(likelihoods, self.worlds)
        is_candidate = candidates.openings != NO_OPENING
        game, move, sample = np.nonzero(is_candidate[:, :, None] & (weights > 0)[:, None, :])
        moves = candidates.at((game, move))
        _, values = self._evaluate(moves, determinizations, histories, game, sample)
        totals = np.where(is_candidate, 0.0, -np.inf)
        with np.errstate(invalid="ignore"):
            np.add.at(totals, (game, move), weights[game, sample] * values)
        require_totals(self.evaluator, totals)
        return Estimates(totals / self.worlds, totals.argmax(axis=1))

    def _evaluate(
        self,
        moves: Moves,
        determinizations: States,
        histories: RecordArray,
        game: IntArray,
        sample: IntArray,
    ) -> tuple[States, Float64Array]:
        """Make move i in `determinizations[game[i], sample[i]]`, and ask the evaluator.

        Returns:
            The states as the evaluator left them, and their values.
        """
        count, per_game = determinizations.shape
        owners = np.arange(count).repeat(per_game)
        repeated = pick_records(histories, owners) if reads_history(self.evaluator) else None
        after = games_after(determinizations.ravel(), repeated, game * per_game + sample, moves)
        seats = determinizations["turn"][game, sample]
        return after.states, checked_values(self.evaluator, after, seats)


# The kernels of the default proposer and evaluator.


@entry
def _rate_moves(known: States, openings: IntArray, tables: IntArray, merits: Float64Array) -> None:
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


@entry
def _roll_out(states: States, seats: IntArray, turns: RecordArray, margins: Float64Array) -> None:
    for index, seat in enumerate(seats):
        _play_on(states[index], seat, turns[0])
        margins[index] = _expected_margin(states[index], seat)


@kernel
def _play_on(state: State, seat: int, turn: Turn) -> None:
    """Let `heuristic` play, but in half of the determinizations `greedy` for `seat`'s opponents."""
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
def _expected_margin(state: State, seat: int) -> float:
    """Estimate the points of `seat`'s side less the others' mean. It is exact in a closed round."""
    margin, others = 0.0, side_count(state) - 1
    for side in range(side_count(state)):
        points = (
            banked_points(state, side)
            + MOST_CARDS_POINTS * _majority_probability(state, side, DECK)
            + most_spades_points(state) * _majority_probability(state, side, SPADES)
        )
        margin += points if side == side_of(state, seat) else -points / others
    return margin


@kernel
def _majority_probability(state: State, side: int, cards: Cards) -> float:
    """Estimate how likely a side is to end the round with more of `cards` than any other side."""
    own = count(side_pile(state, side) & cards)
    best_other, in_play = 0, count(cards & state.rules.deck & ~undealt_cards(state)) - own
    for other in range(side_count(state)):
        if other != side:
            taken = count(side_pile(state, other) & cards)
            best_other = max(best_other, taken)
            in_play -= taken
    lead = own - best_other
    if abs(lead) > in_play or in_play == 0:
        return 1.0 if lead > 0 else 0.0
    # A sigmoid made of a square root, which unlike exp gives the same bits on every machine.
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + _VARIANCE_PER_CARD * in_play)
