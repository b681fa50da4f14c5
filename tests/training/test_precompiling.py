"""The process that compiles beside a first run."""

import numba
import psutil
from numba.core import event

from casino_agents.training import precompiling
from tests.support.training import DEFAULT_NETWORK, tiny_run


def helpers():
    children = psutil.Process().children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if precompiling.__name__ in child.cmdline()]


def test_one_starts_when_something_is_compiled_and_ends_with_the_block():
    with precompiling.compiling_ahead():
        assert not helpers()
        for _ in range(2):
            numba.njit(lambda: 1)()
        (helper,) = helpers()
    assert not helper.is_running()


def test_it_needs_no_machine_code_but_that_of_a_run(tmp_path):
    tiny_run(tmp_path, network=DEFAULT_NETWORK, final_matches=2)
    with event.install_recorder("numba:compiler_lock") as compiled_or_loaded:
        precompiling.compile_kernels()
    assert not compiled_or_loaded.buffer
