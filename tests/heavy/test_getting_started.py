"""The manual's first page, followed as a newcomer would: save each file, and run each command."""

import re
import subprocess
import sys
from pathlib import Path

from casino_agents import evaluate

PAGE = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text("utf-8")


def test_it_leads_to_an_agent_and_an_algorithm_that_work(tmp_path):
    for name, text in re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    printed = ""
    for words in re.findall(r"^casino (?!play)(.*)", PAGE, re.MULTILINE):
        command = [sys.executable, "-m", "casino_agents", *words.split()]
        printed += subprocess.check_output(command, cwd=tmp_path, text=True)
    for stated, shown in ("71.5%", "71.5% ("), ("19%", "19.0% ("), ("0.90", "0.8998"):
        assert stated in PAGE
        assert shown in printed
    assert (tmp_path / "review" / "worst-1.html").exists()
    assert "mine" in (tmp_path / "runs" / "compare" / "differences.csv").read_text()
    assert evaluate(tmp_path / "runs" / "mine", "greedy", matches=200).pairs[0].win_rate > 0.8
