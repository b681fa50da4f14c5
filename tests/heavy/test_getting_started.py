"""The manual's first page, followed as a newcomer would: save each file, and run each command."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import tomli_w

from casino_agents import evaluate

PAGE = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text("utf-8")

# Flags that override a command's own, by how it begins. They cut only what no assertion measures,
# so the reader's algorithm trains for as long as the page says.
BRIEF_EVALUATION = "--evaluations 1 --curve-matches 2 --final-matches 2"
BUDGETS = {
    "review": "--rounds 2",
    "train --out runs/ppo": f"--steps 1 {BRIEF_EVALUATION}",
    "train --algorithm": BRIEF_EVALUATION,
    "eval runs/mine": "--matches 2",
}


def shorten_experiment(file):
    plan = tomllib.loads(file.read_text())
    plan["settings"] |= {"steps": 1, "games": 16, "evaluations": 1, "curve_matches": 2}
    file.write_text(tomli_w.dumps(plan | {"matches": 2}))


def test_it_leads_to_an_agent_and_an_algorithm_that_work(tmp_path):
    for name, text in re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    shorten_experiment(tmp_path / "compare.toml")
    printed = ""
    for words in re.findall(r"^casino (?!play)(.*)", PAGE, re.MULTILINE):
        budget = next((flags for start, flags in BUDGETS.items() if words.startswith(start)), "")
        command = [sys.executable, "-m", "casino_agents", *words.split(), *budget.split()]
        printed += subprocess.check_output(command, cwd=tmp_path, text=True)
    for stated, shown in ("71.5%", "71.5% ("), ("19%", "19.0% ("), ("0.90", "0.8998"):
        assert stated in PAGE
        assert shown in printed
    assert (tmp_path / "review" / "worst-1.html").exists()
    assert "mine" in (tmp_path / "runs" / "compare" / "differences.csv").read_text()
    assert evaluate(tmp_path / "runs" / "mine", "greedy", matches=200).pairs[0].win_rate > 0.8
