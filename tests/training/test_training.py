import json
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from casino_agents import Run, evaluate, train
from casino_env import CasinoError, Game, Rules
from tests.support.own_networks import Small
from tests.support.training import (
    BUILT_IN,
    DEFAULT_NETWORK,
    SAMPLES,
    TINY,
    UPDATE,
    recorded,
    same_weights,
    tiny_run,
)


def test_a_short_run_clearly_beats_its_own_untrained_network(tmp_path):
    quiet = {"evaluations": 0, "final_matches": 0, "progress": False, "threads": 1}
    before = train(out=tmp_path / "before", steps=0, **quiet)
    after = train(out=tmp_path / "after", steps=130_000, **quiet)
    agents = {"after": after.agent(policy="likeliest"), "before": before.agent(policy="likeliest")}
    results = evaluate(agents, "greedy", matches=200)
    assert results.pair("after", "before").win_rate_ci.low > 0.85
    assert results.pair("after", "greedy").win_rate_ci.low > 0.7


def test_a_run_folder_holds_everything(tmp_path):
    run = tiny_run(tmp_path, 4, seed=7, evaluations=2, curve_matches=4, final_matches=6)
    summary = run.summary
    assert (summary["steps"], summary["seed"], summary["finished"]) == (4 * UPDATE, 7, True)
    assert summary["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    curve = [(point["steps"] // UPDATE, point["opponent"]) for point in summary["curve"]]
    assert curve == [(updates, rival) for updates in (0, 1, 4) for rival in ("greedy", "random")]
    assert [row["steps"] for row in run.metrics] == [UPDATE * n for n in (1, 2, 3, 4)]
    assert (tmp_path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "results.json").read_text())["pairs"][0]["matches"] == 6
    assert "<img" in run._repr_html_()
    assert "greedy" in repr(run)
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    logged = [event.value for event in board.Scalars("train/entropy")]
    assert logged == pytest.approx([row["entropy"] for row in run.metrics], rel=1e-4)
    assert len(board.Scalars("against_greedy/win_rate")) == 3


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_the_manual_explains_every_metric_and_setting(algorithm, tmp_path):
    pages = (SAMPLES.parents[1] / "docs" / name for name in ("training.md", "algorithms.md"))
    manual = "".join(page.read_text() for page in pages)
    run = tiny_run(tmp_path, 4, algorithm=algorithm)
    names = [*run.metrics[-1], *run.settings.algorithm_settings]
    assert not [name for name in names if f"`{name}`" not in manual]


@pytest.mark.parametrize(
    "settings",
    [
        {"rules": "little", "players": 3},
        {"rules": Rules.preset("royal", sweeps=True, partnerships=True), "players": 4},
        {"rules": "spade", "picks": False, "network": "plain"},
        {"rules": "draw", "players": 4, "critic_sees_hands": True, "multi_face_capture": True},
        {"episode": "match", "reward": "win", "max_rounds": 1, "opponent": ["random", "pool"]},
        {"network": Small, "epochs": 2, "averaging": 0.5},
        {"games": 1, "precision": "bfloat16", "players": 4},
    ],
    ids=str,
)
def test_every_way_of_training_moves_the_weights_and_gives_a_player(tmp_path, settings):
    settings = {"network": DEFAULT_NETWORK} | settings
    run, untrained = (tiny_run(tmp_path / str(n), n, **settings) for n in (3, 0))
    assert not same_weights(run, untrained)
    game = Game(run.settings.game_rules(), run.settings.players, seed=0)
    assert run.agent().choose(game.view(game.turn)) in game.legal_moves()


def test_the_seed_alone_decides_a_run_and_its_saved_settings_repeat_it(tmp_path):
    torch.manual_seed(1)
    settings = {"network": DEFAULT_NETWORK, "sweeps": True, "opponent": ["self", "random"]}
    first = tiny_run(tmp_path / "a", seed=5, **settings)
    global_number = torch.rand(1)
    again = train(out=tmp_path / "b", config=first.folder / "settings.toml", progress=False)
    other = train(out=tmp_path / "c", config=first.folder / "settings.toml", seed=6, progress=False)
    files = [(run.folder / "weights.safetensors").read_bytes() for run in (first, again)]
    assert files[0] == files[1]
    assert not same_weights(first, other)
    assert global_number == _first_number(1)


def _first_number(seed):
    return torch.rand(1, generator=torch.Generator().manual_seed(seed))


def test_a_run_named_after_a_baseline_is_still_in_its_cross_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = json.loads(tiny_run("greedy", 0, final_matches=2).results.to_json())["pairs"]
    assert (pairs[0]["a"], pairs[0]["b"], len(pairs)) == ("./greedy", "greedy", 3)


def test_a_run_says_where_it_trains_and_whether_it_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        train(out="[red]a", resume=True, steps=UPDATE, opponent=["self", "greedy"], **TINY)
    plan = "ppo on classic, 2 players, against self and greedy, for 128 steps"
    assert capsys.readouterr().err.splitlines() == [
        f"[red]a: a new run; {plan}",
        f"[red]a: resumed at step 128; {plan}",
    ]


def test_no_run_is_ever_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = tiny_run(None, seed=1), tiny_run(None, seed=2)
    assert [str(run.folder) for run in (first, second)] == ["runs/ppo-1", "runs/ppo-2"]
    assert tiny_run(None, seed=1, resume=True).folder == first.folder
    with pytest.raises(CasinoError, match="already holds a run"):
        tiny_run(first.folder, seed=1)
    with pytest.raises(CasinoError, match="is of a run with seed 1, not 3"):
        tiny_run(first.folder, seed=3, resume=True)
    with pytest.raises(CasinoError, match="not this command's own"):
        tiny_run("runs")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"seconds": 5}, "either seconds or steps"),
        ({"lerning_rate": 1}, "did you mean 'learning_rate'"),
        ({"learning_rate": 0}, "learning_rate must be a number greater than 0"),
        ({"gamma": float("nan")}, "gamma must be a number"),
        ({"games": 2.5}, "games must be a whole number"),
        ({"games": 100_000, "rollout": 100}, "at most 4,194,304"),
        ({"opponent": "gredy"}, "did you mean 'greedy'"),
        ({"opponent_weights": [1, 2]}, "a positive number for each of the 1 opponents"),
        ({"network": "big"}, "choose from endgame, ranks, scoring, plain"),
        ({"network": "tests.support.own_networks:WithoutValue"}, "must return two tensors"),
        ({"device": "abacus"}, "'abacus' is not available"),
        ({"partnerships": True}, "partnerships need 4 players"),
        ({"start_from": "nowhere"}, "'nowhere' does not exist"),
    ],
    ids=str,
)
def test_bad_settings_are_refused_and_leave_no_folder(tmp_path, settings, cause):
    with pytest.raises(CasinoError, match=cause):
        tiny_run(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_run_that_diverges_says_so(tmp_path):
    with pytest.raises(CasinoError, match="diverged"):
        tiny_run(tmp_path, learning_rate=1e30)


def test_a_run_counted_in_seconds_ends(tmp_path):
    summary = train(out=tmp_path, seconds=0.05, progress=False, **TINY).summary
    assert summary["finished"]
    assert summary["seconds"] >= 0.05


@pytest.mark.parametrize("sample", ["run-v1", "run-v2"])
def test_a_stored_run_folder_opens_and_resumes(tmp_path, sample):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / "run")
    stopped = Run(folder)
    assert (stopped.summary["finished"], stopped.settings.opponent) == (False, ("self", "pool"))
    rows = stopped.metrics
    finished = train(out=folder, resume=True, progress=False)
    assert finished.summary["finished"]
    assert recorded(finished.metrics[: len(rows)]) == rows
    assert len(finished.metrics) > len(rows) > 0


@pytest.mark.parametrize(
    ("old", "new"),
    [('"margin"', '"margim"'), ('"steps": 192', '"steps": "many"'), ("{", "[" * 9999)],
    ids=len,
)
def test_a_damaged_summary_is_named(tmp_path, old, new):
    summary = shutil.copytree(SAMPLES / "run-v1", tmp_path / "run") / "run.json"
    summary.write_text(summary.read_text().replace(old, new))
    with pytest.raises(CasinoError, match=r"run\.json' is damaged"):
        str(Run(summary.parent))
