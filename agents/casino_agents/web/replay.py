"""A recorded game as one HTML page."""

import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from markupsafe import Markup

from casino_agents.common.plugins import one_line
from casino_agents.common.table import printable
from casino_agents.players.contracts import Agent, reads_history
from casino_agents.web.match import agents_for, checked_choice
from casino_agents.web.pages import render
from casino_agents.web.scoring import score_sheets
from casino_env import CasinoError, Game, Move, describe, encode
from casino_env.lowlevel import SvgWriter, draw_table

if TYPE_CHECKING:
    from casino_agents.reviews.moves import ReviewedMove

MAX_MOVES = 5_000
PAGE_MARK = '<meta name="generator" content="casino-env">'
_MOST_PREFERENCES = 5


class Opinion(NamedTuple):
    """What an agent makes of a position, from the mover's seat. Only networks have the last two."""

    choice: Move
    preferences: dict[str, float]
    """The likeliest first actions of the turn, with their probabilities."""
    value: float | None


class Frame(NamedTuple):
    picture: Markup
    rounds_played: int
    seat: int
    move: Move | None
    """The one that follows."""
    opinion: Opinion | None
    mark: "ReviewedMove | None"


def opinion_of(agent: Agent, name: str, game: Game) -> Opinion:
    choice = checked_choice(agent, name, game)
    if not callable(outputs := getattr(agent, "outputs", None)):
        return Opinion(choice, {}, None)
    seen = encode(game.view(game.turn), history=reads_history(agent))
    legal = np.flatnonzero(seen["action_mask"])
    try:
        logits, values = outputs(*(np.asarray(array)[np.newaxis] for array in seen.values()))
        logits, value = np.asarray(logits)[0, legal], np.asarray(values).item()
    except (Exception, SystemExit) as error:
        cause = f"outputs(observations, masks) of {name!r} failed: {one_line(error)}"
        raise CasinoError(printable(cause)) from error
    weights = np.exp(logits - logits.max())
    best = np.argsort(-weights, kind="stable")[:_MOST_PREFERENCES]
    preferences = {describe(legal[index]): float(weights[index] / weights.sum()) for index in best}
    return Opinion(choice, preferences, value)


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
) -> str:
    """Every position of `game` with all hands showing, and what `agent` would have done there.

    `marks` are from a review by `judge`. The page opens at `first_move`.
    """
    require_short(game)
    history, by_number = game.history, {mark.number: mark for mark in marks}
    agents = [] if agent is None else agents_for(agent, game, game.players, seed=0)
    writer, frames = SvgWriter(), list[Frame]()
    for past, move in zip(game.replay(), [*(move for _, move in history), None], strict=True):
        marked = {move.card, *move.table} if move else set()
        picture = Markup(writer.picture(draw_table(past, marked)))
        opinion = opinion_of(agents[past.turn], agent, past) if agent and not past.over else None
        mark = by_number.get(len(frames) + 1)
        frames.append(Frame(picture, past.rounds_played, past.turn, move, opinion, mark))
    return render(
        "replay.html",
        nonce=secrets.token_urlsafe(),
        title=title,
        game=game,
        agent=agent,
        judge=judge,
        first_move=first_move,
        frames=frames,
        definitions=Markup(writer.definitions()),
        sheets=score_sheets(game),
    )
