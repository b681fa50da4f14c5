import subprocess
import sys

import pytest

from casino_agents import make_agent
from casino_agents.common.names import split_options
from casino_env import CasinoError, Game

BOT = """
from dataclasses import dataclass

@dataclass
class Bot:
    place: int = 0
    label: str = ""

    def reset(self, seed):
        self.seed = seed

    def choose(self, view):
        return view.legal_moves()[self.place]

class Broken:
    def __init__(self):
        raise RuntimeError("no\\nweights")

class Seedless(Bot):
    def reset(self):
        pass

def last_bot():
    return Bot(-1)

ready = Bot(1)
number = 3
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_bot.py").write_text(BOT)
    (tmp_path / "typo.py").write_text("def (")
    (tmp_path / "quits.py").write_text("raise SystemExit(2)")
    yield tmp_path
    sys.modules.pop("my_bot", None)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("my_bot:Bot", 0),
        ("my_bot.py:Bot", 0),
        ("my_bot:Bot:place=2", 2),
        ("./my_bot.py:Bot:label=a b, place=2", 2),
        ("my_bot.py:last_bot", -1),
        ("my_bot.py:ready", 1),
    ],
)
def test_makes_and_seeds_a_users_agent(name, place):
    agent, game = make_agent(name, seed=9), Game(seed=0)
    assert agent.seed == 9
    assert agent.choose(game.view(game.turn)) == game.legal_moves()[place]


def test_a_file_may_import_its_neighbours_and_is_read_again_when_it_changes(folder):
    (folder / "bots").mkdir()
    (folder / "bots" / "bot_neighbour.py").write_text(BOT)
    path = list(sys.path)
    for place in (1, 2):
        source = f"from bot_neighbour import Bot\nmine = Bot({place})"
        (folder / "bots" / "random.py").write_text(source)
        assert make_agent("bots/random.py:mine").place == place
    assert sys.path == path
    assert hasattr(sys.modules["random"], "shuffle")


def test_two_versions_of_a_bot_each_get_their_own_neighbours(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    (folder / "old").mkdir()
    for place, home in enumerate([folder, folder / "old"]):
        (home / "bot_brain.py").write_text(f"{BOT}\nmine = Bot({place})")
        (home / "entry.py").write_text("from bot_brain import mine")
    assert [make_agent(f"{home}/entry.py:mine").place for home in (".", "old")] == [0, 1]


@pytest.mark.parametrize("name", ["greedy", "my_bot:Bot", "my_bot.py:Bot"])
def test_the_import_path_keeps_its_order(name, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    path = list(sys.path)
    make_agent(name)
    assert sys.path == path


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        (" greedy ", "greedy", {}),
        ("search: worlds = 64", "search", {"worlds": 64}),
        (
            "a:B:x=0.5,y=TRUE,z=text,w=(1, 2)",
            "a:B",
            {"x": 0.5, "y": True, "z": "text", "w": (1, 2)},
        ),
        (r"C:\runs\a:temperature=1", r"C:\runs\a", {"temperature": 1}),
        ("runs/lr=1,seed=2:x=1", "runs/lr=1,seed=2", {"x": 1}),
        ("a:x={[]: 1}", "a", {"x": "{[]: 1}"}),
    ],
)
def test_splits_options_from_a_name(name, source, options):
    assert split_options(name) == (source, options)


def test_options_and_the_seed_reach_a_built_in_agent():
    assert make_agent("search:worlds=7").worlds == 7
    game = Game(seed=0)
    moves = [make_agent("random", seed % 20).choose(game.view(game.turn)) for seed in range(40)]
    assert moves[:20] == moves[20:]
    assert len(set(moves)) > 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy", "did you mean 'greedy'.*choose from random, greedy, heuristic, search"),
        ("", "unknown agent ''"),
        ("runs/missing", "unknown agent 'runs/missing'"),
        (7, "text or a path, not 7"),
        ("greedy:depth=2", "takes no options, but was given 'depth'"),
        ("search:world=2", "did you mean 'worlds'"),
        ("search:64", "write them as search:key=value"),
        ("search:worlds=many", "worlds must be a whole number"),
        ("search:worlds=1,worlds=2", "gives one option twice"),
        ("my_bot.py", "name the agent's class too"),
        ("my_bot.py:bot", "did you mean 'Bot'"),
        ("my_bot.py:number", "neither an agent nor a class"),
        ("my_bot.py:Broken", "can't make the agent .*RuntimeError: no weights"),
        ("my_bot.py:Seedless", r"reset\(seed\) of .* failed: TypeError"),
        pytest.param("x" * 5000 + ":Bot", "can't import", id="overlong"),
        (Game(seed=0), "text or a path, not this Game"),
        ("absent.py:Bot", "the file 'absent.py' does not exist"),
        ("absent:Bot", "can't import 'absent': ModuleNotFoundError"),
        ("typo.py:Bot", "can't import 'typo.py': SyntaxError"),
        ("quits.py:Bot", "can't import 'quits.py': SystemExit"),
        ("collections:Counter", "has no method choose"),
        ("builtins:dict:size=1", "has no method choose"),
    ],
)
def test_a_bad_name_gets_one_clear_line(name, message):
    with pytest.raises(CasinoError, match=message) as refusal:
        make_agent(name)
    assert "\n" not in str(refusal.value)


def test_refuses_a_bad_seed():
    with pytest.raises(CasinoError, match="seed must be a whole number"):
        make_agent("greedy", seed=-1)


def test_agents_without_a_network_do_not_import_torch():
    script = (
        "import sys; from casino_agents import make_agent; "
        "[make_agent(name) for name in ('greedy', 'search')]; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    "name",
    [
        "~\0/a",
        "a\ud800",
        "search:worlds=" + "-" * 9000 + "1",
        "search:worlds=0x" + "f" * 9000,
        "a" * 10_001,
    ],
    ids=len,
)
def test_a_name_that_upsets_pythons_own_parsers_is_refused_like_any_other(name):
    with pytest.raises(CasinoError):
        make_agent(name)
