"""Training on a game that can be solved, and with the history."""

import csv
import json

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from casino_agents import evaluate, experiment, exploit, load_network, train
from casino_agents.web.replay import opinion_of
from casino_env import BatchEnv, Game, describe, encode
from tests.support.checks import refused
from tests.support.training import (
    HISTORY_NETWORK,
    SAMPLES,
    TINY,
    UPDATE,
    random_actions,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
    with_tiny,
)

MEASURED = {"rules": "micro", "evaluations": 2, "curve_matches": 4}


def exactly(name):
    return exploit(name, rules="micro", method="exact", progress=False).exploitability


@pytest.mark.parametrize("settings", [{}, {"algorithm": "dmc"}, {"network": HISTORY_NETWORK}])
def test_the_curve_has_the_exploitability_of_the_declared_policy(settings, tmp_path):
    run = tiny_run(tmp_path, 4, **MEASURED, **settings)
    curve = {point["steps"]: point["exploitability"] for point in run.summary["curve"]}
    assert list(curve) == [0, UPDATE, 4 * UPDATE]
    own = f",network={HISTORY_NETWORK}" if "network" in settings else ""
    declared = exactly(f"{tmp_path}:policy=declared{own}")
    assert curve[4 * UPDATE] == pytest.approx(declared, abs=1e-6)
    is_likeliest = curve[4 * UPDATE] == pytest.approx(exactly(f"{tmp_path}:policy=likeliest{own}"))
    assert is_likeliest == (settings.get("algorithm") == "dmc")
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    logged = {event.step: event.value for event in events.Scalars("exact/exploitability")}
    assert logged == pytest.approx(curve)


def test_measuring_changes_no_weight(tmp_path):
    runs = [tiny_run(tmp_path / str(n), 4, **MEASURED | {"evaluations": n}) for n in (0, 2)]
    assert same_weights(*runs)


@pytest.mark.parametrize("settings", [{"rules": "classic"}, {"players": 3}, {"draw": True}])
def test_other_games_have_none(settings, tmp_path):
    run = tiny_run(tmp_path, **MEASURED | settings)
    assert [point.get("exploitability") for point in run.summary["curve"]] == [None] * 6


def test_a_run_says_once_what_slows_the_measurement_or_rules_it_out(tmp_path, capsys):
    settings = MEASURED | {"steps": UPDATE}
    train(out=tmp_path / "a", **with_tiny(settings | {"network": HISTORY_NETWORK}))
    settings = with_tiny(settings)
    assert capsys.readouterr().err.count("history by history: about") == 1
    train(out=tmp_path / "b", players=3, **settings)
    assert capsys.readouterr().err.count("the curve has no exploitability: only two players") == 1


@pytest.mark.slow
def test_an_experiment_reports_it_where_it_was_measured(tmp_path):
    settings = TINY | MEASURED | {"steps": 2 * UPDATE}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    text = ["seeds = [0, 1]", "matches = 4", "[settings]", *lines, "[grid]", "players = [2, 3]"]
    (file := tmp_path / "small.toml").write_text("\n".join(text))
    findings = experiment(file, out=tmp_path / "out", progress=False)
    two, three = findings.summary
    ends = [run.summary["curve"][-1]["exploitability"] for run in findings.runs[two["condition"]]]
    assert (two["exploitability"], three["exploitability"]) == (pytest.approx(np.mean(ends)), None)
    with (tmp_path / "out" / "summary.csv").open() as table:
        assert [bool(row["exploitability"]) for row in csv.DictReader(table)] == [True, False]
    curve = json.loads(findings.to_json())["curves"][two["condition"]]
    assert curve[-1]["exploitability"] == two["exploitability"]
    assert "Exploitability" in repr(findings)


@pytest.mark.slow
def test_the_example_network_learns_a_small_game(tmp_path):
    settings = MEASURED | {"games": 256, "rollout": 16, "evaluations": 1, "steps": 200_000}
    first, *_, last = tiny_run(tmp_path, network=HISTORY_NETWORK, **settings).summary["curve"]
    assert first["exploitability"] > 3 > 0.5 > last["exploitability"]


@pytest.mark.parametrize("rules", ["tiny", "draw"])
def test_a_learner_gets_the_batchs_history_now_and_from_stored_views(rules):
    env, generator = (
        tiny_trainer(rules=rules, network=HISTORY_NETWORK).env,
        np.random.default_rng(0),
    )
    for _ in range(12):
        expected, inputs = env.batch.history(), env.inputs()
        step = env.step(random_actions(env, generator))
        assert np.array_equal(inputs.history, expected)
        assert np.array_equal(env.inputs(step.views[::2]).history, expected[::2])


def test_the_stored_sample_of_a_view_with_its_history():
    """Buffers in checkpoints hold such rows. This is seat 1's after move 5 of the sample record."""
    game = list(Game.load(SAMPLES / "record-v1-small.txt").replay())[5]
    settings = {"rules": "tiny", "deck": game.rules.deck, "target": 8, "episode": "match"}
    env = tiny_trainer(network=HISTORY_NETWORK, **settings).env
    inputs, seen = env.inputs(np.load(SAMPLES / "view-v2.npy")), encode(game.view(1), history=True)
    assert np.array_equal(inputs.observations[0], seen["observation"])
    assert np.array_equal(inputs.history[0], seen["history"])


def test_views_are_no_larger_for_other_networks():
    env = tiny_trainer().env
    assert env.views().shape[1] == 256
    with refused("these inputs have no history"):
        _ = env.inputs().history


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "nfsp"])
def test_a_run_with_the_history_resumes_exactly(algorithm, tmp_path):
    settings = {"rules": "tiny", "network": HISTORY_NETWORK, "algorithm": algorithm}
    stopped_run(tmp_path / "a", 2, 4, **settings)
    resumed = tiny_run(tmp_path / "a", 4, resume=True, **settings)
    assert same_weights(resumed, tiny_run(tmp_path / "b", 4, **settings))


class ThreeArguments(torch.nn.Module):
    """Its logits show what history it was given."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, observations, masks, history):
        total = history.flatten(1) @ torch.arange(48 * 177.0)
        return self.scale * torch.sin(total[:, None] * torch.arange(574)), total * self.scale


def test_a_third_argument_gets_the_history_in_play_in_the_arena_and_in_a_replay(tmp_path):
    run = tiny_run(tmp_path, 0, network=f"{__name__}:ThreeArguments", picks=False)
    agent, game = run.agent(policy="likeliest"), Game(seed=0, episode="round")
    while not game.over:
        seen = encode(view := game.view(game.turn), history=True)
        arrays = [array[np.newaxis] for array in seen.values()]
        assert agent.outputs(*arrays)[1] == seen["history"].ravel() @ np.arange(48 * 177)
        assert opinion_of(agent, "it", game).value == load_network(run).margins(*arrays)
        assert load_network(run).outputs(*arrays)[0].argmax() == agent(*arrays)
        game.play(move := agent.choose(view))
        assert move.card in describe(agent(*arrays).item())
    assert evaluate(run.agent_name, "greedy", matches=4).pairs[0].matches == 4
    step = BatchEnv(2, seed=0).reset()
    with refused("these inputs have no history"):
        agent(step.observation, step.action_mask)
    with refused("histories must have shape (2, 48, 177)"):
        agent(step.observation, step.action_mask, np.zeros((2, 48)))
    with refused("a history holds only 0 and 1, not 7"):
        agent(step.observation, step.action_mask, np.full((2, 48, 177), 7))
