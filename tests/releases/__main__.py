"""`python -m tests.releases COMMIT` stores a release's interface, playthroughs and samples."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.releases import FOLDER

_PARTS = ("casino_env", "agents", "README.md", "docs", "examples", "notebooks")


def _git(*words):
    root = Path(__file__).parents[2]
    return subprocess.run(["git", *words], cwd=root, check=True, stdout=subprocess.PIPE).stdout


def store(commit, scratch):
    """Everything is written by that commit's own code, which this process then has loaded."""
    folder = FOLDER / _git("rev-parse", "--short=7", commit).decode().strip()
    if folder.exists():
        sys.exit(f"{folder} is stored already, and a release never changes")
    checkout, written = scratch / "checkout", scratch / "written"
    zipfile.ZipFile(io.BytesIO(_git("archive", "--format=zip", commit, *_PARTS))).extractall(
        checkout
    )
    sys.path[:0] = [str(checkout), str(checkout / "agents")]
    from tests.releases import interface, playthroughs, samples

    for package in ("casino_env", "casino_agents"):
        assert Path(sys.modules[package].__file__).is_relative_to(checkout)
    (written / "stored").mkdir(parents=True)
    with chdir(written / "stored"):
        samples.write()
    (written / "playthroughs.json").write_text(json.dumps(playthroughs.play(), indent=1) + "\n")
    with chdir(scratch):
        facts = interface.facts(interface.imports_of_the_manual(checkout))
    (written / "interface.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    shutil.copytree(written, folder)
    print(f"stored {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as temporary:
        store(sys.argv[1], Path(temporary).resolve())
