"""A tournament's folder: resuming, records, and never overwriting what is not its own."""

import json
import shutil
from pathlib import Path

import pytest

from casino_agents import evaluate
from casino_env import CasinoError, Game
from tests.support.arena_agents import Dice, Fragile, Trailer
from tests.support.tournaments import LOG, before_each_unit, set_unit_size, skip_figures

SAMPLE = Path(__file__).parent.parent / "samples" / "tournament"
AGENTS = ["greedy", "random"]


@pytest.fixture(autouse=True)
def played(monkeypatch):
    """The first shuffle of each unit that is played, where a unit has two shuffles."""
    firsts = []
    set_unit_size(monkeypatch, 4)
    skip_figures(monkeypatch)
    before_each_unit(monkeypatch, lambda _, shuffles: firsts.append(shuffles[0]))
    return firsts


def test_an_interrupted_tournament_goes_on_from_its_finished_matches(tmp_path, played, monkeypatch):
    def interrupt(_, shuffles):
        if shuffles[0] == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        before_each_unit(patch, interrupt)
        with pytest.raises(KeyboardInterrupt):
            evaluate(AGENTS, matches=16, out=tmp_path)
    resumed = evaluate(AGENTS, matches=16, out=tmp_path)
    assert played == [4, 6]
    whole = evaluate(AGENTS, matches=16)
    assert (resumed.pairs, resumed.habits) == (whole.pairs, whole.habits)
    assert (tmp_path / "results.json").read_text() == resumed.to_json()


def test_cut_and_damaged_lines_are_played_again(tmp_path, played):
    whole = evaluate(AGENTS, matches=12, out=tmp_path)
    log = tmp_path / LOG
    log.write_bytes(log.read_bytes().replace(b'"wins": [', b'"wins": [1', 1)[:-30] + b"\n5")
    for _ in range(2):
        assert evaluate(AGENTS, matches=12, out=tmp_path).pairs == whole.pairs
    assert played == [0, 2, 4, 0, 4]


def test_more_matches_and_more_agents_build_on_the_folder(tmp_path, played):
    evaluate(AGENTS, matches=4, out=tmp_path)
    evaluate([*AGENTS, "random"], matches=8, out=tmp_path)
    assert played == [0, 2, 0, 2, 0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"rules": "little"}, "'classic', not 'little'"),
        ({"agents": {"a": Trailer(), "b": "greedy"}}, "'a' has changed"),
        ({"agents": {"a": Dice(), "b": "random"}}, "'b' has changed"),
        ({"agents": {"a": Dice(), "c": "greedy"}}, "'b' is left out, and 'c' is new"),
    ],
)
def test_another_tournaments_folder_is_refused_and_left_whole(tmp_path, change, message):
    options = {"agents": {"a": Dice(), "b": "greedy"}, "matches": 2, "episode": "round"}
    evaluate(**options, out=tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(CasinoError, match=message):
        evaluate(**options | change, out=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_an_edited_agent_file_is_noticed(tmp_path):
    bot = tmp_path / "bot.py"
    bot.write_text("from tests.support.arena_agents import Dice as Bot\n")
    evaluate(f"{bot}:Bot", "greedy", matches=2, episode="round", out=tmp_path / "out")
    bot.write_text("from tests.support.arena_agents import Trailer as Bot\n")
    with pytest.raises(CasinoError, match="has changed"):
        evaluate(f"{bot}:Bot", "greedy", matches=2, episode="round", out=tmp_path / "out")


def test_a_change_in_what_a_named_agent_loads_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(
        "from pathlib import Path\nfrom tests.support import arena_agents\n"
        "def load(): return getattr(arena_agents, Path('model').read_text())()\n"
    )
    options = {"agents": ["bot.py:load", "greedy"], "matches": 2, "episode": "round", "out": "out"}
    Path("model").write_text("Dice")
    evaluate(**options)
    Path("model").write_text("Trailer")
    with pytest.raises(CasinoError, match="has changed"):
        evaluate(**options)


def test_a_named_agent_with_unseeded_play_can_still_resume(tmp_path, played):
    bot = tmp_path / "bot.py"
    bot.write_text(
        "import random\ndice = random.Random(0)\n"
        "class Bot:\n    def choose(self, view): return dice.choice(view.legal_moves())\n"
    )
    evaluate(f"{bot}:Bot", "greedy", matches=2, episode="round", out=tmp_path / "out")
    evaluate(f"{bot}:Bot", "greedy", matches=2, episode="round", out=tmp_path / "out")
    assert played == [0]


def test_kept_forfeits_do_not_pass_when_errors_must_stop(tmp_path):
    evaluate(Fragile(), "greedy", matches=2, on_error="forfeit", out=tmp_path)
    with pytest.raises(CasinoError, match="'Fragile' failed"):
        evaluate(Fragile(), "greedy", matches=2, out=tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (LOG, '{"version": 99}', "version 99.*upgrade"),
        (LOG, "[]", "not a tournament's log"),
        ("results.json", "mine", "not this command's own"),
    ],
)
def test_other_files_are_never_overwritten(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(CasinoError, match=message):
        evaluate(AGENTS, matches=2, out=tmp_path)
    with pytest.raises(CasinoError, match="can't use the folder"):
        evaluate(AGENTS, matches=2, out=tmp_path / name)
    assert (tmp_path / name).read_text() == content


def test_records_are_the_matches_that_were_counted(tmp_path):
    agents = {"../a": "random", "b": "random"}
    results = evaluate(agents, matches=6, episode="round", out=tmp_path, records=True)
    games = {file.name: Game.load(file) for file in (tmp_path / "records").iterdir()}
    lead = 0
    for shuffle in range(3):
        for seat in range(2):
            game = games.pop(f"1__a-v-2_b-deal{shuffle}-seat{seat}.txt")
            assert (game.over, game.seed) == (True, shuffle)
            lead += game.scores[seat] - game.scores[1 - seat]
    assert not games
    assert results.pairs[0].margin == lead / 6


def test_the_stored_sample_resumes_and_equals_a_fresh_tournament(tmp_path, played):
    shutil.copy(SAMPLE / LOG, tmp_path)
    agents = {"dice": Dice(), "trailer": Trailer()}
    resumed = evaluate(agents, matches=4, episode="round", out=tmp_path)
    assert played == []
    assert resumed.pairs == evaluate(agents, matches=4, episode="round").pairs
    saved = json.loads((SAMPLE / "results.json").read_text())
    found = json.loads(resumed.to_json())
    assert found.keys() >= saved.keys()
    assert found["habits"] == saved["habits"]
    del saved["pairs"][0]["margin_ci"]  # its two shuffles are alike, and the release gave ±0
    for key, value in saved["pairs"][0].items():
        assert found["pairs"][0][key] == pytest.approx(value)
