"""Stored samples still open in a copy of the project that has changed as releases do."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

from casino_env import Rules

ROOT = Path(__file__).parents[2]
OF_STORED_FILES = (
    "stored or version_1 or test_samples.py or test_playthroughs.py or when_it_was_measured"
)
NEW_OPTIONS = """\
    jokers: bool = False
    \"""The deck has two jokers.\"""
    lives: int = 3
    \"""The rounds that a side may lose.\"""
"""
NEW_PRESETS = '    "sweep": Rules(sweeps=True),\n    "wild": Rules(jokers=True, sweeps=True),\n'
TEST_OF_THE_COPY = """
from casino_agents.cli import main
from casino_env import Rules


def test_the_stored_names_are_joined_by_new_ones(capsys):
    assert str(Rules(jokers=True, sweeps=True)) == "wild"
    assert main("eval greedy random --matches 2 --jokers --lives 2 --json".split()) == 0
    assert '"lives": 2' in capsys.readouterr().out
"""


def insert(file, before, text):
    source = file.read_text()
    assert source.count(before) == 1
    file.write_text(source.replace(before, text + before))


def add_rule_options_and_presets(project):
    """A new option is one field of `Rules`, from which its flag and its spelling follow."""
    file = project / Path(inspect.getfile(Rules)).relative_to(ROOT)
    insert(file, "\n    def __post_init__", NEW_OPTIONS)
    insert(file, '    "classic": Rules(),', NEW_PRESETS)


def test_every_sample_outlives_new_comments_rule_options_and_presets(tmp_path):
    for name in ("casino_env", "agents", "tests", "examples", "experiments", "docs", "benchmarks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    for file in [*tmp_path.glob("casino_env/**/*.py"), *tmp_path.glob("agents/**/*.py")]:
        file.write_text(f"# A later release.\n{file.read_text()}")
    add_rule_options_and_presets(tmp_path)
    (tmp_path / "tests/test_the_copy.py").write_text(TEST_OF_THE_COPY)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", OF_STORED_FILES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(tmp_path / "agents")])},
        capture_output=True,
        text=True,
    )
    print(done.stdout[-5000:])
    assert done.returncode == 0
