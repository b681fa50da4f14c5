"""Playing a match in the terminal, by numbered or typed moves, and reviewing it there."""

import io
import sys
from contextlib import suppress

from casino_agents.common.process import progress_bar
from casino_agents.common.tables import printable
from casino_agents.web.match import Match
from casino_agents.web.series import Series
from casino_agents.web.summaries import (
    ScoreSheet,
    is_mistake,
    mistakes_found,
    played_rounds,
    score_sheets,
)
from casino_env import CasinoError, Move, TooManyMovesError, View
from casino_env.render.text import SeatNames

_MOST_LISTED = 60
_HELP = "Type a move's number, a move such as '7H takes 3C 4D', rules, hint or quit."


def play_in_terminal(match: Match) -> None:
    """Play until the game ends, the person types quit, or the input ends."""
    print(f"You are seat {match.seat}, against {printable(match.opponent.label)}.")
    if match.partner:
        print(f"Seat {match.partner_seat} is your partner, {printable(match.partner.label)}.")
    print(*match.warnings, _HELP, sep="\n")
    if isinstance(sys.stdin, io.TextIOWrapper):  # a stray byte would otherwise end the match
        with suppress(io.UnsupportedOperation):  # once it has been read from, it is too late
            sys.stdin.reconfigure(errors="replace")
    while not match.view.over:
        rounds_played = match.view.rounds_played
        if match.agent_to_move:
            match.advance()
        elif not _take_turn(match):
            return
        after = match.view
        seat, move = after.history[-1]
        print(f"seat {seat}: {move}")
        if after.rounds_played > rounds_played:
            print(_sheet_text(score_sheets(after, played_rounds(after))[-1]))
    view = match.view
    print("You win!" if match.seat in view.winners else f"{SeatNames(view).status()}.")


def review_in_terminal(series: Series) -> None:
    """Have the judge review the last match, and print the person's mistakes."""
    match, number = series.match, len(series.matches)
    if not match.view.over:
        print("\nThe match has not ended, so it is not reviewed. casino review takes its record.")
        return
    print("\nReviewing the match.", flush=True)
    with progress_bar(wanted=True) as bar:
        task = bar.add_task("moves", total=len(match.view.history))
        while not (review := series.review_further(number)).is_done:
            bar.update(task, completed=len(review.marks))
    print(*review.warnings, mistakes_found(review.marks, match.seat), sep="\n")
    notes = review.hint_notes()
    for mark in review.marks:
        if mark.seat == match.seat and is_mistake(mark):
            lead = f"{mark.loss:.2f} ±{mark.loss_ci.high - mark.loss:.2f} points"
            off_path = ", off the judge's path" if mark.off_path else ""
            print(f"Move {mark.number}, {mark.move}: {mark.best} is better by {lead}{off_path}.")
            if mark.number in notes:
                print(f"  {notes[mark.number]}")


def _take_turn(match: Match) -> bool:
    """Ask until the person makes a legal move, or return False if they leave."""
    print(f"\n{match.view}")
    moves = _listed_moves(match.view)
    numbered = {str(number): move for number, move in enumerate(moves, 1)}
    lines = [f"{number:>4}  {move}" for number, move in numbered.items()]
    print("\n".join(lines) or "There are too many moves to list, so type yours.")
    while True:
        try:
            typed = input("> ").lstrip("\ufeff").strip()
        except EOFError:
            return False
        command = typed.lower()
        if command in ("q", "quit", "exit"):
            return False
        try:
            if command in ("h", "hint", "?"):
                print(f"hint: {match.hint()}")
            elif command == "rules":
                print(match.view.rules.describe())
            elif command == "help":
                print(_HELP)
            elif typed.isdigit() and moves and typed not in numbered:
                print(f"choose a number from 1 to {len(moves)}")
            elif typed:
                match.play(numbered.get(typed) or Move.parse(typed))
                return True
        except CasinoError as error:
            print(printable(str(error)))


def _listed_moves(view: View) -> list[Move]:
    """Return the legal moves, or none if they are too many to number."""
    try:
        moves = view.legal_moves()
    except TooManyMovesError:
        return []
    return moves if len(moves) <= _MOST_LISTED else []


def _sheet_text(sheet: ScoreSheet) -> str:
    rows = {f"Round {sheet.number}": sheet.sides}
    for label, points, counts in sheet.rows:
        reasons = [f"({count}) " for count in counts] if counts else [""] * len(points)
        rows[label] = [f"{reason}{one}" for reason, one in zip(reasons, points, strict=True)]
    width = max(map(len, rows))
    lines = [
        f"{label:<{width}}" + "".join(f"{one:>16}" for one in row) for label, row in rows.items()
    ]
    return "\n".join(["", *lines, *sheet.notes])
