"""Users' code can neither end a command in silence nor write into its JSON."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tomli_w

from casino_agents.cli import main
from tests.support.commands import CASINO
from tests.support.training import TINY, TINY_FLAGS, UPDATE

BRIEF = [*TINY_FLAGS, "--steps", str(UPDATE)]
SOURCE = """
import atexit, ctypes, os, sys
from tests.support.arena_agents import Dice
from tests.support.own_networks import Small

class Unmade(Dice):
    def __init__(self, code=None): sys.exit(code)

class Unready(Dice):
    def reset(self, seed): sys.exit(0)

class Tiring(Dice):
    def reset(self, seed): seed and sys.exit(0)

class Uncopied(Dice):
    def __deepcopy__(self, memo): sys.exit(0)

class Silent(Small):
    def forward(self, observations, masks): sys.exit(0)

class Noisy(Dice):
    def __init__(self):
        print("Python")
        os.write(1, b"descriptor")
        ctypes.CDLL(None).puts(b"C")
        atexit.register(print, "leaving")
"""


@pytest.fixture(autouse=True)
def users_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(SOURCE)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["eval", "bot.py:Unmade:code=0", "greedy"], "agent 'bot.py:Unmade': SystemExit: 0"),
        (["eval", "bot.py:Unmade", "greedy"], "agent 'bot.py:Unmade': SystemExit"),
        (["eval", "bot.py:Unmade:code=no model", "greedy"], "SystemExit: no model"),
        (["eval", "bot.py:Unready", "greedy"], "reset(seed) of 'bot.py:Unready' failed"),
        (["eval", "bot.py:Uncopied", "greedy"], "own copy of 'bot.py:Uncopied'"),
        (["train", *BRIEF, "--opponent", "bot.py:Tiring"], "'bot.py:Tiring' failed to begin"),
        (
            ["train", "--games", "4", "--network", "bot.py:Unmade"],
            "network 'bot.py:Unmade': SystemExit",
        ),
        (["train", "--games", "4", "--network", "bot.py:Silent"], "Silent failed: SystemExit: 0 ("),
    ],
)
def test_sys_exit_is_an_error_that_names_its_source(words, cause, capsys):
    assert main(words) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["eval", "bot.py:Noisy", "greedy", "--matches", "2"],
        ["exploit", "bot.py:Noisy", "--matches", "2", "--config", "tiny.toml"],
        ["experiment", "plan.toml"],
    ],
    ids=lambda words: words[0],
)
def test_standard_output_is_one_json_object(words):
    settings = TINY | {"steps": UPDATE, "opponent": "bot.py:Noisy"}
    Path("loud.py").write_text("from casino_agents.algorithms import PPO\nprint('importing')")
    settings["algorithm"] = "loud.py:PPO"
    Path("tiny.toml").write_text(tomli_w.dumps(settings))
    Path("plan.toml").write_text(tomli_w.dumps({"seeds": [0], "matches": 2, "settings": settings}))
    variables = os.environ | {"PYTHONUNBUFFERED": "", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [*CASINO, *words, "--json"], env=variables, capture_output=True, text=True, check=True
    )
    versions = {"eval": 2, "exploit": 1, "experiment": 2}
    assert json.loads(done.stdout)["version"] == versions[words[0]]
    assert all(word in done.stderr for word in ("Python", "descriptor", "C\n", "leaving"))
