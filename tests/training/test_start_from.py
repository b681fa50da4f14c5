"""`start_from` gives a run its first weights, and the network that they belong to."""

import shutil
import sys
from pathlib import Path

import pytest

from casino_agents import Run, evaluate, experiment, exploit, load_network, make_agent, train
from casino_agents.algorithms.ppo import PPO
from casino_agents.cli import main
from casino_agents.common.names import NEWEST
from casino_agents.networks.weights import WEIGHTS
from casino_env import BatchEnv
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import UPDATE, config_with, same_weights, tiny_run

DEEP = "tests.support.own_networks:Deep"
BRIEF = {"steps": 0, "games": 16, "rollout": 8, "evaluations": 0, "final_matches": 0}


class GreedyPPO(PPO):
    policy = "greedy"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def heir(out, start_from, **settings):
    return train(out=out, start_from=start_from, seed=9, progress=False, **BRIEF | settings)


def shape(run):
    names = "network", "width", "depth", "scorer_width", "scorer_depth", "picks", "face_down"
    return [getattr(Run(run).settings, name) for name in names]


def edit_spec(run, **changes):
    arrays, facts = WEIGHTS.load(file := Path(run, "weights.safetensors"))
    del facts["format_version"]
    WEIGHTS.save(file, arrays, facts | {"network": facts["network"] | changes})


@pytest.mark.parametrize(
    "settings", [{"depth": 1, "picks": False}, {"network": "plain", "face_down": True}], ids=str
)
def test_the_weights_decide_the_network_which_the_run_stores(settings):
    source = tiny_run("a", 1, keep_every=UPDATE, **settings)
    for out, start in enumerate([source, f"a@{UPDATE}", "a/weights.safetensors"]):
        run = heir(str(out), start)
        assert same_weights(run, source)
        assert shape(run) == shape(source)


def test_picks_are_only_a_default():
    tiny_run("a", 0, picks=False)
    assert config_with(start_from="a", picks=True).game.picks


def test_the_commands_need_no_shape():
    tiny_run("a", 0, network="plain")
    Path("b.toml").write_text("start_from = 'a'\nsteps = 0\nevaluations = 0\nfinal_matches = 0")
    assert main(["train", "--config", "b.toml", "--games", "16", "--out", "b"]) == 0
    found = exploit("random", start_from="a", steps=0, games=16, matches=2, progress=False)
    assert shape("b") == shape(found.run) == shape("a")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"width": 24, "depth": 1}, "'a' has width 16, not 24; depth 2, not 1. The weights"),
        ({"network": "scoring"}, "'a' has network 'plain', not 'scoring'"),
        ({"scorer_width": 8}, "scorer_width has no effect here: 'a' is a plain network"),
        ({"network": DEEP}, "Its weights are those of the network 'plain'"),
        ({"start_from": "pretrained:temperature=1"}, "option temperature would have no effect"),
        ({"start_from": "greedy"}, "needs a run, a weights file or pretrained"),
    ],
    ids=str,
)
def test_a_shape_that_contradicts_the_weights_is_refused(settings, cause):
    tiny_run("a", 0, network="plain")
    with refused(cause):
        heir("b", **{"start_from": "a"} | settings)
    assert not Path("b").exists()


def test_the_advice_on_a_contradiction_can_be_followed():
    tiny_run("a", 0, network="plain")
    Path("old.toml").write_text("version = 3")
    with pytest.warns(CasinoWarning), refused("so give network = 'plain', width = 16"):
        heir("b", "a", config="old.toml")
    with refused("or name the version that you mean"):
        heir("b", "pretrained", network="ranks")


def test_a_users_class_must_be_named_and_then_has_its_stored_options():
    source = tiny_run("a", 0, network=f"{DEEP}:layers=3,activation=Tanh")
    for network in {}, {"network": "plain"}:
        with refused(f"if you trust that code, give network = '{DEEP}'"):
            heir("b", "a", **network)
    for resume in False, True:
        assert shape(heir("b", "a", network=DEEP, resume=resume)) == shape(source)
    Path("seed.toml").write_text("seed = 3")
    assert shape(heir("d", source, config="seed.toml")) == shape(source)
    for named in source, source.agent_name:
        assert config_with(start_from=named).settings.network == source.settings.network
    changed = config_with(start_from="a", network=f"{DEEP}:activation=GELU").network.architecture
    assert changed.options == {"layers": 3, "activation": "GELU"}
    with refused(f"those of the network '{DEEP}:layers=3,"):
        heir("c", "a", network=f"{DEEP}:layers=1")


@pytest.mark.parametrize(
    ("spec", "network", "cause"),
    [
        ({"kind": "this:s"}, {}, "needs the class 'this:s'"),
        ({"kind": DEEP, "options": {"x/../b.py:B:c": 1}}, {"network": DEEP}, "can't build"),
        ({"kind": "bigger"}, {}, "can't build: 'bigger'"),
        ({"width": 10**9}, {}, "in 'a': width must be a whole number from 1 to 8,192"),
    ],
)
def test_what_a_weights_file_says_is_checked_and_chooses_no_code(spec, network, cause):
    edit_spec(tiny_run("a", 0), **spec)
    with refused(cause):
        heir("b", "a", **network)
    assert "this" not in sys.modules


@pytest.mark.parametrize("version", ["pretrained-v1", "pretrained-v2", "pretrained"])
def test_a_run_starts_from_the_shipped_network_of_its_game(version):
    run = heir("a", version, rules="little")
    shipped, step = make_agent(version).outputs, BatchEnv(4, seed=0, rules="little").reset()
    assert (run.agent().outputs(*step[:2])[1] == shipped(*step[:2])[1]).all()


def test_an_algorithm_that_samples_begins_nearly_as_strong_as_pretrained():
    run = heir("a", "pretrained")
    (pair,) = evaluate(run, "pretrained", matches=1000, episode="round", progress=False).pairs
    assert pair.margin > -0.5  # and -3.8 if the logits are sampled as they were stored


@pytest.mark.parametrize("network", ["scoring", "ranks", "plain", "gru"])
@pytest.mark.parametrize(
    ("stored", "algorithm", "factor"),
    [("greedy", "ppo", 20), ("draw", "ppo", 1), ("greedy", GreedyPPO, 1)],
)
def test_only_greedy_logits_that_come_to_be_sampled_are_scaled(network, stored, algorithm, factor):
    source = tiny_run("a", 1, network=network, algorithm="ppo" if stored == "draw" else GreedyPPO)
    step, networks = BatchEnv(4, seed=0).reset(), [source, heir("b", "a", algorithm=algorithm)]
    before, after = (
        one.predict(one.inputs(*step[:2]), one.initial_state(4) if one.is_recurrent else None)
        for one in map(load_network, networks)
    )
    assert after[0] == pytest.approx(factor * before[0], abs=1e-5)
    assert (after[1] == before[1]).all()


def test_the_logits_of_a_users_class_stay_as_they_are_with_a_warning():
    source = tiny_run("a", 0, network=DEEP, algorithm="dmc")
    with pytest.warns(CasinoWarning, match="may begin far weaker"):
        assert same_weights(heir("b", source), source)


@pytest.mark.parametrize("out", [None, "b"])
def test_a_run_that_has_begun_needs_the_weights_no_more(out):
    expected = shape(tiny_run("a", 0, network="plain"))
    first = heir(out, "a")
    shutil.rmtree("a")
    again = heir(out, "a", resume=True)
    assert (again.folder, shape(again)) == (first.folder, expected)
    with refused("is of a run with width 16, not 8"):
        heir(first.folder, "a", resume=True, width=8)


def test_a_run_from_pretrained_is_found_again_when_that_name_has_moved_on(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(NEWEST, "pretrained", "pretrained-v1")
        first = heir(None, "pretrained")
    assert heir(None, "pretrained", resume=True).folder == first.folder
    assert first.settings.width == 256


def test_each_condition_of_an_experiment_has_the_shape_of_its_weights_and_keeps_it():
    expected = [shape(tiny_run("a", 0, network="plain")), shape(tiny_run("b", 0, depth=1))]
    plan = "seeds = [0]\nmatches = 2\ngrid.start_from = ['a', 'b']\n[settings]\n"
    plan += "steps = 0\ngames = 16\nevaluations = 0\n"
    Path("plan.toml").write_text(plan + "depth = 2")
    with refused("under 'start_from=b': 'b' has depth 1, not 2"):
        experiment("plan.toml", progress=False)
    Path("plan.toml").write_text(plan)
    for _ in range(2):
        findings = experiment("plan.toml", progress=False)
        assert [shape(run) for (run,) in findings.runs.values()] == expected
        assert "Under start_from=a: The network is plain, width 16," in findings.tables()[0].note
        shutil.rmtree("a", ignore_errors=True)
