"""A setting means the same in a flag, a file and Python."""

import shutil
from pathlib import Path

import pytest
import tomli_w

from casino_agents import Run, evaluate, exploit, make_agent, train
from casino_agents.cli import main
from casino_agents.experiments.plan import read_plan
from casino_env import Game
from casino_env.errors import CasinoWarning
from tests.support import arena_agents, own_networks
from tests.support.checks import refused
from tests.support.training import SAMPLES, TINY, TINY_FLAGS, UPDATE, same_weights, tiny_run

BRIEF = [*TINY_FLAGS, "--steps", str(UPDATE)]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def config(text):
    Path("c.toml").write_text(text, encoding="utf-8")
    return "c.toml"


def test_a_tilde_is_the_home_folder_wherever_a_path_is_given(home):
    shutil.copy(own_networks.__file__, home / "nets.py")
    shutil.copy(arena_agents.__file__, home / "bots.py")
    (home / "c.toml").write_text(tomli_w.dumps(TINY | {"steps": UPDATE, "out": "~/a"}))
    train(config="~/c.toml", network="~/nets.py:Small")
    tiny_run("~/b", start_from="~/a", network="~/nets.py:Small", opponent="~/bots.py:Dice")
    assert main(["train", "--out=~/b", "--resume"]) == 0
    words = ["eval", "~/a:network=~/nets.py:Small", "~/bots.py:Fragile", "--on-error=forfeit"]
    assert main([*words, "--matches=2", "--out=~/games"]) == 0
    Game(seed=0).save("~/game.txt")
    assert main(["replay", "~/game.txt"]) == 0
    assert {"a", "b", "games", "game.txt", "game.html"} <= {path.name for path in home.iterdir()}
    assert list(home.glob("games/casino-fault-*"))
    assert not list(Path().iterdir())


def test_a_folder_named_tilde_can_still_be_named(home):
    assert tiny_run("./~/a").agent()
    assert Path("~/a/run.json").exists()
    assert not list(home.iterdir())


def test_a_whole_number_may_have_an_exponent():
    plan = read_plan(config("matches = 1e3\nseeds = [1e2]"))
    assert (plan.matches, plan.seeds) == (1000, (100,))
    assert evaluate("greedy", "random", matches=1e1, seed=1e2).pairs[0].matches == 10
    with refused("matches must be a whole number"):
        read_plan(config("matches = 1.5"))


@pytest.mark.parametrize("text", ["\u201clittle\u201d", "\u2018little\u2019", "\u201elittle\u201c"])
def test_curly_quotes_are_quotes(text):
    assert tiny_run("a", config=config(f"rules = {text}")).settings.rules == "little"


def test_curly_quotes_inside_a_string_are_kept():
    name = "\u201ca\u201d"
    assert list(read_plan(config(f'[variants."{name}"]')).conditions) == [name]


@pytest.mark.parametrize(
    "line",
    [
        r'out = "C:\Users\me"',
        r'out = "runs\best"',
        r'out = "runs\a"',
        r'opponent = "runs\best"',
        r'start_from = "runs\new"',
    ],
)
def test_a_path_that_backslashes_spoil_is_refused_with_advice(line, capsys):
    assert main(["train", "--config", config(line), *BRIEF]) == 2
    assert "write / or, in TOML, single quotes" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["c.toml"]


def test_a_file_that_names_the_folder_resumes_it():
    assert main(["train", "--config", config('out = "r"'), *BRIEF]) == 0
    assert main(["train", "--config", "c.toml", "--resume"]) == 0
    assert train(config="c.toml", resume=True).summary["steps"] == UPDATE
    assert train(config=config('out = "r"\nresume = true')).folder == Path("r")
    assert same_weights(tiny_run("other", 1, config="c.toml"), "r")


def test_exploit_takes_the_file_of_its_command():
    file = config(tomli_w.dumps(TINY | {"out": "r", "matches": 4, "steps": UPDATE}))
    assert exploit("random", config=file).result.matches == 4
    assert exploit("random", config=file, matches=2000, resume=True).result.matches == 2000
    assert Run("r").settings.opponent == ("random",)


def test_an_opponent_of_weight_0_is_never_met():
    never = f"{arena_agents.__file__}:Fragile"
    assert tiny_run("a", opponent=["self", never, "pool"], opponent_weights=[1, 0, 0]).summary[
        "finished"
    ]
    with refused("or 0 for some, not [0.0, 0.0]"):
        tiny_run("b", opponent=["self", "greedy"], opponent_weights=[0, 0])


def test_a_run_that_a_built_in_name_hides_is_pointed_out():
    shutil.copytree(SAMPLES / "run-v1", "champion-v1")
    with pytest.warns(CasinoWarning, match=r"the run of that name is './champion-v1'"):
        make_agent("champion-v1")


def test_a_folder_that_already_has_a_tab_in_its_name_can_be_used():
    Path("a\tb").mkdir()
    Game(seed=0).save("a\tb/game.txt")
    assert Game.load("a\tb/game.txt").hands == Game(seed=0).hands
