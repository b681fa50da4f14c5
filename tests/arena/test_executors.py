import os

import pytest

from casino_agents.arena.executors import open_executor
from casino_env.errors import CasinoError


def test_one_worker_works_here_and_only_when_asked():
    with open_executor(1) as executor:
        assert executor.submit(os.getpid).result() == os.getpid()
        assert isinstance(executor.submit(int, "x").exception(), ValueError)
        assert next(executor.map(int, ["1", "x"])) == 1


def test_workers_have_one_thread_and_their_death_is_one_line():
    def work():
        with open_executor(2) as executor:
            assert executor.submit(os.getpid).result() != os.getpid()
            assert executor.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"
            executor.submit(os._exit, 1).result()

    with pytest.raises(CasinoError, match="a worker process died"):
        work()
