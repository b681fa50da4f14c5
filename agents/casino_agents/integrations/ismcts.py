"""OpenSpiel's information set Monte Carlo tree search, as an agent."""

import numpy as np
from open_spiel.python.algorithms.ismcts import ISMCTSBot

from casino_agents.integrations.openspiel import CasinoGame, CasinoState, Round
from casino_agents.players.base import fresh_agent_seed, games_of
from casino_env import Move, View
from casino_env._jit import entry, scratch
from casino_env.arrays import Array
from casino_env.encoding.draft import Draft
from casino_env.encoding.turn import UNFINISHED, begin_turn, take_action
from casino_env.envs.stepping import pay_for_round
from casino_env.errors import require_integer
from casino_env.game.game import check_seed
from casino_env.rules.actions import FINISH
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import apply_move, close_round, is_round_over
from casino_env.rules.rng import MAX_SEED, Stream, below
from casino_env.rules.state import States

# Random play to the end of a round, as OpenSpiel's `RandomRolloutEvaluator` but compiled.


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


# OpenSpiel's information set Monte Carlo tree search, as an agent.


# isort: split
# The imports above say what to install if OpenSpiel is missing.

_MAX_SIMULATIONS = 1_000_000
_PLAYOUTS = 8
_EXPLORATION = 4.0  # in points, about the spread of a leaf's value


class ISMCTSAgent:
    """Searches each action of its move with `simulations` runs, for the round's margin."""

    def __init__(self, simulations: int = 100) -> None:
        self.simulations = require_integer("simulations", simulations, 2, _MAX_SIMULATIONS)
        self.reset(fresh_agent_seed())

    def reset(self, seed: int) -> None:
        self.seed = check_seed(seed)
        self._random = np.random.RandomState(np.random.PCG64(self.seed))

    def choose(self, view: View) -> Move:
        games_of(view)  # refuses a seat that has no move
        game = CasinoGame({"rules": str(view.rules), "players": view.players})
        random, state, draft = self._random, CasinoState(game, Round(view)), Draft(view)
        evaluator = _Playouts(random.randint(MAX_SEED, size=1, dtype=np.int64))
        bot = ISMCTSBot(game, evaluator, _EXPLORATION, self.simulations, random_state=random)
        # The bot's own resampler is not seeded.
        bot.set_resampler(lambda root, seat: root.resample_from_infostate(seat, random.random))
        while (move := draft.take(action := int(bot.step(state)))) is None:
            state.apply_action(action)
        return move


class _Playouts:
    """An OpenSpiel evaluator: even priors, and the mean of a few random playouts."""

    def __init__(self, stream: Array) -> None:
        self._stream = stream

    def prior(self, state: CasinoState) -> list[tuple[int, float]]:
        actions = state.legal_actions()
        return [(action, 1 / len(actions)) for action in actions]

    def evaluate(self, state: CasinoState) -> list[float]:
        assert state.round, "the search begins after the deal"
        states, turns = (
            np.frombuffer(bytearray(records.tobytes() * _PLAYOUTS), records.dtype)
            for records in (state.round.states, state.round.turns)
        )
        margins = np.empty((_PLAYOUTS, len(state.round.margins)))
        play_out(states, turns, self._stream, margins)
        mean: list[float] = (margins.sum(axis=0) / _PLAYOUTS).tolist()
        return mean
