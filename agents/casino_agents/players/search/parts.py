"""The three parts of a search that can be replaced, and the checks on their answers."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from casino_agents.players.base import Games, Moves, reads_history
from casino_env import CasinoError, Move, View
from casino_env._jit import entry
from casino_env.arrays import Array
from casino_env.encoding.turn import NO_OPENING
from casino_env.errors import shown
from casino_env.game import engine
from casino_env.game.explain import refusal
from casino_env.game.move import as_move, encode_move
from casino_env.rules.actions import FIRST_PICK
from casino_env.rules.legality import is_legal
from casino_env.rules.state import States

# The three parts of a search that can be replaced, for instance by a network.
#
# Each works on arrays of `STATE` records from several games at once, and none is ever given the
# true
# hidden cards. A part must leave `known`, `worlds` and `pages` unchanged. If what it says of a game
# doesn't depend on the other games or on earlier calls, neither does the agent's move.
#
# A proposer or an evaluator whose attribute `reads_history` is True gets one more argument: the
# round's page of the journal for each of its states.


__all__ = ["Evaluator", "Proposer", "Weighting"]


class Proposer(Protocol):
    def __call__(self, known: States, /) -> Moves:
        """The legal moves worth searching, as arrays of [games, any width].

        `known` has each game as its mover knows it, with the unseen cards laid out in card order.
        A row starts with at least one move, and is filled up with NO_OPENING. Of moves that turn
        out equally good, the first is played.
        """


class Weighting(Protocol):
    def __call__(self, worlds: States, pages: Array, /) -> Array:
        """How likely the others' moves so far are in each of `worlds`, [games, draws].

        The searching seat is the one to move, and `pages` has each game's journal page for this
        round. Only the ratios within a game matter. If it has no likely world, all count the same.
        """


class Evaluator(Protocol):
    def __call__(self, afterstates: States, seats: Array, /) -> Array:
        """What each of `afterstates` is worth to its seat in `seats`. It may play on in them.

        An afterstate is a world in which `apply_move` has made a candidate move. So the next deal
        may have been dealt already, and a round that is over has not been closed. Its `seed`
        is a random number of its world's, for any chance that the candidates should share.
        """


# Asking the parts of a search, and refusing answers that it could only turn into nonsense.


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
