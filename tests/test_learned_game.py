"""A run carries its game and its policy, and every result names both."""

import csv
import inspect
import io
import json
import re
import shutil
from pathlib import Path

import pytest
import tomli_w

from casino_agents import (
    Mixture,
    Run,
    TextAgent,
    evaluate,
    experiment,
    exploit,
    load_network,
    make_agent,
    review,
)
from casino_agents.cli import main
from casino_env import CasinoError, Game, Rules
from tests.support.checks import refused
from tests.support.tournaments import before_each_unit
from tests.support.training import HISTORY_NETWORK, TINY, UPDATE, tiny_run

MICRO = Rules.preset("micro")
DECLARED = "plays the policy that its algorithm declares"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    tiny_run(folder / "micro", rules="micro", evaluations=1, curve_matches=40, keep_every=UPDATE)
    tiny_run(folder / "three", rules="little", players=3)
    tiny_run(folder / "dmc", rules="micro", algorithm="dmc")
    return folder


@pytest.fixture(autouse=True)
def among_the_runs(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "runs"))


def printed(capsys, *words):
    assert main(list(words)) == 0
    return capsys.readouterr().out


def game_of(results):
    return results.conditions.rules, results.conditions.players


def test_a_run_plays_the_policy_that_its_algorithm_declares():
    view = (game := Game(MICRO, seed=1)).view(game.turn)
    while len(view.legal_moves()) < 2:
        game.play(view.legal_moves()[0])
        view = game.view(game.turn)
    run = Run("micro")
    sampled = make_agent("micro:temperature=1").probabilities(view)
    assert len(sampled) > 1
    for agent in make_agent("micro"), run.agent(), run.agent(policy="declared"):
        assert agent.probabilities(view) == sampled
    for agent in make_agent("micro:policy=likeliest"), run.agent(policy="likeliest"):
        assert agent.probabilities(view) == {max(sampled, key=sampled.get): 1}
    assert len(make_agent("dmc").probabilities(view)) == 1


def test_the_plain_commands_give_the_figures_of_the_learning_curve(capsys):
    point = next(
        one for one in reversed(Run("micro").summary["curve"]) if one["opponent"] == "greedy"
    )
    found = json.loads(printed(capsys, "exploit", "micro", "--json"))
    assert (found["method"], found["rules"], found["policy"]) == ("exact", "micro", "declared")
    assert found["exploitability"] == pytest.approx(point["exploitability"], abs=1e-6)
    assert exploit(load_network("micro")).exploitability == found["exploitability"]
    assert exploit("micro:policy=likeliest").exploitability != found["exploitability"]
    assert evaluate("micro", "greedy", matches=40, seed=1).pairs[0].margin == point["margin"]


def test_a_curve_of_the_likeliest_action_has_its_exploitability():
    run = tiny_run(
        "run", rules="micro", evaluations=1, curve_matches=2, evaluated_policy="likeliest"
    )
    assert run.summary["policy"] == "likeliest"
    exact = exploit("run:policy=likeliest").exploitability
    assert run.summary["curve"][-1]["exploitability"] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(
    "entry",
    [
        lambda: "micro",
        lambda: Run("micro"),
        lambda: "micro/weights.safetensors",
        lambda: "micro@all",
        lambda: load_network("micro"),
        lambda: Run("micro").agent(),
        lambda: Mixture(["micro", "random"]),
        lambda: "casino_agents:Mixture:agents=['micro']",
    ],
)
def test_however_a_run_is_entered_it_brings_its_game(entry):
    results = evaluate("greedy", entry(), matches=2)
    assert (game_of(results), results.other_games) == ((MICRO, 2), {})
    assert set(results.policies.values()) == {"declared"}


def test_what_is_not_given_comes_from_the_runs(capsys):
    def game(*words):
        found = json.loads(printed(capsys, "eval", "greedy", *words, "--matches", "1", "--json"))
        return found["rules"], found["rule_options"], found["players"], found["other_games"]

    learned = {"three": "little, 3 players"}
    assert game("three") == ("little", {}, 3, {})
    assert game("three", "--target", "5") == ("little", {"target": 5}, 3, {})
    assert game("three", "--sweeps") == ("little", {"sweeps": True}, 3, learned)
    assert game("three", "--players", "2") == ("little", {}, 2, learned)
    assert game("three", "--rules", "classic") == ("classic", {}, 3, learned)
    assert game("pretrained") == ("classic", {}, 2, {})


def test_runs_that_disagree_are_refused_until_the_game_is_given():
    with pytest.raises(CasinoError, match=r"'micro' .*micro, 2 players.*'three' .*little, 3"):
        evaluate("micro", "three")
    with refused("with --players"):
        review("micro", against="three", rules="little")
    assert evaluate("micro", "three", rules="little", players=2, matches=2).other_games.keys() == {
        "micro",
        "three",
    }


def test_a_review_a_search_and_a_trained_response_are_of_the_runs_game():
    reviewed = review("micro", rounds=4)
    assert (reviewed.settings["rules"], reviewed.settings["judge"]) == ("micro", "nash")
    searched = exploit("micro", method="search", matches=2, progress=False)
    trained = exploit("micro", matches=2, progress=False, **TINY | {"steps": UPDATE})
    for found in searched, trained:
        facts = json.loads(found.to_json())
        assert (facts["rules"], facts["players"], facts["policy"]) == ("micro", 2, "declared")


def test_play_is_on_the_runs_game(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    assert main(["play", "three", "--terminal", "--coach", "greedy", "--out", "game.txt"]) == 0
    game = Game.load("game.txt")
    assert (game.rules, game.players) == (Rules.preset("little"), 3)


def test_the_benchmark_stays_classic_and_marks_the_run(capsys):
    words = "benchmark", "micro", "--matches", "2", "--out", "board"
    found = json.loads(printed(capsys, *words, "--json"))
    assert found["other_games"] == {"micro": "micro, 2 players"}
    table = printed(capsys, *words)
    assert "classic, 2 players" in table
    assert "micro learned another game" in table


def test_every_table_and_file_names_the_game_and_the_policy():
    plan = {"seeds": [0], "matches": 2, "settings": TINY | {"steps": UPDATE, "rules": "micro"}}
    plan["settings"] |= {"evaluations": 1, "curve_matches": 2}
    Path("plan.toml").write_text(tomli_w.dumps(plan | {"grid": {"picks": [True, False]}}))
    shutil.copytree("micro", "run")
    results, reviewed = evaluate("run", "greedy", matches=2), review("run", rounds=4)
    findings = experiment("plan.toml", out="study", progress=False)
    searched = exploit("run", method="search", matches=2, progress=False)
    for found in results, reviewed, findings, exploit("run"), searched:
        for table in found.tables():
            (caption,) = [line for line in table.to_latex().split("\n") if r"\caption" in line]
            assert "micro, 2 players" in caption
            assert DECLARED in caption
    for picture in results.figures().values():
        height = float(re.search(r'viewBox="0 0 \S+ (\S+)"', picture)[1])
        place = re.search(r'([\d.]+)\)">The game is micro, 2 players', picture)  # its y
        assert float(place[1]) < height
    files = [
        Path("study", name).read_text() for name in ("summary.csv", "seeds.csv", "cross_play.csv")
    ]
    for text in results.to_csv(), reviewed.to_csv(), *files:
        row = next(csv.DictReader(text.splitlines()))
        assert (row["rules"], row.get("policy") or row["a_policy"]) == ("micro", "declared")


def test_a_run_with_a_users_network_enters_as_a_run():
    run = tiny_run("own", network=HISTORY_NETWORK, rules="micro")
    assert evaluate(run, "greedy", matches=2).policies == {"own": "declared"}
    assert exploit(run).exploitability == exploit(load_network(run)).exploitability


def test_a_review_counts_the_moves_that_a_fallback_made(capsys):
    agents = {"m": TextAgent(lambda _: "no idea", tries=1, fallback="nash")}
    found = review(agents, rules="micro", rounds=4)
    assert found.replies["m"] == (12, 12, 0, 12)
    assert found.to_dict()["replies"]["m"]["given_up"] == 12
    assert "moves given up" in repr(found)
    evaluate(agents, "micro", matches=4, episode="round", out="games", records=True)
    recorded = review("games")
    assert (recorded.replies, recorded.policies) == (found.replies, {"micro": "declared"})


def test_each_seed_of_an_experiment_is_evaluated_on_its_own_shuffles(monkeypatch):
    shuffles = set()
    before_each_unit(
        monkeypatch, lambda conditions, _: shuffles.update(conditions.shuffle_seeds(range(1000)))
    )
    plan = {"seeds": [1000, 2000, 3000], "matches": 2, "settings": TINY | {"steps": 0}}
    Path("plan.toml").write_text(tomli_w.dumps(plan))
    experiment("plan.toml", progress=False)
    assert len(shuffles) == 3000


@pytest.mark.parametrize(
    ("words", "method"),
    [
        ("greedy --rules micro", "exact"),
        ("greedy --rules micro --out d --workers 1 --seed 3", "exact"),
        ("search:worlds=2 --rules micro --matches 2", "search"),
        ("greedy --rules micro --episode match --matches 2 --target 3", "search"),
        ("greedy --rules micro --search-worlds 48 --matches 2", "search"),
        ("greedy --rules micro --players 3 --matches 3", "search"),
        ("greedy --rules micro --steps 0 --matches 2", "train"),
        ("greedy --rules micro --config steps.toml --matches 2", "train"),
    ],
)
def test_exploit_takes_the_tightest_method_unless_told_otherwise(words, method, capsys):
    Path("steps.toml").write_text("steps = 0\n")
    assert json.loads(printed(capsys, "exploit", *words.split(), "--json"))["method"] == method


@pytest.mark.parametrize("flag", ["--method train", "--algorithm ppo", "--learning-rate 0.005"])
def test_a_training_flag_trains_even_at_its_default(flag, monkeypatch):
    # The default budget is too long to wait for, so training is stopped as it begins.
    monkeypatch.setattr(inspect.getmodule(exploit), "run_training", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["exploit", "greedy", "--rules", "micro", *flag.split()])
