"""OpenSpiel's information set Monte Carlo tree search, as an agent."""

import numpy as np

from casino_agents.integrations.openspiel.game import CasinoGame, CasinoState
from casino_agents.integrations.openspiel.playouts import play_out
from casino_agents.integrations.openspiel.round import Round
from casino_agents.players.contracts import fresh_agent_seed, games_of
from casino_env import Move, View
from casino_env.lowlevel import MAX_SEED, Array, Draft, check_seed, require_integer

# isort: split
# The imports above say what to install if OpenSpiel is missing.
from open_spiel.python.algorithms.ismcts import ISMCTSBot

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
