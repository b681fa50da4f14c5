import operator
import os
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from casino_agents.parallel import open_executor
from casino_env.errors import CasinoError, warn


def test_one_worker_works_here_and_only_when_asked():
    with open_executor(1) as executor:
        assert list(executor.map(lambda _: os.getpid(), [0])) == [os.getpid()]
        assert next(executor.map(int, ["1", "x"])) == 1


def test_workers_have_one_thread_and_their_death_is_one_line():
    def work():
        with open_executor(2) as executor:
            assert list(executor.map(operator.call, [os.getpid])) != [os.getpid()]
            assert list(executor.map(os.getenv, ["OMP_NUM_THREADS"])) == ["1"]
            list(executor.map(os._exit, [1]))

    with pytest.raises(CasinoError, match="a worker process died"):
        work()


def test_each_worker_gives_a_warning_once_and_in_one_line(capfd):
    with open_executor(2) as executor:
        list(executor.map(warn, ["mind the gap"] * 6))
    lines = capfd.readouterr().err.splitlines()
    assert set(lines) == {"casino: warning: mind the gap"}
    assert len(lines) <= 2


class Meeting(NamedTuple):
    """A job that notes which jobs are under way, after a second and once so many are."""

    folder: Path
    cores: int
    awaited: int = 1

    def run(self, folder):
        folder.with_suffix(".running").touch()
        time.sleep(1)
        while len(running := sorted(folder.parent.glob("*.running"))) < self.awaited:
            time.sleep(0.05)
        folder.write_text("".join(one.stem for one in running))
        while not all(one.with_suffix("").exists() for one in running):
            time.sleep(0.05)
        folder.with_suffix(".running").unlink()


@pytest.mark.slow
def test_jobs_go_side_by_side_as_far_as_their_cores_allow(tmp_path):
    sizes = {"a": (2, 2), "b": (1, 2), "c": (3,), "d": (4,)}
    jobs = [Meeting(tmp_path / name, *size) for name, size in sizes.items()]
    with open_executor(3) as executor:
        assert [failure for _, failure in executor.run(jobs)] == [None] * 4
    assert [job.folder.read_text() for job in jobs] == ["ab", "ab", "c", "d"]
