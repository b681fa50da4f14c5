"""The state of a recurrent network in any position, worked out from its seat's earlier turns.

A state advances once for each move, so it depends on nothing but what its seat has seen. An agent
therefore needs to carry none. It can be asked about any position, real or imagined, in any order,
and answers as it would have after playing up to there.
"""

from collections.abc import Container
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from casino_agents.players.base import Games, turns_of
from casino_env.arrays import Float32Array, IntArray
from casino_env.encoding.packed import PackedViews
from casino_env.rules.rewind import NO_TURN, EarlierTurns, earlier_turns
from casino_env.rules.state import pick_records

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_MOST_NUMBERS = 1 << 23  # in the cache, which is 32 MB
_LEAST_ROW = 64  # a dictionary's entry takes about as much memory as so many numbers


class Recall:
    """The states that a recurrent network returns at the turns of games, with a cache of them.

    With the cache, a seat that plays on costs one call of the network for each move. It is right
    only while the weights stay as they are.

    Args:
        network: A recurrent network, in evaluation mode.
    """

    def __init__(self, network: "Network") -> None:
        self._network = network
        self._after_turn: dict[int, Float32Array] = {}
        self._capacity = _MOST_NUMBERS // max(network.state_size, _LEAST_ROW)

    def states(
        self, games: Games, rows: IntArray, seats: IntArray | None = None, back: int = 1
    ) -> Float32Array:
        """Return what the network returned at a seat's latest move, or else its initial state.

        Args:
            games: The games, with their histories.
            rows: [asked], those to answer for.
            seats: [asked], the seat in each. By default it is the mover.
            back: With 0, the state is instead the one returned as the mover's present turn began.

        Returns:
            The states, [asked, state size].
        """
        if len(self._after_turn) > self._capacity:
            self._after_turn.clear()
        if NO_TURN not in self._after_turn:
            self._after_turn[NO_TURN] = self._network.initial_state(1).numpy(force=True)[0]
        wanted, missing = missing_turns(self._network, self._after_turn, games, rows, seats, back)
        for keys, views, keys_before in missing:
            inputs = self._network.inputs_of_views(views)
            _, _, states = self._network.predict_with_state(inputs, self._known(keys_before))
            self._after_turn.update(zip(keys.tolist(), states, strict=True))
        return self._known(wanted)

    def keep(self, games: Games, rows: IntArray, states: Float32Array) -> None:
        """Cache the states, [asked, state size], that were returned as the movers' turns began."""
        keys = _turns(self._network, games, rows, games.states["turn"][rows], back=0).keys
        has_key = keys != NO_TURN
        self._after_turn.update(zip(keys[has_key].tolist(), states[has_key], strict=True))

    def _known(self, keys: IntArray) -> Float32Array:
        states = [self._after_turn[key] for key in keys.tolist()]
        return np.array(states, np.float32).reshape(len(keys), self._network.state_size)


class MissingTurns(NamedTuple):
    """Turns after which a network's states are unknown, and which it can be run on together."""

    keys: IntArray
    views: PackedViews
    keys_before: IntArray
    """The keys of the turns whose states these start from."""


def missing_turns(
    network: "Network",
    known: Container[int],
    games: Games,
    rows: IntArray,
    seats: IntArray | None,
    back: int,
) -> tuple[IntArray, list[MissingTurns]]:
    """Go back through the seats' turns, as `Recall.states` names them, until all keys are `known`.

    Returns:
        The keys of the turns that were asked about, and the turns to run the network on, in order.
    """
    seats = games.states["turn"][rows] if seats is None else seats
    turns = _turns(network, games, rows, seats, back)
    wanted, missing = turns.keys, []
    while len(unknown := _distinct_unknown(turns.keys, known)):
        keys, views = turns.keys[unknown], _views(network, turns, unknown)
        rows, seats, back = rows[unknown], seats[unknown], back + 1
        turns = _turns(network, games, rows, seats, back)
        missing.append(MissingTurns(keys, views, turns.keys))
    return wanted, missing[::-1]


def _turns(
    network: "Network", games: Games, rows: IntArray, seats: IntArray, back: int
) -> EarlierTurns:
    # Only a network that learned from matches has a whole match for its episode.
    whole_match = network.spec.sees_score
    return earlier_turns(games.states, games.journals, games.start, rows, seats, back, whole_match)


def _distinct_unknown(keys: IntArray, known: Container[int]) -> IntArray:
    """Return the index of one of each of the keys that are not `known`."""
    places = {key: place for place, key in enumerate(keys.tolist()) if key not in known}
    return np.array(list(places.values()), np.int64)


def _views(network: "Network", turns: EarlierTurns, places: IntArray) -> PackedViews:
    states, histories = (pick_records(records, places) for records in turns[:2])
    games = Games(states, histories[:, np.newaxis], turns_of(states))
    return games.views_for(network, np.arange(len(places), dtype=np.int64))
