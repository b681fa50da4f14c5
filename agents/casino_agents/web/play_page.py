"""The play page, and the part of it that changes. Both are made from the person's `View` alone."""

from markupsafe import Markup

from casino_agents.web.pages import render, render_page
from casino_agents.web.rounds import played_rounds
from casino_agents.web.scoring import score_sheets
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
            closing=next(turns[-1] for turns in reversed(rounds) if turns) if just_scored else None,
            duties={build: duty_for(view.rules, build) for build in owed},
        )
    )
