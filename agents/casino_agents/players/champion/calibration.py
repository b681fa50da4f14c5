"""What a network's logits mean in points, measured on rounds that it plays against itself.

Those of `rpi` and `dmc` are points already, but a policy gradient's have any scale at all.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from casino_agents.players.contracts import Games, Moves
from casino_agents.players.search.endgame import is_solvable
from casino_agents.players.search.playouts import games_after, games_in
from casino_agents.players.search.predictor import Predictor
from casino_agents.players.search.worlds import draw_worlds, known_games
from casino_env import BatchEnv
from casino_env.lowlevel import (
    NO_OPENING,
    RICHEST,
    Array,
    States,
    moves_per_round,
    rules_of,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_ROUNDS, _WORLDS, _OPENINGS = 256, 16, 3
_LEAST_SLOPE, _LEAST_ERROR = 1e-4, 0.1
_MOST_PRIOR_WORLDS = 30  # the measure is rough, and too much trust costs more than too little


class Calibration(NamedTuple):
    points_per_logit: float
    error: float
    """The standard deviation, in points, of what the logits miss of two moves' difference."""
    prior_worlds: float
    """The mean of so many worlds errs as much."""


AT_HOME = Calibration(points_per_logit=1, error=0.28, prior_worlds=25)
"""Of the shipped networks in the games that they learned. Measured in two-player `classic`."""
ELSEWHERE = Calibration(points_per_logit=1, error=0.45, prior_worlds=10)
"""A cautious guess, for where they don't know the game or the opponent."""


def calibrate(network: "Network", example: States) -> Calibration:
    """For the rules and the table of the one state `example`, of which nothing else is read."""
    predictor = Predictor(network, network.points)
    known, pages = _own_positions(predictor, example)
    policy = predictor.policy(games_in(known, pages), np.arange(len(known), dtype=np.int64))
    order = np.argsort(-policy.logits, kind="stable")[:, :_OPENINGS]
    openings, logits = (np.take_along_axis(one, order, 1) for one in policy[:2])
    margins = _margins(predictor, known, pages, openings.astype(np.int64))
    gaps = (logits[:, :1] - logits[:, 1:]).astype(np.float64)
    compared = np.isfinite(gaps) & ~is_solvable(known)[:, np.newaxis]
    if not compared.any():
        return Calibration(_LEAST_SLOPE, _LEAST_ERROR, 0)
    # Close choices are the ones that matter, and far ones would swamp them.
    compared &= gaps <= np.median(gaps[compared])
    gaps, losses = gaps[compared], (margins[:, :1] - margins[:, 1:])[compared]
    slope = max(losses.mean(axis=1).sum() / (gaps.sum() + 1e-12), _LEAST_SLOPE)
    scatter = losses.var(axis=1, ddof=1).mean()
    misses = ((losses.mean(axis=1) - slope * gaps) ** 2).mean() - scatter / _WORLDS
    error = max(misses, _LEAST_ERROR**2) ** 0.5
    prior_worlds = min(scatter / error**2, _MOST_PRIOR_WORLDS)
    # Rounded, so that a processor's own rounding changes no move.
    return Calibration(*(float(f"{figure:.2g}") for figure in (slope, error, prior_worlds)))


def _own_positions(predictor: Predictor, example: States) -> tuple[States, Array]:
    """One from each round, as its mover knows it, and evenly from the first move to the last."""
    rules, players = rules_of(example), example["players"].item()
    batch = BatchEnv(_ROUNDS, 0, rules=rules, players=players, episode="round", restart=False)
    batch.reset(observe=False)
    games, rows = Games(*batch.core[:3]), np.arange(_ROUNDS, dtype=np.int64)
    lengths = rows * moves_per_round(rules) // _ROUNDS
    for moves in range(lengths.max()):
        openings, tables = predictor.best_moves(games, rows)
        batch.step(openings, tables=tables, active=lengths > moves, observe=False)
    return known_games(games, rows)


def _margins(predictor: Predictor, known: States, pages: Array, openings: Array) -> Array:
    """[positions, openings, worlds]."""
    worlds = draw_worlds(known, pages, _WORLDS, np.arange(len(known), dtype=np.int64)).ravel()
    margins = np.zeros((*openings.shape, _WORLDS))
    for place, column in enumerate(openings.T):
        rows = np.flatnonzero(column.repeat(_WORLDS) != NO_OPENING)
        moves = Moves(column[rows // _WORLDS], np.full(len(rows), RICHEST, np.int64))
        after = games_after(worlds, pages.repeat(_WORLDS), rows, moves)
        found = predictor.roll_out(after, worlds["turn"][rows])
        margins[rows // _WORLDS, place, rows % _WORLDS] = found
    return margins
