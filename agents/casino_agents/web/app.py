"""The play page, and the requests that it makes."""

import secrets
import sys
import threading
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, abort, request

from casino_agents.web.match import AgentFailedError
from casino_agents.web.pages import with_suits
from casino_agents.web.play_page import play_page, position_of
from casino_agents.web.rounds import with_builds
from casino_agents.web.series import Series
from casino_env import CasinoError, Move
from casino_env.lowlevel import builds_meant, spell

Reply = dict[str, Any]
_MOVED_ON = "The game had moved on, so nothing was played. This is how it stands."
_OWN_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


def make_app(series: Series, token: str) -> Flask:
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
        with one_at_a_time:
            series.save_records()  # so that what the page says of them is true
            return Response(play_page(series), headers=_HEADERS)

    @app.get("/<key>/review-<int:number>")
    def review_page(key: str, number: int) -> Response:
        with one_at_a_time:
            if not (review := series.reviews.get(number)) or not review.is_done:
                abort(404, "That match has not been reviewed.")
            return Response(review.page(f"Review of match {number}"), headers=_HEADERS)

    @app.post(f"/<key>/<any({', '.join(_WISHES)}):wish>")
    def act(key: str, wish: str) -> Reply:
        with one_at_a_time:
            if _is_behind(series):
                return {"position": position_of(series), "notice": _MOVED_ON}
            try:
                return _WISHES[wish](series)
            except AgentFailedError as error:
                print(f"casino: error: {error}", file=sys.stderr)
                return {"refusal": "The agent failed, and the terminal says why."}
            except CasinoError as error:
                return {"refusal": with_suits(error)}

    return app


def _is_behind(series: Series) -> bool:
    """Whether the request comes from an earlier position. So it is safe to send one twice."""
    number, step = len(series.matches), len(series.match.view.history)
    form = request.form
    return (form.get("match", number, type=int), form.get("step", type=int)) != (number, step)


def _move(series: Series) -> Reply:
    match = series.match
    match.require_turn()
    kind: Any = request.form["kind"]
    card, table = request.form["card"], request.form["table"]
    value = request.form.get("value", 0, type=int)
    if kind == "build" and not value:
        moves = builds_meant(match.view, card, table)
    else:
        moves = [Move(kind, card, value, table)]
    if len(moves) > 1:
        question = "These cards make more than one build. Which value?"
        return {"values": [move.value for move in moves], "notice": question}
    match.play(moves[0])
    return {"position": position_of(series)}


def _advance(series: Series) -> Reply:
    series.match.advance()
    return {"position": position_of(series)}


def _hint(series: Series) -> Reply:
    move = series.match.hint()
    words = with_builds(move, series.match.view.builds)
    return {
        "notice": with_suits(f"Hint: {words}. Press {move.kind.capitalize()} to play that."),
        "cards": [move.card, *spell(move.table).split()],
        "kind": move.kind,
        "value": move.value,
    }


def _again(series: Series) -> Reply:
    series.play_again(request.form.get("opponent", type=int))
    return {"position": position_of(series)}


def _review(series: Series) -> Reply:
    number = request.form.get("number", len(series.matches), type=int)
    review = series.review_further(number)
    if review.is_done:
        return {"page": f"review-{number}"}
    return {"progress": f"Reviewing: {len(review.marks)} of {review.length} moves…"}


_WISHES: dict[str, Callable[[Series], Reply]] = {
    "move": _move,
    "advance": _advance,
    "hint": _hint,
    "again": _again,
    "review": _review,
}
