import operator
import os

import pytest

from casino_agents.parallel.executors import open_executor
from casino_env.errors import CasinoError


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
