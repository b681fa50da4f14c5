"""What follows a match on the play page: its review, and the next one."""

import re
import shutil
from pathlib import Path

import pytest

from casino_agents import review
from casino_env import Game, Rules
from casino_env.rules.rng import MAX_SEED
from tests.support.checks import refused
from tests.support.pages import Page, plain

SHORT = Rules.preset("tiny", target=1)


def ended(out=None, seed=3, **more):
    page = Page(Game(SHORT, seed=seed), seat=1, **more)
    page.series.start_record(out)
    page.play_to_the_end()
    return page


@pytest.mark.parametrize(
    ("out", "taken", "records"),
    [
        (None, "runs/play-2.txt", ["runs/play-1.txt", "runs/play-3.txt", "runs/play-4.txt"]),
        ("runs/a.txt", "runs/a-3.txt", ["runs/a.txt", "runs/a-2.txt", "runs/a-4.txt"]),
    ],
)
def test_each_match_has_the_next_seed_and_a_record_of_its_own(out, taken, records):
    page = ended(out, seed=MAX_SEED)
    Path(taken).write_text("mine")
    for _ in range(2):
        page.send("again", opponent=0)
        page.play_to_the_end()
    games = list(map(Game.load, records))
    assert [game.seed for game in games] == [MAX_SEED, 0, 1]
    assert all(game.over for game in games)
    assert Path(taken).read_text() == "mine"


def test_the_next_opponent_is_one_of_those_on_offer():
    page = ended(opponent="search:worlds=2")
    offered = re.findall(r'<option value="\d+"[^>]*>(\S+): ', page.load())[:8]
    assert offered[:3] + offered[-2:] == ["search:worlds=2", "random", "greedy", "champion", "nash"]
    for choice in "bot.py:Bot", -1, 8:
        assert "from 0 to 7" in page.send("again", opponent=choice)["refusal"]
    page.send("again", opponent=offered.index("heuristic"))
    assert "against heuristic" in plain(page.load())


def test_a_match_in_play_is_neither_left_nor_shown():
    page = Page(Game(seed=0))
    for wish in "again", "review":
        assert page.send(wish, opponent=0) == {"refusal": "the match is still in play"}
    assert page.client.get("/token/review-1").status_code == 404


def test_a_request_from_the_last_match_changes_nothing():
    page = ended()
    page.send("again", opponent=0)
    card = page.match.view.hand[0]
    assert 'data-match="2"' in page.move("trail", card, match=1)["position"]
    assert page.match.view.history == ()
    page.move("trail", card, match=2)
    assert len(page.match.view.history) == 1


def test_a_partner_stays_when_the_opponent_changes():
    page = Page(Game(Rules(partnerships=True, target=1), 4, seed=0), opponent="heuristic")
    page.play_to_the_end()
    page.send("again", opponent=0)
    assert "against random. Your partner is heuristic" in " ".join(plain(page.load()).split())


def test_a_match_stays_if_the_next_cannot_be_recorded():
    page = ended("folder/a.txt")
    shutil.rmtree("folder")
    Path("folder").touch()
    assert "can't write the record" in plain(page.send("again", opponent=0)["refusal"])
    assert page.match.view.over


def test_the_review_has_the_marks_of_casino_review_and_outlasts_its_match(monkeypatch):
    monkeypatch.setattr("casino_agents.web.match_review._STRETCH", -1)
    page = ended(judge="search:worlds=2")
    replies = [page.send("review") for _ in range(8)]
    assert replies[2] == {"progress": "Reviewing: 3 of 8 moves…"}
    assert replies[-1] == {"page": "review-1"}
    page.send("again", opponent=0)
    found = review("runs/play-1.txt", judge="search:worlds=2")
    expected = [f"{move.loss:.2f}" for move in found.moves if move.kind and move.loss > 0]
    assert expected
    assert re.findall(r"is better by (\S+)", page.load("review-1")) == expected


def test_a_judge_is_checked_at_the_start_and_one_that_fails_can_be_asked_again():
    with refused("'greedy' can't judge"):
        Page(Game(seed=0), judge="greedy")
    Path("judge.py").write_text(
        "class Judge:\n    choose, calls = id, 0\n    def values(self, view, moves):\n"
        "        self.calls += 1\n"
        "        return dict.fromkeys(view.legal_moves(), 0 / (self.calls - 3))"
    )
    page = ended(judge="judge.py:Judge")
    assert "ZeroDivisionError" in page.send("review")["refusal"]
    assert page.send("review") == {"page": "review-1"}
