"""Two threads that share one game, environment or batch take turns."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import gymnasium
import numpy as np
import pytest

from casino_env import BatchEnv, Game, IllegalMoveError, Rules, env

ENDLESS = Rules(target=10_000)


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def in_two_threads(step, times):
    """The number of steps that were taken. The other thread may have made an action illegal."""

    def work(_):
        taken = 0
        for _ in range(times):
            with suppress(IllegalMoveError):
                step()
                taken += 1
        return taken

    with ThreadPoolExecutor(2) as threads:
        return sum(threads.map(work, range(2)))


def assert_whole(game):
    assert Game.from_record(game.record()).position() == game.position()


def test_a_batch_ends_as_if_one_thread_had_stepped_it():
    shared, alone = BatchEnv(1024, seed=0), BatchEnv(1024, seed=0)
    shared.reset(), alone.reset()
    for _ in range(in_two_threads(lambda: shared.step(shared.action_mask().argmax(1)), 200)):
        alone.step(alone.action_mask().argmax(1))
    assert np.array_equal(shared.state(), alone.state())
    assert_whole(shared.game(0))


def test_a_game_stays_whole():
    game = Game(ENDLESS, seed=0)
    taken = in_two_threads(lambda: game.play(game.legal_moves()[-1]), 1500)
    assert len(game.history) == taken
    assert_whole(game)


def test_an_environment_stays_whole():
    (table := env(ENDLESS, picks=False)).reset(seed=0)

    def step():
        table.step(573 - table.observe(table.agent_selection)["action_mask"][::-1].argmax())

    assert in_two_threads(step, 1500) == len(table.game.history)
    assert_whole(table.game)


def test_a_gymnasium_environment_stays_whole():
    (table := gymnasium.make("casino_agents:Casino-v0", rules=ENDLESS)).reset(seed=0)
    assert in_two_threads(lambda: table.step(573 - table.action_masks()[::-1].argmax()), 300)
    assert_whole(table.game)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_batch_that_has_been_locked_can_be_copied(twin_of):
    (batch := BatchEnv(2, seed=0)).reset()
    assert np.array_equal(twin_of(batch).state(), batch.state())


def test_an_input_may_share_memory_with_an_output():
    batch, twin = BatchEnv(8, seed=0), BatchEnv(8, seed=0)
    step, actions = batch.reset(), twin.reset().action_mask.argmax(1)
    step.terminated[:] = True
    batch.step(actions, active=step.terminated, out=step)
    assert np.array_equal(step.observation, twin.step(actions).observation)
