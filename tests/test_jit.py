"""The kernel cache, tried on a tiny package that has its own copy of `casino_env.jit`."""

import os
import shutil
import subprocess
import sys

import pytest

from casino_env import jit

INNER = """
from casino_tiny.jit import kernel

@kernel
def inner():
    return 1
"""
MIDDLE = """
from casino_tiny.inner import inner
from casino_tiny.jit import kernel

@kernel
def middle():
    return 10 * inner()
"""
OUTER = """
from casino_tiny.jit import entry
from casino_tiny.middle import middle

@entry
def outer():
    return middle()
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "casino_tiny"
    folder.mkdir()
    shutil.copy(jit.__file__, folder)
    for name, source in {"__init__": "", "inner": INNER, "middle": MIDDLE, "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package):
    """What `outer` returns in a new process, and whether it had to be compiled."""
    variables = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-B", "-c", "from casino_tiny.outer import outer; print(outer())"],
        cwd=package.parent,
        env=variables | {"XDG_CACHE_HOME": str(package.parent / "user_cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "compiling" in done.stderr


def block(path):
    """A file where a folder is wanted stops even root, whom permissions don't."""
    path.touch()


def test_a_change_to_a_callee_in_another_file_is_noticed(package):
    assert run(package) == (10, True)
    assert run(package) == (10, False)
    (package / "inner.py").write_text(INNER.replace("1", "2"))
    assert run(package) == (20, True)
    assert not (package.parent / "user_cache").exists()


def test_a_read_only_install_caches_in_the_users_folder(package):
    block(package / "__pycache__")
    assert run(package) == (10, True)
    assert run(package) == (10, False)


def test_with_nowhere_to_write_the_code_still_runs(package):
    block(package / "__pycache__")
    block(package.parent / "user_cache")
    assert run(package) == (10, True)
