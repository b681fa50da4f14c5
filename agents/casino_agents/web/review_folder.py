"""A review's files: its reports, and the games of its worst moves as records and replay pages."""

from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.output_folders import (
    FolderKind,
    OutputFolder,
    has_mark,
    has_no_comments_but,
    passes,
)
from casino_agents.common.storage import SIGNATURE
from casino_agents.common.table import printable
from casino_agents.reviews.report import Review
from casino_agents.web.other_games import judges_warnings
from casino_agents.web.replay import MAX_MOVES, PAGE_MARK, replay_page

_JSON, _CSV = "review.json", "moves.csv"
_WORST_RECORDS, _WORST_PAGES = "worst-[1-9]*.txt", "worst-[1-9]*.html"

REVIEW_FOLDER = FolderKind(
    "review",
    lambda folder: passes(folder / _JSON, has_mark('"judge"')),
    {
        _JSON: has_mark('"judge"'),
        _CSV: has_mark("game,number,"),
        TABLES_FILE: has_mark("Points lost a round"),
        _WORST_RECORDS: has_no_comments_but(f"# {SIGNATURE}"),
        _WORST_PAGES: has_mark(PAGE_MARK),
    },
)


def write_review(review: Review, folder: OutputFolder) -> None:
    """Write a review's files, in place of those of any earlier one."""
    folder.write(_JSON, review.to_json() + "\n")
    folder.write(_CSV, review.to_csv())
    folder.write(TABLES_FILE, review.to_latex())
    folder.remove(_WORST_RECORDS)
    folder.remove(_WORST_PAGES)
    for place, move in enumerate(review.worst, 1):
        game, title = review.games[move.game], printable(move.game)
        heading = f"# {SIGNATURE}: {title}, up to move {move.number}, {move.move}\n"
        before = next(past for number, past in enumerate(game.replay(), 1) if number == move.number)
        folder.write(f"worst-{place}.txt", heading + before.record())
        if len(game.history) <= MAX_MOVES:
            marks = [one for one in review.moves if one.game == move.game]
            judge, warnings = review.settings["judge"], judges_warnings(review)
            page = replay_page(game, title, None, marks, judge, move.number, warnings=warnings)
            folder.write(f"worst-{place}.html", page)
