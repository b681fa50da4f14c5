"""What each move of a game cost, by a judge that sees only what the mover saw.

A judge's values are noisy, and the largest of some noisy values is too high, so a single sample
would find regret even among equal moves. One sample therefore only chooses the best move, and
further samples measure its lead over the move that was made.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from statistics import fmean
from typing import Any, NamedTuple

from casino_agents.arena.entrants import Entrant, PackedEntrant, enter_one
from casino_agents.arena.statistics import Interval, mean_interval
from casino_agents.common.user_code import users_code
from casino_agents.players.base import require_can_play, reset_agent
from casino_agents.players.nash import NashAgent
from casino_agents.players.prompts import menu_of
from casino_agents.players.search.parts import checked_moves
from casino_agents.players.spec import Entry
from casino_agents.reviews.subjects import NamedGame
from casino_agents.solving.tree import why_unsolvable
from casino_env import CasinoError, Game, Move, Rules, View
from casino_env.errors import shown
from casino_env.game.move import as_move

KINDS = (
    "missed capture",
    "needless capture",
    "wrong capture",
    "missed build",
    "needless build",
    "wrong build",
    "wrong trail",
)
"""The kinds of mistake, in the order in which reports list them."""

DEFAULT_SAMPLES = 4
ROUNDING = 1e-6
"""A lead of fewer points than this is none."""


@dataclass(frozen=True)
class ReviewedMove:
    """One move of a game, and what it cost.

    Args:
        game: The game's name, which is its key in `Review.games`.
        number: The move's number in its game, from 1, as the replay page counts.
        round: The round that it was made in, from 1.
        deal: The deal of that round, from 1.
        seat: The seat that made it.
        side: Who had that seat's side.
        move: The move that was made.
        best: The move itself, unless the judge preferred another.
        kind: The kind of mistake, such as "missed build", or None if `best` is the move.
        value: The margin that the mover could expect of the round, after its move.
        loss: By how many points `best` is better. Noise can make this negative.
        loss_ci: The 95% interval of the loss, over the judge's samples.
        off_path: Whether the judge `nash` had to take all legal hands as equally likely.
        position: The position before the move, for `Game.from_position`.
        first_loss: The loss in the sample that chose `best`, which tends to be too high.
        sampled_losses: The loss in each of the further samples. Their mean is `loss`.
    """

    game: str
    number: int
    round: int
    deal: int
    seat: int
    side: str
    move: Move
    best: Move
    kind: str | None
    value: float
    loss: float
    loss_ci: Interval
    off_path: bool
    position: str
    first_loss: float = field(repr=False)
    sampled_losses: tuple[float, ...] = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Return the move as a row of the JSON and the CSV.

        Returns:
            Every field but the single samples, with the two moves as text.
        """
        row = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        return row | {"move": str(self.move), "best": str(self.best)}


class _Comparison(NamedTuple):
    """A move against the judge's best. The fields are those of `ReviewedMove`."""

    best: Move
    value: float
    first_loss: float
    sampled_losses: tuple[float, ...]
    off_path: bool


@dataclass(frozen=True)
class Judge:
    """An agent with `values(view, moves)`, and how those values are sampled."""

    entrant: Entrant | PackedEntrant
    seed: int
    samples: int = DEFAULT_SAMPLES
    """How often a review compares a move with the one that the judge preferred."""

    def move_values(self, view: View, played: Move | None = None) -> dict[Move, float]:
        """Return one sample of the value of each move on the view's menu, in the menu's order.

        The menu has every legal move, unless there are over 64. If it lacks the move that was
        `played`, that one comes last.
        """
        moves = menu_of(view).moves
        if played is not None and played not in moves:
            moves.append(played)
        values = self._values(view, sample=0, moves=moves)
        return {move: values[move] for move in moves}

    def is_off_path(self, view: View) -> bool:
        """Return whether the judge is `nash`, and must take all legal hands as equally likely."""
        agent = self.entrant.agent
        return isinstance(agent, NashAgent) and agent.is_off_path(view)

    def review_game(self, named: NamedGame) -> list[ReviewedMove]:
        """Return all of a game's reviewed moves. This is a worker's unit of work."""
        return list(self.review_moves(named))

    def review_moves(self, named: NamedGame) -> Iterator[ReviewedMove]:
        """Judge the moves of a game's named sides, one at a time."""
        steps = zip(named.game.replay(), named.game.history, strict=False)
        for number, (before, (seat, move)) in enumerate(steps, 1):
            side = named.sides[seat % len(named.sides)]
            if side is None:
                continue
            found = self._compare(before.view(seat), move)
            yield ReviewedMove(
                game=named.name,
                number=number,
                round=before.rounds_played + 1,
                deal=_deal_of(before),
                seat=seat,
                side=side,
                move=move,
                kind=kind_of_mistake(move, found.best),
                loss=fmean(found.sampled_losses),
                loss_ci=mean_interval(found.sampled_losses),
                position=before.position(),
                **found._asdict(),
            )

    def _compare(self, view: View, move: Move) -> _Comparison:
        agent: Any = self.entrant.agent
        first = self._values(view, sample=0)
        best = max(first, key=first.__getitem__)
        if move not in first:  # a judge need only value its own candidates
            first = self._values(view, sample=0, moves=[best, move])
        first_loss = first[best] - first[move]
        off_path = self.is_off_path(view)
        # A move of the equilibrium is no mistake, whatever a guess at the other hand makes of it.
        if first_loss < ROUNDING or (off_path and move in agent.probabilities(view)):
            return _Comparison(move, first[move], 0.0, (0.0,) * self.samples, off_path)
        further = [self._values(view, 1 + sample, [best, move]) for sample in range(self.samples)]
        value = fmean(values[move] for values in further)
        losses = tuple(values[best] - values[move] for values in further)
        return _Comparison(best, value, first_loss, losses, off_path)

    def _values(
        self, view: View, sample: int, moves: list[Move] | None = None
    ) -> dict[Move, float]:
        """Return one sample of the values of these moves, or by default of the judge's choice."""
        agent: Any = self.entrant.agent
        # Seeded by the view, so that a move gets the same judgement in any review.
        digest = hashlib.shake_128(f"{self.seed} {sample} {view}".encode()).digest(4)
        # Off its path nash may guess, since `off_path` then says so.
        options = {"guess": True} if isinstance(agent, NashAgent) else {}
        with users_code(f"the judge {self.entrant.label!r} failed"):
            reset_agent(agent, int.from_bytes(digest))
            given = agent.values(view, moves=moves, **options)
            if not isinstance(given, Mapping) or not given:
                raise CasinoError(f"expected a mapping from Move to points, not {shown(given)}")
            values = {as_move(move): float(value) for move, value in given.items()}
            checked_moves(view, values)
            if not all(math.isfinite(values.get(move, math.nan)) for move in moves or values):
                raise CasinoError(
                    "it must give a finite value for each move that it is asked about"
                )
        return values


def judge_for(judge: Entrant | Entry | None, rules: Rules, players: int) -> Entrant:
    """Return the judge, or the default one for this game. Refuse one that can't judge the game."""
    if judge is None:
        if why_unsolvable(rules, players) is None:
            judge = "nash"
        else:
            judge = "champion" if find_spec("torch") else "search"
    entrant = judge if isinstance(judge, Entrant) else enter_one(judge)
    if not callable(getattr(entrant.agent, "values", None)):
        raise CasinoError(
            f"{entrant.label!r} can't judge: it has no method values(view, moves); "
            "champion, search and nash have one"
        )
    require_can_play(entrant.agent, rules, players)
    return entrant


def kind_of_mistake(move: Move, best: Move) -> str | None:
    """Return which of `KINDS` it is to play `move` in place of `best`, or None if they are one."""
    if move == best:
        return None
    if move.kind == best.kind:
        return f"wrong {move.kind}"
    return f"needless {move.kind}" if best.kind == "trail" else f"missed {best.kind}"


def _deal_of(game: Game) -> int:
    """Return the deal in play, from 1. Under `draw`, a "deal" is as many moves as a deal has."""
    made = game.rules.moves_per_round(game.players) - game.stock_size - sum(game.hand_sizes)
    return made // (game.rules.hand_size * game.players) + 1
