"""Each example, run briefly against its real library, learns."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from casino_agents import Run
from tests.support.loopback_ray import loopback_environment

EXAMPLES = Path(__file__).parents[2] / "examples"
BRIEF = {"maskable_ppo.py": 24_000, "torchrl_ppo.py": 12_000, "rllib_self_play.py": 24_000}
# These are for our own trainer, and the main tests have them.
OF_OUR_TRAINER = {
    *("own_loss.py", "own_algorithm.py"),
    *("network.py", "history_network.py", "lstm_network.py", "belief_network.py"),
}
# The first is in test_studies.py, the second is below, and test_language_models.py has the others.
OF_STUDIES = {"psro.py", "tune_with_optuna.py", "language_model.py", "fine_tune.py"}


@pytest.mark.parametrize(
    "name", sorted({one.name for one in EXAMPLES.glob("*.py")} - OF_OUR_TRAINER - OF_STUDIES)
)
def test_a_brief_run_beats_random(name, tmp_path):
    command = [sys.executable, EXAMPLES / name, "--steps", str(BRIEF[name])]
    environment = os.environ | loopback_environment(tmp_path) | {"COLUMNS": "100"}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    _against_greedy, against_random, *_ = re.findall(r"([\d.]+)% \(", ran.stdout)
    assert float(against_random) > 90


def test_optuna_prunes_trials_and_their_runs_are_saved_where_they_stopped(tmp_path):
    flags = "--trials", "12", "--steps", "24576", "--out", "study"
    command = [sys.executable, EXAMPLES / "tune_with_optuna.py", *flags]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    summaries = [Run(folder).summary for folder in (tmp_path / "study").iterdir()]
    pruned = [one for one in summaries if not one["finished"]]
    assert pruned
    assert all(0 < one["steps"] < 24576 for one in pruned)
    assert f"{len(pruned)} of 12 trials were pruned" in ran.stdout
    best = min(one["curve"][-1]["exploitability"] for one in summaries if one["finished"])
    assert f"exploitability {best:.4f}" in ran.stdout


def test_torchrl_makes_the_environment_by_its_name():
    from torchrl.envs import GymEnv

    import casino_agents  # noqa: F401 (registers it)

    assert GymEnv("Casino-v0").reset()["observation"].shape == (790,)


def test_the_rllib_example_keeps_ray_from_asking_where_it_runs(tmp_path):
    """Ray is not started, since this looks at a home folder that lacks the tests' own guard."""
    script = """
import contextlib, pathlib, rllib_self_play as example
example.ray.init = lambda *_, **__: contextlib.nullcontext(
    print(pathlib.Path("~/ray_bootstrap_config.yaml").expanduser().read_text())
)
with example.local_ray(1):
    pass
"""
    environment = os.environ | loopback_environment(tmp_path / "guarded") | {"HOME": str(tmp_path)}
    command = [sys.executable, "-B", "-c", script]
    ran = subprocess.run(command, cwd=EXAMPLES, env=environment, capture_output=True, text=True)
    assert ran.stdout.split() == ["{}"], ran.stderr
