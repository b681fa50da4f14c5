"""What a network adds to a search: candidate moves, rollouts, and a prior on their results.

A `Guide` holds the network, and knows what its logits are worth in points. Those of `rpi` and `dmc`
are points already, but a policy gradient's have any scale at all, so `calibrate` measures it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casino_agents.players.base import Games, Moves, reads_history, take_actions
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.search.playouts import (
    Leaves,
    Predictor,
    games_after,
    games_in,
    known_games,
    sample_determinizations,
)
from casino_agents.solving.endgame import is_solvable
from casino_env import BatchEnv
from casino_env._jit import entry, kernel
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import UNFINISHED
from casino_env.envs.stepping import RICHEST
from casino_env.rules.actions import (
    NO_OPENING,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import BIG_CASINO, SPADES, Cards
from casino_env.rules.groups import tally
from casino_env.rules.legality import richest_table
from casino_env.rules.state import States, copy_records, rules_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_MAX_CANDIDATES = 5
_MAX_CANDIDATE_GAP = 3.0  # how far a candidate may lie below the best, in errors of the network

_CALIBRATION_ROUNDS = 256
_CALIBRATION_OPENINGS = 3
_CALIBRATION_DETERMINIZATIONS = 16
_MIN_SLOPE = 1e-4
_MIN_ERROR = 0.1
_MAX_PRIOR_WEIGHT = 30  # the measure is rough, and too much trust costs more than too little


class Calibration(NamedTuple):
    """What a network's logits say about the difference in value between two moves."""

    points_per_logit: float
    error: float
    """The standard deviation, in points, of what the logits miss of that difference."""
    prior_weight: float
    """The number of determinizations whose mean errs as much as the logits do."""


CAUTIOUS_CALIBRATION = Calibration(points_per_logit=1, error=0.45, prior_weight=10)
"""A cautious guess for the shipped networks, where they don't know the game or the opponent."""


class Guidance(NamedTuple):
    """A network that is ready to guide searches under one set of rules and one table size."""

    predictor: Predictor
    calibration: Calibration


class Guide:
    """The network that guides a search, made ready once for each game that it meets.

    Args:
        agent: The agent whose network is used.
        known_calibration: Gives a game's calibration. Without it, that is measured.
        leaves: How a rollout is valued where it stops.
    """

    def __init__(
        self,
        agent: NetworkAgent,
        known_calibration: Callable[[PackedViews], Calibration] | None = None,
        leaves: Leaves = "solved",
    ) -> None:
        self.agent = agent
        self._known_calibration = known_calibration
        self._leaves = leaves
        self._by_game: dict[Any, Guidance] = {}

    def for_game(self, states: States) -> Guidance:
        """Return the predictor and the calibration for `states`, which share their rules."""
        first = states[0]
        key = first["rules"].item(), first["players"].item(), first["single_round"].item()
        if key not in self._by_game:
            views = games_in(copy_records(states[:1])).views(np.zeros(1, np.int64))
            network = self.agent.network_for(views)
            if self._known_calibration:
                calibration = self._known_calibration(views)
            else:
                calibration = calibrate(network, states[:1])
            predictor = Predictor(network, network.points, self._leaves)
            self._by_game[key] = Guidance(predictor, calibration)
        return self._by_game[key]


class NetworkRollouts:
    """A search's evaluator: the network plays out the deal for every seat, and values the next."""

    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self.reads_history = reads_history(guide.agent)

    def __call__(
        self, afterstates: States, seats: IntArray, histories: RecordArray | None = None
    ) -> Float64Array:
        predictor, _ = self._guide.for_game(afterstates)
        return predictor.roll_out(games_in(afterstates, histories), seats)


class NetworkProposer:
    """A search's proposer: the network's move, then each nearly best opening's richest move."""

    reads_history = True

    def __init__(self, guide: Guide) -> None:
        self._guide = guide

    def __call__(self, known: States, histories: RecordArray | None = None) -> Moves:
        predictor, calibration = self._guide.for_game(known)
        games = games_in(copy_records(known), histories)
        policy = predictor.policy(games)
        openings, logits, _ = policy
        gaps = (logits.max(axis=1, keepdims=True) - logits) * calibration.points_per_logit
        openings = np.where(gaps <= _MAX_CANDIDATE_GAP * calibration.error, openings, NO_OPENING)
        openings = np.take_along_axis(openings, np.argsort(gaps, kind="stable"), axis=1)
        candidates = Moves(*np.full((2, len(known), _MAX_CANDIDATES), NO_OPENING, np.int64))
        candidates.openings[:, 0], candidates.tables[:, 0] = self._own_moves(games, policy.best())
        _add_richest_moves(known, openings.astype(np.int64), *candidates)
        return candidates

    def _own_moves(self, games: Games, likeliest: IntArray) -> Moves:
        """Complete the likeliest openings. The agent is asked only where it has cards to pick."""
        moves = Moves(likeliest, np.empty_like(likeliest))
        every, turns = np.arange(len(likeliest), dtype=np.int64), copy_records(games.turns)
        take_actions(games.states, turns, every, likeliest, self._guide.agent.picks, moves.tables)
        if len(rows := np.flatnonzero(moves.tables == UNFINISHED)):
            picked = self._guide.agent.moves(games, rows, np.zeros_like(rows))
            moves.openings[rows], moves.tables[rows] = picked
        return moves


def network_advantages(
    guide: Guide, candidates: Moves, known: States, histories: RecordArray
) -> Float64Array:
    """Return what the network expects of each candidate over its game's first, in points.

    The result is [games, candidates]. It is NaN for a move that isn't its opening's richest.
    """
    predictor, calibration = guide.for_game(known)
    policy = predictor.policy(games_in(copy_records(known), histories))
    columns = (candidates.openings[:, :, None] == policy.openings[:, None, :]).argmax(axis=2)
    logits = np.take_along_axis(policy.logits, columns, axis=1).astype(np.float64)
    advantages: Float64Array = (logits - logits[:, :1]) * calibration.points_per_logit
    advantages[candidates.tables != richest_tables(known, candidates.openings)] = np.nan
    return advantages


def richest_tables(known: States, openings: IntArray) -> IntArray:
    """Return the table cards of the richest move of each of `openings`, [games, candidates]."""
    tables = np.zeros(openings.shape, np.int64)
    _richest_tables(known, np.ascontiguousarray(openings), tables)
    return tables


@entry
def _richest_tables(known: States, openings: IntArray, tables: IntArray) -> None:
    for game in range(len(known)):
        for index, opening in enumerate(openings[game]):
            if opening != NO_OPENING:
                tables[game, index] = richest_table(known[game], opening)


@entry
def _add_richest_moves(
    known: States, wanted: IntArray, openings: IntArray, tables: IntArray
) -> None:
    """Fill up each row, which has its first move, with the richest moves of `wanted` openings."""
    for game in range(len(known)):
        for opening in wanted[game]:
            if opening != NO_OPENING:
                table = richest_table(known[game], opening)
                _add_if_distinct(opening, table, openings[game], tables[game])


@kernel
def _add_if_distinct(opening: int, table: Cards, openings: IntArray, tables: IntArray) -> None:
    """Add a move to one game's candidates, unless they are full or have an equivalent move."""
    key = _move_key(opening, table)
    for index, other in enumerate(openings):
        if other == NO_OPENING:
            openings[index], tables[index] = opening, table
            return
        if _move_key(other, tables[index]) == key:
            # Only rounding has put equivalent moves in order, so the lowest id stands for them.
            openings[index] = min(other, opening) if index else other
            return


@kernel
def _move_key(opening: int, table: Cards) -> tuple[int, int, int, int, Cards]:
    """Return a key that is equal for moves that differ only in suits that score nothing."""
    card = 1 << card_of(opening)
    scoring = card & (SPADES | BIG_CASINO)
    return kind_of(opening), announced_value(opening), tally(card), scoring, table


# Measuring what the logits are worth.


def calibrate(network: "Network", example: States) -> Calibration:
    """Fit a network's logits to the results of rollouts, in rounds that it plays against itself.

    Of the one state `example`, only the rules and the number of players are read.
    """
    predictor = Predictor(network, network.points)
    known, histories = _self_play_positions(predictor, example)
    policy = predictor.policy(games_in(known, histories))
    order = np.argsort(-policy.logits, kind="stable")[:, :_CALIBRATION_OPENINGS]
    openings = np.take_along_axis(policy.openings, order, 1).astype(np.int64)
    logits = np.take_along_axis(policy.logits, order, 1)
    margins = _rollout_margins(predictor, known, histories, openings)

    # Compare each position's likeliest opening with the next ones.
    gaps = (logits[:, :1] - logits[:, 1:]).astype(np.float64)
    compared = np.isfinite(gaps) & ~is_solvable(known)[:, np.newaxis]
    if not compared.any():
        return Calibration(_MIN_SLOPE, _MIN_ERROR, 0)
    # Close choices are the ones that matter, and far ones would swamp them.
    compared &= gaps <= np.median(gaps[compared])
    gaps = gaps[compared]
    losses = (margins[:, :1] - margins[:, 1:])[compared]  # [pairs, determinizations]

    slope = max(losses.mean(axis=1).sum() / (gaps.sum() + 1e-12), _MIN_SLOPE)
    variance = losses.var(axis=1, ddof=1).mean()
    squared_error = ((losses.mean(axis=1) - slope * gaps) ** 2).mean()
    error = max(squared_error - variance / _CALIBRATION_DETERMINIZATIONS, _MIN_ERROR**2) ** 0.5
    prior_weight = min(variance / error**2, _MAX_PRIOR_WEIGHT)
    # Rounded, so that a processor's own rounding changes no move.
    return Calibration(*(float(f"{figure:.2g}") for figure in (slope, error, prior_weight)))


def _self_play_positions(predictor: Predictor, example: States) -> tuple[States, RecordArray]:
    """Take one position from each of some rounds, spread evenly from first move to last."""
    rules, players, rounds = rules_of(example), example["players"].item(), _CALIBRATION_ROUNDS
    batch = BatchEnv(rounds, 0, rules=rules, players=players, episode="round", restart=False)
    batch.reset(observe=False)
    games, rows = Games(*batch.core[:3]), np.arange(rounds, dtype=np.int64)
    lengths = rows * rules.moves_per_round(players) // rounds
    for moves in range(lengths.max()):
        openings, tables = predictor.best_moves(games, rows)
        batch.step(openings, tables=tables, active=lengths > moves, observe=False)
    return known_games(games, rows)


def _rollout_margins(
    predictor: Predictor, known: States, histories: RecordArray, openings: IntArray
) -> Float64Array:
    """Roll out the richest move of each opening, for [positions, openings, determinizations]."""
    count = _CALIBRATION_DETERMINIZATIONS
    streams = np.arange(len(known), dtype=np.int64)
    determinizations = sample_determinizations(known, histories, count, streams).ravel()
    margins = np.zeros((*openings.shape, count))
    for index, column in enumerate(openings.T):
        rows = np.flatnonzero(column.repeat(count) != NO_OPENING)
        position, sample = np.divmod(rows, count)
        moves = Moves(column[position], np.full(len(rows), RICHEST, np.int64))
        after = games_after(determinizations, histories.repeat(count), rows, moves)
        margins[position, index, sample] = predictor.roll_out(after, determinizations["turn"][rows])
    return margins
