"""What one move cost, by a judge that sees only what its mover saw.

One sample of the judge's values chooses the best move, and others measure its lead. The largest of
some noisy values is too high, so a single sample would find regret even among equal moves.
"""

import hashlib
import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple

from casino_agents.common.plugins import users_code
from casino_agents.players.contracts import Agent, reset_agent
from casino_agents.players.nash import NashAgent
from casino_agents.players.search.checks import checked_moves
from casino_agents.solving.limits import why_unsolvable
from casino_env import CasinoError, Move, Rules, View
from casino_env.lowlevel import as_move, shown

KINDS = (
    "missed capture",
    "needless capture",
    "wrong capture",
    "missed build",
    "needless build",
    "wrong build",
    "wrong trail",
)

_ROUNDING = 1e-6


class Judgement(NamedTuple):
    best: Move
    """The move itself, unless the judge preferred another."""
    value: float
    """The round's expected margin after the move."""
    suspected: float
    """The best move's lead in the sample that chose it."""
    losses: tuple[float, ...]
    """Its lead in each of the other samples."""
    off_path: bool


def usual_judge(rules: Rules, players: int) -> str:
    if why_unsolvable(rules, players) is None:
        return "nash"
    return "champion" if find_spec("torch") else "search"


def require_can_judge(agent: Agent, name: str) -> None:
    if not callable(getattr(agent, "values", None)):
        raise CasinoError(
            f"{name!r} can't judge: it has no method values(view, moves); "
            "champion, search and nash have one"
        )


class Judge:
    def __init__(self, agent: Agent, name: str, samples: int, seed: int) -> None:
        self._agent: Any = agent
        self._name, self._samples, self._seed = name, samples, seed

    def judgement(self, view: View, move: Move) -> Judgement:
        first = self._values(view, 0, None)
        best = max(first, key=first.__getitem__)
        if move not in first:
            first = self._values(view, 0, [best, move])
        lead = first[best] - first[move]
        off_path = isinstance(self._agent, NashAgent) and self._agent.is_off_path(view)
        # A move of the equilibrium is no mistake, whatever a guess at the other hand makes of it.
        if lead < _ROUNDING or (off_path and move in self._agent.probabilities(view)):
            return Judgement(move, first[move], 0.0, (0.0,) * self._samples, off_path)
        others = [self._values(view, 1 + sample, [best, move]) for sample in range(self._samples)]
        value = math.fsum(values[move] for values in others) / self._samples
        losses = tuple(values[best] - values[move] for values in others)
        return Judgement(best, value, lead, losses, off_path)

    def _values(self, view: View, sample: int, moves: list[Move] | None) -> dict[Move, float]:
        # Seeded by the view, so that a move gets the same judgement in any review.
        digest = hashlib.shake_128(f"{self._seed} {sample} {view}".encode()).digest(4)
        with users_code(f"the judge {self._name!r} failed"):
            reset_agent(self._agent, int.from_bytes(digest))
            # The judgement marks a guess of nash's as off its path.
            options = {"guess": True} if isinstance(self._agent, NashAgent) else {}
            given = self._agent.values(view, moves=moves, **options)
            if not isinstance(given, Mapping) or not given:
                raise CasinoError(f"expected a mapping from Move to points, not {shown(given)}")
            values = {as_move(move): float(value) for move, value in given.items()}
            checked_moves(view, values)
            if not all(math.isfinite(values.get(move, math.nan)) for move in moves or values):
                raise CasinoError(
                    "it must give a finite value for each move that it is asked about"
                )
        return values


def kind_of_mistake(move: Move, best: Move) -> str | None:
    if move == best:
        return None
    if move.kind == best.kind:
        return f"wrong {move.kind}"
    return f"needless {move.kind}" if best.kind == "trail" else f"missed {best.kind}"
