"""What a review takes, and the forms in which it comes."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import pytest

from casino_agents import evaluate, review
from casino_agents.cli import main
from casino_env import Game, Rules
from casino_env.errors import CasinoWarning
from tests.support.games import played_out
from tests.support.training import SAMPLES

HOSTILE = "=<b>$x$ & \\input"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def printed(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()[bool(status)]

    return run


def counts_of(side):
    return side.side, side.rounds, side.moves, side.agreed, side.off_path


@pytest.mark.slow
def test_a_tournaments_records_are_reviewed_by_agent_as_the_agents_themselves_are(printed):
    settings = {"rules": "tiny", "matches": 40, "episode": "round", "records": True, "out": "x"}
    evaluate({HOSTILE: "random", "greedy": "greedy"}, **settings)
    recorded = review("x")
    for same in (
        review({HOSTILE: "random"}, against="greedy", rules="tiny", rounds=40),
        review(sorted(Path("x/records").iterdir()), "x/records"),
    ):
        for name, side in recorded.sides.items():
            assert counts_of(side) == counts_of(same.sides[name])
            assert side.loss.points_ci == pytest.approx(same.sides[name].loss.points_ci)
    rows = list(csv.DictReader(io.StringIO(printed("review x --csv"))))
    assert (len(rows), {row["side"] for row in rows}) == (320, {f"'{HOSTILE}", "greedy"})
    assert "<b>$" not in recorded._repr_html_()
    assert "\\input" not in recorded.to_latex()


def test_the_worst_moves_are_positions_that_load(printed):
    command = "review random --rules tiny --rounds 20 --worst 3 --out x"
    text, found = printed(command), json.loads(printed(f"{command} --json"))
    assert found == json.loads(Path("x/review.json").read_text())
    losses = [
        float(row["loss"]) for row in csv.DictReader(io.StringIO(Path("x/moves.csv").read_text()))
    ]
    assert [one["loss"] for one in found["worst"]] == sorted(losses)[:-4:-1]
    assert re.findall("^casino-position.*", text, re.M) == [
        one["position"] for one in found["worst"]
    ]
    for place, one in enumerate(found["worst"], 1):
        game = Game.from_position(one["position"])
        assert Game.load(f"x/worst-{place}.txt").position() == one["position"]
        assert {one["move"], one["best"]} <= set(map(str, game.legal_moves()))
        assert f'value="{one["number"] - 1}"' in Path(f"x/worst-{place}.html").read_text()


def test_the_replay_page_marks_the_mistakes(printed):
    game = played_out(Game("tiny", seed=3))
    game.save("game.txt")
    printed("replay game.txt --review")
    page, mistakes = (
        Path("game.html").read_text(),
        [one for one in review(game).moves if one.loss >= 0.1],
    )
    assert (
        re.findall(r'class="mark[^>]*>\?+ .([\d.]+)', page)
        == [f"{one.loss:.1f}" for one in mistakes]
        != []
    )
    assert page.count("nash judges") == len(game.history)
    printed("replay game.txt")
    assert "Review by" not in Path("game.html").read_text()


@pytest.mark.slow
def test_workers_change_nothing():
    one, two = (review("random", rules="micro", rounds=6, workers=count) for count in (1, 2))
    assert one.moves == two.moves


def test_partners_are_one_side_and_a_short_record_counts_as_a_round():
    game = Game(Rules(partnerships=True), seed=0, players=4)
    for _ in range(4):
        game.play(game.legal_moves()[0])
    sides = review(game, judge="search:worlds=2").sides
    assert {name: (side.rounds, side.moves) for name, side in sides.items()} == {
        "seats 0 and 2": (1, 2),
        "seats 1 and 3": (1, 2),
    }


def test_the_default_judge_suits_the_game_and_what_is_installed(monkeypatch):
    def default_judge(rules):
        game = Game(rules, seed=0)
        game.play(game.legal_moves()[0])
        return review(game, samples=2).settings["judge"]

    assert (default_judge("tiny"), default_judge("classic")) == ("nash", "champion")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert default_judge("classic") == "search"


def test_a_path_is_a_folder_of_records_even_if_an_agent_has_its_name():
    Path("greedy").mkdir()
    played_out(Game("micro", seed=0, episode="round")).save("greedy/game.txt")
    assert review(Path("greedy")).sides.keys() == {"seat 0", "seat 1"}


def test_runs_and_weights_files_are_agents():
    names = [f"{SAMPLES}/run-v1", f"{SAMPLES}/run-v1/weights.safetensors"]
    assert list(review(names, rules="micro", rounds=2).sides) == names


def test_settings_for_agents_are_not_silently_dropped_for_records():
    with pytest.warns(CasinoWarning, match="records have their own games"):
        review(played_out(Game("micro", seed=0, episode="round")), rounds=5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "name a record"),
        ("nothing.txt", "the record 'nothing.txt' does not exist"),
        ("gredy", "did you mean 'greedy'"),
        ("empty", "'empty' has no records"),
        ("new.txt", "'new.txt' has no move"),
        ("notes.txt", "'notes.txt': line 1"),
        ("tiny.txt new.txt", "'new.txt' has other rules"),
        ("tiny.txt greedy", "either records or agents"),
        ("tiny.txt --judge greedy", "'greedy' can't judge"),
        ("greedy --judge nash", "can't solve classic"),
        ("tiny.txt --samples 1", "samples must be"),
        ("greedy --rounds 0", "rounds must be"),
        ("tiny.txt --json --csv", "either --json or --csv"),
    ],
)
def test_wrong_input_is_refused(printed, words, cause):
    Path("empty").mkdir()
    Path("notes.txt").write_text("hello")
    Game(seed=0).save("new.txt")
    played_out(Game("tiny", seed=0, episode="round")).save("tiny.txt")
    assert cause in printed(f"review {words}", status=2)


def test_agents_with_long_and_alike_labels_stay_apart_when_a_tournament_grows():
    agents = {"x" * 50 + "@1": "random", "x" * 50 + "@2": "heuristic"}
    settings = {"rules": "micro", "matches": 2, "episode": "round", "records": True, "out": "x"}
    evaluate(agents, **settings)
    evaluate("greedy", agents, **settings)
    rounds = {name: side.rounds for name, side in review("x").sides.items()}
    assert rounds == dict.fromkeys(["greedy", *agents], 4)


def test_records_without_a_note_of_their_sides_are_known_by_their_names():
    evaluate({"a b": "random"}, "greedy", rules="micro", matches=2, records=True, out="x")
    for file in Path("x/records").iterdir():
        Game.load(file).save(file)
    assert review("x").sides.keys() == {"a b", "greedy"}


def test_a_later_review_leaves_none_of_an_earlier_ones_worst_moves(printed):
    for worst in (3, 1):
        printed(f"review random --rules tiny --rounds 20 --worst {worst} --out x")
    assert {file.name for file in Path("x").glob("worst-*")} == {"worst-1.txt", "worst-1.html"}
    assert "'x' has no records" in printed("review x", status=2)


def test_a_stored_record_names_its_sides():
    assert list(review(SAMPLES / "record-v1-sides.txt").sides) == ["random", "greedy"]
