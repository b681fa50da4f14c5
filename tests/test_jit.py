"""The cache of compiled code, tried on a tiny package and on a copy of the real ones."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import casino_agents
import casino_env
from tests.support.commands import KERNEL_CACHE

INNER = """
from casino_env._jit import kernel

@kernel
def inner():
    return 1
"""
MIDDLE = """
from tiny.inner import inner
from casino_env._jit import kernel

@kernel
def middle():
    return 10 * inner()
"""
OUTER = """
from casino_env._jit import entry
from tiny.middle import middle

@entry
def outer():
    return middle()
"""
READS_PAST_A_SLICE = """
from casino_env._jit import kernel, scratch

@kernel
def inner():
    numbers = scratch(2)
    numbers[1] = 7
    return numbers[:1][1]
"""
CALLER = """
from casino_env._jit import entry
from tiny.middle import middle
from tiny.outer import outer

@entry
def caller():
    return outer() + middle()
"""
# Each `inner` gets its number from `values.py` in another way. With `middle` and `outer`, the entry
# is three modules away from it.
VALUES = """
import enum
from typing import NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from casino_env._jit import kernel

UNUSED = 0
NUMBER = 1
TABLE = np.zeros(5000, np.int64)
TABLE[2500] = NUMBER
RECORDS = np.zeros(1, np.dtype([("field", f"int{8 * NUMBER}")]))
Pair = NamedTuple("Pair", [("one", int), ("other", int)][:: 3 - 2 * NUMBER])
Kind = enum.IntEnum("Kind", {"FIRST": NUMBER})

@kernel
def by_default(number=NUMBER):
    return number

def closing_over(number):
    return kernel(lambda: number)

by_closure = closing_over(NUMBER)

def constant(context):
    return context.get_constant(types.int64, NUMBER)

@intrinsic
def by_intrinsic(_typing):
    return types.int64(), lambda context, *_: constant(context)
"""
WAYS = {
    "name": ("from tiny.values import NUMBER", "NUMBER"),
    "module": ("from tiny import values", "values.NUMBER"),
    "dotted": ("import tiny.values", "tiny.values.NUMBER"),
    "relative": ("from .values import NUMBER as OTHER", "OTHER"),
    "package": ("from tiny import NUMBER", "NUMBER"),
    "derived": ("from tiny import values; COPY = abs(values.NUMBER)", "COPY"),
    "array": ("from tiny.values import TABLE", "TABLE[2500]"),
    "dtype": ("from tiny.values import RECORDS", "RECORDS.itemsize"),
    "named tuple": ("from tiny.values import Pair", "Pair(1, 2).one"),
    "enum": ("from tiny.values import Kind", "Kind.FIRST.value"),
    "default": ("from tiny.values import by_default", "by_default()"),
    "closure": ("from tiny.values import by_closure", "by_closure()"),
    "intrinsic": ("from tiny.values import by_intrinsic", "by_intrinsic()"),
}
READS_AN_ARGUMENT = """
from casino_env._jit import entry
from tiny.values import Pair

first_of = entry(lambda pair: pair.one)

def outer():
    return first_of(Pair(1, 2))
"""
USES_BOTH_PACKAGES = """
import casino_agents, casino_env

batch = casino_env.BatchEnv(2)
batch.step(batch.reset(seed=0).action_mask.argmax(axis=1))
env = casino_env.env(render_mode="rgb_array")
env.reset(seed=0)
env.step(env.last()[0]["action_mask"].argmax())
env.render()
casino_agents.evaluate("greedy", "pretrained", matches=2, episode="round")
"""
LISTS_CACHE_FILES = """
import importlib, pathlib, re
import casino_agents, casino_env

for package in casino_env, casino_agents:
    folder = pathlib.Path(package.__file__).parent
    for file in sorted(folder.rglob("*.py")):
        module = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
        for name in re.findall(r"^@\\w*entry\\ndef (\\w+)", file.read_text("utf-8"), re.MULTILINE):
            print(getattr(importlib.import_module(module), name)._cache._path(()).name)
"""


@pytest.fixture
def package(tmp_path):
    """A tiny package, beside as much of `casino_env` as compiles and caches code."""
    real, copy = Path(casino_env.__file__).parent, tmp_path / "casino_env"
    copy_sources(real / "_jit", copy / "_jit")
    for file in real.glob("*.py"):
        shutil.copy(file, copy)
    (copy / "__init__.py").write_text("")
    folder = tmp_path / "tiny"
    folder.mkdir()
    for name, source in {"__init__": "", "inner": INNER, "middle": MIDDLE, "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def copy_sources(folder, to):
    shutil.copytree(folder, to, ignore=shutil.ignore_patterns("__pycache__"))


def python(folder, script, **variables):
    """What `script` prints in a new process, and whether it had to compile anything."""
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=folder,
        env=inherited | {"XDG_CACHE_HOME": str(folder / "user_cache")} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, "compiling" in done.stderr


def run(package, name="outer"):
    """What the entry returns in a new process, and whether it had to be compiled."""
    printed, compiled = python(package.parent, f"from tiny.{name} import {name}; print({name}())")
    return int(printed), compiled


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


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
def test_a_change_to_a_value_is_noticed_however_it_is_imported(package):
    (package / "__init__.py").write_text("from tiny.values import NUMBER")
    (package / "values.py").write_text(VALUES)
    script = ""
    for index, (imports, value) in enumerate(WAYS.values()):
        inner = imports + INNER.replace("return 1", f"return {value}")
        (package / f"inner{index}.py").write_text(inner)
        for name, source in {"middle": MIDDLE, "outer": OUTER}.items():
            numbered = re.sub(r"(tiny\.\w+)", rf"\g<1>{index}", source)
            (package / f"{name}{index}.py").write_text(numbered)
        script += f"from tiny.outer{index} import outer; print(outer())\n"

    def results():
        printed, compiled = python(package.parent, script)
        return dict(zip(WAYS, map(int, printed.split()), strict=True)), compiled

    assert results() == (dict.fromkeys(WAYS, 10), True)
    edit(package / "values.py", "UNUSED = 0", "UNUSED = 5\n")
    assert results() == (dict.fromkeys(WAYS, 10), False)
    edit(package / "values.py", "NUMBER = 1", "NUMBER = 2")
    assert results() == (dict.fromkeys(WAYS, 20), True)


@pytest.mark.slow
def test_a_change_to_the_fields_of_an_argument_is_noticed(package):
    (package / "values.py").write_text(VALUES)
    (package / "outer.py").write_text(READS_AN_ARGUMENT)
    assert run(package) == (1, True)
    assert run(package) == (1, False)
    edit(package / "values.py", "NUMBER = 1", "NUMBER = 2")
    assert run(package) == (2, True)


@pytest.mark.slow
def test_a_change_to_the_compiler_is_noticed(package):
    run(package)
    edit(package.parent / "casino_env/_jit/compiler.py", "speed_level=2", "speed_level=1")
    assert run(package) == (10, True)


@pytest.mark.slow
def test_editing_a_cards_picture_recompiles_no_kernel(tmp_path):
    for module in casino_env, casino_agents:
        copy_sources(Path(module.__file__).parent, tmp_path / module.__name__)
    python(tmp_path, USES_BOTH_PACKAGES, NUMBA_CACHE_DIR=KERNEL_CACHE)
    for file in (tmp_path / "casino_env/render").glob("*.py"):
        file.write_bytes(file.read_bytes() + b"CARD_WIDTH = 80\nprint('edited')\n")
    printed, compiled = python(tmp_path, USES_BOTH_PACKAGES, NUMBA_CACHE_DIR=KERNEL_CACHE)
    assert "edited" in printed
    assert not compiled


@pytest.mark.slow
def test_compiling_is_announced_once_and_in_one_write(package):
    (package / "caller.py").write_text(CALLER)
    script = (
        "import sys, types; writes = []; sys.stderr = types.SimpleNamespace(write=writes.append)\n"
        "from tiny.caller import caller; caller(); sys.stderr = sys.__stderr__\n"
        "(line,) = filter(None, writes); print(line, end='')"
    )
    printed, _ = python(package.parent, script)
    assert "compiling" in printed
    assert printed.endswith("\n")


@pytest.mark.slow
def test_an_entry_can_call_one_that_came_from_the_cache(package):
    run(package)
    (package / "caller.py").write_text(CALLER)
    assert run(package, "caller") == (20, True)
    assert run(package, "caller") == (20, False)


@pytest.mark.slow
def test_a_read_only_install_caches_in_the_users_folder(package):
    block(package.parent / "casino_env/_jit/__pycache__")
    assert run(package) == (10, True)
    assert run(package) == (10, False)


def test_with_nowhere_to_write_the_code_still_runs(package):
    block(package.parent / "casino_env/_jit/__pycache__")
    block(package.parent / "user_cache")
    assert run(package) == (10, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:100], lambda old: old[:200] + bytes(4096) + old[4296:]],
    ids=["emptied", "cut", "zeroed"],
)
def test_a_damaged_cache_is_compiled_again_and_replaced(package, damage):
    run(package)
    (file,) = package.parent.rglob("casino-kernels/*")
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
    script = "from tiny.outer import outer; outer()"
    words = last_words(package.parent, script, NUMBA_BOUNDSCHECK="1")
    assert words == "IndexError: index is out of bounds"


def test_a_zipped_package_is_refused_plainly(package):
    archive = shutil.make_archive(package.parent / "zipped", "zip", package.parent, "casino_env")
    shutil.rmtree(package.parent / "casino_env")
    words = last_words(package.parent, "import tiny.outer", PYTHONPATH=archive)
    assert words.startswith("ImportError: casino-env can't run from a zip file")


def test_disabling_numba_is_refused_by_name(tmp_path):
    words = last_words(tmp_path, "import casino_env; casino_env.Game()", NUMBA_DISABLE_JIT="1")
    assert words.endswith(
        "CasinoError: the rules run only as compiled code; unset NUMBA_DISABLE_JIT"
    )


@pytest.mark.slow
def test_every_entry_finds_its_cached_code_again_in_another_process(tmp_path):
    """An entry that named an object with an address in its `repr` would compile at every start."""
    one, other = (python(tmp_path, LISTS_CACHE_FILES, PYTHONHASHSEED=seed)[0] for seed in "12")
    assert len(one.splitlines()) > 40
    assert one == other
