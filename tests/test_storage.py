"""A folder has one writer at a time."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from casino_agents import evaluate, experiment
from casino_agents.arena.benchmark import benchmark
from casino_env import CasinoError
from casino_env.errors import CasinoWarning
from tests.releases import FOLDER
from tests.support.arena_agents import Trailer
from tests.support.training import tiny_run

WRITERS = {
    "evaluate": lambda agent="random": evaluate(
        agent, "greedy", matches=2, episode="round", out="out"
    ),
    "benchmark": lambda agent="random": benchmark(agent, matches=2, out="out"),
    "experiment": lambda: experiment("plan.toml", out="out", progress=False),
    "train": lambda: tiny_run("out"),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.toml").write_text((FOLDER / "593cb3d/stored/experiment.toml").read_text())


def error_of(writer):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(WRITERS[writer]).exception()


def assert_refused(error):
    assert isinstance(error, CasinoError)
    assert "writing in 'out'" in str(error)


@pytest.mark.parametrize("writer", ["evaluate", "benchmark"])
def test_a_second_tournament_is_refused_while_the_first_plays(writer):
    errors = []

    class Intruding(Trailer):
        def reset(self, seed):
            errors.append(errors[0] if errors else error_of(writer))

        def choose(self, view):
            return view.legal_moves()[-1]

    WRITERS[writer](Intruding())
    assert_refused(errors[0])


@pytest.mark.slow
def test_a_second_experiment_is_refused_until_the_first_has_written_its_findings(monkeypatch):
    errors = []
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: errors.append(error_of("experiment")))
    WRITERS["experiment"]()
    assert_refused(errors[-1])


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize("writer", ["train", "evaluate"])
def test_a_file_system_without_locks_is_used_with_a_warning(writer, number, monkeypatch):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with pytest.warns(CasinoWarning, match="has no locks"):
        WRITERS[writer]()
    assert Path("out", "run.json" if writer == "train" else "results.json").exists()
