from types import SimpleNamespace

import numpy as np
import pytest
import torch

from casino_agents.learning import ReplayBuffer, ReservoirBuffer
from tests.support.checks import refused


@pytest.fixture
def trainer():
    return SimpleNamespace(rng=np.random.default_rng(0), worker=0, workers=1)


def held(buffer):
    return sorted(buffer.state_dict()["columns"]["number"].tolist())


@pytest.mark.parametrize("at_once", [1, 4, 25])
def test_a_replay_buffer_keeps_the_latest_rows_whole(trainer, at_once):
    buffer = ReplayBuffer(trainer, 10)
    for numbers in torch.arange(25).split(at_once):
        buffer.add(number=numbers, pair=np.stack([numbers, -numbers], axis=1))
    assert held(buffer) == list(range(15, 25))
    sample = buffer.sample(500)
    assert (type(sample["number"]), type(sample["pair"])) == (torch.Tensor, np.ndarray)
    assert set(sample["number"].tolist()) == set(range(15, 25))
    assert np.array_equal(sample["pair"][:, 1], -sample["number"])


@pytest.mark.parametrize("at_once", [3, 20])
def test_every_row_is_equally_likely_to_stay_in_a_reservoir(trainer, at_once):
    stayed = np.zeros(20)
    for _ in range(1500):
        buffer = ReservoirBuffer(trainer, 5)
        for numbers in torch.arange(20).split(at_once):
            buffer.add(number=numbers)
        stayed[held(buffer)] += 1
    np.testing.assert_allclose(stayed / 1500, 0.25, atol=0.04)


def test_only_rows_that_were_added_are_sampled(trainer):
    buffer = ReplayBuffer(trainer, 1000)
    buffer.add(number=np.arange(0))
    with refused("empty"):
        buffer.sample(1)
    buffer.add(number=[7, 8])
    assert (len(buffer), set(buffer.sample(50)["number"])) == (2, {7, 8})


def test_columns_that_do_not_fit_are_refused_and_change_nothing(trainer):
    buffer = ReplayBuffer(trainer, 4)
    buffer.add(number=[1])
    with refused("equally many rows"):
        buffer.add(number=[1], other=[1, 2])
    with refused("not {'number': 'float64[]'}"):
        buffer.add(number=[0.5])
    assert held(buffer) == [1]
    with refused("needs about 80,000 GB"):
        ReplayBuffer(trainer, 10**10).add(number=np.zeros((1, 1000)))
