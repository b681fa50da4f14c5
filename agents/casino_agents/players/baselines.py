"""The two baselines, `random` and `greedy`.

How they play is fixed for good, so that published numbers stay comparable.
"""

import numpy as np

from casino_agents.networks.legal import LegalActions
from casino_agents.players.base import (
    Games,
    MoveProbabilities,
    Moves,
    StochasticPlayer,
    move_probabilities_from_actions,
)
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import TURN, UNFINISHED, Turn, take_action
from casino_env.rules.actions import BUILD, CAPTURE, NO_OPENING, TRAIL, card_of, kind_of
from casino_env.rules.cards import Cards, lowest, richer, without_lowest, worth
from casino_env.rules.legality import richest_table
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.rng import Stream, below
from casino_env.rules.state import State, States


class RandomAgent(StochasticPlayer):
    """An agent that samples uniformly from the action mask at each step, picks included."""

    observation_only = True

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        moves = Moves.blank(len(rows))
        _random_moves(games.states, games.turns, rows, streams, np.zeros(1, TURN), *moves)
        return moves

    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        return move_probabilities_from_actions(_uniform_policy, games, rows, games.views(rows))


def _uniform_policy(views: PackedViews, places: IntArray) -> tuple[LegalActions, Float64Array]:
    legal = LegalActions.of_masks(views.observed()[1])
    return legal, 1 / np.bincount(legal.games)[legal.games]


class GreedyAgent(StochasticPlayer):
    """An agent that makes the richest capture, or else trails its cheapest card, or else builds."""

    is_rating_anchor = True
    observation_only = True

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        moves = Moves.blank(len(rows))
        _greedy_moves(games.states, games.turns, rows, streams, *moves)
        return moves

    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        openings, tables = np.zeros((2, len(rows), MAX_HAND_SIZE), np.int64)
        ties = np.empty_like(rows)
        _greedy_ties(games.states, games.turns, rows, openings, tables, ties)
        game, move = np.nonzero(np.arange(MAX_HAND_SIZE) < ties[:, np.newaxis])
        return MoveProbabilities(game, openings[game, move], tables[game, move], 1 / ties[game])


@entry
def _random_moves(
    states: States,
    turns: RecordArray,
    rows: IntArray,
    streams: IntArray,
    drafts: RecordArray,
    openings: IntArray,
    tables: IntArray,
) -> None:
    for index, row in enumerate(rows):
        drafts[0] = turns[row]
        draft, table = drafts[0], UNFINISHED
        while table == UNFINISHED:
            action = draft.legal[below(streams[index:], draft.legal_count)]
            table = take_action(states[row], draft, action, True)
        openings[index], tables[index] = draft.opening, table


@entry
def _greedy_moves(
    states: States,
    turns: RecordArray,
    rows: IntArray,
    streams: IntArray,
    openings: IntArray,
    tables: IntArray,
) -> None:
    for index, row in enumerate(rows):
        openings[index], tables[index] = greedy_move(states[row], turns[row], streams[index:])


@entry
def _greedy_ties(
    states: States,
    turns: RecordArray,
    rows: IntArray,
    openings: IntArray,
    tables: IntArray,
    ties: IntArray,
) -> None:
    stream = scratch(1)  # for a sample that is not used
    stream[0] = 0
    for index, row in enumerate(rows):
        ties[index], _ = _best_moves(
            states[row], turns[row], stream, openings[index], tables[index]
        )


@kernel
def greedy_move(state: State, turn: Turn, stream: Stream) -> tuple[int, Cards]:
    """Return the opening and the table cards of `greedy`'s move. `stream` breaks ties."""
    openings, tables = scratch(MAX_HAND_SIZE), scratch(MAX_HAND_SIZE)
    _, chosen = _best_moves(state, turn, stream, openings, tables)
    return openings[chosen], tables[chosen]


@kernel
def _best_moves(
    state: State, turn: Turn, stream: Stream, openings: IntArray, tables: IntArray
) -> tuple[int, int]:
    """Write the moves that tie for best. Return their number, and the index of a random one."""
    kind = _preferred_kind(turn)
    best_merit = ties = chosen = 0
    hand = state.hands[state.turn]
    while hand:
        card = lowest(hand)
        hand = without_lowest(hand)
        opening, table = _richest_move(state, turn, kind, card)
        merit = -worth(1 << card) if kind == TRAIL else worth(table | 1 << card)
        if opening == NO_OPENING or (ties and merit < best_merit):
            continue
        ties = ties + 1 if merit == best_merit else 1
        best_merit, openings[ties - 1], tables[ties - 1] = merit, opening, table
        # Reservoir sampling: keeping the nth of equals one time in n makes all equally likely.
        if ties == 1 or below(stream, ties) == 0:
            chosen = ties - 1
    return ties, chosen


@kernel
def _preferred_kind(turn: Turn) -> int:
    """Return the first of CAPTURE, TRAIL and BUILD that has a legal move."""
    kind = BUILD
    for index in range(turn.legal_count):
        if kind_of(turn.legal[index]) == CAPTURE:
            return CAPTURE
        kind = min(kind, kind_of(turn.legal[index]))  # TRAIL < BUILD, so a trail is preferred
    return kind


@kernel
def _richest_move(state: State, turn: Turn, kind: int, card: int) -> tuple[int, Cards]:
    """Return the richest move of one kind with one card. With none, the opening is NO_OPENING."""
    best_opening, best_table = NO_OPENING, 0
    for index in range(turn.legal_count):
        opening = turn.legal[index]
        if kind_of(opening) == kind and card_of(opening) == card:
            table = richest_table(state, opening)
            if best_opening == NO_OPENING or richer(best_table, table) != best_table:
                best_opening, best_table = opening, table
    return best_opening, best_table
