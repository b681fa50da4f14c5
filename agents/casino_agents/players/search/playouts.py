"""Determinizations of the hidden cards, and playing on in many of them at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from casino_agents.networks.config import PointsRule, banked_margins
from casino_agents.networks.legal import first_best
from casino_agents.players.base import Games, Moves, turns_of
from casino_agents.players.search.endgame import exact_values, is_solvable
from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.encoding.turn import NO_OPENING, Turn, begin_turn
from casino_env.envs.stepping import RICHEST
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.cards import DECK_SIZE, Cards
from casino_env.rules.hidden import conceal, sample_hidden
from casino_env.rules.legality import richest_table
from casino_env.rules.options import MAX_MOVES
from casino_env.rules.play import (
    PAGE,
    apply_move,
    close_round,
    is_round_over,
    note_move,
    round_points,
)
from casino_env.rules.rng import below, derive_seed, shuffle
from casino_env.rules.state import (
    STATE,
    State,
    States,
    cards_in_hands,
    pick_records,
    side_count,
    side_of,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


# Worlds: the ways that the cards a seat can't see might lie.


def known_games(games: Games, rows: Array) -> tuple[States, Array]:
    """Copies of the games at `rows` with only what their movers know, and their current pages."""
    known, pages = np.empty(len(rows), STATE), np.empty(len(rows), PAGE)
    _copy_known(games.states, games.journals, rows, known, pages)
    return known, pages


def hides_nothing(known: States) -> Array:
    """Where the stock is empty, and at most one seat besides the mover's has cards."""
    holders = (known["hands"] != 0).sum(axis=1)
    is_plain: Array = (known["dealt"] == DECK_SIZE) & (holders <= 2)
    return is_plain


def sample_determinizations(known: States, pages: Array, draws: int, streams: Array) -> States:
    """[games, draws] worlds, each drawn as `View.sample_game` would, from its game's stream."""
    worlds = np.empty((len(known), draws), STATE)
    _draw(known, pages, streams, worlds)
    return worlds


def all_alike(worlds: States, pages: Array) -> Array:
    """The search's own weighting, which reads nothing into moves but that they were legal."""
    return np.ones(worlds.shape)


def resample(likelihoods: Array, picks: int) -> Array:
    """How often each world comes up among `picks`, in proportion to its likelihood.

    The picks are evenly spaced. They need no random start, since the worlds are in random order.
    """
    likelihoods = np.asarray(likelihoods, np.float64)
    explained = likelihoods.sum(axis=1, keepdims=True) > 0
    running = np.where(explained, likelihoods, 1.0).cumsum(axis=1)
    picked: Array = np.floor(running / running[:, -1:] * picks + 0.5)
    return np.diff(picked, axis=1, prepend=0.0)


def picked_worlds(drawn: States, likelihoods: Array, streams: Array) -> States:
    """As many again, each as often as it is likely, and in an order in which any part is fair.

    Those that come up more than once get a new order of the stock each time.
    """
    games, draws = drawn.shape
    picks = np.arange(games * draws).repeat(resample(likelihoods, draws).astype(np.int64).ravel())
    worlds = pick_records(drawn.ravel(), picks).reshape(drawn.shape)
    _mix(worlds, streams, np.empty(1, STATE))
    return worlds


@entry
def _copy_known(states: States, journals: Array, rows: Array, known: States, pages: Array) -> None:
    for index, row in enumerate(rows):
        known[index], pages[index] = states[row], journals[row, states[row].page]
        conceal(known[index], pages[index], known[index].turn)


@entry
def _draw(known: States, pages: Array, streams: Array, worlds: States) -> None:
    for game in range(len(known)):
        for draw in range(worlds.shape[1]):
            worlds[game, draw] = known[game]
            sample_hidden(worlds[game, draw], pages[game], known[game].turn, streams[game:])
            worlds[game, draw].seed = derive_seed(streams[game], draw)


@entry
def _mix(worlds: States, streams: Array, spare: States) -> None:
    for game in range(len(worlds)):
        own, stream = worlds[game], streams[game:]
        for draw in range(len(own)):
            shuffle(stream, own[draw].deck[own[draw].dealt :])
            own[draw].seed = derive_seed(stream[0], draw)
            other = below(stream, draw + 1)
            spare[0] = own[other]
            own[other] = own[draw]
            own[draw] = spare[0]


# Playing on in many worlds at once, with policies that are asked a batch at a time.


Chooser = Callable[[Games, Array], Moves]
"""A move for each of the games at these rows. A table may be RICHEST."""

Horizon = Literal["next_deal", "own_turn", "round"]
"""Where play stops: as the next deal begins, at the seat's first turn in it, or at the very end.

Under `draw`, a deal is a turn for each card now in hand.
"""

_ASKING, _STOPPED, _SETTLED = range(3)
_ANY_SEAT = -1


def games_in(states: States, pages: Array | None = None) -> Games:
    """These very states as games to ask about and play on. Only `pages` give them a history."""
    journals = np.empty((len(states), 0), PAGE) if pages is None else pages.reshape(-1, 1)
    states["page"] = 0
    return Games(states, journals, turns_of(states))


def games_after(states: States, pages: Array | None, rows: Array, moves: Moves) -> Games:
    """For each of `moves`, a copy of the state at its row in which it has been made."""
    own_pages = None if pages is None else pick_records(pages, rows)
    games = games_in(pick_records(states, rows), own_pages)
    _make_moves(*games, *map(np.ascontiguousarray, moves))
    return games


def play_on(games: Games, seats: Array, choose: Chooser, horizon: Horizon) -> Array:
    """Play in place, up to the horizon. Returns which rounds ended, and those have been closed."""
    rows = np.arange(len(seats), dtype=np.int64)
    moves_left, stages = np.full_like(rows, MAX_MOVES), np.empty_like(rows)
    if horizon != "round":
        _count_moves_left(games.states, moves_left)
    waiting_for = seats.astype(np.int64) if horizon == "own_turn" else np.full_like(rows, _ANY_SEAT)
    progress = waiting_for, moves_left, stages
    _begin(*games, progress)
    while len(asking := rows[stages == _ASKING]):
        _play(*games, asking, *choose(games, asking), progress)
    is_settled: Array = stages == _SETTLED
    return is_settled


def final_margins(states: States, seats: Array) -> Array:
    """In closed rounds, the points of each seat's side less the mean of the other sides'."""
    margins = np.zeros(len(seats))
    _final_margins(states, seats, margins)
    return margins


@kernel
def make_move(state: State, journal: Array, opening: int, table: Cards) -> None:
    """`journal` has the page of this round, or is empty."""
    table = richest_table(state, opening) if table == RICHEST else table
    if len(journal):
        note_move(state, journal[0], opening, table)
    apply_move(state, opening, table)


@entry
def _make_moves(
    states: States, journals: Array, turns: Array, openings: Array, tables: Array
) -> None:
    for row in range(len(states)):
        make_move(states[row], journals[row], openings[row], tables[row])
        begin_turn(states[row], turns[row])


@entry
def _count_moves_left(states: States, moves_left: Array) -> None:
    for row in range(len(states)):
        held, rules = cards_in_hands(states[row]), states[row].rules
        just_dealt = held == rules.hand_size * states[row].players and not rules.draw
        moves_left[row] = 0 if just_dealt else held


@entry
def _begin(states: States, journals: Array, turns: Array, progress: tuple[Array, ...]) -> None:
    for row in range(len(states)):
        _play_forced(states[row], journals[row], turns[row], row, progress)


@entry
def _play(
    states: States,
    journals: Array,
    turns: Array,
    rows: Array,
    openings: Array,
    tables: Array,
    progress: tuple[Array, ...],
) -> None:
    _, moves_left, _ = progress
    for index, row in enumerate(rows):
        make_move(states[row], journals[row], openings[index], tables[index])
        moves_left[row] -= 1
        _play_forced(states[row], journals[row], turns[row], row, progress)


@kernel
def _play_forced(
    state: State, journal: Array, turn: Turn, row: int, progress: tuple[Array, ...]
) -> None:
    """Play on for as long as there is only one opening, and note what is needed next."""
    waiting_for, moves_left, stages = progress
    while not is_round_over(state):
        begin_turn(state, turn)
        if moves_left[row] <= 0 and (
            waiting_for[row] == _ANY_SEAT or waiting_for[row] == state.turn
        ):
            stages[row] = _STOPPED
            return
        if turn.legal_count > 1:
            stages[row] = _ASKING
            return
        make_move(state, journal, turn.legal[0], RICHEST)
        moves_left[row] -= 1
    close_round(state)
    stages[row] = _SETTLED


@entry
def _final_margins(states: States, seats: Array, margins: Array) -> None:
    for row in range(len(states)):
        state = states[row]
        for side in range(side_count(state)):
            points, is_own = round_points(state, side), side == side_of(state, seats[row])
            margins[row] += points if is_own else -points / (side_count(state) - 1)


# Asking a network about many positions, each as its mover would see it, and only once.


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
        pasts = pack_histories(games.states, games.journals, rows) if reads_history else None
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
