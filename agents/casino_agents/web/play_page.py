"""The play page, and the part of it that changes. Both are made from the person's `View` alone."""

from functools import lru_cache

from markupsafe import Markup

from casino_agents.web.match import Match
from casino_agents.web.pages import render, render_page
from casino_agents.web.rounds import played_rounds
from casino_agents.web.scoring import ScoreSheet, score_sheets
from casino_agents.web.series import Series
from casino_env.lowlevel import SeatNames, draw_table, duty_for, to_svg


def play_page(series: Series) -> str:
    match = series.match
    names = SeatNames(match.view, match.seat)
    return render_page("play.html", names, match=match, position=position_of(series))


def position_of(series: Series) -> Markup:
    match, view = series.match, series.match.view
    names = SeatNames(view, match.seat)
    played = played_rounds(view)
    rounds, sheets = [one.turns for one in played], score_sheets(names, played)
    just_scored = sheets and any(rounds) and (view.over or not rounds[-1])
    owed = [one for one in view.builds if one.owner == match.seat and view.rules.duty != "none"]
    return Markup(
        render(
            "position.html",
            series=series,
            view=view,
            names=names,
            picture=Markup(to_svg(draw_table(view, you=match.seat))),
            step=len(view.history),
            rounds=rounds,
            sheets=sheets,
            earlier=[(one, *_result_of(one)) for one in series.matches[:-1]],
            closing=next(turns[-1] for turns in reversed(rounds) if turns) if just_scored else None,
            duties={build: duty_for(view.rules, build) for build in owed},
        )
    )


@lru_cache(maxsize=256)  # every later position shows it again
def _result_of(ended: Match) -> tuple[str, list[ScoreSheet]]:
    """Return who won a match that has ended, in words, and its score sheets."""
    names = SeatNames(ended.view, ended.seat)
    return names.status(), score_sheets(names, played_rounds(ended.view))
