"""A review's files: its reports, and the games of its worst moves as records and replay pages."""

from pathlib import Path

from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.storage import SIGNATURE, is_free_for, replace_our_own
from casino_agents.common.table import printable
from casino_agents.reviews.report import Review
from casino_agents.web.replay import MAX_MOVES, PAGE_MARK, replay_page


def write_review(review: Review, folder: Path) -> None:
    replace_our_own(folder / "review.json", review.to_json() + "\n", '"judge"')
    replace_our_own(folder / "moves.csv", review.to_csv(), "game,number,")
    replace_our_own(folder / TABLES_FILE, review.to_latex())
    for suffix, mark in ((".txt", SIGNATURE), (".html", PAGE_MARK)):
        for earlier in folder.glob(f"worst-[1-9]*{suffix}"):
            if earlier.stem.removeprefix("worst-").isdigit() and is_free_for(earlier, mark):
                earlier.unlink()
    for place, move in enumerate(review.worst, 1):
        game, title = review.games[move.game], printable(move.game)
        heading = f"# {SIGNATURE}: {title}, up to move {move.number}, {move.move}\n"
        before = next(past for number, past in enumerate(game.replay(), 1) if number == move.number)
        replace_our_own(folder / f"worst-{place}.txt", heading + before.record())
        if len(game.history) <= MAX_MOVES:
            marks = [one for one in review.moves if one.game == move.game]
            page = replay_page(game, title, None, marks, review.settings["judge"], move.number)
            replace_our_own(folder / f"worst-{place}.html", page, PAGE_MARK)
