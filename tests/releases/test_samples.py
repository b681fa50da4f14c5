"""The second promise: what a release stored opens, resumes and extends."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from casino_agents import Run, evaluate, experiment, train
from casino_agents.arena import tournament
from casino_agents.arena.folder import pins_in
from casino_agents.arena.log import LOG, LOG_VERSION
from casino_agents.arena.matches import play_unit
from casino_agents.cli import main
from casino_agents.common import versions
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players.catalogue import BUILT_IN
from casino_env import BatchEnv, Game
from casino_env.errors import CasinoWarning
from tests.releases import RELEASES
from tests.releases.samples import BENCHMARK, EXPERIMENT, RULES, STOPPED, TINY, TOURNAMENT

FOLDERS = {"tournament": (TOURNAMENT, 18), "benchmark": (BENCHMARK, 2)}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name, autouse=True)
def stored(request, tmp_path, monkeypatch):
    """The working folder is a copy of what the release wrote."""
    monkeypatch.chdir(shutil.copytree(request.param / "stored", tmp_path / "stored"))


@pytest.fixture
def played(monkeypatch):
    units = []
    monkeypatch.setattr(tournament, "play_unit", lambda unit: units.append(unit) or play_unit(unit))
    return units


@pytest.fixture
def newer_versions(monkeypatch):
    """A later release, in which both names stand for agents that play quite otherwise."""
    for name in list(versions.NEWEST):
        monkeypatch.setitem(BUILT_IN, f"{name}-v99", BUILT_IN["search"])
        monkeypatch.setitem(versions.NEWEST, name, f"{name}-v99")


def go_on(name):
    words, matches = FOLDERS[name]
    return main([*words, "--matches", str(matches), "--out", name])


def results_in(folder):
    results = json.loads(Path(folder, "results.json").read_text())
    return {key: results[key] for key in ("rules", "rule_options", "agents", "pairs", "habits")}


def assert_close(weights, expected):
    """Another processor rounds otherwise."""
    found, wanted = load_file(weights), load_file(expected)
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_allclose(found[name], array, atol=1e-4)


def test_a_batch_a_record_and_a_position_go_on_as_one_game():
    batch = BatchEnv(2, rules=RULES)
    step = batch.restore(load_file("batch.safetensors"))
    game, position = Game.load("record.txt"), Path("position.txt").read_text()
    assert batch.game(0).record() == game.record() == Path("record.txt").read_text()
    assert Game.from_position(position).position() == game.position() == position.strip()
    batch.step([game.legal_moves()[-1], step.action_mask[1].argmax()])
    game.play(game.legal_moves()[-1])
    assert batch.game(0).position() == game.position()


def test_a_finished_run_opens_plays_and_can_be_repeated_and_trained_on():
    run = Run("run")
    assert run.summary["finished"]
    assert [row["steps"] for row in run.metrics] == [32, 64]
    assert (
        evaluate(run, "greedy", matches=2).pairs[0].margin
        == results_in("run")["pairs"][0]["margin"]
    )
    train(config="run/settings.toml", out="again")
    assert_close("again/weights.safetensors", "run/weights.safetensors")
    train(out="heir", start_from=run, **TINY | {"steps": 0, "seed": 5, "final_matches": 0})
    assert_close("heir/weights.safetensors", "run/weights.safetensors")


@pytest.mark.parametrize("settings", [{}, STOPPED], ids=["by its folder", "by its settings"])
def test_a_stopped_run_ends_with_the_weights_that_the_release_would_have_reached(settings):
    assert Run("stopped").summary["updates"] == 3
    assert len(train(out="stopped", resume=True, **settings).metrics) == 6
    assert_close("stopped/weights.safetensors", "never-stopped.safetensors")


def test_an_experiment_is_not_trained_or_played_again_and_takes_another_seed():
    before = json.loads(Path("experiment/findings.json").read_text())
    kept = [*Path("experiment").glob("*/*/*.safetensors"), *Path("experiment").glob("cross-play/*")]
    written = [file.stat().st_mtime_ns for file in kept]
    again = json.loads(experiment("experiment.toml", out="experiment").to_json())
    assert {key: again[key] for key in ("cross_play", "curves")} == {
        key: before[key] for key in ("cross_play", "curves")
    }
    assert len(list(Path("experiment/cross-play").iterdir())) == 6
    Path("more.toml").write_text(EXPERIMENT.replace("    1,", "    1, 2,"))
    assert [row["seeds"] for row in experiment("more.toml", out="experiment").summary] == [3, 3]
    assert [file.stat().st_mtime_ns for file in kept] == written


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_goes_on_and_is_upgraded(name, played):
    before = results_in(name)
    for _ in range(2):
        assert go_on(name) == 0
        assert (results_in(name), played) == (before, [])
        assert json.loads(Path(name, LOG).read_text().splitlines()[0])["version"] == LOG_VERSION


@pytest.mark.slow
def test_a_tournament_that_is_extended_equals_a_fresh_one(played, monkeypatch):
    longer = [*TOURNAMENT[:2], "greedy", *TOURNAMENT[2:], "--matches", "20", "--out"]
    assert main([*longer, "tournament"]) == 0
    extending = len(played)
    for pin in pins_in("tournament"):
        monkeypatch.setitem(versions.NEWEST, pin.rpartition("-v")[0], pin)
    assert main([*longer, "fresh"]) == 0
    assert results_in("tournament") == results_in("fresh")
    assert len(played) - 2 * extending == 5  # the stored units of 16 matches


@pytest.mark.slow
def test_a_benchmark_takes_another_entrant(played):
    before = results_in("benchmark")["pairs"]
    assert main([*BENCHMARK, "run", "--matches", "2", "--out", "benchmark"]) == 0
    assert {unit.a.label for unit in played} == {"run"}
    assert results_in("benchmark")["pairs"][: len(before)] == before


def retrain():
    shutil.rmtree("run")
    train(out="run", final_matches=0, **TINY | {"seed": 1})


def train_a_little_more():
    arrays, facts = WEIGHTS.load(file := Path("run/weights.safetensors"))
    arrays["action.weight"][:, :3] *= 1.05
    WEIGHTS.save(file, arrays, facts)


def edit_the_bot():
    Path("bot.py").write_text(Path("bot.py").read_text().replace("max(", "min("))


@pytest.mark.slow
@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize(
    ("change", "agent"),
    [(retrain, "run"), (train_a_little_more, "run"), (edit_the_bot, "bot.py:Bot")],
)
def test_a_tournament_still_notices_a_changed_agent(change, agent, upgraded, capsys):
    if upgraded:
        assert go_on("tournament") == 0
    log = Path("tournament", LOG).read_bytes()
    change()
    assert go_on("tournament") == 2
    blamed = re.search(r"its agent (.*) has changed", capsys.readouterr().err)[1].split(" or ")
    assert repr(agent) in blamed
    assert len(blamed) == 1 or change is train_a_little_more  # which may show in one pairing only
    assert Path("tournament", LOG).read_bytes() == log


@pytest.mark.slow
@pytest.mark.usefixtures("newer_versions")
@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_keeps_its_agents_when_the_names_move_on(name, played, capsys):
    before = results_in(name)
    for _ in range(2):
        assert go_on(name) == 0
    assert (results_in(name), played) == (before, [])
    assert "-v1 here; the newest is" in capsys.readouterr().err


@pytest.mark.usefixtures("newer_versions")
def test_runs_keep_their_opponents_when_the_names_move_on():
    Path("more.toml").write_text(EXPERIMENT.replace("    1,", "    1, 2,"))
    with pytest.warns(CasinoWarning, match="'pretrained' is pinned to pretrained-v1"):
        train(out="stopped", resume=True, **STOPPED)
    with pytest.warns(CasinoWarning, match="pinned"):
        train(config="stopped/settings.toml", out="repeated")
    with pytest.warns(CasinoWarning, match="pinned"):
        added = experiment("more.toml", out="experiment").runs["taught"][-1]
    for run in ("stopped", "repeated"):
        assert_close(f"{run}/weights.safetensors", "never-stopped.safetensors")
    assert (added.settings.seed, added.settings.pinned_agents) == (2, versions.FIRST_PINS)


@pytest.mark.usefixtures("newer_versions")
def test_new_runs_and_folders_store_the_newest_versions(monkeypatch):
    newest = ("pretrained-v99", "champion-v99")
    train(out="new", final_matches=0, **TINY)
    evaluate("champion:worlds=1", "greedy", matches=2, episode="round", out="games")
    monkeypatch.setitem(versions.NEWEST, "champion", "champion-v100")
    assert Run("new").settings.pinned_agents == newest
    with pytest.warns(CasinoWarning, match="'champion' is pinned to champion-v99"):
        results = evaluate("champion:worlds=1", "greedy", matches=4, episode="round", out="games")
    assert results.to_dict()["pinned_agents"] == newest
