"""Kernels and entries among each other, and beside code that Numba's own compiler builds."""

import gc
import time

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.core.event import install_recorder

from casino_env._jit import (
    atomic_entry,
    entry,
    kernel,
    on_compile,
    scratch,
    seconds_since_compiling,
)
from casino_env._jit.cache import DiskCache


@pytest.fixture(autouse=True)
def _no_disk_cache(monkeypatch):
    for method in "load_overload", "save_overload":
        monkeypatch.setattr(DiskCache, method, lambda *_: None)


@kernel
def square(number):
    return number * number


@kernel
def sum_of_squares(one, other=3):
    squares = scratch(2)
    squares[0], squares[1] = square(one), square(max(other, 0))
    return squares[0] + squares[1]


def test_a_kernel_takes_keywords_defaults_and_several_types():
    @entry
    def use(number):
        return sum_of_squares(number), sum_of_squares(other=number, one=1), square(number / 4)

    assert use(2) == (13, 5, 0.25)


@pytest.mark.parametrize("options", [{}, {"fastmath": True}, {"debug": True}], ids=str)
def test_a_users_function_can_call_kernels_and_entries(options):
    @entry
    def doubled(number):
        return 2 * sum_of_squares(number)

    @numba.njit(**options)
    def own(numbers):
        return np.array([square(n) + sum_of_squares(n) + doubled(n) for n in numbers])

    assert own(np.arange(3)).tolist() == [27, 31, 43]


def test_entries_and_kernels_can_call_entries_and_a_users_functions():
    @numba.njit
    def own(number):
        return square(number) + 1

    @entry
    def inner(number):
        return own(number) + square(number)

    @kernel
    def middle(number):
        return inner(number) + own(number)

    @entry
    def outer(number):
        return middle(number) + inner(number) + square(number)

    assert (outer(2), inner(2), own(2)) == (27, 9, 5)


def test_a_kernel_is_the_same_whoever_calls_it_first():
    @kernel
    def is_a_number(dividend, divisor):
        return dividend / divisor == dividend / divisor

    numba.njit(fastmath=True)(lambda: is_a_number(1.0, 1.0))()
    assert not entry(lambda zero: is_a_number(zero, zero))(0.0)


def test_a_users_function_gets_all_of_numbas_passes():
    def passes_run_on(function):
        with install_recorder("numba:run_pass") as recorder:
            numba.njit(function)(1)
        runs = (event.data for _, event in recorder.buffer if event.is_start)
        return [run["name"].split()[0] for run in runs if run["module"] == __name__]

    entry(lambda number: square(number))(1)
    passes = passes_run_on(lambda number: square(number))
    assert {"inline_closure_likes", "nopython_rewrites", "ir_legalization"} <= set(passes)


def test_a_record_is_copied_whole():
    @entry
    def copy(records, source, target):
        records[target] = records[source]

    records = np.arange(200, dtype=np.int64).view([("numbers", np.int64, 100)])
    copy(records, 1, 0)
    copy(records, 1, 1)
    assert records["numbers"].tolist() == [list(range(100, 200))] * 2
    (instructions,) = copy.inspect_llvm().values()
    assert instructions.count("store i8") < 100


def test_a_kernel_can_print(capsys):
    @kernel
    def shown(number):
        print("number", number)

    atomic_entry(lambda number: shown(number))(1)
    numba.njit(lambda number: shown(number))(2)
    assert capsys.readouterr().out == "number 1\nnumber 2\n"


def test_an_error_in_a_kernel_reaches_python():
    @kernel
    def checked(number):
        if number < 0:
            raise ValueError("negative")
        return number

    with pytest.raises(ValueError, match="negative"):
        entry(lambda number: checked(number) + 1)(-1)


@pytest.mark.parametrize("collecting", [True, False])
def test_a_mistake_is_named_and_leaves_garbage_collection_as_it_was(collecting):
    @kernel
    def mistaken(number):
        return number.no_such_field

    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(TypingError, match="no_such_field"):
            entry(lambda number: mistaken(number))(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_kernel_that_allocates_is_refused():
    @kernel
    def allocating(size):
        return len(np.zeros(size))

    with pytest.raises(Exception, match="NRT"):
        entry(lambda size: allocating(size))(1)


def test_compiling_can_be_watched():
    idle_times = []
    with on_compile(lambda: idle_times.append(seconds_since_compiling())):
        entry(lambda: 1)()
    entry(lambda: 2)()
    assert idle_times == [0]
    time.sleep(0.05)
    assert seconds_since_compiling() > 0.02
