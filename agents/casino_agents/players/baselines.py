"""The two baselines. How they play is fixed for good, so that published numbers stay comparable."""

import numpy as np

from casino_agents.players.contracts import Games, Moves, Player
from casino_env.lowlevel import (
    BUILD,
    CAPTURE,
    TRAIL,
    TURN,
    UNFINISHED,
    Array,
    Cards,
    State,
    States,
    Stream,
    Turn,
    below,
    card_of,
    entry,
    kernel,
    kind_of,
    lowest,
    richer,
    richest_table,
    take_action,
    without_lowest,
    worth,
)

_NONE = -1


class RandomAgent(Player):
    """Draws uniformly from the action mask at each step, follow-up picks included."""

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        moves = Moves.blank(len(rows))
        _random_moves(games.states, games.turns, rows, streams, np.zeros(1, TURN), *moves)
        return moves


class GreedyAgent(Player):
    """Makes the richest capture; failing that trails its cheapest card; failing that builds."""

    is_yardstick = True

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        moves = Moves.blank(len(rows))
        _greedy_moves(games.states, games.turns, rows, streams, *moves)
        return moves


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


@kernel
def greedy_move(state: State, turn: Turn, stream: Stream) -> tuple[int, Cards]:
    kind = _favourite_kind(turn)
    best_opening, best_table, best_merit, ties = _NONE, 0, 0, 0
    hand = state.hands[state.turn]
    while hand:
        card = lowest(hand)
        hand = without_lowest(hand)
        opening, table = _richest_move(state, turn, kind, card)
        if opening == _NONE:
            continue
        merit = -worth(1 << card) if kind == TRAIL else worth(table | 1 << card)
        if best_opening == _NONE or merit > best_merit:
            best_opening, best_table, best_merit, ties = opening, table, merit, 1
        elif merit == best_merit:
            # Keeping the nth of equals one time in n gives each the same chance.
            ties += 1
            if below(stream, ties) == 0:
                best_opening, best_table = opening, table
    return best_opening, best_table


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
