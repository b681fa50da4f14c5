"""Asking the parts of a search, and refusing answers that it could only turn into nonsense."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from casino_agents.players.contracts import Games, Moves, reads_history
from casino_agents.players.search.parts import Evaluator, Proposer, Weighting
from casino_env import CasinoError, Move, View
from casino_env.lowlevel import (
    FIRST_PICK,
    NO_OPENING,
    Array,
    States,
    as_move,
    encode_move,
    engine,
    entry,
    is_legal,
    refusal,
    shown,
)


def checked_candidates(proposer: Proposer, known: States, pages: Array) -> Moves:
    answer = proposer(known, *[pages] * reads_history(proposer))
    try:
        openings, tables = map(np.asarray, answer)
    except (TypeError, ValueError):
        openings = tables = np.empty(0)
    is_table = openings.ndim == 2 and openings.shape == tables.shape and openings.size > 0
    if not (
        is_table
        and len(openings) == len(known)
        and {openings.dtype.kind, tables.dtype.kind} <= {"i", "u"}
    ):
        raise _fault("proposer", proposer, f"two arrays of whole numbers, with {len(known)} rows")
    candidates = Moves(openings.astype(np.int64, "C"), tables.astype(np.int64, "C"))
    if not _are_legal(known, *candidates):
        raise _fault("proposer", proposer, "legal moves, and at least one for each game")
    return candidates


def checked_moves(view: View, moves: Iterable[Move | str]) -> Moves:
    """A user's list of moves, each of which must be legal."""
    if isinstance(moves, str | Move) or not isinstance(moves, Iterable):
        raise CasinoError(f"moves must be a list of moves, not {shown(moves)}")
    encoded = []
    for move in dict.fromkeys(map(as_move, moves)):
        encoded.append(encode_move(move))
        if not engine.allows(view.core.states, *encoded[-1]):
            raise refusal(view, move)
    return Moves(*np.array(encoded, np.int64).reshape(-1, 2).T.copy())


def checked_likelihoods(weighting: Weighting, worlds: States, pages: Array) -> Array:
    likelihoods = _numbers(weighting(worlds, pages), worlds.shape)
    if not ((likelihoods >= 0).all() and np.isfinite(likelihoods.sum(axis=1)).all()):
        raise _fault("weighting", weighting, "a finite number from 0 up for each world")
    return likelihoods


def checked_values(evaluator: Evaluator, after: Games, seats: Array) -> Array:
    pages = [after.journals[:, 0]] if reads_history(evaluator) else []
    values = _numbers(evaluator(after.states, seats, *pages), seats.shape)
    if np.isnan(values).any():
        raise _fault("evaluator", evaluator, "a number for each afterstate, and no NaN")
    return values


def require_totals(evaluator: Evaluator, totals: Array) -> None:
    """An infinity may force or forbid a move, but one of each sign adds up to NaN."""
    if np.isnan(totals).any():
        raise _fault("evaluator", evaluator, "no infinities of both signs for one move")


def _numbers(answer: Any, shape: tuple[int, ...]) -> Array:
    """NaN throughout if the answer is not numbers of this shape."""
    with suppress(TypeError, ValueError):
        if (numbers := np.asarray(answer, np.float64)).shape == shape:
            return numbers
    return np.full(shape, np.nan)


def _fault(role: str, part: object, duty: str) -> CasinoError:
    name = getattr(part, "__name__", type(part).__name__)
    return CasinoError(f"the search's {role} {name!r} must return {duty}")


@entry
def _are_legal(known: States, openings: Array, tables: Array) -> bool:
    for game in range(len(known)):
        for place, opening in enumerate(openings[game]):
            if opening == NO_OPENING and place > 0:
                continue
            if not (
                0 <= opening < FIRST_PICK and is_legal(known[game], opening, tables[game, place])
            ):
                return False
    return True
