"""OpenSpiel's information set Monte Carlo tree search, as an agent."""

import numpy as np

from casino_agents.common import require_extra
from casino_agents.integrations.openspiel import CasinoGame, CasinoState, Round
from casino_agents.players.base import fresh_agent_seed, games_of
from casino_env import Move, View
from casino_env._jit import entry, scratch
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.encoding.draft import Draft
from casino_env.encoding.turn import UNFINISHED, begin_turn, take_action
from casino_env.envs.stepping import pay_for_round
from casino_env.errors import require_integer
from casino_env.game.game import check_seed
from casino_env.rules.actions import FINISH
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import apply_move, close_round, is_round_over
from casino_env.rules.rng import MAX_SEED, Stream, below
from casino_env.rules.state import States, pick_records

require_extra("pyspiel", "openspiel")

from open_spiel.python.algorithms.ismcts import ISMCTSBot  # noqa: E402

_MAX_SIMULATIONS = 1_000_000
_ROLLOUTS = 8
_EXPLORATION = 4.0  # in points, about the spread of a leaf's value


class ISMCTSAgent:
    """An agent that chooses each action of its move by OpenSpiel's ISMCTS, for the round's margin.

    Args:
        simulations: The number of simulations for each action.
    """

    def __init__(self, simulations: int = 100) -> None:
        self.simulations = require_integer("simulations", simulations, 2, _MAX_SIMULATIONS)
        self.reset(fresh_agent_seed())

    def reset(self, seed: int) -> None:
        """Seed the search."""
        self.seed = check_seed(seed)
        self._random = np.random.RandomState(np.random.PCG64(self.seed))

    def choose(self, view: View) -> Move:
        """Search for one action after another, until they make a whole move."""
        games_of(view)  # refuses a seat that has no move
        game = CasinoGame({"rules": str(view.rules), "players": view.players})
        random = self._random
        evaluator = _RandomRollouts(random.randint(MAX_SEED, size=1, dtype=np.int64))
        bot = ISMCTSBot(game, evaluator, _EXPLORATION, self.simulations, random_state=random)
        # The bot's own resampler is not seeded.
        bot.set_resampler(lambda root, seat: root.resample_from_infostate(seat, random.random))
        state, draft = CasinoState(game, Round(view)), Draft(view)
        while True:
            action = int(bot.step(state))
            move = draft.take(action)
            if move is not None:
                return move
            state.apply_action(action)


class _RandomRollouts:
    """OpenSpiel's `RandomRolloutEvaluator`, with rollouts in compiled code."""

    def __init__(self, stream: IntArray) -> None:
        self._stream = stream

    def prior(self, state: CasinoState) -> list[tuple[int, float]]:
        actions = state.legal_actions()
        return [(action, 1 / len(actions)) for action in actions]

    def evaluate(self, state: CasinoState) -> list[float]:
        assert state.round, "the search begins after the deal"
        copies = np.zeros(_ROLLOUTS, np.int64)
        states = pick_records(state.round.states, copies)
        turns = pick_records(state.round.turns, copies)
        margins = np.empty((_ROLLOUTS, len(state.round.margins)))
        play_out(states, turns, self._stream, margins)
        mean: list[float] = (margins.sum(axis=0) / _ROLLOUTS).tolist()
        return mean


@entry
def play_out(states: States, turns: RecordArray, stream: Stream, margins: Float64Array) -> None:
    """Finish each round with random actions, and write the `margins`, [states, players]."""
    scores = scratch(MAX_PLAYERS)
    for index in range(len(states)):
        state, turn = states[index], turns[index]
        while not is_round_over(state):
            # The OpenSpiel game doesn't offer finish, which is the last action if it is legal.
            choices = turn.legal_count - (turn.legal[turn.legal_count - 1] == FINISH)
            table = take_action(state, turn, turn.legal[below(stream, choices)], True)
            if table != UNFINISHED:
                apply_move(state, turn.opening, table)
                begin_turn(state, turn)
        for seat in range(MAX_PLAYERS):
            scores[seat] = state.scores[seat]
        close_round(state)
        pay_for_round(state, scores, margins[index])
