"""What follows a match on the play page: its review, and the next one."""

import re
import shutil
from itertools import count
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
    for endpoint in "again", "review":
        assert page.send(endpoint, opponent=0) == {"refusal": "the match is still in play"}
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
    page = ended(judge="search:worlds=2")
    with monkeypatch.context() as slow:
        slow.setattr("time.monotonic", count().__next__)  # each move takes a second to judge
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


def test_earlier_matches_keep_their_sheets_and_can_be_reviewed_during_a_later_one():
    page = ended(judge="search:worlds=2")
    assert "Earlier matches" not in page.load().partition("</main>")[0]
    sheet = re.search(r"<table>.*?</table>", page.load(), re.S)[0]
    result = "You win" if page.game.winners == (1,) else "Seat 0 wins"
    page.send("again", opponent=0)
    earlier = page.load().partition('id="earlier"')[2].partition("</aside>")[0]
    assert f"Match 1, against greedy: {result}" in earlier
    assert sheet in earlier
    assert 'data-review="1"' in earlier
    assert reviewed(page, 1).count("<template data") == len(page.game.history) + 1
    assert page.send("review", number=2) == {"refusal": "the match is still in play"}
    for number in 0, 3:
        assert "from 1 to 2" in page.send("review", number=number)["refusal"]


def reviewed(page, number=1):
    while "progress" in (reply := page.send("review", number=number)):
        pass
    return page.load(reply["page"])


@pytest.mark.parametrize(
    ("judge", "reason"),
    [("search", "is stronger than the coach"), ("search:worlds=2", "values every move afresh")],
)
def test_a_hint_that_the_judge_faults_is_explained(judge, reason):
    page = Page(Game(SHORT, seed=3), seat=1, coach="random", judge=judge)
    match, followed = page.match, []
    while not match.view.over:
        number = len(match.view.history) + 1
        if match.agent_to_move:
            match.advance()
            continue
        hint = match.hint()
        others = [move for move in match.view.legal_moves() if move != hint]
        is_followed = number > 2 or not others
        match.play(hint if is_followed else others[0])
        followed += [number] * is_followed
    frames = reviewed(page).split("<template data")[1:]
    faulted = [move.number for move in review(page.game, judge=judge).moves if move.kind]
    note = f"This was a hint from the coach, random. The judge {reason}"
    noted = [number for number, frame in enumerate(frames, 1) if note in frame]
    assert noted == [number for number in faulted if number in followed]
    assert 0 < len(noted) < len(faulted)


@pytest.mark.parametrize("lead", [0.05, 1])
def test_a_review_counts_the_persons_mistakes_even_if_there_are_none(lead):
    """The person always plays the first legal move, and this judge prefers the last."""
    Path("judge.py").write_text(
        "class Judge:\n    choose = id\n    def values(self, view, moves):\n"
        "        moves = view.legal_moves()\n"
        f"        return {{move: {lead} * (move == moves[-1]) for move in moves}}"
    )
    page = ended(judge="judge.py:Judge")
    choices = sum(len(earlier.view(1).legal_moves()) > 1 for earlier in page.game.replay())
    assert choices > 1
    mistakes, shown = choices * (lead >= 0.1), reviewed(page)
    assert f"The judge found {mistakes or 'no'} mistakes in your 4 moves." in shown
    assert len(re.findall(r'class="own">.*class="mark', shown)) == mistakes


def test_the_review_says_if_the_judges_network_learned_another_game():
    shown = reviewed(ended(judge="champion:worlds=1,passes=1"))
    assert re.search("The judge champion.* learned another game: Classic Casino", shown)


def test_the_next_opponents_network_is_checked_against_the_game_too():
    page = ended()
    assert "learned another game" not in page.load()
    page.send("again", opponent=list(page.series.opponents).index("pretrained"))
    assert "Your opponent pretrained has a network that learned another game" in page.load()
