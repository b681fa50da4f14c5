"""`python -m tests.fuzz TARGET [libFuzzer's flags]`, such as `record -max_total_time=300`.

With no target it runs each in turn. An input that fails is saved in the working folder, and is
tried again by giving its path as the flag.
"""

import os
import subprocess
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

from casino_agents.parallel.local import ONE_THREAD
from tests.fuzz.targets import TARGETS, attempt

# The parsers. Numba can't compile instrumented code, so none of these may hold a kernel.
_INSTRUMENTED = [
    *(f"casino_env.{name}" for name in ("files", "envs.batch_core")),
    *(f"casino_env.rules.{name}" for name in ("options", "notation")),
    *(f"casino_env.game.{name}" for name in ("fields", "move", "position", "reader")),
    *(f"casino_env.game.{name}" for name in ("setup", "legal", "explain")),
    *(f"casino_agents.common.{name}" for name in ("settings", "settings_files", "names")),
    *(f"casino_agents.{name}" for name in ("common.storage", "common.versions", "arena.log")),
    *(f"casino_agents.{name}" for name in ("players.spec", "networks.tensor_files")),
    *(f"casino_agents.training.{name}" for name in ("checks", "request", "stored_settings", "run")),
    *(f"casino_agents.experiments.{name}" for name in ("plan", "conditions")),
    "tomllib._parser",
]


def _instrument():
    for name in _INSTRUMENTED:
        members = list(vars(sys.modules[name]).values())
        members += [
            one for kind in members if isinstance(kind, type) for one in vars(kind).values()
        ]
        for member in members:
            function = getattr(member, "__func__", getattr(member, "fget", member))
            if hasattr(function, "__code__") and function.__module__ == name:
                atheris.instrument_func(function)


def fuzz(name, flags, scratch):
    """libFuzzer ends the process itself, so the caller clears `scratch`."""
    target, saved = TARGETS[name], f"-artifact_prefix={Path.cwd()}/fuzz-{name}-"
    inputs = [str(Path(flag).resolve()) for flag in flags if not flag.startswith("-")]
    flags = [flag for flag in flags if flag.startswith("-")]
    (corpus := scratch / "corpus").mkdir()
    warnings.simplefilter("ignore")
    os.environ.update(ONE_THREAD)  # before torch loads: its threads stall on a busy machine
    with chdir(scratch):
        for number, example in enumerate(target.examples()):
            (corpus / str(number)).write_bytes(example)
            target.read(example)  # it must be good, and this compiles outside the time limit
        _instrument()
        words = [
            name,
            saved,
            "-timeout=60",
            "-rss_limit_mb=4096",
            *flags,
            *(inputs or [str(corpus)]),
        ]
        atheris.Setup(words, lambda data: attempt(target, data))
        atheris.Fuzz()


def main(words):
    if words[:1] == ["--in"]:
        return fuzz(words[2], words[3:], Path(words[1]))
    names = words[:1] if words and words[0] in TARGETS else list(TARGETS)
    for name in names:
        with TemporaryDirectory() as scratch:
            flags = [word for word in words if word != name]
            command = [sys.executable, "-m", "tests.fuzz", "--in", scratch, name, *flags]
            if status := subprocess.run(command).returncode:
                return status
    return 0


sys.exit(main(sys.argv[1:]))
