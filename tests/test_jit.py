"""The kernel cache, tried on a tiny package that has its own copy of `casino_env._jit`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from casino_env import _jit as jit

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
READS_PAST_A_SLICE = """
from casino_tiny.jit import kernel, scratch

@kernel
def inner():
    numbers = scratch(2)
    numbers[1] = 7
    return numbers[:1][1]
"""
CALLER = """
from casino_tiny.jit import entry
from casino_tiny.middle import middle
from casino_tiny.outer import outer

@entry
def caller():
    return outer() + middle()
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "casino_tiny"
    folder.mkdir()
    for name in ("jit.py", "compiler.py", "linker.py", "kernel_cache.py", "errors.py"):
        source = Path(jit.__file__).with_name(name).read_text()
        (folder / name).write_text(source.replace("casino_env", "casino_tiny"))
    for name, source in {"__init__": "", "inner": INNER, "middle": MIDDLE, "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, name="outer"):
    """What the entry returns in a new process, and whether it had to be compiled."""
    variables = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-B", "-c", f"from casino_tiny.{name} import {name}; print({name}())"],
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


@pytest.mark.slow
def test_a_change_to_a_callee_in_another_file_is_noticed(package):
    assert run(package) == (10, True)
    assert run(package) == (10, False)
    (package / "inner.py").write_text(INNER.replace("1", "2"))
    assert run(package) == (20, True)
    assert not (package.parent / "user_cache").exists()


@pytest.mark.slow
def test_an_entry_can_call_one_that_came_from_the_cache(package):
    run(package)
    (package / "caller.py").write_text(CALLER)
    assert run(package, "caller") == (20, True)
    assert run(package, "caller") == (20, False)


@pytest.mark.slow
def test_a_read_only_install_caches_in_the_users_folder(package):
    block(package / "__pycache__")
    assert run(package) == (10, True)
    assert run(package) == (10, False)


def test_with_nowhere_to_write_the_code_still_runs(package):
    block(package / "__pycache__")
    block(package.parent / "user_cache")
    assert run(package) == (10, True)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:100], lambda old: old[:200] + bytes(4096) + old[4296:]],
    ids=["emptied", "cut", "zeroed"],
)
def test_a_damaged_cache_is_compiled_again_and_replaced(package, suffix, damage):
    run(package)
    (file,) = package.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert run(package) == (10, True)
    assert run(package) == (10, False)


def last_words(folder, script, **variables):
    command = [sys.executable, "-c", script]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_kernel_checks_indices_when_asked_to_whatever_is_cached(package):
    (package / "inner.py").write_text(READS_PAST_A_SLICE)
    assert run(package) == (70, True)
    script = "from casino_tiny.outer import outer; outer()"
    words = last_words(package.parent, script, NUMBA_BOUNDSCHECK="1")
    assert words == "IndexError: index is out of bounds"


def test_a_zipped_package_is_refused_plainly(package):
    archive = shutil.make_archive(package.parent / "zipped", "zip", package.parent, package.name)
    shutil.rmtree(package)
    words = last_words(package.parent, "import casino_tiny.outer", PYTHONPATH=archive)
    assert words.startswith("ImportError: casino-env can't run from a zip file")


def test_disabling_numba_is_refused_by_name(tmp_path):
    words = last_words(tmp_path, "import casino_env; casino_env.Game()", NUMBA_DISABLE_JIT="1")
    assert words.endswith(
        "CasinoError: the rules run only as compiled code; unset NUMBA_DISABLE_JIT"
    )
