"""Stored samples still open in a copy of the project that has changed as releases do."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
OF_STORED_FILES = (
    "stored or version_1 or test_samples.py or test_playthroughs.py or when_it_was_measured"
)


def insert(file, before, text):
    source = file.read_text()
    assert source.count(before) == 1
    file.write_text(source.replace(before, text + before))


def test_every_sample_outlives_new_comments_rule_options_and_presets(tmp_path):
    for name in ("casino_env", "agents", "tests", "examples", "experiments", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    for file in [*tmp_path.glob("casino_env/**/*.py"), *tmp_path.glob("agents/**/*.py")]:
        file.write_text(f"# A later release.\n{file.read_text()}")
    options = tmp_path / "casino_env/rules/options.py"
    insert(options, "\n    def __post_init__", "    jokers: bool = False\n    lives: int = 3\n")
    presets = '    "sweep": Rules(sweeps=True),\n    "wild": Rules(jokers=True, sweeps=True),\n'
    insert(options, '    "classic": Rules(),', presets)
    flags = "    jokers: bool | None = None\n    lives: int | None = None\n"
    insert(tmp_path / "agents/casino_agents/common/rule_settings.py", "\n    def game_rules", flags)
    (tmp_path / "tests/test_the_copy.py").write_text(
        "from casino_env import Rules\n"
        "def test_the_stored_names_are_joined_by_a_new_one():\n"
        "    assert str(Rules(jokers=True, sweeps=True)) == 'wild'\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", OF_STORED_FILES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(tmp_path / "agents")])},
        capture_output=True,
        text=True,
    )
    print(done.stdout[-5000:])
    assert done.returncode == 0
