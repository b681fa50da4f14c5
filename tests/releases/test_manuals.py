"""The first promise: the examples in each released manual run on today's code.

Each runs as it was written, except for what `UPGRADES`, `SMALLER` and `BUDGETS` say.
"""

import io
import json
import re
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import tomli_w
from werkzeug.serving import BaseWSGIServer

from casino_agents import evaluate, train
from casino_env import Game
from tests.releases import RELEASES
from tests.releases.recipes import command
from tests.test_docs import PAGES, ROOT, code_of

pytestmark = pytest.mark.slow

# The deliberate breaks that stop an example: its text, and what CHANGELOG.md says to write.
UPGRADES = {}

# Patterns in the examples, and what stands in for them so that each runs here in a second or two.
SMALLER = {
    r"--seconds \d+": "--seconds 0.01",
    r"--keep-every \d+": "--keep-every 32",
    r"@1000000": "@32",
    r"simulations=400": "simulations=2",
    r"(Hoarder|results/progress) --rules tiny": r"\1 --rules micro",
    r"--rules tiny --network": "--rules micro --network",
    r'"cached_tree\(game=python_casino\(rules=micro\)\)"': (
        '"cached_tree", {"game": {"name": "python_casino", "rules": "micro"}}'
    ),
    r'"rules": "micro"': '"rules": "micro deck=AHAS2H2S"',
    r"matches=20_000": "matches=2",
    # Elsewhere runs/b has a built-in network.
    r"runs/b,network": "runs/own,network",
    # There is no cluster here. tests/heavy/test_cluster.py has one.
    r' --ray \S+|, ray="auto"': "",
}
TRAINING = {"games": 4, "rollout": 8, "steps": 64, "evaluations": 1, "curve_matches": 2}
_TRAINING = "--games 4 --rollout 8 --evaluations 1 --curve-matches 2 --workers 1"
# Flags to add to a command, by the first pattern that it matches. They override its own.
BUDGETS = {
    r"train .*--seconds": f"{_TRAINING} --final-matches 2",
    r"train": f"{_TRAINING} --steps 64 --final-matches 2",
    r"eval": "--matches 2 --workers 1 --episode round",
    r"benchmark": "--matches 2 --workers 1",
    r"experiment": "--workers 1",  # and its file gets `TRAINING`, one seed and two matches
    r"exploit .*--method exact": "",
    r"exploit .*--method search": "--matches 2 --search-worlds 1 --workers 1",
    r"exploit": f"{_TRAINING} --steps 64 --matches 2",  # these releases trained by default
    r"review .*(--judge|--rules tiny)": "--rounds 2 --samples 2",
    r"review .*--workers": "--rounds 2 --samples 2 --judge search:worlds=1 --workers 1",
    r"review": "--samples 2 --judge search:worlds=1",
    r"play": "--no-browser",
    r"replay|solve": "",
}

# What the examples take the reader to have written.
READERS_FILES = {
    "my_bot.py": """
class MyAgent:
    def choose(self, view):
        return view.legal_moves()[-1]
""",
    "my_llm.py": """
from casino_agents import TextAgent

agent = TextAgent(lambda prompt: "Answer: 1")
""",
    "my.py": """
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits, self.value = nn.Linear(790, 574), nn.Linear(790, 1)

    def forward(self, observations, masks):
        return self.logits(observations), self.value(observations)
""",
}
# What fragments take the reader to have imported or defined.
READERS_CODE = {
    "clusters.md": "from casino_agents import evaluate, experiment; my_agent = 'greedy'"
}

MANUALS = {one.name: json.loads((one / "manual.json").read_text("utf-8")) for one in RELEASES}


def as_run(example):
    for old, new in UPGRADES.items():
        example = example.replace(old, new)
    for pattern, smaller in SMALLER.items():
        example = re.sub(pattern, smaller, example)
    return example


def pages_to_run():
    """A page's blocks build on each other, so all run if any one hasn't run elsewhere."""
    done = {block for page in PAGES for block in code_of(page)}
    for release, manual in MANUALS.items():
        for page, blocks in manual["python"].items():
            if not done.issuperset(blocks):
                yield pytest.param(manual, page, id=f"{release}-{page}")
            done.update(blocks)


def commands_to_run():
    """Each runs once, unless a settings file that it names differs between the releases."""
    done = set()
    for release, manual in MANUALS.items():
        for line in manual["commands"]:
            example = as_run(line), *map(manual["files"].get, re.findall(r"\S+\.toml", line))
            if example not in done:
                yield pytest.param(manual, line, id=f"{release}-{line}")
            done.add(example)


def save_files(manual):
    for name, text in manual["files"].items():
        text = as_run(text)
        if name.endswith(".toml") and "seeds" in (plan := tomllib.loads(text)):
            plan["settings"] |= TRAINING | {"evaluations": 0}
            text = tomli_w.dumps(plan | {"seeds": plan["seeds"][:1], "matches": 2})
        Path(name).parent.mkdir(exist_ok=True)
        with Path(name).open("a", encoding="utf-8") as file:  # my_bot.py has two classes
            file.write(text)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files, runs, records and results that the commands name."""
    with chdir(folder := tmp_path_factory.mktemp("reader")):
        for name, text in READERS_FILES.items():
            Path(name).write_text(text)
        train(out="runs/a", keep_every=32, final_matches=0, **TRAINING)
        train(out="runs/own", network="my.py:Net", final_matches=0, **TRAINING)
        for name in ("runs/b", "runs/ppo", "runs/mine"):
            shutil.copytree("runs/a", name)
        brief = {"matches": 2, "episode": "round"}
        evaluate("runs/a", "greedy", records=True, out="results/a", **brief)
        evaluate("runs/a@all", "heuristic", out="results/progress", **brief)
        game = Game(seed=7)
        for _ in range(4):
            game.play(game.legal_moves()[0])
        for name in ("game.txt", "runs/play-1.txt"):
            game.save(name)
        # Two commands are run in a clone, and one of them writes there.
        Path("agents/casino_agents/arena").mkdir(parents=True)
        weights = "agents/casino_agents/players/weights/v2"
        shutil.copytree(ROOT / weights, weights)
    return folder


@pytest.mark.parametrize(("manual", "page"), list(pages_to_run()))
def test_the_code_runs(manual, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files(manual)
    names = {"__name__": "__main__"}
    for block in [READERS_CODE.get(page, ""), *manual["python"][page]]:
        exec(compile(as_run(block), page, "exec"), names)


@pytest.mark.parametrize(("manual", "line"), list(commands_to_run()))
def test_the_command_runs(manual, line, readers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    save_files(manual)
    for out in re.findall(r"--out (\S+)", line):
        shutil.rmtree(out, ignore_errors=True)
    # The reader closes the page at once, and in the terminal always takes the first move.
    monkeypatch.setattr(BaseWSGIServer, "serve_forever", lambda server: None)
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n" * 1000))
    budget = next(
        flags for start, flags in BUDGETS.items() if re.match(f"casino (?:{start})", line)
    )
    assert command(as_run(line), *budget.split()) == 0
    shutil.rmtree(tmp_path / "reader")


def test_every_change_to_an_example_still_applies_to_one():
    texts = [
        text
        for manual in MANUALS.values()
        for part in [manual["commands"], manual["files"].values(), *manual["python"].values()]
        for text in part
    ]
    patterns = [*map(re.escape, UPGRADES), *SMALLER, *(f"^casino (?:{one})" for one in BUDGETS)]
    assert [one for one in patterns if not any(re.search(one, text) for text in texts)] == []
