"""A recorded game as one HTML page."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from casino_agents.web.match import agents_for
from casino_agents.web.mistakes import mistakes_found
from casino_agents.web.opinions import Opinion, opinion_of
from casino_agents.web.other_games import other_game_warnings
from casino_agents.web.pages import render_page
from casino_agents.web.rounds import Turn, played_rounds
from casino_agents.web.scoring import score_sheets
from casino_env import Build, CasinoError, Game
from casino_env.lowlevel import SeatNames, SvgWriter, draw_table

if TYPE_CHECKING:
    from casino_agents.reviews.moves import ReviewedMove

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
        picture = Markup(writer.picture(draw_table(past, marked, you=you)))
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
