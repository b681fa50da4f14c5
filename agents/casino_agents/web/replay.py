"""A recorded game as one HTML page, with an agent's opinions or a review."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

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
from casino_agents.players.base import Agent, reads_history
from casino_agents.reviews.report import Review
from casino_agents.web.match import (
    agents_for,
    checked_choice,
    judges_warnings,
    network_of,
    other_game_warnings,
)
from casino_agents.web.pages import Turn, mistakes_found, played_rounds, render_page, score_sheets
from casino_env import Build, CasinoError, Game, Move, describe, encode
from casino_env.render.pictures import table_scene
from casino_env.render.scene import SvgWriter
from casino_env.render.text import SeatNames

if TYPE_CHECKING:
    from casino_agents.reviews.judging import ReviewedMove


# What an agent makes of the positions of a recorded game.


_MOST_PREFERENCES = 5


class Opinion(NamedTuple):
    """From the mover's seat. Only networks have more than a choice."""

    choice: Move
    preferences: dict[str, float]
    """The likeliest first actions of the turn, with their probabilities."""
    value: float | None = None
    in_points: bool = False
    """The value is the round's expected margin, and not in the units of some reward."""


def opinion_of(agent: Agent, name: str, game: Game) -> Opinion:
    choice = checked_choice(agent, name, game)
    if not callable(outputs := getattr(agent, "outputs", None)):
        return Opinion(choice, {})
    view = game.view(game.turn)
    seen = encode(view, history=reads_history(agent))
    arrays = [np.asarray(array)[np.newaxis] for array in seen.values()]
    legal = np.flatnonzero(seen["action_mask"])
    try:
        logits, values = outputs(*arrays)
        logits, value = np.asarray(logits)[0, legal], np.asarray(values).item()
    except (Exception, SystemExit) as error:
        cause = f"outputs(observations, masks) of {name!r} failed: {one_line(error)}"
        raise CasinoError(printable(cause)) from error
    weights = np.exp(logits - logits.max())
    best = np.argsort(-weights, kind="stable")[:_MOST_PREFERENCES]
    preferences = {describe(legal[index]): float(weights[index] / weights.sum()) for index in best}
    if (network := network_of(agent, view)) and network.points:
        return Opinion(choice, preferences, network.margins(*arrays).item(), in_points=True)
    return Opinion(choice, preferences, value)


# A recorded game as one HTML page.


MAX_MOVES = 5_000
PAGE_MARK = '<meta name="generator" content="casino-env">'


class Frame(NamedTuple):
    picture: Markup
    rounds_played: int
    seat: int
    builds: tuple[Build, ...]
    turn: Turn | None
    """The one that follows."""
    opinion: Opinion | None
    mark: "ReviewedMove | None"


def require_short(game: Game) -> None:
    if (moves := len(game.history)) > MAX_MOVES:
        raise CasinoError(
            f"a replay has up to {MAX_MOVES:,} moves, and this record has {moves:,}; "
            "delete its later rounds"
        )


def replay_page(
    game: Game,
    title: str,
    agent: str | None = None,
    marks: Iterable["ReviewedMove"] = (),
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
        agent: The name of an agent whose choice is set beside each move.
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
    agents = [] if agent is None else agents_for(agent, game, game.players, seed=0)
    writer, frames = SvgWriter(), list[Frame]()
    for past, turn in zip(game.replay(), [*turns, None], strict=True):
        marked = {turn.move.card, *turn.move.table} if turn else set()
        picture = Markup(writer.picture(table_scene(past, marked, you=you)))
        opinion = opinion_of(agents[past.turn], agent, past) if agent and not past.over else None
        mark = by_number.get(len(frames) + 1)
        frames.append(
            Frame(picture, past.rounds_played, past.turn, past.builds, turn, opinion, mark)
        )
    names = SeatNames(game, you)
    if agent:
        warnings = [*warnings, *other_game_warnings(agents[0], agent, game)]
    return render_page(
        "replay.html",
        names,
        title=title,
        agent=agent,
        warnings=warnings,
        judge=judge,
        verdict=mistakes_found(by_number.values(), you),
        notes=notes or {},
        first_move=first_move,
        frames=frames,
        definitions=Markup(writer.definitions()),
        sheets=score_sheets(names, rounds),
    )


# A review's files: its reports, and the games of its worst moves as records and replay pages.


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
        before = next(past for number, past in enumerate(game.replay(), 1) if number == move.number)
        folder.write(f"worst-{place}.txt", heading + before.record())
        if len(game.history) <= MAX_MOVES:
            marks = [one for one in review.moves if one.game == move.game]
            judge, warnings = review.settings["judge"], judges_warnings(review)
            page = replay_page(game, title, None, marks, judge, move.number, warnings=warnings)
            folder.write(f"worst-{place}.html", page)
