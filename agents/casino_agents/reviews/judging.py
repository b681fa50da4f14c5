"""The games of a review, and what each of their moves cost."""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from casino_agents.arena.entrants import Conditions, Entrant, PackedEntrant, agents_of
from casino_agents.arena.log import LOG, RECORDS, is_record_name, read_header, sides_in, sides_of
from casino_agents.arena.matches import Unit, play_unit
from casino_agents.arena.results import RESULTS_FILE
from casino_agents.arena.standings import replies_in
from casino_agents.arena.statistics import Interval, mean_interval
from casino_agents.arena.tournament import shuffles_of_units
from casino_agents.common.settings import SETTINGS_FILE
from casino_agents.common.storage import json_object
from casino_agents.common.user_code import users_code
from casino_agents.common.versions import NEWEST
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.local import Executor
from casino_agents.players.base import Agent, reset_agent
from casino_agents.players.learned import Lineup
from casino_agents.players.nash import NashAgent
from casino_agents.players.search.parts import checked_moves
from casino_agents.players.spec import BUILT_IN
from casino_agents.players.text import Replies
from casino_agents.solving.tree import why_unsolvable
from casino_env import CasinoError, Game, Move, Rules, View
from casino_env.errors import shown
from casino_env.files import as_path, read_text, with_home
from casino_env.game.move import as_move
from casino_env.rules.options import moves_per_round

# The games of a review: read from records, or played for it.


# Our own records that stop just before a blunder or a fault.
_EXCERPT = re.compile(r"worst-[0-9]+|casino-fault-[0-9a-f]+")


class NamedGame(NamedTuple):
    name: str
    game: Game
    sides: Sequence[str | None]
    """Who had each side, or None if its moves are not reviewed. Seat s has side s % sides."""


class Notes(NamedTuple):
    """What a review says of its agents beside their moves."""

    lineup: Lineup
    replies: dict[str, Replies]
    """For each agent that is, or has in it, a `TextAgent`."""
    changes: tuple[str, ...] = ()
    """The changes of agents across which a tournament has combined the games."""


def is_recorded(subject: object) -> bool:
    """Whether it is a game, a record or a folder of records, and not an agent."""
    if not isinstance(subject, str | os.PathLike):
        return isinstance(subject, Game)
    name = os.fspath(subject)
    path = with_home(name)
    if name in BUILT_IN or name in NEWEST or name.endswith(".py"):
        return False
    if os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return not any(Path(path, file).exists() for file in (WEIGHTS_FILE, SETTINGS_FILE))
    with suppress(OSError, ValueError), open(path, "rb") as file:  # noqa: PTH123
        return b"\0{" not in file.read(9)[7:]  # as a weights file begins
    return name.lower().endswith(".txt") and "=" not in name


def read_games(subjects: Sequence[object]) -> list[NamedGame]:
    games = [game for number, one in enumerate(subjects, 1) for game in _read(one, number)]
    first = games[0]
    for name, game, _ in games:
        if (game.rules, game.players) != (first.game.rules, first.game.players):
            raise CasinoError(
                f"{name!r} has other rules or players than {first.name!r}; review them apart"
            )
    if not any(game.history for _, game, _ in games):
        raise CasinoError(f"{first.name!r} has no move to review")
    return list({_match_of(game): game for game in games}.values())


def _match_of(named: NamedGame) -> object:
    """Return what tells matches apart. An earlier release may have recorded one under two names."""
    file = Path(named.name)
    return (file.parent, *named.sides, named.game.seed) if is_record_name(file.name) else named.name


def noted_of(games: Sequence[NamedGame]) -> Notes:
    """Return what the tournaments that recorded these games say of their agents."""
    files = {Path(one.name).absolute() for one in games if is_record_name(Path(one.name).name)}
    sides, notes = {side for one in games for side in one.sides}, Notes(Lineup({}, {}), {})
    for folder in sorted({file.parent.parent for file in files}):
        with suppress(CasinoError, TypeError, AttributeError):
            stored = json_object(read_text(folder / RESULTS_FILE, "results"))
            parts = [stored.get(key, {}) for key in (*Lineup._fields, "replies")]
            policies, others, replies = ({k: one[k] for k in one if k in sides} for one in parts)
            counts = {label: Replies(**replies[label]) for label in replies}
            lineup = notes.lineup.joined(Lineup(policies, others))
            changes = *notes.changes, *map(str, stored.get("changes", ()))
            notes = Notes(lineup, notes.replies | counts, changes)
    return notes


def _read(subject: object, number: int) -> Iterator[NamedGame]:
    if isinstance(subject, Game):
        yield NamedGame(f"game {number}", subject.copy(), _by_seat(subject))
        return
    path = as_path(os.fspath(subject), "record")
    files = _records_in(path) if path.is_dir() else [path]
    labels = _labels_of_tournament(files[0].absolute().parent.parent)
    for file in files:
        sides = _by_seat(game := Game.load(file))
        named = sides_in(file.name, read_text(file, "record"), len(sides), labels)
        yield NamedGame(str(file), game, named or sides)


def _records_in(folder: Path) -> list[Path]:
    if (folder / RECORDS).is_dir():
        folder /= RECORDS
    texts = folder.glob("[!.]*.[tT][xX][tT]")
    if not (files := sorted(file for file in texts if not _EXCERPT.fullmatch(file.stem))):
        raise CasinoError(
            f"{str(folder)!r} has no records, which end in .txt; casino eval --records writes them"
        )
    return files


def _labels_of_tournament(folder: Path) -> list[str]:
    with suppress(OSError, CasinoError):
        return list(read_header(folder / LOG).agents)
    return []


def _by_seat(game: Game) -> list[str]:
    if game.rules.partnerships:
        return ["seats 0 and 2", "seats 1 and 3"]
    return [f"seat {seat}" for seat in range(game.players)]


def play_games(
    conditions: Conditions,
    agents: Sequence[Entrant],
    opponent: Entrant,
    both_sides: bool,
    executor: Executor,
) -> tuple[list[NamedGame], Notes]:
    """Play each agent's rounds against the opponent, on the same shuffles and from every side."""
    sent = {one.label: one if executor.is_here else one.packed() for one in (*agents, opponent)}
    units = [
        Unit(conditions, sent[agent.label], sent[opponent.label], shuffles, keep_records=True)
        for agent in agents
        for shuffles in shuffles_of_units(conditions, agent, opponent)
    ]
    games, other = [], opponent.label if both_sides else None
    tallies = {label: Counter[str]() for label in sent}
    for unit, outcome in zip(units, executor.map(play_unit, units), strict=True):
        for entrant, tally in zip((unit.a, unit.b), outcome.tallies, strict=True):
            tallies[entrant.label].update(tally)
        for index, record in enumerate(outcome.records):
            game, own = Game.from_record(record), index % conditions.sides
            name = f"{unit.a.label} in seat {own} with seed {game.seed}"
            sides = sides_of(unit.a.label, other, own, conditions.sides)
            games.append(NamedGame(name, game, sides))
    lineup = Lineup.of(agents_of([*agents, opponent]), conditions.rules, conditions.players)
    return games, Notes(lineup, replies_in(tallies))


# What one move cost, by a judge that sees only what its mover saw.
#
# One sample of the judge's values chooses the best move, and others measure its lead. The largest
# of
# some noisy values is too high, so a single sample would find regret even among equal moves.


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


# The moves of one game, each with its place in the game and what it cost.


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


def judge_game(
    named: NamedGame, entrant: Entrant | PackedEntrant, samples: int, seed: int
) -> list[Judged]:
    """A unit of work."""
    return list(judged_moves(named, entrant, samples, seed))


def judged_moves(
    named: NamedGame, entrant: Entrant | PackedEntrant, samples: int, seed: int
) -> Iterator[Judged]:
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
