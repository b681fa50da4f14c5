import errno
import os
import signal
import time

import pytest
from filelock import FileLock
from torch.utils.tensorboard import SummaryWriter

from casino_agents import Run
from casino_agents.cli import main
from casino_env.errors import CasinoError, CasinoWarning
from tests.support.forking import FORKING
from tests.support.training import (
    BUILT_IN,
    DEFAULT_NETWORK,
    OWN,
    UPDATE,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
    with_tiny,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"network": DEFAULT_NETWORK},
        {"opponent": ["self", "random", "pool"], "pool_every": 2, "pool_weighting": "hard"},
        {"critic_sees_hands": True, "averaging": 0.5, "episode": "match", "players": 3},
        {"network": "tests.support.own_networks:Small", "averaging": 0.5},
        {"algorithm": "dmc", "opponent": ["self", "pool"], "pool_every": 2, "players": 3},
        {"algorithm": "nfsp", "replay_size": 300, "reservoir_size": 100, "target_every": 3},
        {"algorithm": "nfsp", "network": "tests.support.own_networks:Small", "batch_size": 16},
    ],
    ids=str,
)
def test_ctrl_c_saves_and_a_resumed_run_equals_one_never_stopped(tmp_path, settings):
    whole = tiny_run(tmp_path / "whole", 14, **settings)
    stopped = stopped_run(tmp_path / "parts", 7, 14, **settings)
    assert (stopped.summary["updates"], stopped.summary["finished"]) == (7, False)
    assert not same_weights(whole, stopped)
    resumed = tiny_run(stopped.folder, 14, resume=True, **settings)
    assert same_weights(whole, resumed)
    assert timeless(resumed.metrics) == timeless(whole.metrics)


@pytest.mark.parametrize(
    "settings",
    [
        *({"algorithm": algorithm} for algorithm in (*BUILT_IN, *OWN)),
        {"network": "gru", "opponent": "pool", "pool_every": 2},
    ],
    ids=lambda settings: next(iter(settings.values())).split(":")[-1],
)
@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(tmp_path, settings):
    flags = [
        word for key, value in with_tiny(settings).items() for word in (f"--{key}", str(value))
    ]
    words = ["train", *flags, "--steps", str(30 * UPDATE), "--checkpoint-seconds", "0.1"]
    words += ["--out", str(folder := tmp_path / "killed")]
    (process := FORKING.Process(target=main, args=(words,))).start()
    while process.is_alive() and not (folder / "run.json").exists():
        time.sleep(0.005)
    time.sleep(0.03)
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert 0 < Run(folder).summary["updates"] < 30
    assert main(["train", "--out", str(folder), "--resume"]) == 0
    whole = tiny_run(tmp_path / "whole", 30, **settings)
    assert same_weights(folder, whole)
    assert timeless(Run(folder).metrics) == timeless(whole.metrics)


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path):
    whole, killed = tiny_run(tmp_path / "whole"), tiny_run(tmp_path / "killed")
    for name in ("checkpoint.safetensors", "weights.safetensors", "run.json"):
        (killed.folder / name).unlink()
    assert same_weights(whole, tiny_run(killed.folder, resume=True))
    assert len(killed.metrics) == 2


def test_a_run_whose_checkpoint_was_deleted_is_never_trained_over(tmp_path):
    finished = tiny_run(tmp_path / "finished")
    stopped = stopped_run(tmp_path / "stopped", 1, 2)
    for run in (finished, stopped):
        (run.folder / "checkpoint.safetensors").unlink()
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}
    assert tiny_run(finished.folder, resume=True).summary["finished"]
    with pytest.raises(CasinoError, match=r"has no checkpoint\.safetensors.*start_from"):
        tiny_run(stopped.folder, resume=True)
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}


def test_resume_is_true_or_false(tmp_path):
    with pytest.raises(CasinoError, match="resume must be true or false, not 'no'"):
        tiny_run(tmp_path, resume="no")


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_cut_off_checkpoint_is_refused_and_left_alone(tmp_path, kept):
    checkpoint = tiny_run(tmp_path).folder / "checkpoint.safetensors"
    checkpoint.write_bytes(content := checkpoint.read_bytes()[:kept])
    with pytest.raises(CasinoError, match=r"checkpoint\.safetensors' is damaged"):
        tiny_run(tmp_path, resume=True)
    assert checkpoint.read_bytes() == content


def test_another_runs_checkpoint_is_refused(tmp_path):
    own, other = (tiny_run(tmp_path / str(seed), seed=seed).folder for seed in (1, 2))
    (other / "checkpoint.safetensors").replace(own / "checkpoint.safetensors")
    with pytest.raises(CasinoError, match=r"the checkpoint .* is of a run with seed 2, not 1"):
        tiny_run(own, seed=1, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    folder = stopped_run(tmp_path / "run", 2, 6).folder
    checkpoint = (folder / "checkpoint.safetensors").read_bytes()

    def fail_on_large_files(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_on_large_files)
        with pytest.raises(CasinoError, match=r"checkpoint\.safetensors': No space left"):
            tiny_run(folder, 6, resume=True)
    assert (folder / "checkpoint.safetensors").read_bytes() == checkpoint
    assert not list(folder.glob(".*.partial"))
    assert same_weights(tiny_run(folder, 6, resume=True), tiny_run(tmp_path / "whole", 6))


def test_two_processes_cannot_train_in_one_folder(tmp_path):
    tiny_run(tmp_path)
    with FileLock(tmp_path / ".lock"), pytest.raises(CasinoError, match="another process"):
        tiny_run(tmp_path, resume=True)


def test_the_same_rules_resume_however_they_are_spelt(tmp_path):
    tiny_run(tmp_path, rules="royal")
    assert tiny_run(tmp_path, resume=True, rules="standard", royal=True, sweeps=False).metrics
    with pytest.raises(CasinoError, match="sweeps None, not True"):
        tiny_run(tmp_path, resume=True, sweeps=True)


def test_a_pin_that_this_release_lacks_is_refused(tmp_path):
    with pytest.raises(CasinoError, match="'champion-v9', which this release lacks; upgrade"):
        tiny_run(tmp_path, pinned_agents=["champion-v9"])


def test_a_run_that_is_stopped_as_it_opens_its_log_saves(tmp_path, monkeypatch):
    def interrupted(*arguments, usual=SummaryWriter.__init__, **keywords):
        signal.raise_signal(signal.SIGINT)
        usual(*arguments, **keywords)

    monkeypatch.setattr(SummaryWriter, "__init__", interrupted)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        tiny_run(tmp_path)
    assert Run(tmp_path).summary["updates"] == 0


def test_an_opponent_whose_folder_has_a_plus_sign_means_what_it_did_in_an_older_file(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tiny_run("a+greedy", 0)
    (file := tmp_path / "old.toml").write_text("version = 3\nopponent = ['a+greedy']")
    with pytest.warns(CasinoWarning, match="keeps the defaults"):
        assert tiny_run("b", 1, config=file).settings.opponent == ("'a+greedy'",)
