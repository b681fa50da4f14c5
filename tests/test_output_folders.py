"""A command writes in a folder that is new, empty or its own, and loses no file of the user's."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import tomli_w

from casino_agents.cli import main
from casino_env import Game
from tests.support.training import TINY, TINY_FLAGS, UPDATE

SMALL = ["--rules", "micro"]
PLAN = {"seeds": [0], "matches": 2, "settings": TINY | {"steps": UPDATE}}
COMMANDS = {
    "train": ["train", *TINY_FLAGS, "--steps", str(UPDATE), "--final-matches", "2", "--resume"],
    "eval": ["eval", "greedy", "random", "--matches", "2", "--records", *SMALL],
    "exact": ["exploit", "greedy", "--method", "exact", *SMALL],
    "search": ["exploit", "greedy", "--method", "search", "--matches", "2", *SMALL],
    "review": ["review", "random", "--rounds", "8", "--worst", "2", *SMALL],
    "beliefs": ["beliefs", "random", "--rounds", "2", *SMALL],
    "experiment": ["experiment", "plan.toml"],
}
REPORTS = {
    "train": "results.json",
    "eval": "pairs.csv",
    "exact": "exploit.json",
    "search": "exploit.json",
    "review": "worst-1.txt",
    "beliefs": "beliefs.csv",
    "experiment": "summary.csv",
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.toml").write_text(tomli_w.dumps(PLAN))


def run(command, out="d"):
    return main([*COMMANDS[command], "--out", out])


def contents(folder="d"):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_with_the_users_files_is_refused_whatever_their_names(command, capsys):
    Path("d").mkdir()
    for name in {*REPORTS.values(), "findings.json", "metrics.csv", "review.json", "tables.tex"}:
        Path("d", name).write_text('{"mine": 1}')
    Path("d/settings.toml").write_text("seed = 0\n")
    before = contents()
    assert run(command) == 2
    assert "choose a new or empty folder" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize("owner", COMMANDS)
def test_no_command_writes_in_anothers_folder(owner):
    assert run(owner) == 0
    before = contents()
    for other in COMMANDS.keys() - {owner}:
        assert run(other) == 2, other
    assert contents() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_report_but_not_one_that_was_edited(command, capsys):
    Path("d").mkdir()
    Path("d/.gitkeep").touch()
    assert run(command) == 0
    Path("d/notes.txt").write_text("mine")
    assert run(command) == 0
    assert "left as it is" not in capsys.readouterr().err
    report = Path("d", REPORTS[command])
    report.write_text(edited := report.read_text() + "# look at this\n")
    assert run(command) == 0
    assert f"{REPORTS[command]}' was not written by this command" in capsys.readouterr().err
    assert (report.read_text(), Path("d/notes.txt").read_text()) == (edited, "mine")


def test_a_folder_that_was_copied_without_its_hidden_files_is_still_the_commands_own(capsys):
    assert run("eval") == 0
    shutil.copytree("d", "copy", ignore=shutil.ignore_patterns(".*"))
    assert main([*COMMANDS["eval"], "--matches", "4", "--out", "copy"]) == 0
    assert json.loads(Path("copy/results.json").read_text())["matches"] == 4
    assert "left as it is" not in capsys.readouterr().err


def test_a_review_never_takes_its_own_input_and_clears_only_its_own_worst_moves(capsys):
    assert run("review") == 0
    before = contents()
    assert main(["review", "d/worst-1.txt", "--out", "d"]) == 2
    assert "the input 'd/worst-1.txt'" in capsys.readouterr().err
    assert main(["replay", "d/worst-1.txt"]) == 2
    assert contents() == before
    shutil.copy("d/worst-1.txt", "d/worst-7.txt")
    assert main([*COMMANDS["review"], "--worst", "1", "--out", "d"]) == 0
    kept = sorted(file.name for file in Path("d").glob("worst-*"))
    assert kept == ["worst-1.html", "worst-1.txt", "worst-7.txt"]


def test_a_settings_file_in_a_folder_does_not_make_it_a_run(capsys):
    assert run("train", "first") == 0
    Path("d").mkdir()
    for name in ("settings.toml", "metrics.csv", "results.json"):
        shutil.copy(Path("first", name), "d")
    before = contents()
    for more in ([], ["--resume"]):
        assert main(["train", "--config", "d/settings.toml", "--out", "d", *more]) == 2
        assert "not this command's own" in capsys.readouterr().err
    assert contents() == before


def test_two_experiment_files_of_one_name_do_not_share_the_default_folder(capsys):
    for folder, matches in ("a", 2), ("b", 4):
        Path(folder).mkdir()
        Path(folder, "study.toml").write_text(tomli_w.dumps(PLAN | {"matches": matches}))
    assert main(["experiment", "a/study.toml"]) == 0
    before = contents("runs")
    assert main(["experiment", "b/study.toml"]) == 2
    assert "holds the findings of 'a/study.toml'" in capsys.readouterr().err
    assert contents("runs") == before
    assert main(["experiment", "./b/../a/study.toml"]) == 0


def test_the_ladder_and_a_faults_record_replace_no_file_of_the_users():
    Path("notes.json").write_text("mine")
    assert main(["benchmark", "--measure-ladder", "notes.json", "--matches", "2"]) == 2
    assert Path("notes.json").read_text() == "mine"
    failing = ["eval", "tests.support.arena_agents:Fragile", "greedy", "--matches", "8"]
    assert main(failing) == 2
    (record,) = Path().glob("casino-fault-*.txt")
    record.write_text(annotated := record.read_text() + "# here\n")
    assert main(failing) == 2
    assert record.read_text() == annotated
    assert not Game.load(record).over


@pytest.mark.parametrize("name", ["metrics.csv", "finished.jsonl"])
def test_a_full_disk_is_told_with_the_files_name(name, monkeypatch, capsys):
    def open_file(path, mode="r", *more, **options):
        if path.name == name and "a" in mode:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        return usual(path, mode, *more, **options)

    usual = Path.open
    monkeypatch.setattr(Path, "open", open_file)
    assert run("experiment" if name == "metrics.csv" else "eval") == 2
    assert f"{name}': {os.strerror(errno.EFBIG)}" in capsys.readouterr().err
