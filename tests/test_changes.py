"""Results from before and after a change of code or weights are combined only on request."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from casino_agents import Run, evaluate, experiment, exploit, nash_mixture
from casino_agents.cli import main
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import TINY, UPDATE, stopped_run, tiny_run

ALGORITHM = """
import signs
from casino_agents.algorithms import PPO


class Mine(PPO):
    def update(self):
        self.trainer.record(sign=signs.of(self.trainer.updates))
        super().update()
"""
SIGNS = "from parts.base import ONE\n\n\ndef of(update):\n    return {}\n"
MINE = {"algorithm": "mine.py:Mine"}


@pytest.fixture(autouse=True)
def with_users_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(ALGORITHM)
    Path("parts").mkdir()
    Path("parts/__init__.py").touch()
    Path("parts/base.py").write_text("ONE = 1\n")
    write_sign("-ONE")
    yield
    for name in ("signs", "parts", "parts.base"):
        sys.modules.pop(name, None)


def write_sign(expression):
    Path("signs.py").write_text(SIGNS.format(expression))


def retrain(folder):
    shutil.rmtree(folder)
    tiny_run(folder, 1, seed=5, rules="micro")


def write_plan(seeds, **settings):
    settings = TINY | {"steps": UPDATE} | settings
    Path("plan.toml").write_text(
        tomli_w.dumps({"seeds": seeds, "matches": 2, "settings": settings})
    )


def signs_of(run):
    return [row["sign"] for row in run.metrics]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.py", "signs.of", "-signs.of"),
        ("signs.py", "-ONE", "ONE"),
        ("parts/base.py", "1", "-1"),
    ],
)
def test_a_run_goes_on_across_changed_code_only_on_request_and_records_it(file, old, new):
    stopped_run("run", 1, 2, **MINE)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with refused(f"'mine.py:Mine' has changed (the code in {Path(file).name}"):
        tiny_run("run", resume=True, **MINE)
    assert main(["train", "--out", "run", "--resume", "--allow-changes"]) == 0
    run = tiny_run("run", resume=True, **MINE)
    assert signs_of(run) == [-1, 1]
    assert Path(file).name in run.changes[0]
    assert "Combined across a change" in str(run)


def test_comments_layout_and_a_moved_project_are_no_change(tmp_path_factory, monkeypatch):
    stopped_run("run", 1, 2, **MINE)
    Path("signs.py").write_text('"""Signs."""  # mine\n' + SIGNS.format("( -ONE )"), newline="\r\n")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    assert tiny_run("run", resume=True, **MINE).changes == ()


def test_after_an_error_in_that_code_resume_alone_is_enough_once():
    write_sign("1 / (1 - update)")
    with refused("ZeroDivisionError"):
        tiny_run("run", checkpoint_seconds=0, **MINE)
    write_sign("2")
    with pytest.warns(CasinoWarning, match="after an error"):
        run = tiny_run("run", resume=True, **MINE)
    assert signs_of(run) == [1, 2]
    assert "signs.py" in run.changes[0]
    write_sign("3")
    with refused("has changed"):
        tiny_run("run", resume=True, **MINE)


def test_a_fault_that_the_trainer_finds_in_that_code_is_such_an_error_too():
    source = Path("mine.py").read_text()
    Path("mine.py").write_text(source + "        return self.trainer.updates or None\n")
    with refused("returns nothing"):
        tiny_run("run", checkpoint_seconds=0, **MINE)
    Path("mine.py").write_text(source)
    with pytest.warns(CasinoWarning, match="after an error"):
        run = tiny_run("run", resume=True, final_matches=2, **MINE)
    assert run.results.changes == run.changes != ()


def test_an_error_in_the_code_excuses_no_change_of_weights():
    tiny_run("rival", 1, rules="micro")
    write_sign("1 / (1 - update)")
    with refused("ZeroDivisionError"):
        tiny_run("run", checkpoint_seconds=0, opponent="rival", **MINE)
    write_sign("2")
    retrain("rival")
    with refused("opponent 'rival' has changed (its weights)"):
        tiny_run("run", resume=True, opponent="rival", **MINE)


@pytest.mark.parametrize(
    "settings",
    [
        {"opponent": "rival"},
        {"opponent": "casino_agents:Mixture:agents=['rival']"},
        {"against": "rival", "evaluations": 1, "curve_matches": 2},
        {"partner": "rival", "partnerships": True, "players": 4},
    ],
)
def test_a_run_notices_an_agent_that_was_retrained_in_place(settings):
    tiny_run("rival", 1, rules="micro")
    stopped_run("run", 1, 2, **settings)
    retrain("rival")
    with refused("--allow-changes"):
        tiny_run("run", resume=True, **settings)


def test_a_run_no_longer_needs_the_weights_that_it_started_from():
    tiny_run("start", 1)
    stopped_run("run", 1, 2, start_from="start")
    shutil.rmtree("start")
    assert tiny_run("run", resume=True, start_from="start").summary["finished"]


@pytest.mark.parametrize("method", [{"method": "search"}, TINY | {"steps": UPDATE}])
def test_an_exploit_notices_a_retrained_target(method):
    tiny_run("target", 1, rules="micro")
    options = {"out": "d", "resume": True, "matches": 2, "progress": False} | method
    exploit("target", **options)
    retrain("target")
    with refused("has changed (its weights)"):
        exploit("target", **options)
    found = exploit("target", allow_changes=True, **options)
    assert "its weights" in json.loads(Path("d/exploit.json").read_text())["changes"][0]
    assert "Combined across a change" in repr(found)


def test_a_nash_mixture_notices_a_retrained_member():
    for name in "ab":
        tiny_run(name, 1, rules="micro", seed=ord(name))
    results = evaluate("a", "b", matches=20, out="table")
    assert nash_mixture("table").labels == nash_mixture(results).labels
    retrain(nash_mixture("table").labels[0])
    for source in "table", results:
        with refused("has changed (its weights)"):
            nash_mixture(source)
    with pytest.warns(CasinoWarning, match="weights are from before"):
        nash_mixture("table", allow_changes=True)


def test_an_experiment_does_not_average_seeds_from_before_and_after_a_change(capsys):
    write_plan([0, 1], **MINE)
    experiment("plan.toml", out="d", progress=False)
    findings = Path("d/findings.json").read_bytes()
    write_sign("ONE")
    for seeds in [0, 1], [0, 1, 2]:
        write_plan(seeds, **MINE)
        assert main(["experiment", "plan.toml", "--out", "d"]) == 2
        assert "signs.py" in (error := capsys.readouterr().err)
        assert "--allow-changes" in error
    assert Path("d/findings.json").read_bytes() == findings
    assert not Path("d/base/seed-2").exists()
    assert main(["experiment", "plan.toml", "--out", "d", "--allow-changes"]) == 0
    later = experiment("plan.toml", out="d", progress=False)
    assert [signs_of(run) for run in later.runs["base"]] == [[-1], [-1], [1]]
    assert "signs.py" in json.loads(later.to_json())["changes"][0]
    assert "Combined across a change" in Path("d/tables.tex").read_text()


def test_an_experiment_adds_no_seed_that_starts_from_other_weights():
    tiny_run("start", 1, rules="micro")
    write_plan([0], start_from="start")
    experiment("plan.toml", out="d", progress=False)
    retrain("start")
    experiment("plan.toml", out="d", progress=False)
    write_plan([0, 1], start_from="start")
    with refused("'start' has changed"):
        experiment("plan.toml", out="d", progress=False)


def test_code_that_is_edited_while_an_experiment_runs_fails_the_later_runs():
    write_sign("open('parts/base.py', 'w').write('ONE = 2')")
    write_plan([0, 1], **MINE)
    (cause,) = experiment("plan.toml", out="d", progress=False).failures.values()
    assert "changed while the experiment ran" in cause


def test_a_run_of_an_earlier_release_adopts_the_present_code_and_says_so():
    stopped_run("run", 1, 2, **MINE)
    Path("run/fingerprints.json").unlink()
    with pytest.warns(CasinoWarning, match="no fingerprint .*'mine.py:Mine'"):
        tiny_run("run", resume=True, **MINE)
    write_sign("ONE")
    with refused("has changed"):
        tiny_run("run", resume=True, **MINE)


SCRIPT = """
import argparse

from casino_agents import train
from casino_agents.algorithms import PPO

args = argparse.Namespace(sign={sign}, progress={progress})


def sign():
    return args.sign


class Mine(PPO):
    def update(self):
        self.trainer.record(sign=sign())
        super().update()


train(algorithm=Mine, out="run", resume=True, progress=args.progress, **{settings})
"""


@pytest.mark.slow
def test_a_class_in_a_script_is_known_by_what_it_uses_and_not_by_the_rest():
    def run(sign, progress):
        settings = TINY | {"steps": UPDATE}
        Path("script.py").write_text(SCRIPT.format(sign=sign, progress=progress, settings=settings))
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert run(1, False).returncode == run(1, True).returncode == 0
    assert Run("run").changes == ()
    assert "has changed (the values that its code uses)" in run(-1, True).stderr
