"""The play page, and the server that answers its requests on loopback.

The server renders every position and judges every move, and the page's script only gathers clicks.
All that it sends of a match in play is made from the person's `View`.
"""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from flask import Flask, Response, abort, request
from markupsafe import Markup
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from casino_agents.web.match import AgentFailedError, Match
from casino_agents.web.pages import render, render_page, with_suits
from casino_agents.web.series import Series
from casino_agents.web.summaries import ScoreSheet, move_in_words, played_rounds, score_sheets
from casino_env import CasinoError, Move
from casino_env.errors import require_integer
from casino_env.game.explain import duty_in_words, legal_builds_on
from casino_env.render.pictures import table_scene
from casino_env.render.scene import to_svg
from casino_env.render.text import SeatNames
from casino_env.rules.cards import spell

Reply = dict[str, Any]
_MOVED_ON = "The game had moved on, so nothing was played. This is how it stands."
_LOOPBACK = "127.0.0.1"
_OWN_HOSTS = (_LOOPBACK, "localhost")
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


def open_server(series: Series, port: int) -> tuple[BaseWSGIServer, str]:
    """Return a server that listens already, and its page's address. Port 0 is any that is free."""
    port = require_integer("port", port, 0, 65535)
    token = secrets.token_urlsafe(16)
    try:
        # Werkzeug would end the process if it found the port taken.
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CasinoError(f"can't use port {port}: {cause}; leave out --port for any") from None
    with listener:
        port = listener.getsockname()[1]
        app = make_app(series, token)
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    return server, f"http://{_LOOPBACK}:{port}/{token}/"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def make_app(series: Series, token: str) -> Flask:
    """Return the application. Its page lies at /`token`/, and nothing answers without the token."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    one_at_a_time = threading.Lock()

    @app.before_request
    def refuse_other_sites() -> None:
        given = (request.view_args or {}).get("key", "")
        # The port is not checked, so that ssh may forward the page to another.
        own_host = request.host.partition(":")[0] in _OWN_HOSTS
        own_origin = request.origin == f"http://{request.host}"
        is_visit = request.origin is None and request.method != "POST"
        if not (own_host and (own_origin or is_visit)):
            abort(403, "This game answers only its own page.")
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that casino play printed.")

    @app.get("/<key>/")
    def page(key: str) -> Response:
        with one_at_a_time:
            series.save_records()  # so that what the page says of them is true
            match = series.match
            html = render_page(
                "play.html", match.view, match.seat, match=match, position=_position_html(series)
            )
            return Response(html, headers=_HEADERS)

    @app.get("/<key>/review-<int:number>")
    def review_page(key: str, number: int) -> Response:
        with one_at_a_time:
            review = series.reviews.get(number)
            if review is None or not review.is_done:
                abort(404, "That match has not been reviewed.")
            return Response(review.page(f"Review of match {number}"), headers=_HEADERS)

    @app.post(f"/<key>/<any({', '.join(_REQUESTS)}):name>")
    def act(key: str, name: str) -> Reply:
        with one_at_a_time:
            if _is_stale(series):
                return {"position": _position_html(series), "notice": _MOVED_ON}
            try:
                return _REQUESTS[name](series)
            except AgentFailedError as error:
                print(f"casino: error: {error}", file=sys.stderr)
                return {"refusal": "The agent failed, and the terminal says why."}
            except CasinoError as error:
                return {"refusal": with_suits(error)}

    return app


def _is_stale(series: Series) -> bool:
    """Return whether the request comes from an earlier position, as one that is sent twice does."""
    number, step = len(series.matches), len(series.match.view.history)
    form = request.form
    return (form.get("match", number, type=int), form.get("step", type=int)) != (number, step)


def _position_html(series: Series) -> Markup:
    """Return the part of the play page that changes from move to move."""
    match, view = series.match, series.match.view
    played = played_rounds(view)
    rounds = [one.turns for one in played]
    sheets = score_sheets(view, played, match.seat)
    turns = [turn for one in played for turn in one.turns]
    # A round's score sheet pops up with its closing move, until the next round's first move.
    just_scored = sheets and turns and (view.over or not rounds[-1])
    owed = [one for one in view.builds if one.owner == match.seat and view.rules.duty != "none"]
    return Markup(
        render(
            "position.html",
            series=series,
            view=view,
            names=SeatNames(view, match.seat),
            picture=Markup(to_svg(table_scene(view, you=match.seat))),
            step=len(view.history),
            rounds=rounds,
            sheets=sheets,
            earlier=[(one, *_result_of(one)) for one in series.matches[:-1]],
            closing=turns[-1] if just_scored else None,
            duties={build: duty_in_words(view.rules, build) for build in owed},
        )
    )


@lru_cache(maxsize=256)  # every later position shows it again
def _result_of(ended: Match) -> tuple[str, list[ScoreSheet]]:
    """Return who won a match that has ended, in words, and its score sheets."""
    view = ended.view
    return SeatNames(view, ended.seat).status(), score_sheets(view, played_rounds(view), ended.seat)


# The page's requests, which docs/play.md lists


def _move(series: Series) -> Reply:
    match = series.match
    match.require_turn()
    kind: Any = request.form["kind"]
    card, table = request.form["card"], request.form["table"]
    value = request.form.get("value", 0, type=int)
    if kind == "build" and not value:
        moves = legal_builds_on(match.view, card, table)
    else:
        moves = [Move(kind, card, value, table)]
    if len(moves) > 1:
        question = "These cards make more than one build. Which value?"
        return {"values": [move.value for move in moves], "notice": question}
    match.play(moves[0])
    return {"position": _position_html(series)}


def _advance(series: Series) -> Reply:
    series.match.advance()
    return {"position": _position_html(series)}


def _hint(series: Series) -> Reply:
    move = series.match.hint()
    words = move_in_words(move, series.match.view.builds)
    return {
        "notice": with_suits(f"Hint: {words}. Press {move.kind.capitalize()} to play that."),
        "cards": [move.card, *spell(move.table).split()],
        "kind": move.kind,
        "value": move.value,
    }


def _again(series: Series) -> Reply:
    series.play_again(request.form.get("opponent", type=int))
    return {"position": _position_html(series)}


def _review(series: Series) -> Reply:
    number = request.form.get("number", len(series.matches), type=int)
    review = series.review_further(number)
    if review.is_done:
        return {"page": f"review-{number}"}
    return {"progress": f"Reviewing: {len(review.marks)} of {review.length} moves…"}


_REQUESTS: dict[str, Callable[[Series], Reply]] = {
    "move": _move,
    "advance": _advance,
    "hint": _hint,
    "again": _again,
    "review": _review,
}
