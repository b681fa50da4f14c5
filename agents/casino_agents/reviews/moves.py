"""The moves of one game, each with its place in the game and what it cost."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from casino_agents.arena.entrants import Entrant
from casino_agents.arena.stats.intervals import Interval, mean_interval
from casino_agents.reviews.games import NamedGame
from casino_agents.reviews.judging import Judge, Judgement, kind_of_mistake
from casino_env import Game, Move
from casino_env.lowlevel import moves_per_round


class ReviewedMove(NamedTuple):
    game: str
    number: int
    """From 1 in its game, as the replay page counts."""
    round: int
    deal: int
    seat: int
    side: str
    move: Move
    best: Move
    """The move itself, unless the judge preferred another."""
    kind: str | None
    """Of mistake, if the two differ."""
    value: float
    """The margin that the mover could expect of the round, after its move."""
    loss: float
    """By how many points `best` is better. Noise can make it negative."""
    loss_ci: Interval
    off_path: bool
    """The judge `nash` had to take all legal hands as alike."""
    position: str
    """Before the move, for `Game.from_position`."""

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"move": str(self.move), "best": str(self.best)}


Judged = tuple[ReviewedMove, Judgement]


def judge_game(named: NamedGame, entrant: Entrant, samples: int, seed: int) -> list[Judged]:
    """A unit of work."""
    return list(judged_moves(named, entrant, samples, seed))


def judged_moves(named: NamedGame, entrant: Entrant, samples: int, seed: int) -> Iterator[Judged]:
    judge = Judge(entrant.agent, entrant.label, samples, seed)
    steps = zip(named.game.replay(), named.game.history, strict=False)
    for number, (past, (seat, move)) in enumerate(steps, 1):
        if (side := named.sides[seat % len(named.sides)]) is not None:
            found = judge.judgement(past.view(seat), move)
            reviewed = ReviewedMove(
                game=named.name,
                number=number,
                round=past.rounds_played + 1,
                deal=_deal_of(past),
                seat=seat,
                side=side,
                move=move,
                best=found.best,
                kind=kind_of_mistake(move, found.best),
                value=found.value,
                loss=fmean(found.losses),
                loss_ci=mean_interval(found.losses),
                off_path=found.off_path,
                position=past.position(),
            )
            yield reviewed, found


def _deal_of(game: Game) -> int:
    """From 1. Under `draw`, it counts stretches of as many moves as a deal has."""
    made = moves_per_round(game.rules) - game.stock_size - sum(game.hand_sizes)
    return made // (game.rules.hand_size * game.players) + 1
