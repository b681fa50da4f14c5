"""The slow demonstrations of reviews and populations."""

import re
import subprocess
import sys

from casino_agents import review
from tests.support.training import EXAMPLES


def test_psro_halves_the_exploitability_of_its_first_member(tmp_path):
    command = [sys.executable, EXAMPLES / "psro.py", "--iterations", "5"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    first, *_, last = map(float, re.findall(r"exploitability ([\d.]+)", ran.stdout))
    assert last <= first / 2


def test_a_small_champion_puts_the_ladder_in_order():
    agents = ["pretrained", "heuristic", "greedy", "random"]
    found = review(agents[::-1], judge="champion:worlds=16,passes=1", samples=2, rounds=12)
    assert sorted(found.sides, key=lambda name: found.sides[name].loss.points) == agents
