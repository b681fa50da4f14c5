"""Random play to the end of a round, as OpenSpiel's `RandomRolloutEvaluator` but compiled."""

from casino_env.lowlevel import (
    FINISH,
    MAX_PLAYERS,
    UNFINISHED,
    Array,
    States,
    Stream,
    apply_move,
    begin_turn,
    below,
    close_round,
    entry,
    is_round_over,
    pay_for_round,
    scratch,
    take_action,
)


@entry
def play_out(states: States, turns: Array, stream: Stream, margins: Array) -> None:
    """Play on in each state, from its turn, and write each seat's margin for the round."""
    scores = scratch(MAX_PLAYERS)
    for index in range(len(states)):
        state, turn = states[index], turns[index]
        while not is_round_over(state):
            choices = turn.legal_count - (turn.legal[turn.legal_count - 1] == FINISH)
            table = take_action(state, turn, turn.legal[below(stream, choices)], True)
            if table != UNFINISHED:
                apply_move(state, turn.opening, table)
                begin_turn(state, turn)
        for seat in range(MAX_PLAYERS):
            scores[seat] = state.scores[seat]
        close_round(state)
        pay_for_round(state, scores, margins[index])
