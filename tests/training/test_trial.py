"""What a run finds out before it begins: faults of a user's network, and the need for memory."""

import warnings

import pytest

from casino_agents import train
from casino_agents.training.guards import check_training_memory
from casino_env import BatchEnv
from casino_env import errors as memory
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import config_with, tiny_run

OWN = "tests.support.own_networks"


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ("Remembering", "gave two answers for one position. Its forward must keep no state"),
        ("Unsavable", "Unsavable' can't be saved as plain arrays"),
        ("Locked", "Locked' can't be copied"),
        ("Closed", "still uses the original's weights"),
        ("HalfLazy", "doesn't use its lazy spare.weight"),
        (
            "Undemanding",
            "a history is given only to a third argument that is positional and has no",
        ),
    ],
)
def test_a_faulty_network_is_refused_before_it_trains(network, cause, tmp_path):
    with refused(cause):
        tiny_run(tmp_path / "run", network=f"{OWN}:{network}")
    assert not list(tmp_path.iterdir())


def test_a_network_that_only_draws_random_numbers_is_not(tmp_path):
    with warnings.catch_warnings(action="error", category=CasinoWarning):
        assert tiny_run(tmp_path, network=f"{OWN}:Noisy").summary["finished"]


def test_a_layer_may_have_any_name(tmp_path):
    tiny_run(tmp_path, network=f"{OWN}:Accented")
    assert "module.tête.weight" in train(out=tmp_path, resume=True).agent().network.state_dict()


def test_running_out_of_memory_is_one_line(tmp_path):
    with refused("the run is out of memory; lower games"):
        tiny_run(tmp_path, network=f"{OWN}:Insatiable")


def test_a_large_need_is_announced(monkeypatch):
    monkeypatch.setattr(memory, "_machines_memory", lambda: 16e9)
    with pytest.warns(CasinoWarning, match="this run needs about 9 GB"):
        check_training_memory(config_with(games=100_000, rollout=12), workers_here=1)
    with pytest.warns(CasinoWarning, match="1,000,000 games needs about 8 GB"):
        BatchEnv(1_000_000, seed=0)


@pytest.mark.parametrize(
    "settings",
    [{"games": 100_000, "rollout": 40}, {"width": 4096, "opponent": "pool", "pool_size": 1000}],
)
def test_a_need_that_the_machine_cannot_meet_is_refused(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(memory, "_machines_memory", lambda: 4e9)
    with refused("and this machine has 4 GB; lower games"):
        tiny_run(tmp_path, **settings)
