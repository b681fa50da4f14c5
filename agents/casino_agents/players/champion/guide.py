"""The network that guides a search, made ready once for each game that it meets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from casino_agents.players.champion.calibration import Calibration, calibrate
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.search.playouts import games_in
from casino_agents.players.search.predictor import Leaves, Predictor
from casino_env.lowlevel import Array, PackedViews, States, copy_records, pack_views


class Guidance(NamedTuple):
    predictor: Predictor
    calibration: Calibration


class Guide:
    """`stated` gives a game's calibration where it is known, and need not be measured."""

    def __init__(
        self,
        agent: NetworkAgent,
        stated: Callable[[PackedViews], Calibration] | None = None,
        leaves: Leaves = "solved",
    ) -> None:
        self.agent, self._stated, self._leaves = agent, stated, leaves
        self._by_game: dict[Any, Guidance] = {}

    def for_game(self, states: States) -> Guidance:
        """`states` share their rules."""
        first = states[0]
        key = first["rules"].item(), first["players"].item(), first["single_round"].item()
        if key not in self._by_game:
            games = games_in(copy_records(states[:1]))
            views = pack_views(games.states, games.turns, np.zeros(1, np.int64))
            network = self.agent.network_for(views)
            calibration = self._stated(views) if self._stated else calibrate(network, states[:1])
            predictor = Predictor(network, network.points, self._leaves)
            self._by_game[key] = Guidance(predictor, calibration)
        return self._by_game[key]


class NetworkRollouts:
    """A search's evaluator: the network plays out the deal for every seat, and values the next."""

    def __init__(self, guide: Guide) -> None:
        self._guide, self.reads_history = guide, guide.agent.reads_history

    def __call__(self, afterstates: States, seats: Array, pages: Array | None = None) -> Array:
        predictor, _ = self._guide.for_game(afterstates)
        return predictor.roll_out(games_in(afterstates, pages), seats)
