"""Work on a real Ray cluster, whose workers can't find the user's files by any path."""

import json
import re
import shutil
import signal
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomli_w

from casino_agents import Run, experiment
from casino_agents.cli import main
from casino_agents.networks.weights import weights_digest
from tests.support.commands import CASINO, output_of, started, wait_until
from tests.support.loopback_ray import (
    LOOPBACK,
    kill_family,
    listening_hosts,
    loopback_cluster,
    loopback_environment,
)
from tests.support.training import EXAMPLES, SAMPLES, TINY, UPDATE, same_weights

BOT = "code/mine.py:Bot:notes=notes.txt"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The user's working folder, and ours."""
    (folder := tmp_path / "project").joinpath("code").mkdir(parents=True)
    shutil.copy(SAMPLES.parent / "support" / "travellers.py", folder / "code" / "mine.py")
    shutil.copy(EXAMPLES / "own_loss.py", folder / "code")
    shutil.copytree(SAMPLES / "run-v1", folder / "run")
    (folder / "code" / "neighbour.py").write_text("PREFERENCE = -1\n")
    (folder / "notes.txt").write_text("0.7")
    monkeypatch.chdir(folder)
    for name, value in loopback_environment(tmp_path / "home").items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def cluster():
    """Its head does no work, so that nothing begins until a test adds a node."""
    with loopback_cluster() as cluster:
        cluster.add_node(cpus=0)
        yield cluster
        assert cluster.listens_on() <= {LOOPBACK, "::1"}


@contextmanager
def away_from_its_files(project, *command):
    """Once the command has packed, its folder gets a name that no worker knows."""
    log = project.with_name("log.txt")
    with started(*command, log=log) as process:
        wait_until(lambda: "waiting for a node" in log.read_text(), process)
        assert listening_hosts(process) == {LOOPBACK}
        project.rename(project.with_name("hidden"))
        yield process
    assert not project.exists()


def stalled_node(cluster, process):
    node = cluster.add_node(cpus=1, holding="stall")
    wait_until(Path(node.cwd(), "stalled").exists, process)
    return node


def timeless(printed):
    return {key: value for key, value in json.loads(printed).items() if key != "seconds_per_move"}


def test_a_tournament_that_loses_a_node_equals_the_local_one(project, cluster, capfd):
    weights = str(project / "run" / "weights.safetensors")
    absolute = f"{project}/code/mine.py:Bot:notes={project}/notes.txt"
    words = ["eval", "run", weights, BOT, absolute, "--matches", "20", "--json", "--records"]
    assert main([*words, "--out", "here"]) == 0
    local = capfd.readouterr().out
    command = [*CASINO, *words, "--out", "there", "--ray", cluster.address]
    with away_from_its_files(project, *command) as process:
        doomed = stalled_node(cluster, process)
        cluster.add_node(cpus=1)
        kill_family(doomed)
        assert timeless(output_of(process)) == timeless(local)
    here, there = (
        {file.name: file.read_text() for file in Path(out, "records").iterdir()}
        for out in ("here", "there")
    )
    assert len(here) == 6 * 20
    assert there == here


def test_an_experiment_outlives_a_node_and_equals_the_local_one(project, cluster):
    settings = TINY | {"steps": 8 * UPDATE, "checkpoint_seconds": 0, "keep_every": 2 * UPDATE}
    variants = {
        "own": {"network": "code/mine.py:Net"},
        "heir": {"start_from": f"first@{2 * UPDATE}", "opponent": "run"},
        "theirs": {"algorithm": "code/own_loss.py:KLPenalty", "kl_weight": 0.5},
        "broken": {"opponent": "nobody"},
    }
    assert main(["train", "--out", "first", "--config", write("first.toml", settings)]) == 0
    plan = write(
        "plan.toml",
        {
            "seeds": [1],
            "matches": 4,
            "against": ["greedy", f"first@{4 * UPDATE}"],
            "settings": settings,
            "variants": variants,
        },
    )
    local = experiment(plan, out="here", progress=False)
    command = [*CASINO, "experiment", plan, "--out", "there", "--json", "--ray", cluster.address]
    with away_from_its_files(project, *command) as process:
        doomed = stalled_node(cluster, process)
        wait_until(Path("there/own/seed-1/run.json").exists, process)
        before = Run("there/own/seed-1").metrics
        kill_family(doomed)
        cluster.add_node(cpus=1)
        found = json.loads(output_of(process, status=2))
    assert 0 < len(before) < 8
    assert Run("there/own/seed-1").metrics[: len(before)] == before  # with the first node's times
    for name in ("own", "heir", "theirs"):
        assert same_weights(f"here/{name}/seed-1", f"there/{name}/seed-1")
        here, there = (
            {file.name: weights_digest(file) for file in Path(out, name).glob("*/snapshots/*")}
            for out in ("here", "there")
        )
        assert (len(there), there) == (4, here)
    assert found["cross_play"] == local.cross_play != []
    assert [row["margin"] for row in found["summary"]] == [row["margin"] for row in local.summary]
    assert list(found["failures"].values()) == list(local.failures.values()) != []


def write(name, contents):
    Path(name).write_text(tomli_w.dumps(contents))
    return name


SCRIPT = """
import os, sys
import pytest, ray
from casino_agents import PolicyAgent, evaluate
from casino_agents.arena.benchmark import benchmark
from casino_env import CasinoError
from helpers.bots import Fragile, Trailer

class Deadly:
    def choose(self, view):
        os._exit(1)

agents = [Trailer(), PolicyAgent(lambda observations, masks: masks.argmax(axis=1)), "random"]
assert evaluate(agents, matches=4, ray=sys.argv[1]).pairs == evaluate(agents, matches=4).pairs
assert not ray.is_initialized()

ray.init(sys.argv[1])
rated = benchmark("greedy", matches=2, ray="auto")
assert rated.ratings == benchmark("greedy", matches=2).ratings
assert ray.is_initialized()
with pytest.raises(CasinoError, match="big casino") as caught:
    evaluate(Fragile(), "random", matches=16, ray="auto")
assert caught.value.fault.agent == "Fragile"
with pytest.raises(CasinoError, match="died again and again"):
    evaluate(Deadly(), "random", matches=2, ray="auto")
print("all held")
"""


def test_python_sends_objects_rates_agents_and_reports_faults(project, cluster):
    Path("helpers").mkdir()
    shutil.copy(SAMPLES.parent / "support" / "arena_agents.py", "helpers/bots.py")
    with away_from_its_files(project, sys.executable, "-c", SCRIPT, cluster.address) as process:
        cluster.add_node(cpus=1)
        assert "all held\n" in output_of(process)  # Ray may print of the dead worker after it


def test_work_that_the_memory_monitor_always_kills_is_given_up(project, monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0.001")
    script = (
        "import sys, time\n"
        "from casino_agents.parallel import open_executor\n"
        "with open_executor(ray=sys.argv[1]) as cluster:\n"
        "    list(cluster.map(time.sleep, [3600, 3600]))"
    )
    with loopback_cluster() as cluster:
        cluster.add_node(cpus=2)
        with started(sys.executable, "-c", script, cluster.address, log=Path("log.txt")) as process:
            output_of(process, status=1)
    assert "died again and again (OutOfMemoryError)" in Path("log.txt").read_text()


def test_sigterm_ends_the_work_on_the_cluster_and_keeps_the_checkpoint(project, cluster):
    settings = TINY | {"steps": 10**9, "checkpoint_seconds": 0}
    plan = write("plan.toml", {"seeds": [1], "settings": settings})
    command = [*CASINO, "experiment", plan, "--out", "there", "--ray", cluster.address]
    with away_from_its_files(project, *command) as process:
        node = cluster.add_node(cpus=1)
        wait_until(Path("there/base/seed-1/run.json").exists, process)
        workers = [one for one in node.children() if re.match("ray::.*job", one.name())]
        process.send_signal(signal.SIGTERM)
        output_of(process, status=130)
    (worker,) = workers
    worker.wait(60)
    assert Run("there/base/seed-1").summary["steps"] > 0


def test_an_address_with_no_cluster_and_an_absolute_path_get_one_line(project, capfd):
    plan = write("plan.toml", {"settings": {"start_from": str(project / "run")}})
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        flag = f"--ray={LOOPBACK}:{deaf.getsockname()[1]}"
        with started(*CASINO, "eval", "random", "greedy", flag, log=Path("log.txt")) as process:
            output_of(process, status=2)
        assert main(["experiment", plan, flag]) == 2
    (line,) = Path("log.txt").read_text().splitlines()
    assert "can't join a Ray cluster" in line
    assert "paths must be relative: './run'" in capfd.readouterr().err
    assert not Path("runs").exists()


GPU_SCRIPT = """
import os, sys
from pathlib import Path
import psutil, pytest
from casino_agents.experiments.runs import TrainingJob
from casino_agents.parallel import open_executor
from casino_agents.training.train import resolve_run
from casino_env import CasinoError

class Reporting(TrainingJob):
    def run(self, folder):
        raise CasinoError(f"{os.getpid()} {self.settings.device}")

with open_executor(ray=sys.argv[1]) as cluster:
    settings = resolve_run([])[0].replace(device="cuda:1")
    ((_, report),) = cluster.run([Reporting("a", settings, Path("new"))])
    worker, device = report.split()
    assert device == "cuda"
    if psutil.pid_exists(int(worker)):
        psutil.Process(int(worker)).wait(120)  # with it goes the GPU's memory
    with pytest.raises(CasinoError, match=r"division by zero\\)$"):
        list(cluster.map(lambda _: 1 / 0, [0]))
    with pytest.raises(CasinoError, match="install the same release"):
        list(cluster.map(lambda _: __import__("not_installed"), [0]))
print("all held")
"""


def test_gpu_work_gets_the_reserved_gpu_and_frees_it_and_advice_fits_the_error(project, cluster):
    """The node only claims a GPU, which is all that Ray goes by."""
    cluster.add_node(cpus=1, gpus=1)
    with started(sys.executable, "-c", GPU_SCRIPT, cluster.address, log=Path("log.txt")) as process:
        assert "all held\n" in output_of(process)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("RuntimeError('Version mismatch: The cluster was started with')", "cluster's versions"),
        ("ray.exceptions.AuthenticationError('refused')", "copy the head's ~/.ray/auth_token"),
        ("ConnectionError('Could not find any running Ray instance')", "`ray start --head`"),
    ],
)
def test_advice_on_joining_fits_the_cause(project, error, advice):
    script = (
        f"import ray; from casino_agents.cli import main\ndef init(*_, **__): raise {error}\n"
        "ray.init = init; raise SystemExit(main(['eval', 'greedy', 'random', '--ray', 'auto']))"
    )
    with started(sys.executable, "-c", script, log=Path("log.txt")) as process:
        output_of(process, status=2)
    assert advice in Path("log.txt").read_text().rpartition("); ")[2]
