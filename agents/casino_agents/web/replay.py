"""A recorded game as one HTML page."""

import secrets
from typing import NamedTuple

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

MAX_MOVES = 5_000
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


def replay_page(game: Game, title: str, agent: str | None = None) -> str:
    """Every position of `game` with all hands showing, and what `agent` would have done there."""
    history = game.history
    if len(history) > MAX_MOVES:
        raise CasinoError(
            f"a replay has up to {MAX_MOVES:,} moves, and this record has {len(history):,}; "
            "delete its later rounds"
        )
    agents = [] if agent is None else agents_for(agent, game, game.players, seed=0)
    writer, frames = SvgWriter(), []
    for past, move in zip(game.replay(), [*(move for _, move in history), None], strict=True):
        marked = {move.card, *move.table} if move else set()
        picture = Markup(writer.picture(draw_table(past, marked)))
        opinion = opinion_of(agents[past.turn], agent, past) if agent and not past.over else None
        frames.append(Frame(picture, past.rounds_played, past.turn, move, opinion))
    return render(
        "replay.html",
        nonce=secrets.token_urlsafe(),
        title=title,
        game=game,
        agent=agent,
        frames=frames,
        definitions=Markup(writer.definitions()),
        sheets=score_sheets(game),
    )
