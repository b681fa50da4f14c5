"""A quick seeded run of each target. `make fuzz` gives each some minutes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

ROOT = Path(__file__).parents[2]
RUNS = {"steps": 200, "observation": 2000, "position": 3000, "record": 3000, "log": 1000}


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_gives_a_result_or_a_casino_error(name, tmp_path):
    runs = RUNS.get(name, 5000)
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", name, "-seed=1", f"-runs={runs}"],
        cwd=tmp_path,
        env=os.environ
        | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "agents")]),
            "PYTHONHASHSEED": "0",
            "NUMBA_BOUNDSCHECK": "1",
        },
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert f"Done {runs} runs" in done.stderr
