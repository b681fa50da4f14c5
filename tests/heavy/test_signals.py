"""Stopping a command that has workers."""

import os
import signal
from pathlib import Path

import psutil
import pytest
import tomli_w

from casino_agents import Run
from tests.support.commands import CASINO, output_of, started, wait_until
from tests.support.training import TINY

SLEEPER = """
import os, pathlib, time

class Sleeper:
    def choose(self, view):
        pathlib.Path(f"asleep-{os.getpid()}").touch()
        time.sleep(3600)
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.kill, signal.SIGINT), (os.killpg, signal.SIGTERM)],
    ids=["SIGTERM to the parent", "SIGINT to the parent", "SIGTERM to all"],
)
def test_runs_under_way_save_and_no_other_begins(send, number):
    settings = TINY | {"steps": 10**9, "checkpoint_seconds": 10**6}
    Path("plan.toml").write_text(tomli_w.dumps({"seeds": [1, 2, 3], "settings": settings}))
    command = [*CASINO, "experiment", "plan.toml", "--out", "out", "--workers", "2"]
    logs = [Path(f"out/base/seed-{seed}/metrics.csv") for seed in (1, 2)]
    with started(*command, log=Path("log.txt")) as process:
        wait_until(lambda: all(log.exists() and log.read_text() for log in logs), process)
        send(process.pid, number)
        output_of(process, status=130)
    for log in logs:
        assert Run(log.parent).summary["updates"] == len(log.read_text().splitlines()) - 1
    assert not Path("out/base/seed-3").exists()
    assert "Traceback" not in Path("log.txt").read_text()


def test_a_tournament_does_not_wait_for_its_workers():
    Path("bot.py").write_text(SLEEPER)
    command = [*CASINO, "eval", "bot.py:Sleeper", "random", "--workers", "2"]
    with started(*command, log=Path("log.txt")) as process:
        wait_until(lambda: len(list(Path().glob("asleep-*"))) == 2, process)
        process.send_signal(signal.SIGTERM)
        output_of(process, status=130)
    workers = [int(file.name.removeprefix("asleep-")) for file in Path().glob("asleep-*")]
    assert not any(map(psutil.pid_exists, workers))
    assert "Traceback" not in Path("log.txt").read_text()
