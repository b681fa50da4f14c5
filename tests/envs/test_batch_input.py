"""Wrong input to a batch names its cause and changes no game."""

import numpy as np
import pytest

from casino_env import BatchEnv, IllegalMoveError, Move
from tests.support.checks import refused


def started(games=4, **settings):
    """A batch, its first step, and a legal action for each game."""
    batch = BatchEnv(games, seed=0, **settings)
    step = batch.reset()
    return batch, step, step.action_mask.argmax(axis=1)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "wrong",
    [573, -1, 574, 2**62, 2**70, 1.5, None, True, "7", Move.parse("KS builds 2 on AC")],
    ids=str,
)
def test_one_illegal_action_among_a_thousand(wrong, threads):
    batch, step, actions = started(1000, threads=threads)
    before, shown, given = batch.state(), step.observation.copy(), actions.tolist()
    given[777] = wrong
    with refused("game 777: ", IllegalMoveError):
        batch.step(given, out=step)
    assert np.array_equal(batch.state(), before)
    assert np.array_equal(step.observation, shown)
    batch.step(actions)


@pytest.mark.parametrize(
    "wrong",
    [573, -1, 574, Move.parse("KS takes AC"), Move.parse("KS builds 2 on AC")],
    ids=str,
)
def test_a_forfeit_ends_only_its_own_game(wrong):
    batch, step, actions = started(illegal="forfeit")
    after = batch.step([*actions[:3], wrong])
    assert after.terminated.tolist() == [False, False, False, True]
    assert after.rewards[3, step.seat[3]] == -2
    assert [len(batch.game(index).history) for index in range(4)] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        np.int32,
        np.uint8,
        np.uint64,
        lambda a: list(map(np.array, a)),
        lambda a: a.repeat(2)[::2],
        lambda a: a.astype(">i8"),
    ],
)
def test_actions_may_be_any_kind_of_integers(convert):
    (batch, _, actions), (twin, _, _) = started(), started()
    assert np.array_equal(batch.step(convert(actions)).observation, twin.step(actions).observation)


def test_a_game_that_waits_needs_no_action():
    batch, _, actions = started()
    batch.step([None, *actions[1:]], active=[False, True, True, True])
    assert [len(batch.game(index).history) for index in range(4)] == [0, 1, 1, 1]


def read_only(array):
    array.flags.writeable = False
    return array


# Each takes the batch, its last step and legal actions.
WRONG_CALLS = {
    "actions must have shape (4,)": lambda b, s, a: b.step(a[:3]),
    "not shape (4, 1)": lambda b, s, a: b.step(a[:, None]),
    "not shape ()": lambda b, s, a: b.step(None),
    "not shape (4, 574)": lambda b, s, a: b.step(s.action_mask),
    "game 0: actions must be whole numbers": lambda b, s, a: b.step(a.astype(float)),
    "whole numbers, not True": lambda b, s, a: b.step(a >= 0),
    "game 1: actions must be whole numbers": lambda b, s, a: b.step([1, [2, 3], 4, 5]),
    "active must be booleans": lambda b, s, a: b.step(a, active=[0, 1, 2, 3]),
    "active must have shape (4,)": lambda b, s, a: b.step(a, active=[True]),
    "with table -3 is no move": lambda b, s, a: b.step(a, tables=[-3] * 4),
    "action 600 with table 1 is no move": lambda b, s, a: b.step([600] * 4, tables=[1] * 4),
    "a trail uses no table card": lambda b, s, a: b.step(a, tables=[1] * 4),
    "out must be a Step": lambda b, s, a: b.step(a, out=s.observation),
    "out.observation must be a float32 array": lambda b, s, a: b.step(a, out=started(5)[1]),
    "out.seat must be writable": lambda b, s, a: b.step(a, out=s._replace(seat=read_only(s.seat))),
    "out must be writable and C-contiguous": lambda b, s, a: b.state(out=b.state().copy("F")),
    "not float64": lambda b, s, a: b.observe(out=s.observation.astype(float)),
    "seat must be from 0 to 1, not 2": lambda b, s, a: b.observe(2),
    "games must be from 0 to 3, not -1": lambda b, s, a: b.observe(games=[-1]),
    "games must be from 0 to 3, not 4": lambda b, s, a: b.action_mask(games=[4]),
    "index must be a whole number from 0 to 3": lambda b, s, a: b.game(4),
    "seeds must have shape (4,)": lambda b, s, a: b.reset(seeds=[1, 2]),
    "seeds must be from 0": lambda b, s, a: b.reset(seeds=[1, 2, 3, -4]),
    "too large for seeds": lambda b, s, a: b.reset(seeds=[1, 2, 3, 2**63]),
    "either seed or seeds": lambda b, s, a: b.reset(1, seeds=[1, 2, 3, 4]),
    "seed must be a whole number": lambda b, s, a: b.reset([1, 2, 3, 4]),
}


@pytest.mark.parametrize("words", WRONG_CALLS)
def test_a_wrong_call_changes_no_game(words):
    batch, step, actions = started()
    before = batch.state()
    with refused(words):
        WRONG_CALLS[words](batch, step, actions)
    assert np.array_equal(batch.state(), before)


WRONG_BATCHES = {
    "from 1 to 1,000,000, not 0": lambda: BatchEnv(0),
    f"not {10**12}": lambda: BatchEnv(10**12),
    "threads must be a whole number from 1": lambda: BatchEnv(4, threads=0),
    "restart must be true or false": lambda: BatchEnv(4, restart=None),
    "choose from classic": lambda: BatchEnv(4, rules="poker"),
    "choose from win, margin, dense": lambda: BatchEnv(4, reward="points"),
    "games must be from 0 to 3, not 4": lambda: started()[0].reset_games([4]),
    "seeds must have shape (1,)": lambda: started()[0].reset_games([0], seeds=[1, 2]),
    "call reset() before": lambda: BatchEnv(1).step([0]),
}


@pytest.mark.parametrize("words", WRONG_BATCHES)
def test_a_wrong_batch_is_refused(words):
    with refused(words):
        WRONG_BATCHES[words]()


def test_history_is_no_keyword_of_a_batch():
    with pytest.raises(TypeError, match="history"):
        BatchEnv(4, history=True)
