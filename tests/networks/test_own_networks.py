"""Users' networks: their options, inputs and further outputs, and loading any run's."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch.nn.functional import binary_cross_entropy_with_logits

from casino_agents import Run, evaluate, load_network, make_agent
from casino_agents.algorithms import PPO
from casino_env import FULL_STATE, BatchEnv
from tests.support.checks import refused
from tests.support.own_networks import Deep, OnFeatures
from tests.support.training import same_weights, tiny_run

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
    with refused(f'needs the settings network = "{DEEP}:layers=3,'):
        tiny_run(tmp_path / "c", network=DEEP, start_from=run)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (f"{DEEP}:layer=3", "(did you mean 'layers'?)"),
        (f"{DEEP}:sizes={{1}}", "options must be plain data"),
        (f"{DEEP}:activation=Nothing", "own_networks.py, line"),
        (f"{OWN}:Misshapen", "Misshapen failed: RuntimeError: mat1 and mat2 shapes"),
        (f"{OWN}:WithoutValue", "; not (16, 574)"),
        (Deep(), "give the network as a class"),
        ("plain:width=3", "its shape comes from the settings"),
        (f"{OWN}:Curious", "'hands'; choose from observations, masks, history, positions"),
    ],
)
def test_a_wrong_network_is_refused(network, cause, tmp_path):
    with refused(cause):
        tiny_run(tmp_path, network=network)


def test_a_network_may_have_lazy_layers(tmp_path):
    assert tiny_run(tmp_path, network=f"{OWN}:Lazy", final_matches=2).results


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
    with refused("if you trust that code"):
        load_network(tmp_path)
    for named in (DEEP, Deep):
        assert load_network(tmp_path, network=named).module.made_with[0] == 2
    with refused("'greedy' is no run"):
        load_network("greedy")


def test_tuning_the_shipped_network_changes_no_agent():
    step = BatchEnv(3, seed=0).reset()
    load_network("pretrained").value.bias.data += 100
    assert abs(make_agent("pretrained").outputs(*step[:2])[1]).max() < 10
