"""The play page, and the requests that it makes."""

import secrets
import sys
import threading
from typing import Any

from flask import Flask, Response, abort, request
from markupsafe import Markup

from casino_agents.web.building import builds_meant
from casino_agents.web.match import AgentFailedError, Match
from casino_agents.web.pages import render, with_suits
from casino_agents.web.scoring import moves_by_round, outcome, score_sheets
from casino_env import CasinoError, Move
from casino_env.lowlevel import spell, svg_of

Reply = dict[str, Any]
_OWN_HOSTS = ("127.0.0.1", "localhost")


def make_app(match: Match, token: str) -> Flask:
    """The page lies at /`token`/, and nothing answers without the token."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    one_at_a_time = threading.Lock()

    @app.before_request
    def refuse_other_sites() -> None:
        given = (request.view_args or {}).get("key", "")
        # Any port will do, so that ssh may forward the page.
        own_host = request.host.partition(":")[0] in _OWN_HOSTS
        origins = [f"http://{request.host}", *[None] * (request.method != "POST")]
        if not own_host or request.origin not in origins:
            abort(403, "This game answers only its own page.")
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that casino play printed.")

    @app.get("/<key>/")
    def page(key: str) -> Response:
        nonce = secrets.token_urlsafe()
        with one_at_a_time:
            html = render("play.html", nonce=nonce, match=match, position=_position(match))
        headers = {
            "Content-Security-Policy": "frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
        }
        return Response(html, headers=headers)

    @app.post("/<key>/<any(move, advance, hint):wish>")
    def act(key: str, wish: str) -> Reply:
        with one_at_a_time:
            if request.form.get("step", type=int) != len(match.view.history):
                return {"position": _position(match), "notice": "The game had moved on."}
            try:
                return {"move": _move, "advance": _advance, "hint": _hint}[wish](match)
            except AgentFailedError as error:
                print(f"casino: error: {error}", file=sys.stderr)
                return {"refusal": "The agent failed, and the terminal says why."}
            except CasinoError as error:
                return {"refusal": with_suits(error)}

    return app


def _position(match: Match) -> Markup:
    view = match.view
    rounds, sheets = moves_by_round(view), score_sheets(view)
    just_scored = sheets and (view.over or not rounds[-1])
    return Markup(
        render(
            "position.html",
            view=view,
            picture=Markup(svg_of(view)),
            waiting=match.agent_to_move,
            step=sum(map(len, rounds)),
            moves=rounds[-1],
            sheets=sheets,
            closing=view.history[-1] if just_scored else None,
            outcome=outcome(view, match.seat) if view.over else "",
        )
    )


def _move(match: Match) -> Reply:
    match.require_turn()
    kind: Any = request.form["kind"]
    card, table = request.form["card"], request.form["table"]
    value = request.form.get("value", 0, type=int)
    if kind == "build" and not value:
        moves = builds_meant(match.view, card, table)
    else:
        moves = [Move(kind, card, value, table)]
    if len(moves) > 1:
        return {"values": [move.value for move in moves], "notice": "Which value?"}
    match.play(moves[0])
    return {"position": _position(match)}


def _advance(match: Match) -> Reply:
    match.advance()
    return {"position": _position(match)}


def _hint(match: Match) -> Reply:
    move = match.hint()
    return {"notice": with_suits(f"Hint: {move}"), "cards": [move.card, *spell(move.table).split()]}
