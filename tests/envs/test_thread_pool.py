"""A compiled loop that several threads share."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from casino_env import BatchEnv
from casino_env._jit import entry, kernel
from casino_env._jit import threads as threads_module
from casino_env._jit.threads import make_task, parallel_for, thread_pool


@kernel
def visit(first, end, visits, numbers):
    largest = 0
    for index in range(first, end):
        if numbers[index] < 0:
            raise IndexError
        visits[index] += 1
        largest = max(largest, numbers[index])
    return largest


@entry
def visit_all(pool, visits, numbers):
    return parallel_for(pool, len(visits), make_task(visit, (visits, numbers)))


def assert_visits_each_once(length, threads, times=200):
    visits, generator = np.zeros(length, np.int64), np.random.default_rng(0)
    for time in range(times):
        numbers = generator.integers(10**9, size=length)
        assert visit_all(thread_pool(threads), visits, numbers) == numbers.max(initial=0)
        assert (visits == time + 1).all()


def workers(threads):
    return list(
        threads_module._cached_pool(os.getpid(), threading.get_ident(), threads)._workers.values()
    )


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("length", [0, 1, 37, 50_000])
def test_each_index_is_visited_once_and_the_largest_result_comes_back(length, threads):
    assert_visits_each_once(length, threads)


def test_callers_in_several_threads_keep_apart():
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(assert_visits_each_once, [20_000, 30_000, 5], [2] * 3))


def test_idle_workers_go_to_sleep_and_nobody_waits_for_them():
    pool, ones = thread_pool(3), np.ones(100, np.int64)
    assert not wait(workers(3), timeout=60).not_done
    assert visit_all(pool, visits := np.zeros(100, np.int64), ones) == 1
    assert (visits == 1).all()


def test_sleeping_workers_are_woken():
    thread_pool(3)
    wait(earlier := workers(3), timeout=60)
    thread_pool(3)
    assert len({*earlier, *workers(3)}) == 4


@pytest.mark.parametrize("place", [0, -1])
def test_a_loop_that_raises_is_reported_and_spoils_nothing(place):
    numbers = np.ones(50_000, np.int64)
    numbers[place] = -1
    with pytest.raises(RuntimeError, match="a compiled loop failed"):
        visit_all(thread_pool(2), np.zeros_like(numbers), numbers)
    assert_visits_each_once(1000, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_steps_on_with_workers_of_its_own():
    def play_on():
        step = batch.step(actions)
        assert np.array_equal(step.observation, expected.observation)
        assert not wait(workers(2), timeout=60).not_done

    batch, twin = BatchEnv(256, seed=0, threads=2), BatchEnv(256, seed=0)
    expected = twin.step(actions := twin.reset().action_mask.argmax(1))
    batch.reset()
    (child := multiprocessing.get_context("fork").Process(target=play_on)).start()
    child.join()
    assert child.exitcode == 0
