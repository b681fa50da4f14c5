"""The networks `ranks` and `endgame`: their compiled code, and the exact values of a last deal."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

from casino_agents import load_network
from casino_agents.networks.base import NetworkOutput, NetworkSpec
from casino_agents.networks.building import build_network
from casino_agents.networks.endgame_features import SOLVED_ACTION, SOLVED_POSITION
from casino_agents.players.search import SearchAgent
from casino_agents.players.search.guide import richest_tables
from casino_env import BatchEnv, Game, Move, Rules, encode
from casino_env.encoding.packed import pack_views
from casino_env.game.move import encode_move
from tests.support.training import config_with, tiny_run

GAMES = 24


def network_of(kind, width=70, depth=2, scorer_width=37, scorer_depth=2):
    spec = NetworkSpec(kind, width, depth, scorer_width, scorer_depth, picks=True, sees_score=False)
    network = build_network(spec)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():  # the biases begin at zero, where a fault in them wouldn't show
        for weight in network.parameters():
            weight += 0.05 * torch.randn(weight.shape, generator=generator)
    return network


def random_play(rules="classic", players=2, steps=70):
    """Yield the batch and its `Step` at each step of random play."""
    batch = BatchEnv(GAMES, seed=0, rules=rules, players=players, episode="round")
    step, rng = batch.reset(), np.random.default_rng(0)
    for _ in range(steps):
        yield batch, step
        step = batch.step((rng.random(step.action_mask.shape) * step.action_mask).argmax(axis=1))


@pytest.fixture(scope="module")
def arrays():
    """The observations and masks of whole rounds."""
    seen = [(step[0].copy(), step[1].copy()) for _, step in random_play(steps=60)][::3]
    return [np.concatenate(parts) for parts in zip(*seen, strict=True)]


def outputs_and_gradients(network, inputs):
    output = network(inputs)
    loss = output.logits.sin().sum() + output.values.square().sum()
    return [output.logits, output.values, *torch.autograd.grad(loss, [*network.parameters()])]


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one - other).abs().max() <= 1e-3 * other.abs().max()


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [("ranks", (70, 2, 37, 2)), ("endgame", (9, 1, 64, 1)), ("endgame", (1, 3, 3, 3))],
)
def test_the_compiled_code_computes_what_torch_does(arrays, kind, sizes):
    network = network_of(kind, *sizes)
    inputs = network.inputs(*arrays)
    compiled = outputs_and_gradients(network, inputs)
    assert "Compiled" in type(compiled[0].grad_fn).__name__
    assert np.array_equal(network.fixed_predict()(inputs)[0], compiled[0].detach())
    network.use_compiled = False
    assert_close(compiled, outputs_and_gradients(network, inputs))


def test_a_gradient_can_be_differentiated_in_turn(arrays):
    network, found = network_of("endgame"), []
    for network.use_compiled in True, False:
        values = network(network.inputs(*arrays)).values
        (gradient,) = torch.autograd.grad(
            values.square().sum(), network.value.weight, create_graph=True
        )
        found.append(torch.autograd.grad(gradient.square().sum(), network.token.weight))
    assert_close(*found)


def test_a_hook_on_a_layer_is_called(arrays):
    network, shapes = network_of("endgame"), []
    network.trunk.register_forward_hook(lambda layer, inputs, output: shapes.append(output.shape))
    network(network.inputs(*arrays))
    assert shapes == [(len(arrays[0]), 70)]


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.trunk.__setitem__(1, nn.Tanh()),
        lambda network: network.trunk.append(nn.Dropout(1)),
        lambda network: spectral_norm(network.token).eval(),
        lambda network: setattr(network.trunk[1], "forward", torch.tanh),
        lambda network: setattr(network, "value", nn.Linear(70, 1, bias=False)),
        lambda network: network.register_forward_hook(
            lambda _, inputs, output: NetworkOutput(output.logits, -output.values)
        ),
    ],
)
def test_a_change_to_the_layers_takes_effect(arrays, change):
    network = network_of("endgame")
    inputs = network.inputs(*arrays)
    before = network(inputs).values
    change(network)
    after, (_, predicted) = network(inputs).values, network.fixed_predict()(inputs)
    network.use_compiled = False
    assert torch.equal(after, network(inputs).values)
    assert np.array_equal(predicted, after.detach())
    assert not torch.allclose(after, before, atol=0.01)


def test_other_parameters_can_be_put_in_and_differentiated(arrays):
    network = network_of("endgame")
    inputs = network.inputs(*arrays)
    network(inputs)  # features are made once, and not under a transform
    scaled = {name: 1.5 * one for name, one in network.named_parameters()}

    def loss(parameters):
        return torch.func.functional_call(network, parameters, (inputs,)).values.square().sum()

    (by_autograd,) = torch.autograd.grad(loss(scaled), scaled["token.weight"], create_graph=True)
    assert_close([torch.func.grad(loss)(scaled)["token.weight"]], [by_autograd])
    total = torch.func.grad(lambda scale: (scale * network(inputs).values).sum())(torch.ones(()))
    assert_close([total], [network(inputs).values.sum()])


def test_weights_that_change_before_the_backward_pass_are_refused(arrays):
    network = network_of("ranks")
    loss = network(network.inputs(*arrays)).values.sum()
    with torch.no_grad():
        network.value.weight += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


# The exact values of a last deal.


def solved(view):
    """Return the position's SOLVED_POSITION record, and a SOLVED_ACTION record by action id."""
    seen = encode(view)
    inputs = network_of("endgame").inputs(seen["observation"][None], seen["action_mask"][None])
    position, actions = inputs.endgame_features
    by_id = dict(zip(inputs.ids.tolist(), actions.numpy().view(SOLVED_ACTION)[:, 0], strict=True))
    return position.numpy().view(SOLVED_POSITION)[0, 0], by_id


def last_deals(rules, count):
    """Yield the views of the last deals of random rounds."""
    for seed in range(count):
        game, rng = Game(rules, seed=seed), np.random.default_rng(seed)
        for number in range(Rules.preset(rules).moves_per_round(2)):
            if number >= 40:
                yield game.view(game.turn)
            moves = game.legal_moves()
            game.play(moves[rng.integers(len(moves))])


@pytest.mark.parametrize("rules", ["classic", "little", "royal"])
def test_an_actions_regret_is_that_of_its_richest_move(rules):
    judge, regrets, choices = SearchAgent(), [], 0
    for view in last_deals(rules, 8):
        position, actions = solved(view)
        assert position["is_solved"] == 1
        richest = {}
        for move in view.legal_moves():
            opening, table = encode_move(move)
            if table == richest_tables(view.core.states, np.array([[opening]])).item():
                richest[opening] = move
        choices += len(view.legal_moves()) - len(richest)
        values = judge.values(view, list(richest.values()))
        for opening, move in richest.items():
            regrets.append(max(values.values()) - values[move])
            assert actions[opening].item() == (regrets[-1] > 0, min(regrets[-1], 8) / 4)
    assert max(regrets) > 0
    assert choices > 0


def test_the_last_capture_is_seen_to_take_the_leftovers():
    game = Game.setup(["5C", "9H"], "5D TD", turn=0, stock_size=0, last_capturer=1)
    _, actions = solved(game.view(0))
    by_move = {
        text: actions[encode_move(Move.parse(text))[0]] for text in ("5C takes 5D", "5C trails")
    }
    assert by_move["5C takes 5D"].item() == (0, 0)
    assert by_move["5C trails"]["regret"] > 0


@pytest.mark.parametrize(
    ("rules", "players", "is_ever_solved"),
    [
        ("classic", 2, True),
        ("draw", 2, True),
        ("tiny", 2, True),
        ("bluff", 2, True),
        ("classic", 3, False),
    ],
)
def test_only_what_the_mover_can_work_out_is_solved(rules, players, is_ever_solved):
    network, count = network_of("endgame"), 0
    for batch, step in random_play(rules, players):
        states = batch.core.states
        views = pack_views(states, batch.core.turns, np.arange(GAMES))
        direct = network.inputs_of_views(views).endgame_features
        assert all(map(torch.equal, direct, network.inputs(*step[:2]).endgame_features))
        is_solved = direct.positions[:, 0].numpy() == 1
        assert (states["dealt"][is_solved] == 52).all()
        if rules == "bluff":  # a card stays undealt, so only an empty hand is known
            assert not states["hands"][np.arange(GAMES), 1 - states["turn"]][is_solved].any()
        assert not direct.positions[~is_solved].any()
        count += is_solved.sum()
    assert (count > 0) == is_ever_solved


def test_endgame_starts_from_a_ranks_network_and_plays_as_it_did(tmp_path, arrays):
    run = tiny_run(
        tmp_path / "a",
        0,
        network="endgame",
        start_from="pretrained-v2",
        algorithm="rpi",
        width=192,
        scorer_width=128,
    )
    started, first = load_network(run.folder), load_network("pretrained-v2")
    assert started.spec.kind == "endgame"
    for found, expected in zip(started.outputs(*arrays), first.outputs(*arrays), strict=True):
        assert np.allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, "endgame"),
        ({"rules": "little", "players": 4}, "endgame"),
        ({"rules": "tiny"}, "scoring"),
        ({"deck": "AH AS 2H 2S 3H 3S 9D TD", "hand_size": 3, "table_size": 2}, "scoring"),
        ({"pinned_defaults": 1}, "scoring"),
        ({"face_down": True}, "gru"),
    ],
    ids=str,
)
def test_the_default_network(settings, kind):
    assert config_with(**settings).network.architecture.kind == kind
