"""What earlier releases stored means today what it meant then. tests/releases has whole folders."""

import tomllib
from pathlib import Path

import pytest
import tomli_w

from casino_agents import Team, experiment, make_agent, train
from casino_agents.experiments.plan import read_plan
from casino_agents.migrations import migrate_agent_name
from tests.support.training import SAMPLES, TINY_SIZES, UPDATE

BOT = """
class Bot:
    def __init__(self, note=""):
        self.note = note

    def choose(self, view):
        return view.legal_moves()[0]
"""


@pytest.fixture(autouse=True)
def _among_files_with_special_characters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("run", "greedy+random", "x+y", "run@96", "a:lr=0.1"):
        Path(folder).symlink_to(SAMPLES / "run-v1")
    Path("kept+1").symlink_to(SAMPLES / "run-v2-snapshots")
    for file in ("bot.py", "greedy+bot.py"):
        Path(file).write_text(BOT)


@pytest.mark.parametrize(
    ("stored", "today", "is_team"),
    [
        ("greedy", "greedy", False),
        ("run:temperature=1e+0", "run:temperature=1e+0", False),
        ("random+greedy", "random+greedy", True),
        ("search:worlds=8 + greedy", "search:worlds=8 + greedy", True),
        ("search:worlds=8+greedy", "search:worlds=8+greedy", True),
        ("greedy+random", "'greedy+random'", False),
        ("greedy+random:temperature=1", "'greedy+random':temperature=1", False),
        ("x+y+greedy", "'x+y' + greedy", True),
        ("run@96", "'run@96'", False),
        ("kept+1@96", "'kept+1'@96", False),
        ("a:lr=0.1", "'a:lr=0.1'", False),
        ("greedy+bot.py:Bot", "'greedy+bot.py:Bot'", False),
        ("bot.py:Bot:note=x+greedy", "bot.py:Bot:note='x+greedy'", False),
        ("bot.py:Bot:note=1 + 2", "bot.py:Bot:note='1 + 2'", False),
        ("champion:weights=greedy+random", "champion:weights='greedy+random'", False),
    ],
)
def test_a_stored_name_keeps_its_meaning(stored, today, is_team):
    assert migrate_agent_name(stored) == today
    assert isinstance(make_agent(today), Team) == is_team


def write_toml(path, **contents):
    Path(path).write_text(tomli_w.dumps(contents))


def test_every_table_of_an_old_experiment_file_keeps_the_meaning_of_its_names():
    contents = {
        "against": "x+y",
        "settings": {"start-from": "run@96"},
        "variants": {"v": {"against": ["x+y"]}},
        "grid": {"opponent": ["x+y", ["self", "run@96"]]},
    }
    write_toml("old.toml", version=3, **contents)
    plan = read_plan("old.toml")
    assert list(plan.conditions) == ["v opponent=x+y", "v opponent=self+run@96"]
    one, two = plan.conditions.values()
    assert (one.opponent, two.opponent) == (("'x+y'",), ("self", "'run@96'"))
    assert (plan.against, one.against, one.start_from) == (("'x+y'",), ("'x+y'",), "'run@96'")

    write_toml("new.toml", **contents)
    assert read_plan("new.toml").conditions["v opponent=x+y"].opponent == ("x+y",)


@pytest.mark.filterwarnings("ignore:.*keeps the defaults")
def test_an_old_experiment_with_a_path_in_its_grid_goes_on_in_its_folders():
    contents = {
        "matches": 2,
        "settings": TINY_SIZES | {"steps": UPDATE},
        "grid": {"opponent": ["x+y", "greedy"]},
    }
    write_toml("old.toml", version=3, seeds=[0], **contents)
    assert not experiment("old.toml", out="out", progress=False).failures
    run = Path("out/opponent_x+y/seed-0")
    stored = tomllib.loads((run / "settings.toml").read_text())
    del stored["pinned_defaults"]
    write_toml(run / "settings.toml", **stored | {"version": 3, "opponent": ["x+y"]})
    written = {file: file.stat().st_mtime_ns for file in Path("out").glob("*/*/*.safetensors")}

    for version in {"version": 3}, {}:
        write_toml("old.toml", seeds=[0, 1], **version, **contents)
        findings = experiment("old.toml", out="out", progress=False)
        assert not findings.failures
        assert list(findings.runs) == ["opponent=x+y", "opponent=greedy"]
        old, added = findings.runs["opponent=x+y"]
        assert (old.folder, added.folder.parent) == (run, run.parent)
        assert old.settings.opponent == added.settings.opponent == ("'x+y'",)
        assert written == {file: file.stat().st_mtime_ns for file in written}


FIRST_SHAPE = {"width": 256, "depth": 3, "scorer_width": 128, "scorer_depth": 2}


@pytest.mark.filterwarnings("ignore:.*keeps the defaults")
def test_an_old_experiment_that_began_from_the_first_pretrained_network_still_does():
    settings = TINY_SIZES | FIRST_SHAPE | {"steps": UPDATE}
    write_toml(
        "old.toml",
        version=3,
        seeds=[0],
        matches=2,
        settings=settings | {"start_from": "pretrained-v1"},
    )
    assert not experiment("old.toml", out="out", progress=False).failures
    file = Path("out/base/seed-0/settings.toml")
    stored = tomllib.loads(file.read_text())
    del stored["pinned_defaults"]
    write_toml(file, **stored | {"version": 3, "start_from": "pretrained"})

    settings["start_from"] = "pretrained"
    write_toml("old.toml", version=3, seeds=[0, 1], matches=2, settings=settings)
    findings = experiment("old.toml", out="out", progress=False)
    assert not findings.failures
    assert [run.settings.start_from for run in findings.runs["base"]] == ["pretrained-v1"] * 2
    assert train(config=file, out="again", progress=False).settings.start_from == "pretrained-v1"


def test_an_old_experiment_file_names_the_pretrained_network_of_each_shape():
    contents = {"settings": {"start_from": "pretrained"}, "grid": {"network": ["scoring", "ranks"]}}
    for version, expected in (3, ["pretrained-v1", "pretrained"]), (4, ["pretrained"] * 2):
        write_toml("plan.toml", version=version, **contents)
        assert [one.start_from for one in read_plan("plan.toml").conditions.values()] == expected
