"""Recurrent networks in training: the states that they act with, and learning through time."""

import copy
import warnings

import numpy as np
import pytest
import torch
from torch import nn

from casino_agents.algorithms import PPO
from casino_agents.learning import LegalCategorical, Memory
from casino_env import CasinoError
from tests.support.recurrent import ByHand, sharpened
from tests.support.training import (
    LSTM_NETWORK,
    OWN,
    random_actions,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
)


class Counter(nn.Module):
    """Its value is how many moves its seat has begun in the episode, plus a learned start."""

    def __init__(self):
        super().__init__()
        self.initial_state = nn.Parameter(torch.zeros(1))

    def forward(self, observations, masks, state):
        extras = {"by_game": observations[:, :52], "by_action": masks.nonzero()[:, 1]}
        return masks * state, state[:, 0], state.add_(1), extras


def play(memory, env, network, steps):
    rollout, outputs = [], []
    with torch.no_grad():
        for _ in range(steps):
            inputs = memory.inputs()
            outputs.append(network(inputs))
            rollout.append(env.step(LegalCategorical(outputs[-1].logits, inputs).sample(env)[0]))
    return rollout, outputs


GAMES = [
    {"rules": "tiny", "face_down": True},
    {"players": 3, "face_down": True},
    {"rules": "draw", "opponent": ["greedy", "self"]},
    {"rules": "tiny", "episode": "match", "target": 5},
]


@pytest.mark.parametrize("network", ["gru", LSTM_NETWORK], ids=["gru", "lstm"])
@pytest.mark.parametrize("game", GAMES, ids=str)
def test_acting_and_learning_have_the_states_of_a_loop_written_by_hand(network, game):
    trainer = tiny_trainer(network=network, games=6, **game)
    env, network = trainer.env, sharpened(trainer.network)
    # The loop by hand must see each episode from its start, so the first ones are left out.
    by_hand = [[None] * env.settings.players for _ in range(len(env))]
    compared = picks = 0
    for _ in range(5):
        memory, rollout, logits, values = Memory(env), [], [], []
        for _ in range(17):
            observations, masks = env.batch.observe(), env.batch.action_mask()
            (step,), (output,) = play(memory, env, network, 1)
            for row, seat in enumerate(step.seats):
                if by_hand[row][seat]:
                    _, value = by_hand[row][seat].outputs(observations[row], masks[row])
                    assert output.values[row].item() == pytest.approx(value, abs=1e-4)
                    compared, picks = compared + 1, picks + step.picking[row]
                if step.terminated[row] or step.truncated[row]:
                    by_hand[row] = [ByHand(network) for _ in by_hand[row]]
            rollout.append(step)
            logits.append(output.logits)
            values.append(output.values)
        through_time = network(memory.inputs(rollout))
        torch.testing.assert_close(through_time.logits, torch.cat(logits), atol=1e-4, rtol=1e-4)
        some = network(memory.inputs(rollout, [4, 1])).values
        torch.testing.assert_close(
            some, torch.stack(values)[:, [4, 1]].flatten(), atol=1e-4, rtol=0
        )
    assert compared > 100
    assert picks or game.get("rules") == "tiny"


def test_gradients_flow_back_along_a_seats_own_moves_to_the_initial_state():
    trainer = tiny_trainer(network=Counter, rules="tiny")
    env, network = trainer.env, trainer.network
    has_moved = [{seat for seat, _ in env.batch.game(row).history} for row in range(len(env))]
    assert set() in has_moved
    memory = Memory(env)
    rollout, outputs = play(memory, env, network, 24)
    inputs = memory.inputs(rollout)
    output = network(inputs)
    assert output.values.equal(torch.cat([one.values for one in outputs]))
    assert output.extras["by_game"].equal(inputs.observations[:, :52])
    assert output.extras["by_action"].equal(inputs.ids)
    # The value of a seat that began within the rollout is the initial state plus a number.
    expected = 0
    for step in rollout:
        expected += sum(
            seat not in moved for seat, moved in zip(step.seats, has_moved, strict=True)
        )
        for row in np.flatnonzero(step.terminated):
            has_moved[row] = set()
    output.values.sum().backward()
    assert network.module.initial_state.grad.item() == expected


def test_each_network_has_its_own_states_however_it_is_called():
    trainer = tiny_trainer(network="gru")
    env, network, other = trainer.env, sharpened(trainer.network), trainer.new_network()
    memory, generator = Memory(env), np.random.default_rng(0)
    rollout, _ = play(memory, env, network, 5)
    rollout.append(env.step(random_actions(env, generator)))  # a step that no network sees
    inputs = memory.inputs()
    first = {one: one(inputs).values for one in (network, other)}
    assert network(memory.inputs()).values.allclose(first[network], atol=1e-5)
    rollout.append(env.step(random_actions(env, generator)))
    for one, values in first.items():
        assert one(inputs).values.equal(values)
        assert one(memory.inputs(rollout)).values[-len(env) :].allclose(values, atol=1e-5)
    with pytest.raises(CasinoError, match="before the games move on"):
        copy.deepcopy(network)(inputs)
    for part in (rollout[1:], rollout[::2], [step.of_games([0]) for step in rollout], []):
        with pytest.raises(CasinoError, match="all the games at every step"):
            memory.inputs(part)
    with pytest.raises(CasinoError, match="games must be from 0 to 15"):
        memory.inputs(rollout, [16])
    with pytest.raises(CasinoError, match="lack its state"):
        network(env.inputs())


@pytest.mark.parametrize("games", [16, 3])
def test_ppos_minibatches_begin_at_the_policy_that_played(games):
    trainer = tiny_trainer(network="gru", games=games, critic_sees_hands=True)
    ppo = trainer.algorithm
    sharpened(ppo.network)
    minibatches, _ = ppo.play()
    assert sum(len(batch.inputs) for batch in minibatches) == 8 * games
    assert sum(batch.weights.sum() for batch in minibatches) == pytest.approx(len(minibatches))
    for batch in minibatches:
        policy = LegalCategorical(ppo.network(batch.inputs).logits, batch.inputs)
        assert policy.log_probs.allclose(batch.old_policy.log_probs, atol=1e-4)
        assert policy.log_prob(batch.actions).allclose(batch.old_log_probs, atol=1e-4)
        hands = batch.inputs.observations[:, :52].view(-1, 13, 4).sum(2)
        assert batch.extras["full_state"][:, :13].equal(hands)


@pytest.mark.parametrize(
    "settings",
    [
        {"face_down": True, "opponent": ["pool", "self"], "pool_every": 1, "pool_size": 2},
        {"algorithm": "mmd", "network": LSTM_NETWORK, "averaging": 0.5},
        {"algorithm": "rnad", "network": "gru", "precision": "bfloat16", "minibatches": 2},
        {"algorithm": OWN[0], "network": "gru"},
    ],
    ids=["pool", "mmd", "rnad", "own"],
)
def test_a_stopped_run_resumes_to_the_same_weights(settings, tmp_path):
    whole = tiny_run(tmp_path / "whole", 4, **settings)
    stopped_run(tmp_path / "parts", 2, 4, **settings)
    assert same_weights(whole, tiny_run(tmp_path / "parts", 4, resume=True, **settings))


def test_the_pool_plays_by_its_present_weights():
    trainer = tiny_trainer(network="gru", opponent="pool", pool_size=1, pool_every=1)
    trainer.run_update(0)
    env = trainer.env
    (seats,) = env._opponent_env.seated
    view = env.batch.game(0).view(env.seats[0])
    seats.player.outputs_at(view)
    sharpened(trainer.opponents.pool[0])
    env.begin_update(trainer.rng)
    assert seats.player.outputs_at(view)[1] == trainer.opponents.agents[0].outputs_at(view)[1]


@pytest.mark.parametrize("algorithm", ["dmc", "nfsp", "rpi", "deep-cfr"])
def test_other_algorithms_refuse_a_recurrent_network_and_learn_face_down(algorithm, tmp_path):
    with pytest.raises(CasinoError, match=f"recurrent, and {algorithm} can't train"):
        tiny_run(tmp_path, algorithm=algorithm, face_down=True)
    with warnings.catch_warnings(action="ignore"):  # so few steps may change no weight
        run = tiny_run(tmp_path, algorithm=algorithm, face_down=True, network="plain", rules="tiny")
    assert run.agent().face_down


class Forgetful(PPO):
    def update(self):
        self.network(self.trainer.env.inputs())


def test_no_algorithm_runs_a_recurrent_network_without_its_state(tmp_path):
    with pytest.raises(CasinoError, match="take inputs from a Memory"):
        tiny_run(tmp_path, algorithm=Forgetful, network="gru")


def test_a_match_under_draw_is_refused(tmp_path):
    with pytest.raises(CasinoError, match="under draw it can remember only a round"):
        tiny_run(tmp_path, network="gru", rules="draw", episode="match")
