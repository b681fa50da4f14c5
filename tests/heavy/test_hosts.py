"""The commands of docs/clusters.md, between two hosts of which one is cut off part-way."""

import json
import shutil
import sys
from contextlib import ExitStack, contextmanager

import pytest

from casino_agents import Run, evaluate
from tests.support.commands import output_of, wait_until
from tests.support.hosts import commands_in_the_manual, two_hosts
from tests.support.training import (
    EXAMPLES,
    SAMPLES,
    TINY,
    TINY_FLAGS,
    UPDATE,
    same_weights,
    tiny_run,
)

UPDATES = 200


@pytest.fixture
def hosts():
    with two_hosts() as hosts:
        yield hosts


@contextmanager
def on_both(hosts, script):
    with ExitStack() as stack:
        yield [stack.enter_context(host.start(f"exec {script}")) for host in hosts]


def test_the_hosts_notice_an_attempt_to_get_out(hosts):
    with hosts[0].start("echo > /dev/tcp/10.99.0.9/9") as process:
        output_of(process, status=1)
    assert [host.attempts_to_get_out() > 0 for host in hosts] == [True, False]


def test_all_workers_end_when_the_first_starts_no_run(hosts):
    with on_both(hosts, f"{commands_in_the_manual('torchrun')} --help") as launchers:
        assert ["--workers" in output_of(launcher) for launcher in launchers] == [True, False]
    with on_both(hosts, f"{commands_in_the_manual('torchrun')} --workers 1") as launchers:
        output_of(launchers[0], status=1)
    assert "torchrun started 2 workers" in hosts[0].log.read_text()


def test_a_run_under_torchrun_is_cut_off_then_stopped_and_ends_as_a_local_one(hosts, tmp_path):
    first, second = hosts
    shutil.copy(EXAMPLES / "own_loss.py", first.home)
    flags = f"--algorithm own_loss.py:KLPenalty --steps {UPDATES * UPDATE} --worker-timeout 5"
    command = " ".join([commands_in_the_manual("torchrun"), *TINY_FLAGS, flags])
    folder = first.home / "runs" / "big"

    def updates():
        return Run(folder).summary["updates"] if (folder / "run.json").exists() else 0

    with on_both(hosts, f"{command} --checkpoint-seconds 0") as launchers:
        wait_until(updates, launchers[0])
        assert [host.attempts_to_get_out() for host in hosts] == [0, 0]
        second.set_cable("down")
        for host, launcher in zip(hosts, launchers, strict=True):
            output_of(launcher, status=1)
            assert "error: a worker has not answered for 5 s" in host.log.read_text()
            assert not host.processes()
    second.set_cable("up")
    saved = updates()

    with on_both(hosts, f"{command} --checkpoint-seconds 1000") as launchers:
        metrics = folder / "metrics.csv"
        wait_until(lambda: len(metrics.read_text().splitlines()) > saved + 5, launchers[0])
        launchers[1].terminate()
        for launcher in launchers:
            output_of(launcher, status=1)
    assert saved < updates() < UPDATES / 2

    with on_both(hosts, command) as launchers:
        assert [output_of(launcher) != "" for launcher in launchers] == [True, False]
    assert not (second.home / "runs").exists()
    local = tiny_run(tmp_path, UPDATES, algorithm=f"{EXAMPLES}/own_loss.py:KLPenalty", workers=2)
    assert same_weights(folder, local.folder)


def test_a_script_under_torchrun_has_the_workers_for_each_of_its_runs(hosts):
    launch = commands_in_the_manual("torchrun").partition("-m casino_agents")[0]
    for host in hosts:
        (host.home / "study.py").write_text(
            "from casino_agents import train\n"
            "for out in 'ab':\n"
            f"    print(train(out=out, workers=2, steps=1, **{TINY}).summary['steps'])"
        )
    with on_both(hosts, f"{launch} study.py") as launchers:
        printed = [output_of(launcher).split() for launcher in launchers]
    assert printed == [[str(2 * UPDATE)] * 2, []]


def test_a_tournament_on_ray_outlives_a_host_and_equals_the_local_one(hosts, monkeypatch):
    first, second = hosts
    shutil.copy(SAMPLES.parent / "support" / "travellers.py", first.home / "mine.py")
    (first.home / "neighbour.py").write_text("PREFERENCE = -1\n")
    (first.home / "notes.txt").write_text("0.7")
    (second.home / "stall").touch()
    agents, everywhere = ["mine.py:Bot:notes=notes.txt", "random"], commands_in_the_manual("export")

    def run(host, script):
        with host.start(f"{everywhere}\n{script}") as process:
            assert process.wait(600) == 0

    run(first, commands_in_the_manual("ray get-auth-token") + " --num-cpus 1")
    shutil.copytree(first.home / ".ray", second.home / ".ray")
    run(second, commands_in_the_manual("ray start --address") + " --num-cpus 1")
    tournament = f"{sys.executable} -m casino_agents eval {' '.join(agents)} --matches 400 --json"
    with first.start(f"{everywhere}\nexec {tournament} --ray auto") as process:
        wait_until((second.home / "stalled").exists, process)
        assert [host.attempts_to_get_out() for host in hosts] == [0, 0]
        second.set_cable("down")
        found = json.loads(output_of(process))
    monkeypatch.chdir(first.home)
    assert found["pairs"] == json.loads(evaluate(agents, matches=400).to_json())["pairs"]
