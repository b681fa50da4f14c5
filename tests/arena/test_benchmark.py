"""`casino benchmark`: ratings against the fixed ladder."""

import json
from importlib.metadata import version

import pytest

from casino_agents import evaluate
from casino_agents.arena.benchmark import benchmark, ladder_styles
from casino_agents.cli import main
from tests.support.tournaments import replace_ladder


def test_the_ladder_plays_as_it_did_when_it_was_measured():
    """If this fails, undo the change, or raise the version and run `--measure-ladder`."""
    board = benchmark()
    printed = json.loads(board.to_json())
    assert board.ladder["version"] == printed["version"]
    assert board.ladder["styles"] == ladder_styles()
    assert {rating.agent for rating in board.ratings} == set(printed["ladder"])
    stored = printed["pairs"][0]
    again = evaluate("random", "greedy", matches=stored["matches"], seed=2718).pairs[0]
    assert (again.wins, again.margin) == (stored["wins"], stored["margin"])


@pytest.fixture
def short_ladder(tmp_path, monkeypatch, capsys):
    """The benchmark on two quick rungs, measured by its own command."""
    file = tmp_path / "ladder.json"
    replace_ladder(monkeypatch, ["random", "greedy"], 400, file)
    assert main(["benchmark", "--matches", "400", "--measure-ladder", str(file)]) == 0
    capsys.readouterr()


@pytest.mark.usefixtures("short_ladder")
def test_a_rating_does_not_depend_on_the_other_entrants():
    alone = benchmark({"mine": "greedy"}, matches=400)
    both = benchmark({"other": "random", "mine": "greedy"}, matches=400)
    assert [(pair.a, pair.b) for pair in alone.results.pairs] == [
        ("mine", "random"),
        ("mine", "greedy"),
    ]
    first, second = ({one.agent: one for one in board.ratings} for board in (alone, both))
    assert first["mine"].elo == pytest.approx(second["mine"].elo, abs=1e-3)
    assert first["random"] == second["random"]
    assert first["mine"].elo_ci.low < first["greedy"].elo == 0 < first["mine"].elo_ci.high
    assert second["other"].elo == pytest.approx(second["random"].elo, abs=60)


@pytest.mark.usefixtures("short_ladder")
def test_the_command_prints_markdown_or_json_and_marks_other_sizes(capsys):
    assert main(["benchmark", "greedy", "--matches", "400", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert (data["version"], data["official"], len(data["pairs"])) == (1, True, 3)
    assert main(["benchmark", "greedy", "--matches", "10"]) == 0
    title, table, _ = capsys.readouterr().out.split("\n\n")
    assert "unofficial" in title
    header, _, *rows = (list(map(str.strip, line[1:-1].split("|"))) for line in table.splitlines())
    cells = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert cells.keys() == {"random", "greedy", "greedy #2"}
    stored = data["pairs"][-1]
    assert cells["greedy"]["v random"] == f"{1 - stored['win_rate']:.1%} ({-stored['margin']:+.2f})"


@pytest.mark.usefixtures("short_ladder")
@pytest.mark.parametrize(("matches", "mark"), [(2, "unofficial"), (400, "official")])
def test_the_folder_says_which_benchmark_and_release_it_holds(tmp_path, matches, mark):
    assert main(["benchmark", "heuristic", f"--matches={matches}", f"--out={tmp_path}/out"]) == 0
    stored, release = json.loads((tmp_path / "out/results.json").read_text()), version("casino-env")
    assert stored["benchmark"] == {"version": 1, "official": mark == "official"}
    assert stored["package_version"] == release
    assert f"version 1: {mark}; casino-env {release}" in (tmp_path / "out/report.html").read_text()
