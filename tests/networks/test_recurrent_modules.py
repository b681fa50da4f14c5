"""What a module must declare to have a state, and which modules may play face down."""

import pytest
import torch
from torch import nn

from casino_agents import experiment
from casino_env import BatchEnv, CasinoError
from casino_env.errors import CasinoWarning
from tests.support.training import HISTORY_NETWORK, tiny_run, tiny_trainer


class Sound(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.logits = nn.LazyLinear(4), nn.Linear(4, 574)

    def initial_state(self):
        return torch.ones(4)

    def forward(self, observations, masks, state):
        state = (self.cell(observations) + state).tanh()
        return self.logits(state), state[:, 0], state


class Undeclared(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.logits = nn.GRUCell(790, 4), nn.Linear(4, 574)

    def forward(self, observations, masks, state=None):
        state = self.cell(observations, state)
        return self.logits(state), state[:, 0], state


class OptionalUnderAnotherName(Undeclared):
    def forward(self, observations, masks, hidden=None):
        return super().forward(observations, masks, hidden)


class RequiredUnderAnotherName(Undeclared):
    def forward(self, observations, masks, hidden):
        return super().forward(observations, masks, hidden)


class InAnAttribute(Undeclared):
    kept = None

    def forward(self, observations, masks):
        logits, values, self.kept = super().forward(observations, masks, self.kept)
        return logits, values


class NeverTaken(Sound):
    def forward(self, observations, masks, hidden):
        return super().forward(observations, masks, hidden)


class NeverReturned(Sound):
    def forward(self, observations, masks, state):
        return super().forward(observations, masks, state)[:2]


class Whole(Sound):
    def initial_state(self):
        return torch.zeros(4, dtype=torch.int64)


class Batched(Sound):
    def initial_state(self, games):
        return torch.zeros(games, 4)


class Random(Sound):
    def initial_state(self):
        return torch.randn(4)


class Normalised(Sound):
    def __init__(self):
        super().__init__()
        self.logits = nn.Sequential(nn.BatchNorm1d(4), self.logits)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Undeclared, "takes a state, and declares none"),
        (OptionalUnderAnotherName, "has a method initial_state"),
        (RequiredUnderAnotherName, "has a method initial_state"),
        (InAnAttribute, "must keep no state.*has a method initial_state"),
        (NeverTaken, "has initial_state, and takes no state"),
        (NeverReturned, r"must return its new state .* of shape \(2, 4\)"),
        (Random, "the same state each time"),
        (Normalised, "use nn.LayerNorm"),
        (Whole, "tensor of floats"),
        (Batched, "can't read the initial state.*games"),
    ],
    ids=lambda one: getattr(one, "__name__", ""),
)
def test_a_state_that_is_not_declared_rightly_is_refused(module, cause):
    with pytest.raises(CasinoError, match=cause):
        tiny_trainer(network=module)


def test_a_network_checks_the_state_that_it_is_given():
    network, step = tiny_trainer(network=Sound).network, BatchEnv(3, seed=0).reset()
    inputs = network.inputs(step.observation, step.action_mask)
    assert network(inputs, network.initial_state(3)).state.shape == (3, 4)
    for wrong in (network.initial_state(), (network.initial_state(3),) * 2):
        with pytest.raises(CasinoError, match=r"one tensor of shape \(3, 4\)"):
            network(inputs, wrong)
    with pytest.raises(CasinoError, match="is not recurrent"):
        tiny_trainer().network(inputs, network.initial_state(3))


def test_the_gru_is_torchs():
    network, cell = tiny_trainer(network="gru").network, nn.GRUCell(16, 16)
    for layer, part in ((network.input_gates, "ih"), (network.state_gates, "hh")):
        layer.weight, layer.bias = getattr(cell, f"weight_{part}"), getattr(cell, f"bias_{part}")
    inputs, state = network.inputs(*BatchEnv(3, seed=0).reset()[:2]), torch.randn(3, 16)
    expected = cell(network.encoder(inputs.observations), state)
    torch.testing.assert_close(network(inputs, state).state, expected)


@pytest.mark.parametrize("network", ["scoring", "ranks", HISTORY_NETWORK])
def test_face_down_refuses_networks_that_count_cards(network):
    with pytest.raises(CasinoError, match="would count them for it"):
        tiny_trainer(network=network, face_down=True)


def test_face_down_inputs_have_no_features():
    trainer = tiny_trainer(face_down=True)
    inputs = trainer.env.inputs()
    assert inputs.observations.equal(torch.as_tensor(trainer.env.batch.observe()))
    for name in ("positions", "actions", "rank_features", "history"):
        with pytest.raises(CasinoError, match=r"face down|no history"):
            getattr(inputs, name)


def test_the_piles_are_never_turned_over_in_silence(tmp_path):
    run = tiny_run(tmp_path / "down", face_down=True)
    with pytest.warns(CasinoWarning, match="give face_down = true"):
        tiny_trainer(network="gru", face_down=False, start_from=run)
    (file := tmp_path / "grid.toml").write_text("[grid]\nface_down = [false, true]\n")
    with pytest.raises(CasinoError, match="would compare endgame with gru"):
        experiment(file, out=tmp_path / "grid")
