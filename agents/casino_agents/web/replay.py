"""A recorded game as one HTML page."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from casino_agents.web.match import agents_for
from casino_agents.web.opinions import Opinion, opinion_of, other_games_learned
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
) -> str:
    """Every position of `game` with all hands showing, and what `agent` would have done there.

    `marks` are from a review by `judge`. The page opens at `first_move`. `you` is the seat of a
    person who comes from the play page.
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
    start, names = next(game.replay()), SeatNames(game, you)
    can_ask = agents and not start.over
    return render_page(
        "replay.html",
        names,
        title=title,
        agent=agent,
        other_games=other_games_learned(agents[0], start.view(start.turn)) if can_ask else [],
        judge=judge,
        first_move=first_move,
        frames=frames,
        definitions=Markup(writer.definitions()),
        sheets=score_sheets(names, rounds),
    )
