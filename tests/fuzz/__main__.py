"""`python -m tests.fuzz TARGET [libFuzzer's flags]`, such as `record -max_total_time=300`.

With no target it runs each in turn. An input that fails is saved in the working folder, and is
tried again by giving its path as the flag.
"""

import os
import subprocess
import sys
import warnings
from contextlib import chdir
from importlib import import_module
from inspect import isfunction
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

from casino_agents.parallel.local import ONE_THREAD
from casino_env.rules import cards
from tests.fuzz.targets import TARGETS, attempt

# The parsers, whose branches guide the fuzzer. Numba can't compile instrumented code, so none of
# these modules may hold a kernel.
_PARSERS = {
    "casino_env": "files rules.options envs.saved_batches",
    "casino_env.game": "explain move records setup",
    "casino_agents": "config migrations arena.folder experiments.plan networks.tensor_files",
    "casino_agents.common": "names settings storage",
    "casino_agents.players": "spec",
    "casino_agents.training": "flat_config run train",
    "tomllib": "_parser",
}
# The parsers of cards' names share their module with kernels.
_CARD_PARSERS = (cards.card_number, cards.card_numbers, cards.deck_names, cards.card_set)


def _functions_of(module):
    """The functions, methods and properties that a module defines."""
    members = list(vars(module).values())
    members += [one for kind in members if isinstance(kind, type) for one in vars(kind).values()]
    functions = (getattr(one, "__func__", getattr(one, "fget", one)) for one in members)
    return [one for one in functions if isfunction(one) and one.__module__ == module.__name__]


def _instrument():
    functions = list(_CARD_PARSERS)
    for package, names in _PARSERS.items():
        for name in names.split():
            module = import_module(f"{package}.{name}")
            assert not {"kernel", "entry", "atomic_entry"} & vars(module).keys(), module
            functions += _functions_of(module)
    for function in dict.fromkeys(functions):
        atheris.instrument_func(function)


def fuzz(name, flags, scratch):
    """Fuzz one target. libFuzzer ends the process itself, so the caller clears `scratch`."""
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
