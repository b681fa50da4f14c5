"""Asking a network about many positions, each as its mover would see it, and only once."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from casino_agents.networks.points import PointsRule, banked_margins
from casino_agents.networks.sampling import first_best
from casino_agents.players.contracts import Games, Moves
from casino_agents.players.search.endgame import exact_values, is_solvable
from casino_agents.players.search.playouts import Horizon, final_margins, play_on
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    RICHEST,
    Array,
    PackedViews,
    States,
    pack_pasts,
    pack_views,
    pick_records,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_AT_ONCE = 512  # more would not stay in the processor's cache
_REMEMBERED = 1 << 16
_OPENING_BITS = (1 << 10) - 1

Leaves = Literal["valued", "valued_at_own_turn", "solved"]
"""Where a rollout stops, it takes the network's value: with two sides the mover's, unless it waits
for the seat's own turn. "solved" has the exact value of a last deal for two, which is slower."""


class PolicyOutput(NamedTuple):
    """A row for each position. Its openings are in id order, and filled up with NO_OPENING."""

    openings: Array
    logits: Array
    values: Array

    def best(self) -> Array:
        """Each row's likeliest opening, with ties broken as a network agent breaks them."""
        places = first_best(self.logits)
        return np.array(self.openings[np.arange(len(places)), places], np.int64)

    def probabilities(self, temperature: float) -> Array:
        odds = np.exp((self.logits - self.logits.max(axis=1, keepdims=True)) / temperature)
        probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
        return probabilities


class Predictor:
    """Serves one set of rules, for as long as the network's weights stay as they are.

    `points` says how the network's value converts to points, if it does.
    """

    def __init__(
        self, network: "Network", points: PointsRule | None, leaves: Leaves = "valued"
    ) -> None:
        self.network, self.points, self._leaves = network, points, leaves
        self._memory = np.zeros(_REMEMBERED, np.int64)
        """Each entry is a view's digest, with the best opening in place of its lowest bits."""

    def policy(self, games: Games, rows: Array) -> PolicyOutput:
        return self._predict(self._views(games, rows))

    def best_moves(self, games: Games, rows: Array) -> Moves:
        """The richest move of each likeliest opening."""
        views = self._views(games, rows)
        digests, firsts, alike = np.unique(views.digests(), return_index=True, return_inverse=True)
        slots, keys = digests % _REMEMBERED, digests & ~_OPENING_BITS
        best = self._memory[slots] ^ keys
        new = (best & ~_OPENING_BITS) != 0
        best[new] = self._predict(views._replace(rows=views.rows[firsts[new]])).best()
        self._memory[slots] = keys | best
        return Moves(best[alike], np.full(len(rows), RICHEST, np.int64))

    def roll_out(self, games: Games, seats: Array) -> Array:
        """Each seat's margin for the round, once the network has played on in every seat.

        It stops at the next deal and values that, or plays to the end if it has no value in points.
        """
        is_settled = play_on(games, seats, self.best_moves, self.horizon(games.states))
        return self.margins(games, seats, is_settled)

    def horizon(self, states: States) -> Horizon:
        has_two_sides = (states["players"] == 2) | states["rules"]["partnerships"]
        if self.points is None:
            return "round"
        any_seat_will_do = has_two_sides[:1].all() and self._leaves != "valued_at_own_turn"
        return "next_deal" if any_seat_will_do else "own_turn"

    def margins(self, games: Games, seats: Array, is_settled: Array) -> Array:
        """For games that were played on up to the `horizon`."""
        margins, rows = final_margins(games.states, seats), np.flatnonzero(~is_settled)
        if self._leaves == "solved" and len(last := rows[is_solvable(games.states)[rows]]):
            margins[last] = _solved_once_each(games, last, seats[last])
            rows = np.setdiff1d(rows, last[np.isfinite(margins[last])])
        if self.points and len(rows):
            by_actions = self.points.estimate == "best_action"
            if not (by_actions or self.network.value_reads_actions):
                games.turns["legal_count"] = 0  # which is far quicker
            output, movers = self.policy(games, rows), games.states["turn"][rows]
            to_come = output.values + (output.logits.max(axis=1) if by_actions else 0)
            to_come = np.where((movers - seats[rows]) % 2, -to_come, to_come)
            margins[rows] = banked_margins(self.points, games.states, seats)[rows] + to_come
        return margins

    def _views(self, games: Games, rows: Array) -> PackedViews:
        reads_history = self.network.reads_history
        pasts = pack_pasts(games.states, games.journals, rows) if reads_history else None
        return pack_views(games.states, games.turns, rows, pasts)

    def _predict(self, views: PackedViews) -> PolicyOutput:
        count, used = len(views.rows), 1
        found = PolicyOutput(
            np.full((count, MAX_LEGAL_ACTIONS), NO_OPENING, np.int16),
            np.full((count, MAX_LEGAL_ACTIONS), -np.inf, np.float32),
            np.empty(count, np.float32),
        )
        for first in range(0, count, _AT_ONCE):
            some = slice(first, first + _AT_ONCE)
            inputs = self.network.inputs_of_views(views._replace(rows=views.rows[some]))
            logits, found.values[some] = self.network.predict(inputs)
            games = inputs.legal.games
            # Games come in order, so an action's place is its distance from its game's first.
            places = np.arange(len(logits)) - np.searchsorted(games, games)
            found.openings[first + games, places] = inputs.legal.ids
            found.logits[first + games, places] = logits
            used = max(used, places.max(initial=0) + 1)
        return PolicyOutput(found.openings[:, :used], found.logits[:, :used], found.values)


def _solved_once_each(games: Games, rows: Array, seats: Array) -> Array:
    """Different moves often lead to one last deal, and there a view tells the whole position."""
    digests = pack_views(games.states, games.turns, rows).digests()
    movers = games.states["turn"][rows]
    _, firsts, alike = np.unique(digests, return_index=True, return_inverse=True)
    values = exact_values(pick_records(games.states, rows[firsts]), movers[firsts])[alike]
    return np.where(movers == seats, values, -values)
