"""The code that a command runs: this checkout's, or that of a release."""

import io
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parents[2]
RELEASE = "593cb3d"
RELEASE_OF_V2 = "31bb3ea"
"""The first release with version 2 of `pretrained` and `champion`."""


@contextmanager
def release(commit: str = RELEASE) -> Iterator[Path]:
    archive = ("git", "archive", "--format=zip", commit, "casino_env", "agents")
    zipped = subprocess.run(archive, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout
    with TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(zipped)).extractall(folder)
        yield Path(folder)


def variables_for(source: Path) -> dict[str, str]:
    """With these, and from another folder, Python prefers `source` to what is installed."""
    return {"PYTHONPATH": f"{source}:{source / 'agents'}"}
