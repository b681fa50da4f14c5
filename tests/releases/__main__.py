"""`python -m tests.releases COMMIT` stores a release's samples, playthroughs and examples."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.releases import FOLDER

_ROOT = Path(__file__).parents[2]
_PARTS = ("casino_env", "agents", "README.md", "docs", "examples", "experiments")


def _git(*words):
    return subprocess.run(["git", *words], cwd=_ROOT, check=True, stdout=subprocess.PIPE).stdout


def store(commit, scratch):
    """Everything is written by that commit's own code, which this process then has loaded."""
    folder = FOLDER / _git("rev-parse", "--short=7", commit).decode().strip()
    if folder.exists():
        sys.exit(f"{folder} is stored already, and a release never changes")
    checkout, written = scratch / "checkout", scratch / "written"
    archive = _git("archive", "--format=zip", commit, *_PARTS)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(checkout)
    sys.path[:0] = packages = [str(checkout), str(checkout / "agents")]
    os.environ["PYTHONPATH"] = os.pathsep.join([*packages, str(_ROOT)])  # for its workers
    from tests.releases import manual, playthroughs, samples

    for package in ("casino_env", "casino_agents"):
        assert Path(sys.modules[package].__file__).is_relative_to(checkout)
    (written / "stored").mkdir(parents=True)
    with chdir(written / "stored"):
        facts = samples.write()
    facts |= {"playthroughs.json": playthroughs.play(), "manual.json": manual.examples_in(checkout)}
    for name, content in facts.items():
        (written / name).write_text(json.dumps(content, indent=1) + "\n")
    shutil.copytree(written, folder)
    print(f"stored {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as temporary:
        store(sys.argv[1], Path(temporary).resolve())
