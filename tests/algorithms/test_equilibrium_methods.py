"""R-NaD and Deep CFR, against exact figures and worked examples."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from casino_agents import exploit, solve, train
from casino_agents.algorithms.deep_cfr import regret_matching
from casino_agents.learning import LegalCategorical, NetworkOutput, vtrace_by_seat
from casino_env import Game, encode
from tests.support.checks import refused
from tests.support.training import QUICK_NETWORK, tiny_run, tiny_trainer


def two_positions(network):
    seen = encode(Game.setup(["2S 3H 4D", "4C 5C 6C"], "KD").view(0))  # three cards to trail
    return network.inputs(*(np.stack([array] * 2) for array in seen.values()))


def test_regret_matching_follows_positive_regrets_or_else_the_best_action():
    inputs = two_positions(tiny_trainer().network)
    strategy = regret_matching(torch.tensor([3.0, -5, 1, -2, -1, -4]), inputs)
    assert strategy.tolist() == [0.75, 0, 0.25, 0, 1, 0]


def test_padded_rows_keep_each_games_numbers():
    inputs, numbers = two_positions(tiny_trainer().network), torch.arange(1.0, 7)
    rows = inputs.padded(numbers)
    assert rows[:, :4].tolist() == [[1, 2, 3, 0], [4, 5, 6, 0]]
    assert inputs.unpadded(rows).equal(numbers)
    assert (inputs.sum_by_game(numbers).tolist(), inputs.max_by_game(numbers).tolist()) == (
        [6, 15],
        [3, 6],
    )


def test_numbers_of_another_shape_are_refused():
    network = tiny_trainer().network
    inputs = two_positions(network)
    for method in (inputs.sum_by_game, inputs.max_by_game, inputs.padded, inputs.unpadded):
        for wrong in (torch.ones(1), torch.ones(7), torch.ones(3, 64), np.ones(6)):
            with refused("expected a tensor of shape"):
                method(wrong)
    assert inputs.sum_by_game(torch.arange(6) > 0).tolist() == [2, 3]
    with refused("from 0 to 1"):
        network.blend(network, 5)


@pytest.mark.parametrize(
    "wrong", [{"max_rho": -1}, {"max_rho": None}, {"max_c": float("nan")}, {"trace_lambda": 7}]
)
def test_vtrace_refuses_options_out_of_range(wrong):
    games = tiny_trainer().env.new_games(1)
    with refused(f"{next(iter(wrong))} must be a number from 0"):
        vtrace_by_seat([games.step(games.inputs().ids[:1])], [[0]], [[1]], **wrong)


def uniform_action_values(games):
    """Each legal action's exact return to its mover under uniform play, by walking the tree."""

    def values(games):
        if games.over.all():
            return np.zeros((len(games), 2))
        inputs = games.inputs()
        parents, found = inputs.games.numpy(), np.zeros((len(games), 2))
        np.add.at(found, parents, returns(games) / np.bincount(parents)[parents, None])
        return found

    def returns(games):
        inputs = games.inputs()
        children = games.copy(inputs.games)
        return children.step(inputs.ids).rewards + values(children)

    parents = games.inputs().games.numpy()
    return returns(games)[np.arange(len(parents)), games.seats[parents]]


@pytest.mark.parametrize("sampling", ["external", "outcome"])
def test_sampled_regrets_are_unbiased_whatever_the_baseline(sampling):
    trainer = tiny_trainer(algorithm="deep-cfr", rules="duel", sampling=sampling)
    solver = trainer.algorithm
    with torch.no_grad():  # all advantages are equal, so the strategy is uniform
        solver.advantage_network.logit.weight.zero_()
        solver.advantage_network.value.bias.fill_(2)
    deals = trainer.env.new_games(12)
    exact, inputs = torch.tensor(uniform_action_values(deals)), deals.inputs()
    exact -= (inputs.sum_by_game(exact) / 2)[inputs.games]  # each deal has two cards to trail
    assert exact.abs().max() > 1

    copies = np.arange(12).repeat(2000)
    layers = solver.traverse(deals.copy(copies))
    added = []
    solver.advantage_memory.add = lambda **columns: added.append(columns)
    solver.remember(layers)
    of_roots, traversed = torch.tensor(added[-1]["regrets"][:, :2]), copies[layers[0].traversing]
    for deal, regrets in enumerate(exact.view(12, 2)):
        samples = of_roots[traversed == deal]
        errors = samples.std(0) / len(samples) ** 0.5
        assert ((samples.mean(0) - regrets).abs() <= 4 * errors + 1e-4).all()
        assert errors.max() < 0.25


def test_the_strategy_memory_has_the_other_seats_decisions_by_iteration():
    trainer = tiny_trainer(algorithm="deep-cfr", rules="duel", traversals=40)
    for _ in range(3):
        trainer.run_update(0)
    rows = trainer.algorithm.strategy_memory.state_dict()["columns"]
    assert np.unique(rows["iterations"]).tolist() == [1, 2, 3]
    assert rows["strategies"].sum(1).tolist() == pytest.approx([1] * len(rows["views"]))
    assert trainer.steps == trainer.copy_steps > 3 * 40 * 4


@pytest.mark.parametrize(
    ("settings", "external"),
    [
        ({"rules": "bluff"}, True),
        ({"rules": "classic", "deals": 1}, True),
        ({"rules": "classic"}, False),
        ({"rules": "duel", "episode": "match"}, False),
    ],
)
def test_deep_cfr_tries_every_action_only_where_a_seat_has_few_moves(settings, external):
    assert tiny_trainer(algorithm="deep-cfr", **settings).algorithm.external == external
    if not external:
        with refused("give sampling outcome"):
            tiny_trainer(algorithm="deep-cfr", sampling="external", **settings)


def test_reinitializing_forgets_the_advantage_networks_weights():
    def weights_after(spoilt, **settings):
        trainer = tiny_trainer(algorithm="deep-cfr", rules="duel", **settings)
        bias = trainer.algorithm.advantage_network.value.bias  # external sampling doesn't train it
        bias.data += spoilt
        trainer.run_update(0)
        return bias.item()

    assert (weights_after(5), weights_after(5, reinitialize=True)) == (5, 0)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [-1, 1]),
        ({"players": 3}, [-1, 0.5, 0.5]),
        ({"players": 4, "partnerships": True}, [-1, 1, -1, 1]),
    ],
)
def test_rnads_penalty_goes_from_the_movers_side_to_the_others(settings, shares):
    assert tiny_trainer(algorithm="rnad", **settings).algorithm.shares[0].tolist() == shares


def test_rnads_values_count_both_players_penalties():
    trainer = tiny_trainer(algorithm="rnad", rules="duel", reward="margin", trace_lambda=1)
    games, steps = trainer.env.new_games(1), []
    while not games.over.all():
        steps.append(games.step(games.inputs().ids[:1]))
    penalties, margin = torch.arange(len(steps)) + 1.0, steps[-1].rewards[0, steps[0].seats[0]]
    signs = torch.tensor([1.0 if step.seats == steps[0].seats else -1.0 for step in steps])
    targets, *_ = trainer.algorithm.vtrace(steps, penalties, 0 * penalties, signs.abs())
    assert targets[0].item() == pytest.approx(margin - (signs @ penalties).item())


def test_neurd_moves_an_unlikely_actions_logit_as_much_as_any_but_not_past_beta():
    def gradient(beta):
        trainer = tiny_trainer(algorithm="rnad", rules="duel", eta=0, beta=beta)
        games, solver = trainer.env.new_games(1), trainer.algorithm
        inputs, logits = games.inputs(), torch.tensor([2.0, -2.0], requires_grad=True)
        solver.learner = lambda _: NetworkOutput(logits, torch.zeros(1))
        solver.vtrace = lambda *_: (torch.zeros(1), torch.tensor([-0.01]), torch.tensor([True]))
        log_prob = LegalCategorical(logits.detach(), inputs).log_probs[1:]
        solver.loss(inputs, [games.step(inputs.ids[1:])], log_prob, alpha=1).backward()
        return logits.grad.tolist()

    force = 0.01 * (1 + np.exp(4))  # the advantage, over the probability of its action
    assert gradient(beta=3) == pytest.approx([-force / 2, force / 2], rel=1e-4)
    assert gradient(beta=1) == [0, 0]


def test_rnad_takes_a_new_regulariser_in_each_share_of_the_run():
    trainer, seen = tiny_trainer(algorithm="rnad", iterations=2), defaultdict(list)
    for progress in (0, 0.4, 0.5, 0.9):
        seen["network"].append(trainer.network.value.bias.item())
        trainer.run_update(progress)
        seen["regulariser"].append(trainer.algorithm.regulariser.value.bias.item())
    first, _, halfway, _ = seen["network"]
    assert first != halfway
    assert seen["regulariser"] == [first, first, halfway, halfway]


def test_a_best_response_can_be_trained_by_rnad_and_not_by_deep_cfr(tmp_path):
    assert tiny_run(tmp_path, algorithm="rnad", opponent="greedy").summary["updates"] == 2
    with refused("finds no best response"):
        exploit("greedy", method="train", algorithm="deep-cfr", steps=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "mmd", "steps": 800_000, "games": 512, "rollout": 16},
        {"algorithm": "rnad", "steps": 1_200_000, "games": 256, "rollout": 16}
        | {"minibatches": 8, "eta": 0.6, "iterations": 6},
        {"algorithm": "deep-cfr", "steps": 100_000, "batch_size": 256},
    ],
    ids=lambda settings: settings["algorithm"],
)
def test_each_beats_every_pure_strategy_of_duel(settings, tmp_path):
    quiet = {"evaluations": 0, "final_matches": 0, "progress": False, "precision": "float32"}
    run = train(out=tmp_path, rules="duel", network=QUICK_NETWORK, **settings, **quiet)
    assert exploit(run).exploitability < solve("duel", best_pure=True).best_pure
