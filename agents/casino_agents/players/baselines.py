"""The two baselines. How they play is fixed for good, so that published numbers stay comparable."""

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
from casino_env.arrays import Array
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import TURN, UNFINISHED, Turn, take_action
from casino_env.rules.actions import BUILD, CAPTURE, TRAIL, card_of, kind_of
from casino_env.rules.cards import Cards, lowest, richer, without_lowest, worth
from casino_env.rules.legality import richest_table
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.rng import Stream, below
from casino_env.rules.state import State, States

_NONE = -1


class RandomAgent(StochasticPlayer):
    """Draws uniformly from the action mask at each step, follow-up picks included."""

    observation_only = True

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        moves = Moves.blank(len(rows))
        _random_moves(games.states, games.turns, rows, streams, np.zeros(1, TURN), *moves)
        return moves

    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
        return move_probabilities_from_actions(_all_alike, games, rows)


def _all_alike(views: PackedViews) -> tuple[LegalActions, Array]:
    legal = LegalActions.of_masks(views.observed()[1])
    return legal, 1 / np.bincount(legal.games)[legal.games]


class GreedyAgent(StochasticPlayer):
    """Makes the richest capture; failing that trails its cheapest card; failing that builds."""

    is_rating_anchor = observation_only = True

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        moves = Moves.blank(len(rows))
        _greedy_moves(games.states, games.turns, rows, streams, *moves)
        return moves

    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
        openings, tables = np.zeros((2, len(rows), MAX_HAND_SIZE), np.int64)
        ties = np.empty_like(rows)
        _greedy_ties(games.states, games.turns, rows, openings, tables, ties)
        tied = np.nonzero(np.arange(MAX_HAND_SIZE) < ties[:, np.newaxis])
        return MoveProbabilities(tied[0], openings[tied], tables[tied], 1 / ties[tied[0]])


@entry
def _random_moves(
    states: States,
    turns: Array,
    rows: Array,
    streams: Array,
    drafts: Array,
    openings: Array,
    tables: Array,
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
    states: States, turns: Array, rows: Array, streams: Array, openings: Array, tables: Array
) -> None:
    for index, row in enumerate(rows):
        openings[index], tables[index] = greedy_move(states[row], turns[row], streams[index:])


@entry
def _greedy_ties(
    states: States, turns: Array, rows: Array, openings: Array, tables: Array, ties: Array
) -> None:
    unused = scratch(1)
    unused[0] = 0
    for index, row in enumerate(rows):
        ties[index], _ = _best_moves(
            states[row], turns[row], unused, openings[index], tables[index]
        )


@kernel
def greedy_move(state: State, turn: Turn, stream: Stream) -> tuple[int, Cards]:
    openings, tables = scratch(MAX_HAND_SIZE), scratch(MAX_HAND_SIZE)
    _, chosen = _best_moves(state, turn, stream, openings, tables)
    return openings[chosen], tables[chosen]


@kernel
def _best_moves(
    state: State, turn: Turn, stream: Stream, openings: Array, tables: Array
) -> tuple[int, int]:
    """Write the moves that tie for best. Returns how many there are, and the place of one drawn."""
    kind = _favourite_kind(turn)
    best_merit = ties = chosen = 0
    hand = state.hands[state.turn]
    while hand:
        card = lowest(hand)
        hand = without_lowest(hand)
        opening, table = _richest_move(state, turn, kind, card)
        merit = -worth(1 << card) if kind == TRAIL else worth(table | 1 << card)
        if opening == _NONE or (ties and merit < best_merit):
            continue
        ties = ties + 1 if merit == best_merit else 1
        best_merit, openings[ties - 1], tables[ties - 1] = merit, opening, table
        # Keeping the nth of equals one time in n gives each the same chance.
        if ties == 1 or below(stream, ties) == 0:
            chosen = ties - 1
    return ties, chosen


@kernel
def _favourite_kind(turn: Turn) -> int:
    kind = BUILD
    for index in range(turn.legal_count):
        if kind_of(turn.legal[index]) == CAPTURE:
            return CAPTURE
        kind = min(kind, kind_of(turn.legal[index]))
    return kind


@kernel
def _richest_move(state: State, turn: Turn, kind: int, card: int) -> tuple[int, Cards]:
    best_opening, best_table = _NONE, 0
    for index in range(turn.legal_count):
        opening = turn.legal[index]
        if kind_of(opening) == kind and card_of(opening) == card:
            table = richest_table(state, opening)
            if best_opening == _NONE or richer(best_table, table) != best_table:
                best_opening, best_table = opening, table
    return best_opening, best_table
