"""The three replaceable parts of a search, and the checks on their answers.

Each part works on arrays of `STATE` records from several games at once, so a network can serve it
in batches. None is ever given the true hidden cards. A part must leave `known`, `determinizations`
and `histories` unchanged. If what it says of a game doesn't depend on the other games or on earlier
calls, neither does the agent's move.

A proposer or an evaluator whose attribute `reads_history` is True gets one more argument: the
history of the round, as a `ROUND_HISTORY` record, for each of its states.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from casino_agents.players.base import Games, Moves, reads_history
from casino_env import CasinoError, Move, View
from casino_env._jit import entry
from casino_env.arrays import AnyArray, Float64Array, IntArray, RecordArray
from casino_env.errors import shown
from casino_env.game import engine
from casino_env.game.explain import refusal
from casino_env.game.move import as_move, encode_move
from casino_env.rules.actions import FIRST_PICK, NO_OPENING
from casino_env.rules.legality import is_legal
from casino_env.rules.state import States

__all__ = ["Evaluator", "Proposer", "Weighting"]


class Proposer(Protocol):
    """The part of a search that chooses which moves to try."""

    def __call__(self, known: States, /) -> Moves:
        """List the legal moves that are worth searching.

        Args:
            known: [games]: each game as its mover knows it, with the unseen cards laid out in card
                order.

        Returns:
            Openings and tables, both [games, any width]. A row starts with at least one move, and
            is padded with NO_OPENING. Of moves that turn out equally good, the first is played.
        """


class Weighting(Protocol):
    """The part of a search that infers the hidden cards from the other players' moves."""

    def __call__(self, determinizations: States, histories: RecordArray, /) -> AnyArray:
        """Say how likely the others' moves so far are in each determinization.

        Args:
            determinizations: [games, draws]: samples of each game, with the searching seat to move.
            histories: [games]: the moves of each game's current round.

        Returns:
            Likelihoods, [games, draws]. Only their ratios within a game matter. If all of a game's
            are zero, its determinizations count equally.
        """


class Evaluator(Protocol):
    """The part of a search that values a move in a determinization."""

    def __call__(self, afterstates: States, seats: IntArray, /) -> AnyArray:
        """Value some afterstates, which may be played on in place.

        Args:
            afterstates: [n]: determinizations in which `apply_move` has made a candidate move. So
                the next deal may have been dealt already, and a round that is over has not been
                closed. The candidates in one determinization share their `seed`, for common
                random numbers.
            seats: [n]: the searching seat of each.

        Returns:
            [n]: what each afterstate is worth to its searching seat.
        """


def checked_candidates(proposer: Proposer, known: States, histories: RecordArray) -> Moves:
    """Ask a proposer for its moves, [games, candidates], and refuse any that are not legal."""
    extra = [histories] if reads_history(proposer) else []
    answer = proposer(known, *extra)
    try:
        openings, tables = map(np.asarray, answer)
    except (TypeError, ValueError):
        openings = tables = np.empty(0, np.int64)
    is_matrix = openings.ndim == 2 and openings.shape == tables.shape and openings.size > 0
    are_integers = {openings.dtype.kind, tables.dtype.kind} <= {"i", "u"}
    if not (is_matrix and are_integers and len(openings) == len(known)):
        raise _refusal("proposer", proposer, f"two arrays of whole numbers, with {len(known)} rows")
    candidates = Moves(openings.astype(np.int64, "C"), tables.astype(np.int64, "C"))
    if not _are_legal(known, *candidates):
        raise _refusal("proposer", proposer, "legal moves, and at least one for each game")
    return candidates


def checked_likelihoods(
    weighting: Weighting, determinizations: States, histories: RecordArray
) -> Float64Array:
    """Ask a weighting for its likelihoods, [games, draws], and refuse any that can't be used."""
    likelihoods = _numbers_or_nan(weighting(determinizations, histories), determinizations.shape)
    if not ((likelihoods >= 0).all() and np.isfinite(likelihoods.sum(axis=1)).all()):
        raise _refusal("weighting", weighting, "a finite number from 0 up for each determinization")
    return likelihoods


def checked_values(evaluator: Evaluator, after: Games, seats: IntArray) -> Float64Array:
    """Ask an evaluator for the value of each afterstate, and refuse a NaN or a wrong shape."""
    extra = [after.journals[:, 0]] if reads_history(evaluator) else []
    values = _numbers_or_nan(evaluator(after.states, seats, *extra), seats.shape)
    if np.isnan(values).any():
        raise _refusal("evaluator", evaluator, "a number for each afterstate, and no NaN")
    return values


def require_totals(evaluator: Evaluator, totals: Float64Array) -> None:
    """Refuse totals that are NaN. An infinity may force or forbid a move, but not do both."""
    if np.isnan(totals).any():
        raise _refusal("evaluator", evaluator, "no infinities of both signs for one move")


def checked_moves(view: View, moves: Iterable[Move | str]) -> Moves:
    """Encode a user's list of moves without its repeats, and refuse an illegal one."""
    if isinstance(moves, str | Move) or not isinstance(moves, Iterable):
        raise CasinoError(f"moves must be a list of moves, not {shown(moves)}")
    encoded = []
    for move in dict.fromkeys(map(as_move, moves)):
        encoded.append(encode_move(move))
        if not engine.allows(view.core.states, *encoded[-1]):
            raise refusal(view, move)
    return Moves(*np.array(encoded, np.int64).reshape(-1, 2).T.copy())


def _numbers_or_nan(answer: Any, shape: tuple[int, ...]) -> Float64Array:
    """Return `answer` as an array, or NaN throughout if it is not numbers of this shape."""
    with suppress(TypeError, ValueError):
        numbers = np.asarray(answer, np.float64)
        if numbers.shape == shape:
            return numbers
    return np.full(shape, np.nan)


def _refusal(role: str, part: object, expected: str) -> CasinoError:
    name = getattr(part, "__name__", type(part).__name__)
    return CasinoError(f"the search's {role} {name!r} must return {expected}")


@entry
def _are_legal(known: States, openings: IntArray, tables: IntArray) -> bool:
    for game in range(len(known)):
        for index, opening in enumerate(openings[game]):
            if opening == NO_OPENING and index > 0:
                continue
            is_an_opening = 0 <= opening < FIRST_PICK
            if not (is_an_opening and is_legal(known[game], opening, tables[game, index])):
                return False
    return True
