"""A folder reuses an agent's matches only if it is the same agent, and never calls it to see."""

import importlib
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from casino_agents import Mixture, PolicyAgent, TextAgent, evaluate, make_agent, review
from casino_agents.cli import main
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players.spec import BUILT_IN
from casino_env.errors import CasinoWarning
from tests.support.arena_agents import Dice, Fragile, Trailer
from tests.support.checks import refused
from tests.support.tournaments import LOG, announce_upgrades_at_once, stored_units
from tests.support.training import SAMPLES

CALLS = []
RUN = SAMPLES / "run-v1"
DICE = random.Random(0)


class Unseeded:
    def choose(self, view):
        return DICE.choice(view.legal_moves())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(agent, matches=2, **options):
    return evaluate({"a": agent}, "greedy", matches=matches, episode="round", out="out", **options)


def assert_reuses_its_matches(agent, **options):
    before = stored_units("out")
    results = play(agent, **options)
    assert (results.pairs[0].matches, stored_units("out")) == (2, before)
    return results


def change_built_in(monkeypatch, name, **fields):
    monkeypatch.setitem(BUILT_IN, name, BUILT_IN[name]._replace(**fields))


def change_weights(file):
    arrays, facts = WEIGHTS.load(file)
    WEIGHTS.save(file, arrays | {"value.bias": arrays["value.bias"] + 1}, facts)


def test_a_built_in_agent_is_known_by_its_version(monkeypatch):
    play("heuristic")
    change_built_in(monkeypatch, "heuristic", version=BUILT_IN["heuristic"].version + 1)
    with refused("'a' has changed"):
        play("heuristic")


def test_a_built_in_agent_is_known_by_its_options_but_not_by_their_spelling():
    play("champion:worlds=1,inference=false")
    with refused("'a' has changed"):
        play("champion:worlds=2,inference=false")
    assert_reuses_its_matches("champion-v3: inference=False, worlds=1")


@pytest.mark.parametrize("name", ["pretrained-v1", "champion-v1", "pretrained-v2"])
def test_a_shipped_network_is_known_by_its_weights(name, monkeypatch):
    folder = shutil.copytree(BUILT_IN[name].weights, Path("weights"))
    change_built_in(monkeypatch, name, weights=folder)
    play(name)
    change_weights(folder / "classic-2.safetensors")
    with refused("'a' has changed"):
        play(name)


def test_a_champion_is_known_by_the_weights_that_it_is_given():
    run = shutil.copytree(SAMPLES / "run-v1", Path("run"))
    play(name := "champion-v2:weights=run,worlds=1,passes=1")
    assert_reuses_its_matches(name)
    change_weights(run / "weights.safetensors")
    with refused("'a' has changed"):
        play(name)


def test_a_run_is_known_by_its_weights_alone():
    play(run := shutil.copytree(SAMPLES / "run-v1", Path("run")))
    (run / "checkpoint.safetensors").unlink()
    assert_reuses_its_matches(run := run.rename("moved"))
    change_weights(run / "weights.safetensors")
    with refused("'a' has changed"):
        play(run)


def test_a_comment_in_a_users_file_changes_nothing_and_a_rare_branch_does():
    source = "class Bot:\n    def choose(self, view):\n        return view.legal_moves()[{}]\n"
    Path("bot.py").write_text(source.format(-1))
    play("bot.py:Bot")
    Path("bot.py").write_text('"""Mine."""  # too\n' + source.format(-1), newline="\r\n")
    assert_reuses_its_matches("bot.py:Bot")
    Path("bot.py").write_text(source.format("0 if view.scores[0] > 19 else -1"))
    with refused("'a' has changed"):
        play("bot.py:Bot")


def test_a_change_in_a_module_that_an_agent_imports_is_noticed_and_can_be_allowed():
    Path("place.py").write_text("PLACE = 0")
    Path("bot.py").write_text(
        "import place\nclass Bot:\n"
        "    def choose(self, view): return view.legal_moves()[place.PLACE]\n"
    )
    play("bot.py:Bot")
    Path("place.py").write_text("PLACE = -1")
    with refused("'a' has changed (the code in place.py"):
        play("bot.py:Bot", 4)
    assert "place.py" in play("bot.py:Bot", 4, allow_changes=True).changes[0]
    assert "Combined across a change" in repr(later := play("bot.py:Bot", 4))
    assert later.pairs == evaluate({"a": "bot.py:Bot"}, "greedy", matches=4, episode="round").pairs
    assert json.loads(Path("out/results.json").read_text())["changes"] == list(later.changes)
    assert "place.py" in Path("out/pairs.csv").read_text()


@pytest.mark.parametrize("loading", ["MODEL = load()", "Bot.__init__ = load"])
def test_weights_that_a_users_agent_loads_are_noticed(loading):
    Path("bot.py").write_text(
        "import torch\nMODEL = None\n"
        "def load(self=None):\n"
        "    (model := torch.nn.Linear(1, 1)).load_state_dict(torch.load('model.pt'))\n"
        "    return setattr(self, 'model', model) if self else model\n"
        "class Bot:\n    def choose(self, view): return (view.legal_moves()[0], MODEL)[0]\n"
        f"{loading}\n"
    )
    torch.save(torch.nn.Linear(1, 1).state_dict(), "model.pt")
    play("bot.py:Bot")
    assert_reuses_its_matches("bot.py:Bot")
    torch.save(torch.nn.Linear(1, 1).state_dict(), "model.pt")
    Path("bot.py").write_text(Path("bot.py").read_text() + "# loaded anew, as by a new process\n")
    with refused("'a' has changed (its attributes"):
        play("bot.py:Bot")


@pytest.mark.parametrize(
    ("same", "other"),
    [
        (lambda: Fragile("cheat"), lambda: Fragile("none")),
        (Dice, Unseeded),
        (lambda: make_agent("search:worlds=1"), lambda: make_agent("search:worlds=2")),
        (lambda: Mixture(["greedy", "random"]), lambda: Mixture(["greedy", "random"], [1, 2])),
        (lambda: make_agent(RUN), lambda: make_agent(f"{RUN}:policy=likeliest")),
    ],
)
def test_an_object_is_known_by_its_code_and_its_attributes(same, other):
    first = play(same(), on_error="forfeit")
    again = assert_reuses_its_matches(same(), on_error="forfeit")
    assert again.pairs == first.pairs
    with refused("'a' has changed"):
        play(other(), on_error="forfeit")


BOT = """
import json, random
from dataclasses import dataclass, field
from operator import attrgetter
from random import choice

import table

CONFIG, CACHE, KIND = json.load(open("config.json")), {}, attrgetter("kind")
RULES = [lambda move: KIND(move) == "capture"]


@dataclass
class Bot:
    seen: list = field(default_factory=list)
    calls = 0

    def reset(self, seed):
        self._seed = seed

    def choose(self, view):
        Bot.calls += 1
        CACHE[view.hand] = moves = view.legal_moves()
        return choice([moves[CONFIG["place"] * table.SIGNS[0]]]) if RULES else None
"""


@pytest.mark.slow
def test_values_that_are_loaded_at_import_count_and_a_cache_or_a_seed_does_not():
    def in_a_new_process():
        script = (
            "from casino_agents import evaluate, make_agent\n"
            "for _ in range(2):\n"
            "    evaluate({'a': make_agent('bot.py:Bot')}, 'greedy', matches=2, out='out')\n"
        )
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr

    Path("bot.py").write_text(BOT)
    Path("table.py").write_text("import json\nSIGNS = json.load(open('signs.json'))\n")
    files = {"config.json": ('{"place": 0}', '{"place": -1}'), "signs.json": ("[1]", "[0]")}
    for name, (first, _) in files.items():
        Path(name).write_text(first)
    assert "Error" not in in_a_new_process() + in_a_new_process()
    for name, (first, other) in files.items():
        Path(name).write_text(other)
        assert "the values that its code uses" in in_a_new_process()
        Path(name).write_text(first)


def test_code_that_was_edited_after_its_import_does_not_pass_for_the_new(monkeypatch):
    source = "class Bot:\n    def choose(self, view):\n        return view.legal_moves()[{}]\n"
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "edited", raising=False)
    Path("edited.py").write_text(source.format(0))
    module = importlib.import_module("edited")
    Path("edited.py").write_text(source.format(-1))
    play(module.Bot())
    with refused("its code as Python had loaded it"):
        play(importlib.reload(module).Bot())


def test_an_agent_that_is_a_torch_module_is_known_by_all_of_it_and_may_have_a_version():
    class Net(torch.nn.Module, Trailer):
        version = "1"

        def __init__(self, sign):
            super().__init__()
            self._sign, self.weight = sign, torch.nn.Parameter(torch.ones(1))
            self.optimizer = torch.optim.SGD(self.parameters())

    assert play(Net(1)).pairs == play(Net(1)).pairs
    with refused("'a' has changed"):
        play(Net(-1))


def test_a_tournament_that_begins_again_drops_its_records():
    play("random", 8, records=True)
    Path("out", LOG).unlink()
    play("heuristic", 2, records=True)
    assert len(list(Path("out/records").iterdir())) == 2


class Counting(Trailer):
    def choose(self, view):
        CALLS.append(1)
        return super().choose(view)


def test_no_agent_is_called_outside_its_matches():
    CALLS.clear()
    for _ in range(2):
        play(Counting())
        assert len(CALLS) == 2 * 24


def test_a_model_behind_a_function_reuses_matches_only_under_its_version():
    prompts = []

    def model(version=None):
        return TextAgent(lambda prompt: prompts.append(prompt) or "1", version=version)

    first = play(model("small"))
    assert play(model("small")).pairs == first.pairs
    with refused("'a' has changed"):
        play(model("large"))
    with refused("attribute `version`"):
        play(model(), allow_changes=True)
    assert len(prompts) == 2 * 24


def test_a_policy_that_is_a_function_needs_a_version_too():
    agent = PolicyAgent(lambda _, masks: masks.argmax(axis=1))
    with pytest.warns(CasinoWarning, match="won't .* reuse .*'a'"):
        play(agent)
    with refused("the function <lambda>"):
        play(agent)
    agent.version = "first legal"
    with refused("--allow-changes"):
        play(agent)
    play(agent, allow_changes=True)
    assert_reuses_its_matches(agent)


def test_forfeits_stay_until_the_flag_that_the_output_names_plays_them_again(capsys):
    Path("bot.py").write_text(
        "import os\nclass Bot:\n"
        "    def choose(self, view): return os.stat('up') and view.legal_moves()[0]\n"
    )
    command = "eval bot.py:Bot greedy --episode round --matches 4 --on-error forfeit --json"

    def pair(*more):
        assert main([*command.split(), *more]) == 0
        printed, warned = capsys.readouterr()
        return json.loads(printed)["pairs"][0], "--replay-forfeits" in warned

    stored = "--out", "out", "--records"
    assert pair(*stored)[0]["forfeits"] == 4
    Path("up").touch()
    again, is_told = pair(*stored)
    assert (again["forfeits"], is_told) == (4, True)
    assert pair(*stored, "--replay-forfeits") == pair(*stored) == pair()
    assert review("out", judge="search:worlds=1", samples=2).sides["greedy"].moves == 4 * 24


def test_agents_in_another_order_play_no_match_twice():
    options = {"matches": 16, "rules": "micro", "out": "d", "records": True}
    first = evaluate(["heuristic", "greedy"], **options).pair("greedy", "heuristic")
    assert evaluate(["random", "greedy", "heuristic"], **options).pairs[2] == first
    assert len(list(Path("d/records").iterdir())) == 48
    # An earlier release gave a match a second record, under other numbers.
    shutil.copy(*(f"d/records/{n}_heuristic-v-2_greedy-deal0-seat0.txt" for n in (1, 3)))
    assert len(review("d").games) == 48


def test_an_agent_without_a_finished_match_may_change():
    class Broken:
        choose = print

    with refused("'c' failed"):
        evaluate({"a": "greedy", "b": "random", "c": Broken()}, matches=2, out="out")
    assert (
        len(evaluate({"a": "greedy", "b": "random", "c": Dice()}, matches=2, out="out").pairs) == 3
    )


def as_version_1(agents):
    evaluate(agents, matches=2, episode="round", out="out")
    header, line = Path("out", LOG).read_text().splitlines()
    older = json.loads(header) | {"version": 1, "agents": dict.fromkeys(agents, "a digest")}
    Path("out", LOG).write_text(f"{json.dumps(older)}\n{line}\n")


def test_a_slow_upgrade_is_announced(monkeypatch, capsys):
    class Slow(Trailer):
        def reset(self, seed):
            time.sleep(0.02)

    announce_upgrades_at_once(monkeypatch)
    as_version_1({"a": Slow(), "greedy": "greedy"})
    play(Slow()), play(Slow())
    assert capsys.readouterr().err.count("stored matches again") == 1


def test_an_upgrade_that_cannot_check_its_agents_adopts_them_and_says_so():
    as_version_1(agents := {"a": Dice(), "b": Unseeded()})
    with pytest.warns(CasinoWarning, match="no fingerprint of 'a', 'b'.*adopts"):
        evaluate(agents, matches=2, episode="round", out="out")
    with refused("'a' has changed"):
        evaluate(agents | {"a": Trailer()}, matches=2, episode="round", out="out")
