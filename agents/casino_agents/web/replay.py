"""A recorded game as one HTML page, with an agent's opinions or a review's marks.

The page holds a picture of every position and needs no other file. A review's folder is written
here too, since it has such a page for each of its worst moves.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from casino_agents.common.storage import (
    SIGNATURE,
    FolderKind,
    OutputFolder,
    has_mark,
    has_no_comments_but,
    passes,
)
from casino_agents.common.tables import TABLES_FILE, printable
from casino_agents.common.user_code import one_line
from casino_agents.players.base import Agent, Player
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.spec import AgentSpec, Entry
from casino_agents.reviews.judging import ReviewedMove
from casino_agents.reviews.report import Review
from casino_agents.web.match import agents_for, checked_choice, judges_warnings, other_game_warnings
from casino_agents.web.pages import render_page
from casino_agents.web.summaries import Turn, mistakes_found, played_rounds, score_sheets
from casino_env import Build, CasinoError, Game, Move, describe, encode
from casino_env.render.pictures import table_scene
from casino_env.render.scene import SvgWriter

MAX_MOVES = 5_000
PAGE_MARK = '<meta name="generator" content="casino-env">'
_MOST_PREFERENCES = 5

_JSON, _CSV = "review.json", "moves.csv"
_WORST_RECORDS, _WORST_PAGES = "worst-[1-9]*.txt", "worst-[1-9]*.html"

REVIEW_FOLDER = FolderKind(
    "review",
    lambda folder: passes(folder / _JSON, has_mark('"judge"')),
    {
        _JSON: has_mark('"judge"'),
        _CSV: has_mark("game,number,"),
        TABLES_FILE: has_mark("Points lost a round"),
        _WORST_RECORDS: has_no_comments_but(f"# {SIGNATURE}"),
        _WORST_PAGES: has_mark(PAGE_MARK),
    },
)


class Opinion(NamedTuple):
    """An agent's move in a position and, if it has a network, its preferences and its value."""

    choice: Move
    preferences: dict[str, float]
    """The likeliest first actions of the turn, with their probabilities."""
    value: float | None = None
    in_points: bool = False
    """Whether the value is the round's expected margin, and not in the units of some reward."""


class _Frame(NamedTuple):
    """One position of a replay."""

    picture: Markup
    rounds_played: int
    seat: int
    builds: tuple[Build, ...]
    turn: Turn | None
    """The move made in this position, or None in the last."""
    opinion: Opinion | None
    mark: ReviewedMove | None


def replay_page(
    game: Game,
    title: str,
    agent: Entry | None = None,
    marks: Iterable[ReviewedMove] = (),
    judge: str = "",
    first_move: int = 1,
    you: int | None = None,
    notes: Mapping[int, str] | None = None,
    warnings: Iterable[str] = (),
) -> str:
    """Return a page that shows every position of a game, with all hands face up.

    Args:
        game: The game, which need not have ended.
        title: The page's heading.
        agent: An agent whose choice is set beside each move.
        marks: The moves of this game that a review has judged.
        judge: The name of that review's judge.
        first_move: The number of the move at which the page opens, from 1.
        you: The seat of a person who comes from the play page.
        notes: A remark to put under a move's judgement, by the move's number.
        warnings: Sentences to show at every move.
    """
    require_short(game)
    rounds = played_rounds(game)
    turns = [turn for played in rounds for turn in played.turns]
    by_number = {mark.number: mark for mark in marks}
    label, agents = "", []
    if agent is not None:
        spec = AgentSpec.parse(agent)
        label, agents = spec.label, agents_for(spec, game, game.players, seed=0)
    writer = SvgWriter()
    frames = []
    for number, (earlier, turn) in enumerate(zip(game.replay(), [*turns, None], strict=True), 1):
        marked = {turn.move.card, *turn.move.table} if turn else set()
        is_asked = agents and not earlier.over
        frames.append(
            _Frame(
                picture=Markup(writer.picture(table_scene(earlier, marked, you=you))),
                rounds_played=earlier.rounds_played,
                seat=earlier.turn,
                builds=earlier.builds,
                turn=turn,
                opinion=opinion_of(agents[earlier.turn], label, earlier) if is_asked else None,
                mark=by_number.get(number),
            )
        )
    if agents:
        warnings = [*warnings, *other_game_warnings(agents[0], label, game)]
    return render_page(
        "replay.html",
        game,
        you,
        title=title,
        agent=label,
        warnings=warnings,
        judge=judge,
        verdict=mistakes_found(by_number.values(), you),
        notes=notes or {},
        first_move=first_move,
        frames=frames,
        definitions=Markup(writer.definitions()),
        sheets=score_sheets(game, rounds, you),
    )


def require_short(game: Game) -> None:
    """Refuse a game with too many moves for a replay page."""
    moves = len(game.history)
    if moves > MAX_MOVES:
        raise CasinoError(
            f"a replay has up to {MAX_MOVES:,} moves, and this record has {moves:,}; "
            "delete its later rounds"
        )


def opinion_of(agent: Agent, label: str, game: Game) -> Opinion:
    """Ask an agent for its move, and one with `outputs` for its preferences and value too."""
    choice = checked_choice(agent, label, game)
    outputs = getattr(agent, "outputs", None)
    if not callable(outputs):
        return Opinion(choice, {})
    view = game.view(game.turn)
    seen = encode(view, history=getattr(agent, "reads_history", False) is True)
    arrays = [np.asarray(array)[np.newaxis] for array in seen.values()]
    legal = np.flatnonzero(seen["action_mask"])
    try:
        if isinstance(agent, NetworkAgent) and (agent.is_recurrent or agent.face_down):
            logits, value = agent.outputs_at(view)  # the arrays have too little, or too much
        else:
            (logits,), values = outputs(*arrays)
            value = np.asarray(values).item()
        logits = np.asarray(logits)[legal]
    except (Exception, SystemExit) as error:
        cause = f"outputs(observations, masks) of {label!r} failed: {one_line(error)}"
        raise CasinoError(printable(cause)) from error
    weights = np.exp(logits - logits.max())
    best = np.argsort(-weights, kind="stable")[:_MOST_PREFERENCES]
    preferences = {describe(legal[index]): float(weights[index] / weights.sum()) for index in best}
    network = agent.network_at(view) if isinstance(agent, Player) else None
    if network and network.points:
        dense = np.full((1, len(seen["action_mask"])), -np.inf, np.float32)
        dense[0, legal] = logits
        margin = network.points.margins(dense, np.array([value], np.float32), arrays[0])
        return Opinion(choice, preferences, margin.item(), in_points=True)
    return Opinion(choice, preferences, value)


def write_review(review: Review, folder: OutputFolder) -> None:
    """Write a review's files, in place of those of any earlier one."""
    folder.write(_JSON, review.to_json() + "\n")
    folder.write(_CSV, review.to_csv())
    folder.write(TABLES_FILE, review.to_latex())
    folder.remove(_WORST_RECORDS)
    folder.remove(_WORST_PAGES)
    for place, move in enumerate(review.worst, 1):
        game, title = review.games[move.game], printable(move.game)
        heading = f"# {SIGNATURE}: {title}, up to move {move.number}, {move.move}\n"
        before = next(islice(game.replay(), move.number - 1, None))
        folder.write(f"worst-{place}.txt", heading + before.record())
        if len(game.history) <= MAX_MOVES:
            marks = [one for one in review.moves if one.game == move.game]
            page = replay_page(
                game,
                title,
                marks=marks,
                judge=review.settings["judge"],
                first_move=move.number,
                warnings=judges_warnings(review),
            )
            folder.write(f"worst-{place}.html", page)
