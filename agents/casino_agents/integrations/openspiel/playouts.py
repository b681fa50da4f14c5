"""Random play to the end of a round, as OpenSpiel's `RandomRolloutEvaluator` but compiled."""

from casino_env.encoding.turn import UNFINISHED, begin_turn, take_action
from casino_env.envs.rewards import pay_for_round
from casino_env.jit import entry, scratch
from casino_env.rules.actions import FINISH
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import apply_move, close_round, is_round_over
from casino_env.rules.rng import Stream, below
from casino_env.rules.state import Array, States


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
