"""Users' networks: their options, inputs and further outputs, and loading any run's."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file
from torch.nn.functional import binary_cross_entropy_with_logits

from casino_agents import Run, evaluate, load_network, make_agent, train
from casino_agents.algorithms import PPO
from casino_env import FULL_STATE, BatchEnv
from tests.support.checks import refused
from tests.support.own_networks import Deep, OnFeatures, Recalling
from tests.support.training import same_weights, stopped_run, tiny_run, tiny_trainer

OWN = "tests.support.own_networks"
DEEP = f"{OWN}:Deep"


def test_options_are_kept_as_data_in_the_weights_file(tmp_path):
    run = tiny_run(tmp_path / "a", network=f"{DEEP}:layers=3,sizes=(1, 2),activation=Tanh")
    with safe_open(run.folder / "weights.safetensors", "np") as file:
        stored = json.loads(file.metadata()["network"])
    assert stored["options"] == {"layers": 3, "sizes": [1, 2], "activation": "Tanh"}
    assert run.agent_name == f"{run.folder}:network={DEEP}"
    assert run.agent().network.module.made_with == (3, [1, 2], "Tanh")
    changed = make_agent(f"{run.agent_name}:activation=GELU")
    assert changed.network.module.made_with == (3, [1, 2], "GELU")
    given = partial(Deep, layers=3, sizes=(1, 2), activation="Tanh")
    assert same_weights(run, tiny_run(tmp_path / "b", network=given))


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (f"{DEEP}:layer=3", "mean 'layers'"),
        (f"{DEEP}:sizes={{1}}", "plain data"),
        (f"{DEEP}:activation=Nothing", "own_networks.py, line"),
        (f"{OWN}:Misshapen", "Misshapen failed: RuntimeError"),
        (f"{OWN}:WithoutValue", "not (16, 574)"),
        (Deep(), "as a class"),
        ("plain:width=3", "takes no options"),
        (f"{OWN}:Curious", "'hands'; choose from observations"),
    ],
)
def test_a_wrong_network_is_refused(network, cause, tmp_path):
    with refused(cause):
        tiny_run(tmp_path, network=network)


@pytest.mark.parametrize("name", ["Lazy", "Normalised", "Inspectable"])
def test_an_unusual_network_is_copied_saved_and_resumed(name, tmp_path):
    settings = {"network": f"{OWN}:{name}", "algorithm": "nfsp", "averaging": 0.5}
    settings |= {"opponent": "pool", "pool_size": 2, "pool_every": 1, "batch_size": 16}
    whole = tiny_run(tmp_path / "whole", 3, final_matches=2, **settings)
    stopped_run(tmp_path / "parts", 2, 3, **settings)
    assert same_weights(whole, train(out=tmp_path / "parts", resume=True, progress=False))
    assert whole.results.pairs[0].forfeits == 0


@pytest.mark.parametrize(("name", "weight"), [("Lazy", "body.weight"), ("FromNumPy", "value.bias")])
def test_the_seed_decides_the_first_weights_however_they_are_made(name, weight):
    first, again, other = (
        tiny_trainer(network=f"{OWN}:{name}", seed=seed).network.module.get_parameter(weight)
        for seed in (1, 1, 2)
    )
    assert first.equal(again)
    assert not first.equal(other)


def test_a_tied_weight_is_averaged_once():
    trainer = tiny_trainer(network=f"{OWN}:Tied", averaging=0.9)
    weight = trainer.network.module.body[2].weight
    before = weight.clone()
    trainer.run_update(0)
    averaged = trainer.result().module.body[2].weight
    assert torch.allclose(averaged, 0.1 * before + 0.9 * weight, rtol=0, atol=1e-6)
    assert not torch.allclose(averaged, weight, rtol=0, atol=1e-4)


def test_a_compiled_network_trains_as_its_class_does_and_shares_its_weights_files(tmp_path):
    pool = {"opponent": "pool", "pool_size": 1, "pool_every": 3}
    run = tiny_run(tmp_path / "compiled", network=f"{OWN}:compiled", **pool)
    plain = tiny_run(tmp_path / "plain", network=Recalling, **pool)
    ours, theirs = (load_file(one.folder / "weights.safetensors") for one in (run, plain))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5)
    loaded = load_network(run.folder, network=Recalling).module
    assert np.array_equal(loaded.value.bias.detach(), ours["module.value.bias"])
    assert same_weights(
        plain, tiny_run(tmp_path / "b", 0, network=f"{OWN}:compiled", start_from=plain)
    )


def test_a_parameter_need_not_be_contiguous(tmp_path):
    assert tiny_run(tmp_path, network=f"{OWN}:Transposed").summary["finished"]


class GuessingHands(PPO):
    def observe(self):
        hands = self.trainer.env.batch.state().view(FULL_STATE)["other_hands"][:, 0, 0]
        return super().observe() | {"hand": self.trainer.tensor(hands)}

    def loss(self, output, batch):
        error = binary_cross_entropy_with_logits(output.extras["hand"], batch.extras["hand"])
        self.trainer.record(hand_loss=error)
        return super().loss(output, batch) + error


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_on_the_built_in_features_learns_an_auxiliary_loss(tmp_path, precision):
    run = tiny_run(tmp_path, 6, algorithm=GuessingHands, network=OnFeatures, precision=precision)
    assert run.metrics[-1]["hand_loss"] < 0.5 * run.metrics[0]["hand_loss"]
    assert evaluate(run.agent_name, "random", matches=2, episode="round").pairs[0].forfeits == 0
    network, step = load_network(run), BatchEnv(3, seed=0).reset()
    assert network(network.inputs(*step[:2])).extras["hand"].shape == (3, 52)


@pytest.mark.parametrize("settings", [{}, {"algorithm": "dmc", "network": f"{DEEP}:layers=2"}])
def test_any_runs_network_loads_as_a_module_that_can_be_tuned(tmp_path, settings):
    tiny_run(tmp_path, **settings)
    network, step = load_network(Run(tmp_path)), BatchEnv(3, seed=0).reset()
    output = network(network.inputs(*map(torch.from_numpy, step[:2])))
    logits, values = Run(tmp_path).agent().outputs(*step[:2])
    assert np.array_equal(output.logits.detach(), logits[step.action_mask != 0])
    assert np.array_equal(output.values.detach(), values)
    (output.logits.sum() + output.values.sum()).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_by_its_path_a_users_class_must_be_named(tmp_path):
    tiny_run(tmp_path, 0, network=f"{DEEP}:layers=2")
    with refused("trust that code"):
        load_network(tmp_path)
    for named in (DEEP, Deep):
        assert load_network(tmp_path, network=named).module.made_with[0] == 2
    with refused("'greedy' is no run"):
        load_network("greedy")


def test_tuning_the_shipped_network_changes_no_agent():
    step = BatchEnv(3, seed=0).reset()
    load_network("pretrained").value.bias.data += 100
    assert abs(make_agent("pretrained").outputs(*step[:2])[1]).max() < 10
