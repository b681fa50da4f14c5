"""Training in bfloat16 keeps a policy's resolution, and its logits near zero."""

import pytest
import torch

from casino_agents.learning import ActionValues, CentralisedCritic, LegalCategorical
from tests.support.training import OWN, tiny_run, tiny_trainer

SMALL = "tests.support.own_networks:Small"


def add_to_biases(network, amount, *names):
    for name, parameter in network.named_parameters():
        if name.removeprefix("module.").startswith(names) and name.endswith("bias"):
            parameter.data += amount


@pytest.mark.parametrize("kind", ["scoring", "ranks", "plain"])
@torch.no_grad()
def test_logits_and_values_far_from_zero_are_not_rounded(kind):
    """Near 100 bfloat16 has steps of 0.5."""
    trainer = tiny_trainer(network=kind, precision="bfloat16")
    add_to_biases(trainer.network, 100.2, "logit", "value.")
    inputs = trainer.env.inputs()
    rounded, exact = trainer.network(inputs), trainer.network.frozen_copy()(inputs)
    assert exact.logits.min() > 99
    assert torch.allclose(rounded.logits, exact.logits, rtol=0, atol=0.002)
    assert torch.allclose(rounded.values, exact.values, rtol=0, atol=0.05)
    assert not rounded.values.equal(exact.values), "the hidden layers do use bfloat16"


@torch.no_grad()
def test_the_values_of_a_centralised_critic_are_not_rounded():
    trainer = tiny_trainer(precision="bfloat16")
    critic = CentralisedCritic(trainer.network)
    before = critic(state := critic.full_state(trainer.env))
    add_to_biases(critic, 100.2, "value.")
    assert torch.allclose(critic(state), before + 100.2, rtol=0, atol=1e-4)


@pytest.mark.parametrize("offset", [-25, 25])
@pytest.mark.parametrize(
    "settings",
    [
        *({"algorithm": algorithm} for algorithm in ("ppo", "mmd", "nfsp", "rpi", OWN[1])),
        {"network": SMALL},
    ],
    ids=lambda settings: str(settings)[-12:],
)
def test_an_offset_that_the_loss_ignores_has_a_gradient_towards_zero(settings, offset):
    trainer, gradients = tiny_trainer(precision="bfloat16", **settings), []
    add_to_biases(trainer.network, offset, "logit")

    def note_gradient(_network, _inputs, output):
        if output.logits.requires_grad:
            output.logits.register_hook(gradients.append)

    trainer.network.register_forward_hook(note_gradient)
    while not gradients:  # some algorithms wait for an episode to end
        trainer.run_update(0)
    every = torch.cat(gradients)
    assert every.sum() / every.abs().sum() == pytest.approx(offset / 1000, rel=0.1)


@pytest.mark.parametrize("algorithm", ["ppo", "nfsp"])
def test_logits_that_had_drifted_come_back(algorithm):
    trainer = tiny_trainer(precision="bfloat16", learning_rate=0.02, algorithm=algorithm)
    add_to_biases(trainer.network, -25, "logit")
    for _ in range(8):
        trainer.run_update(0)
    assert abs(trainer.result().predict(trainer.env.inputs())[0].mean()) < 10


def bias_gradient(loss_of, precision):
    trainer = tiny_trainer(precision=precision)
    add_to_biases(trainer.network, 25, "logit")
    inputs, actions = trainer.env.inputs(), trainer.env.batch.action_mask().argmax(axis=1)
    loss_of(trainer.network(inputs), inputs, actions).backward()
    return trainer.network.logit.bias.grad.item()


def test_the_gradient_of_action_values_is_left_alone():
    def loss(output, inputs, actions):
        return ActionValues(output, inputs).of(actions).mean()

    assert bias_gradient(loss, "bfloat16") == pytest.approx(1, abs=1e-6)


def test_every_gradient_in_float32_is_left_alone():
    def loss(output, inputs, actions):
        return LegalCategorical(output.logits, inputs).log_prob(actions).mean()

    assert bias_gradient(loss, "float32") == pytest.approx(0, abs=1e-6)
    assert bias_gradient(loss, "bfloat16") > 0.01


@pytest.mark.parametrize(("network", "precision"), [("scoring", "bfloat16"), (SMALL, "float32")])
def test_by_default_only_a_built_in_network_uses_bfloat16(
    network, precision, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    run = tiny_run(tmp_path, 0, network=network, precision="auto")
    assert run.summary["precision"] == precision
