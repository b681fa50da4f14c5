"""What actions are worth, by the same rollouts that `champion` searches with."""

from typing import Any, get_args

import numpy as np
import torch

from casino_agents.learning.games import GameBatch, points_rule
from casino_agents.networks.base import Network
from casino_agents.networks.config import ValueEstimate, banked_margins
from casino_agents.networks.inputs import as_array
from casino_agents.players.base import Games, Moves
from casino_agents.players.search.endgame import exact_values, is_solvable
from casino_agents.players.search.playouts import Predictor, games_after
from casino_env import CasinoError, IllegalMoveError
from casino_env._jit import entry
from casino_env.arrays import Array, numbers_between, whole_numbers
from casino_env.encoding.turn import is_offered, richest_after
from casino_env.errors import require_choice
from casino_env.rules.actions import FIRST_PICK
from casino_env.rules.state import States

_ALL_OFFERED = -1


class Rollouts:
    """Plays on from actions with a network, whose answers it remembers until its weights change.

    A loaded network knows what its value estimates. For one in training, give its algorithm's
    `value_estimate`. With None, rollouts go on to the end of the round.
    """

    def __init__(
        self, network: Network, env: GameBatch, value_estimate: ValueEstimate | None = "state"
    ) -> None:
        if value_estimate is not None:
            require_choice("value_estimate", value_estimate, get_args(ValueEstimate))
        if (points := points_rule("state", env.settings)) is None:
            raise CasinoError(
                "rollouts give a round's margin in points, so they need the episode round, the "
                "reward dense or margin, and no win_bonus"
            )
        self._env, self._points = env, points
        conversion = network.points or points_rule(value_estimate, env.settings)
        self._predictor, self._weights = Predictor(network, conversion), _weights_of(network)

    def returns(self, games: Any, actions: Any) -> Array:
        """What the mover is yet to be paid after each action, in the game at its place in `games`.

        With the true hidden cards, the network plays its best openings in every seat to the end of
        the deal, and its value stands for the rest. A last deal for two is solved instead.
        """
        core, last = self._env.batch.core, len(self._env) - 1
        games = numbers_between("games", as_array(games), None, 0, last)
        actions = whole_numbers("actions", as_array(actions), len(games), IllegalMoveError)
        moves = Moves.blank(len(games))
        if (row := _richest(core.states, core.turns, games, actions, *moves)) != _ALL_OFFERED:
            raise IllegalMoveError(f"action {actions[row]} is not legal in game {games[row]}")
        self._forget_if_trained()
        paid = banked_margins(self._points, core.states, self._env.seats)[games]
        margins = np.full(len(games), np.nan)
        if len(rows := np.flatnonzero(is_solvable(core.states)[games])):
            after, seats = self._after(games, moves, rows)
            margins[rows] = exact_values(after.states, seats)
        if len(rows := np.flatnonzero(np.isnan(margins))):
            margins[rows] = self._predictor.roll_out(*self._after(games, moves, rows))
        returns: Array = margins - paid
        return returns

    def _forget_if_trained(self) -> None:
        network = self._predictor.network
        if not (weights := _weights_of(network)).equal(self._weights):
            self._predictor, self._weights = Predictor(network, self._predictor.points), weights

    def _after(self, games: Array, moves: Moves, rows: Array) -> tuple[Games, Array]:
        """The games after the moves at `rows`, and the seats that made them."""
        core = self._env.batch.core
        pages = core.journals[:, 0].copy() if self._predictor.network.reads_history else None
        after = games_after(core.states, pages, games[rows], moves.at(rows))
        return after, self._env.seats[games[rows]]


def _weights_of(network: Network) -> torch.Tensor:
    return torch.cat([weight.flatten() for weight in network.state_dict().values()])


@entry
def _richest(
    states: States, turns: Array, games: Array, actions: Array, openings: Array, tables: Array
) -> int:
    """The richest move that each action leads to. Returns the first row whose action is illegal."""
    for row, game in enumerate(games):
        if states[game].over or not is_offered(turns[game], actions[row]):
            return row
        openings[row] = actions[row] if actions[row] < FIRST_PICK else turns[game].opening
        tables[row] = richest_after(states[game], turns[game], actions[row])
    return _ALL_OFFERED
