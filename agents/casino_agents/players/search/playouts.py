"""Determinizations of the hidden cards, and rollouts in many of them at once.

Rollouts advance in step, so that a policy is asked about a whole batch of games at each ply.
`Predictor` does that with a network, and asks it about each distinct position only once.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from casino_agents.common.process import keep_freed_memory
from casino_agents.networks.config import PointsRule, banked_margins
from casino_agents.networks.legal import first_best
from casino_agents.players.base import Games, Moves, turns_of
from casino_agents.players.recall import Recall
from casino_agents.solving.endgame import exact_values, is_solvable
from casino_env._jit import entry, kernel
from casino_env.arrays import BoolArray, Float32Array, Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import Turn, begin_turn
from casino_env.envs.stepping import RICHEST
from casino_env.rules.actions import MAX_LEGAL_ACTIONS, NO_OPENING
from casino_env.rules.cards import Cards
from casino_env.rules.hidden import conceal, sample_hidden
from casino_env.rules.legality import richest_table
from casino_env.rules.options import MAX_MOVES
from casino_env.rules.play import (
    ROUND_HISTORY,
    apply_move,
    close_round,
    is_round_over,
    record_move,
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
    from casino_agents.networks.inputs import Inputs

RolloutPolicy = Callable[[Games, IntArray], Moves]
"""Gives a move for each of the games at some rows. A move's table may be RICHEST."""

Horizon = Literal["next_deal", "own_turn", "round"]
"""Where a rollout stops: as the next deal begins, at the seat's first turn in it, or at the end.

Under `draw`, a deal is a turn for each card now in hand.
"""

Leaves = Literal["valued", "valued_at_own_turn", "solved"]
"""How a network's rollout is valued where it stops.

"valued" takes the network's value, which with two sides may be either side's. "valued_at_own_turn"
always plays on until the seat's own turn. "solved" is "valued" with the exact value of a last deal
for two that hides nothing, which is slower.
"""

_NEEDS_MOVE, _AT_HORIZON, _ROUND_OVER = range(3)  # the status of a rollout
_ANY_SEAT = -1

_BATCH_SIZE = 512  # more positions would not stay in the processor's cache
_CACHE_SIZE = 1 << 16
_OPENING_BITS = (1 << 10) - 1


# Determinizations.


def known_games(games: Games, rows: IntArray) -> tuple[States, RecordArray]:
    """Copy the games at `rows` with only what their movers know.

    Returns:
        Their states, and the histories of their current rounds, both [rows].
    """
    known, histories = np.empty(len(rows), STATE), np.empty(len(rows), ROUND_HISTORY)
    _copy_known(games.states, games.journals, rows, known, histories)
    return known, histories


def has_two_sides(states: States) -> BoolArray:
    """Tell which games are between two players or two partnerships."""
    two_sides: BoolArray = (states["players"] == 2) | states["rules"]["partnerships"]
    return two_sides


def sample_determinizations(
    known: States, histories: RecordArray, count: int, streams: IntArray
) -> States:
    """Sample [games, count] determinizations as `View.sample_game` does, by each game's stream."""
    determinizations = np.empty((len(known), count), STATE)
    _sample(known, histories, streams, determinizations)
    return determinizations


def resampling_counts(likelihoods: Float64Array, total: int) -> Float64Array:
    """Share `total` picks among each game's determinizations, [games, n], by their likelihoods.

    This is systematic resampling. It needs no random offset, since the determinizations are in
    random order. If all of a game's likelihoods are zero, they count as equal.
    """
    has_any = likelihoods.sum(axis=1, keepdims=True) > 0
    cumulative = np.where(has_any, likelihoods, 1.0).cumsum(axis=1)
    picked: Float64Array = np.floor(cumulative / cumulative[:, -1:] * total + 0.5)
    return np.diff(picked, axis=1, prepend=0.0)


def resample(determinizations: States, likelihoods: Float64Array, streams: IntArray) -> States:
    """Resample determinizations, [games, n], in proportion to their likelihoods.

    The result is shuffled, so any part of it is a fair sample. Each copy of a determinization gets
    its own seed and its own order of the stock.
    """
    games, count = determinizations.shape
    copies = resampling_counts(likelihoods, count).astype(np.int64).ravel()
    picks = np.arange(games * count).repeat(copies)
    resampled = pick_records(determinizations.ravel(), picks).reshape(games, count)
    _reshuffle(resampled, streams, np.empty(1, STATE))
    return resampled


@entry
def _copy_known(
    states: States, journals: RecordArray, rows: IntArray, known: States, histories: RecordArray
) -> None:
    for index, row in enumerate(rows):
        known[index] = states[row]
        histories[index] = journals[row, states[row].page]
        conceal(known[index], histories[index], known[index].turn)


@entry
def _sample(known: States, histories: RecordArray, streams: IntArray, out: States) -> None:
    for game in range(len(known)):
        for index in range(out.shape[1]):
            out[game, index] = known[game]
            sample_hidden(out[game, index], histories[game], known[game].turn, streams[game:])
            out[game, index].seed = derive_seed(streams[game], index)


@entry
def _reshuffle(determinizations: States, streams: IntArray, spare: States) -> None:
    """Shuffle the stock of each determinization, and the order of each game's determinizations."""
    for game in range(len(determinizations)):
        states, stream = determinizations[game], streams[game:]
        for index in range(len(states)):
            shuffle(stream, states[index].deck[states[index].dealt :])
            states[index].seed = derive_seed(stream[0], index)
            other = below(stream, index + 1)
            spare[0] = states[other]
            states[other] = states[index]
            states[index] = spare[0]


# Rollouts with any policy.


def games_in(states: States, histories: RecordArray | None = None) -> Games:
    """Wrap states, without copying them, as games that can be asked about and played on."""
    journals = (
        np.empty((len(states), 0), ROUND_HISTORY) if histories is None else histories.reshape(-1, 1)
    )
    states["page"] = 0
    return Games(states, journals, turns_of(states))


def games_after(
    states: States, histories: RecordArray | None, rows: IntArray, moves: Moves
) -> Games:
    """Return a game for each of `moves`: a copy of `states[rows[i]]` in which move i was made."""
    copied_histories = None if histories is None else pick_records(histories, rows)
    games = games_in(pick_records(states, rows), copied_histories)
    _make_moves(*games[:3], *map(np.ascontiguousarray, moves))
    return games


def play_on(games: Games, seats: IntArray, policy: RolloutPolicy, horizon: Horizon) -> BoolArray:
    """Play every game in place, up to the horizon of its seat in `seats`.

    Returns:
        [games]: whether the round ended. Such a round has been closed.
    """
    rows = np.arange(len(seats), dtype=np.int64)
    moves_left = np.full_like(rows, MAX_MOVES)
    if horizon != "round":
        _count_moves_left_in_deal(games.states, moves_left)
    waiting_for = seats.astype(np.int64) if horizon == "own_turn" else np.full_like(rows, _ANY_SEAT)
    statuses = np.empty_like(rows)
    progress = waiting_for, moves_left, statuses
    _begin_rollouts(*games[:3], progress)
    while len(to_move := rows[statuses == _NEEDS_MOVE]):
        _advance_rollouts(*games[:3], to_move, *policy(games, to_move), progress)
    is_over: BoolArray = statuses == _ROUND_OVER
    return is_over


def _by_side(seats: IntArray, own: RolloutPolicy, other: RolloutPolicy) -> RolloutPolicy:
    """Return a policy in which `own` plays the side of each game's seat, and `other` the rest."""

    def choose(games: Games, rows: IntArray) -> Moves:
        moves, is_own = Moves.blank(len(rows)), np.empty(len(rows), np.bool_)
        _find_own_turns(games.states, seats, rows, is_own)
        for whose, policy in (is_own, own), (~is_own, other):
            if whose.any():
                moves.openings[whose], moves.tables[whose] = policy(games, rows[whose])
        return moves

    return choose


def final_margins(states: States, seats: IntArray) -> Float64Array:
    """Return, for closed rounds, the points of each seat's side less the other sides' mean."""
    margins = np.zeros(len(seats))
    _final_margins(states, seats, margins)
    return margins


@kernel
def _make_move(state: State, journal: RecordArray, opening: int, table: Cards) -> None:
    """Make a move, and add it to the round's history in `journal`, unless that is empty."""
    table = richest_table(state, opening) if table == RICHEST else table
    if len(journal):
        record_move(state, journal[0], opening, table)
    apply_move(state, opening, table)


@entry
def _make_moves(
    states: States, journals: RecordArray, turns: RecordArray, openings: IntArray, tables: IntArray
) -> None:
    for row in range(len(states)):
        _make_move(states[row], journals[row], openings[row], tables[row])
        begin_turn(states[row], turns[row])


@entry
def _find_own_turns(states: States, seats: IntArray, rows: IntArray, is_own: BoolArray) -> None:
    for index, row in enumerate(rows):
        is_own[index] = side_of(states[row], states[row].turn) == side_of(states[row], seats[row])


@entry
def _count_moves_left_in_deal(states: States, moves_left: IntArray) -> None:
    for row in range(len(states)):
        held, rules = cards_in_hands(states[row]), states[row].rules
        just_dealt = held == rules.hand_size * states[row].players and not rules.draw
        moves_left[row] = 0 if just_dealt else held


@entry
def _begin_rollouts(
    states: States, journals: RecordArray, turns: RecordArray, progress: tuple[IntArray, ...]
) -> None:
    for row in range(len(states)):
        _play_forced(states[row], journals[row], turns[row], row, progress)


@entry
def _advance_rollouts(
    states: States,
    journals: RecordArray,
    turns: RecordArray,
    rows: IntArray,
    openings: IntArray,
    tables: IntArray,
    progress: tuple[IntArray, ...],
) -> None:
    _, moves_left, _ = progress
    for index, row in enumerate(rows):
        _make_move(states[row], journals[row], openings[index], tables[index])
        moves_left[row] -= 1
        _play_forced(states[row], journals[row], turns[row], row, progress)


@kernel
def _play_forced(
    state: State, journal: RecordArray, turn: Turn, row: int, progress: tuple[IntArray, ...]
) -> None:
    """Play on for as long as there is only one opening, and then set the rollout's status."""
    waiting_for, moves_left, statuses = progress
    while not is_round_over(state):
        begin_turn(state, turn)
        may_stop = waiting_for[row] == _ANY_SEAT or waiting_for[row] == state.turn
        if moves_left[row] <= 0 and may_stop:
            statuses[row] = _AT_HORIZON
            return
        if turn.legal_count > 1:
            statuses[row] = _NEEDS_MOVE
            return
        _make_move(state, journal, turn.legal[0], RICHEST)
        moves_left[row] -= 1
    close_round(state)
    statuses[row] = _ROUND_OVER


@entry
def _final_margins(states: States, seats: IntArray, margins: Float64Array) -> None:
    for row in range(len(states)):
        state = states[row]
        for side in range(side_count(state)):
            points = round_points(state, side)
            is_own = side == side_of(state, seats[row])
            margins[row] += points if is_own else -points / (side_count(state) - 1)


# Rollouts with a network.


class PolicyOutput(NamedTuple):
    """A network's outputs for the openings of some positions."""

    openings: NDArray[np.int16]
    """[positions, width]: the legal openings in id order, padded with NO_OPENING."""
    logits: Float32Array
    """[positions, width], padded with -inf."""
    values: Float32Array
    """[positions]."""

    def best(self) -> IntArray:
        """Return each row's likeliest opening, with ties broken as a network agent breaks them."""
        columns = first_best(self.logits)
        return np.array(self.openings[np.arange(len(columns)), columns], np.int64)

    def probabilities(self, temperature: float) -> Float32Array:
        """Return the softmax of the logits, [positions, width]."""
        weights = np.exp((self.logits - self.logits.max(axis=1, keepdims=True)) / temperature)
        probabilities: Float32Array = weights / weights.sum(axis=1, keepdims=True)
        return probabilities


class Predictor:
    """A network that plays and values rollouts, each position as its mover would see it.

    It caches the network's moves, so it serves one set of rules, and only while the weights stay
    as they are.

    Args:
        network: The network.
        points: How the network's value converts to points, or None if it doesn't.
        leaves: How a rollout is valued where it stops.
    """

    def __init__(
        self, network: "Network", points: PointsRule | None, leaves: Leaves = "valued"
    ) -> None:
        keep_freed_memory()
        self.network = network
        self.points = points
        self._leaves = leaves
        # Each entry is a view's digest, with the best opening in place of its lowest bits.
        self._cache = np.zeros(_CACHE_SIZE, np.int64)
        self._fixed_predict = network.fixed_predict()
        self._recall = Recall(network) if network.is_recurrent else None

    def policy(self, games: Games, rows: IntArray | None = None) -> PolicyOutput:
        """Run the network on the games at `rows`, or by default on all."""
        rows = np.arange(len(games.states), dtype=np.int64) if rows is None else rows
        states = self._recall.states(games, rows) if self._recall else None
        return self._predict(self._batches(games.views_for(self.network, rows)), len(rows), states)

    def policies_with(self, other: "Predictor", games: Games) -> tuple[PolicyOutput, PolicyOutput]:
        """Run this network and another on all the games, and compute their features only once.

        Neither may be recurrent, and the other must be shown what this one is.
        """
        rows = np.arange(len(games.states), dtype=np.int64)
        batches = list(self._batches(games.views_for(self.network, rows)))
        return self._predict(batches, len(rows)), other._predict(batches, len(rows))

    def best_moves(self, games: Games, rows: IntArray) -> Moves:
        """Return the richest move of the likeliest opening in each of the games at `rows`."""
        tables = np.full(len(rows), RICHEST, np.int64)
        if self._recall:  # its move depends on more than the view
            return Moves(self.policy(games, rows).best(), tables)
        views = games.views_for(self.network, rows)
        digests, firsts, groups = np.unique(views.digests(), return_index=True, return_inverse=True)
        slots, keys = digests % _CACHE_SIZE, digests & ~_OPENING_BITS
        best = self._cache[slots] ^ keys  # on a hit, only the opening is left
        is_miss = (best & ~_OPENING_BITS) != 0
        missed = views._replace(rows=views.rows[firsts[is_miss]])
        best[is_miss] = self._predict(self._batches(missed), len(missed.rows)).best()
        self._cache[slots] = keys | best
        return Moves(best[groups], tables)

    def roll_out(
        self, games: Games, seats: IntArray, opponent: RolloutPolicy | None = None
    ) -> Float64Array:
        """Play up to the `horizon`, and estimate the margin of each of `seats`.

        The network plays every seat, or with an `opponent` only those of each seat's own side.
        """
        policy = _by_side(seats, self.best_moves, opponent) if opponent else self.best_moves
        is_over = play_on(games, seats, policy, self.horizon(games.states))
        return self.margins(games, seats, is_over)

    def horizon(self, states: States) -> Horizon:
        """Return where rollouts stop: in the next deal, if the network's value is in points."""
        if self.points is None:
            return "round"
        any_seat_will_do = has_two_sides(states[:1]).all() and self._leaves != "valued_at_own_turn"
        return "next_deal" if any_seat_will_do else "own_turn"

    def margins(self, games: Games, seats: IntArray, is_over: BoolArray) -> Float64Array:
        """Estimate each seat's margin for the round, in games that `play_on` has left."""
        margins = final_margins(games.states, seats)
        rows = np.flatnonzero(~is_over)
        if self._leaves == "solved" and len(last_deals := rows[is_solvable(games.states)[rows]]):
            margins[last_deals] = _solve_distinct(games, last_deals, seats[last_deals])
            rows = np.setdiff1d(rows, last_deals[np.isfinite(margins[last_deals])])
        if self.points and len(rows):
            adds_best_logit = self.points.estimate == "best_action"
            if not (adds_best_logit or self.network.value_reads_actions):
                games.turns["legal_count"] = 0  # a network with no actions to score is far quicker
            output = self.policy(games, rows)
            to_come = output.values + (output.logits.max(axis=1) if adds_best_logit else 0)
            is_opponents_turn = (games.states["turn"][rows] - seats[rows]) % 2
            to_come = np.where(is_opponents_turn, -to_come, to_come)
            margins[rows] = banked_margins(self.points, games.states, seats)[rows] + to_come
        return margins

    def _batches(self, views: PackedViews) -> Iterator["Inputs"]:
        for start in range(0, len(views.rows), _BATCH_SIZE):
            batch = views._replace(rows=views.rows[start : start + _BATCH_SIZE])
            yield self.network.inputs_of_views(batch)

    def _predict(
        self, batches: Iterable["Inputs"], count: int, states: Float32Array | None = None
    ) -> PolicyOutput:
        openings = np.full((count, MAX_LEGAL_ACTIONS), NO_OPENING, np.int16)
        logits = np.full((count, MAX_LEGAL_ACTIONS), -np.inf, np.float32)
        values = np.empty(count, np.float32)
        width = 1
        for start, inputs in zip(range(0, count, _BATCH_SIZE), batches, strict=True):
            batch = slice(start, start + _BATCH_SIZE)
            if states is None:
                flat_logits, values[batch] = self._fixed_predict(inputs)
            else:
                flat_logits, values[batch] = self.network.predict(inputs, states[batch])
            games = inputs.legal.games
            # Games come in order, so an action's column is its distance from its game's first.
            columns = np.arange(len(flat_logits)) - np.searchsorted(games, games)
            openings[start + games, columns] = inputs.legal.ids
            logits[start + games, columns] = flat_logits
            width = max(width, columns.max(initial=0) + 1)
        return PolicyOutput(openings[:, :width], logits[:, :width], values)


def _solve_distinct(games: Games, rows: IntArray, seats: IntArray) -> Float64Array:
    """Return the exact values of the last deals at `rows`, solving each distinct one only once.

    Different moves often lead to one last deal, and there a view tells the whole position.
    """
    digests = games.views(rows).digests()
    movers = games.states["turn"][rows]
    _, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    values = exact_values(pick_records(games.states, rows[firsts]), movers[firsts])[groups]
    return np.where(movers == seats, values, -values)
