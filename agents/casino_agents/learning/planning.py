"""The returns of actions, estimated by the same rollouts that `champion` searches with."""

from typing import get_args

import numpy as np
import torch
from numpy.typing import ArrayLike

from casino_agents.common.threads import pieces, start
from casino_agents.learning.games import GameBatch, points_rule
from casino_agents.networks.base import Network
from casino_agents.networks.config import ValueEstimate, banked_margins
from casino_agents.networks.inputs import as_array
from casino_agents.players.base import Games, Moves, reads_history
from casino_agents.players.search.playouts import Leaves, Predictor, games_after
from casino_agents.solving.endgame import exact_values, is_solvable
from casino_env import CasinoError, IllegalMoveError
from casino_env._jit import entry
from casino_env.arrays import (
    BoolArray,
    Float64Array,
    IntArray,
    RecordArray,
    numbers_between,
    whole_numbers,
)
from casino_env.encoding.turn import is_offered, richest_after
from casino_env.errors import require_choice
from casino_env.rules.actions import FIRST_PICK
from casino_env.rules.state import States

_ALL_LEGAL = -1
_ACTIONS_FOR_A_THREAD = 256


class Rollouts:
    """An estimator of actions' returns, which plays on from each action with a network.

    It remembers the network's answers until the weights change.

    Args:
        network: The network that plays every seat in the rollouts. Each of its many calls waits
            for a GPU, unless it comes from `Network.for_small_batches`.
        env: The games whose actions are estimated.
        value_estimate: What the network's value estimates, as in `Algorithm.value_estimate`. With
            None, rollouts go on to the end of the round. A loaded network that knows what its
            value estimates needs none.

    Raises:
        CasinoError: If the run's rewards don't add up to a round's margin in points.
    """

    def __init__(
        self, network: Network, env: GameBatch, value_estimate: ValueEstimate | None = "state"
    ) -> None:
        if value_estimate is not None:
            require_choice("value_estimate", value_estimate, get_args(ValueEstimate))
        points = points_rule("state", env.settings)
        if points is None:
            raise CasinoError(
                "rollouts give a round's margin in points, so they need the episode round, the "
                "reward dense or margin, and no win_bonus"
            )
        self._env, self._points = env, points
        self._network, self._weights = network, _weights_of(network)
        self._conversion = network.points or points_rule(value_estimate, env.settings)
        # To value a last deal, `endgame` would solve it once for each action.
        self._leaves: Leaves = "solved" if network.spec.kind == "endgame" else "valued"
        self._predictors: list[Predictor] = []  # one for each piece of the work, with its own cache

    def returns(self, games: ArrayLike, actions: ArrayLike) -> Float64Array:
        """Estimate the reward that the mover is yet to be paid after each action.

        With the true hidden cards, the network plays its best openings in every seat to the end of
        the deal, and its value stands for the rest. A last deal for two that hides nothing is
        solved instead.

        Args:
            games: [actions], the index in `env` of each action's game. Games may repeat.
            actions: [actions], the action ids.

        Returns:
            The returns, [actions], with any shaping included.

        Raises:
            IllegalMoveError: If an action is not legal in its game.
        """
        states, turns = self._env.batch.core.states, self._env.batch.core.turns
        games = numbers_between("games", as_array(games), None, 0, len(self._env) - 1)
        actions = whole_numbers("actions", as_array(actions), len(games), IllegalMoveError)
        moves = Moves.blank(len(games))
        illegal = _write_richest_moves(states, turns, games, actions, *moves)
        if illegal != _ALL_LEGAL:
            raise IllegalMoveError(
                f"action {actions[illegal]} is not legal in game {games[illegal]}"
            )
        self._forget_if_trained()
        paid = banked_margins(self._points, states, self._env.seats)[games]
        solvable, parts = is_solvable(states)[games], [slice(None)]
        if self._network.is_thread_safe:
            parts = pieces(len(games), _ACTIONS_FOR_A_THREAD)
        while len(self._predictors) < len(parts):
            self._predictors.append(Predictor(self._network, self._conversion, self._leaves))
        if len(parts) == 1:
            return self._margins(self._predictors[0], games, moves, solvable) - paid
        jobs = [
            start(self._margins, predictor, games[part], moves.at(part), solvable[part])
            for predictor, part in zip(self._predictors, parts, strict=False)
        ]
        returns: Float64Array = np.concatenate([job.result() for job in jobs]) - paid
        return returns

    def _margins(
        self, predictor: Predictor, games: IntArray, moves: Moves, solvable: BoolArray
    ) -> Float64Array:
        """Estimate the round's margin for the mover of each of `games`, after its move."""
        margins = np.full(len(games), np.nan)
        if solvable.any():
            after, seats = self._after(games, moves, np.flatnonzero(solvable))
            margins[solvable] = exact_values(after.states, seats)
        unsolved = np.flatnonzero(np.isnan(margins))
        if len(unsolved):
            margins[unsolved] = predictor.roll_out(*self._after(games, moves, unsolved))
        return margins

    def _forget_if_trained(self) -> None:
        """Drop the network's remembered answers if its weights have changed."""
        weights = _weights_of(self._network)
        if not weights.equal(self._weights):
            self._predictors, self._weights = [], weights

    def _after(self, games: IntArray, moves: Moves, rows: IntArray) -> tuple[Games, IntArray]:
        """Return the games after the moves at `rows`, and the seats that made those moves."""
        core = self._env.batch.core
        histories = core.journals[:, 0].copy() if reads_history(self._network) else None
        after = games_after(core.states, histories, games[rows], moves.at(rows))
        return after, self._env.seats[games[rows]]


def _weights_of(network: Network) -> torch.Tensor:
    return torch.cat([weight.flatten() for weight in network.state_dict().values()])


@entry
def _write_richest_moves(
    states: States,
    turns: RecordArray,
    games: IntArray,
    actions: IntArray,
    openings: IntArray,
    tables: IntArray,
) -> int:
    """Write the richest move that each action leads to. Return the first illegal one's row."""
    for row, game in enumerate(games):
        if states[game].over or not is_offered(turns[game], actions[row]):
            return row
        openings[row] = actions[row] if actions[row] < FIRST_PICK else turns[game].opening
        tables[row] = richest_after(states[game], turns[game], actions[row])
    return _ALL_LEGAL
