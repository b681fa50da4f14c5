"""A folder is refused exactly when its results would differ, and finds that out cheaply."""

import json
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from casino_agents import PolicyAgent, evaluate
from casino_agents.arena import replays, tournament
from casino_agents.arena.log import LOG
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players.catalogue import BUILT_IN
from casino_env.errors import CasinoWarning
from tests.support.arena_agents import Dice, Trailer
from tests.support.checks import refused
from tests.support.training import SAMPLES

DICE = random.Random(0)


class Unseeded:
    def choose(self, view):
        return DICE.choice(view.legal_moves())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(agent, matches=2, **options):
    return evaluate({"a": agent}, "greedy", matches=matches, episode="round", out="out", **options)


def assert_goes_on(agent, monkeypatch):
    monkeypatch.setattr(tournament, "play_unit", pytest.fail)
    assert play(agent).pairs[0].matches == 2


def change_weights(file):
    arrays, facts = WEIGHTS.load(file)
    WEIGHTS.save(file, arrays | {"value.bias": arrays["value.bias"] + 1}, facts)


def test_a_built_in_agent_is_known_by_its_version(monkeypatch):
    play("heuristic")
    monkeypatch.setitem(BUILT_IN, "heuristic", BUILT_IN["heuristic"]._replace(version=2))
    with refused("its agent 'a' has changed"):
        play("heuristic")


def test_a_built_in_agent_is_known_by_its_options_but_not_by_their_spelling(monkeypatch):
    play("champion:worlds=1,inference=false")
    with refused("its agent 'a' has changed"):
        play("champion:worlds=2,inference=false")
    assert_goes_on("champion-v2: inference=False, worlds=1", monkeypatch)


@pytest.mark.parametrize("name", ["pretrained-v1", "champion-v1", "pretrained-v2"])
def test_a_shipped_network_is_known_by_its_weights(name, monkeypatch):
    folder = shutil.copytree(BUILT_IN[name].weights, Path("weights"))
    monkeypatch.setitem(BUILT_IN, name, BUILT_IN[name]._replace(weights=folder))
    play(name)
    change_weights(folder / "classic-2.safetensors")
    with refused("its agent 'a' has changed"):
        play(name)


def test_a_champion_is_known_by_the_weights_that_it_is_given(monkeypatch):
    run = shutil.copytree(SAMPLES / "run-v1", Path("run"))
    play(name := "champion-v2:weights=run,worlds=1,passes=1")
    assert_goes_on(name, monkeypatch)
    change_weights(run / "weights.safetensors")
    with refused("its agent 'a' has changed"):
        play(name)


def test_a_run_is_known_by_its_weights_alone(monkeypatch):
    play(run := shutil.copytree(SAMPLES / "run-v1", Path("run")))
    (run / "checkpoint.safetensors").unlink()
    assert_goes_on(run := run.rename("moved"), monkeypatch)
    change_weights(run / "weights.safetensors")
    with refused("its agent 'a' has changed"):
        play(run)


def test_a_comment_in_a_users_file_changes_nothing_and_a_rare_branch_does(monkeypatch):
    source = "class Bot:\n    def choose(self, view):\n        return view.legal_moves()[{}]\n"
    Path("bot.py").write_text(source.format(-1))
    play("bot.py:Bot")
    Path("bot.py").write_text('"""Mine."""  # too\n' + source.format(-1), newline="\r\n")
    assert_goes_on("bot.py:Bot", monkeypatch)
    Path("bot.py").write_text(source.format("0 if view.scores[0] > 19 else -1"))
    with refused("its agent 'a' has changed"):
        play("bot.py:Bot")


@pytest.mark.parametrize(("matches", "again"), [(2, 48), (40, 192)])
def test_a_users_agent_is_asked_for_few_moves_beside_its_matches(matches, again):
    calls = []

    class Counting(Trailer):
        def choose(self, view):
            calls.append(1)
            return super().choose(view)

    play(Counting(), matches)
    assert len(calls) == 24 * matches + 32
    play(Counting(), matches)
    assert len(calls) == 24 * matches + 2 * 32 + again


def test_a_slow_check_is_announced(monkeypatch, capsys):
    class Slow(Trailer):
        def reset(self, seed):
            time.sleep(0.02)

    monkeypatch.setattr(replays, "_NOTICE_SECONDS", 0)
    play(Slow()), play(Slow())
    assert capsys.readouterr().err.count("playing a few stored matches again") == 1


def test_an_object_with_unseeded_play_goes_on_with_a_warning(monkeypatch):
    play(Unseeded())
    with pytest.warns(CasinoWarning, match="can't tell whether 'a' has changed"):
        assert_goes_on(Unseeded(), monkeypatch)


def test_a_policy_whose_play_depends_on_the_size_of_its_batch_goes_on(monkeypatch):
    def policy(_, masks):
        return masks.argmax(axis=1) if len(masks) < 4 else np.cumsum(masks, axis=1).argmax(axis=1)

    monkeypatch.setattr(replays, "_QUICK_ROUNDS", 2)
    assert play(PolicyAgent(policy), 40).pairs == play(PolicyAgent(policy), 40).pairs


def test_an_agent_without_a_finished_match_may_change(monkeypatch):
    class Broken:
        choose = print

    with refused("agent 'c' failed"):
        evaluate({"a": "greedy", "b": "random", "c": Broken()}, matches=2, out="out")
    assert (
        len(evaluate({"a": "greedy", "b": "random", "c": Dice()}, matches=2, out="out").pairs) == 3
    )


def test_an_agent_that_seeds_the_global_generator_goes_on():
    class Global(Unseeded):
        def reset(self, seed):
            DICE.seed(seed)

    assert play(Global(), 16).pairs == play(Global(), 16).pairs


def test_a_repeatable_agent_is_not_taken_for_an_unseeded_one():
    play(Dice())
    with refused("its agent 'a' has changed"):
        play(Unseeded())


def test_an_unseeded_opponent_does_not_hide_a_change():
    options = {"matches": 2, "episode": "round", "out": "out"}
    evaluate({"a": Dice(), "b": Unseeded()}, **options)
    with pytest.warns(CasinoWarning, match="can't tell"):
        evaluate({"a": Dice(), "b": Unseeded()}, **options)
    with refused("its agent 'a' has changed"):
        evaluate({"a": Trailer(), "b": Unseeded()}, **options)


def test_an_upgrade_that_cannot_check_a_run_keeps_saying_so():
    agents = {"run": SAMPLES / "run-v1", "b": Unseeded()}
    evaluate(agents, matches=2, episode="round", out="out")
    header, line = Path("out", LOG).read_text().splitlines()
    older = json.loads(header) | {"version": 1, "agents": dict.fromkeys(agents, "a digest")}
    Path("out", LOG).write_text(f"{json.dumps(older)}\n{line}\n")
    for _ in range(2):
        with pytest.warns(CasinoWarning, match="can't tell") as caught:
            evaluate(agents, matches=2, episode="round", out="out")
        assert "whether 'run' has changed" in str(caught[-1].message)
