"""The `casino` command. A command's module is imported only when it is asked for."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from casino_agents.common import package_version
from casino_agents.common.process import show_warnings_in_one_line
from casino_env.errors import CasinoError, unknown

COMMANDS = {
    "train": ("training:TrainCommand", "Train a network, with PPO or another algorithm"),
    "eval": ("commands:EvalCommand", "Play agents against each other"),
    "benchmark": ("commands:BenchmarkCommand", "Rate agents against the fixed ladder"),
    "play": ("commands:PlayCommand", "Play against an agent, in the browser or the terminal"),
    "replay": ("commands:ReplayCommand", "Step through a recorded game in the browser"),
    "review": ("commands:ReviewCommand", "Find the mistakes in records, or of agents"),
    "dataset": ("commands:DatasetCommand", "Write the decisions of agents or records to Parquet"),
    "beliefs": ("commands:BeliefsCommand", "Score beliefs about an agent's hand, in bits"),
    "experiment": (
        "training:ExperimentCommand",
        "Train a grid of settings and seeds, and compare them",
    ),
    "exploit": ("training:ExploitCommand", "Find a best response to an agent"),
    "solve": ("commands:SolveCommand", "Find an equilibrium of a small game"),
}
"""Each command's class, as `module:Class` within this package, and its line in the help."""

_BAD_INPUT, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command of `casino`, with the standard outputs switched to UTF-8.

    Args:
        argv: The words after `casino`, such as `["eval", "greedy", "random"]`. By default those
            of this process.

    Returns:
        The exit status: 0 for success, 2 for bad input and 130 after Ctrl-C.
    """
    for stream in (sys.stdout, sys.stderr):
        # A redirect on Windows gets a code page that lacks the tables' lines, and many names.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "help"):
        lines = (f"  {command:<12}{purpose}" for command, (_, purpose) in COMMANDS.items())
        print("usage: casino COMMAND [--help] ...\n\ncommands:", *lines, sep="\n")
        return 0
    if name == "--version":
        print(package_version() or "not installed")
        return 0
    if name not in COMMANDS:
        return _fail(unknown("command", name, COMMANDS))
    try:
        return _run(name, words)
    except KeyboardInterrupt as interruption:
        print(": ".join(["casino: stopped", *interruption.args]), file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as after `| head`, and Python would complain again on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(name: str, words: list[str]) -> int:
    reference, _ = COMMANDS[name]
    command = None
    try:
        with warnings.catch_warnings():  # which undoes the next line on leaving
            show_warnings_in_one_line()
            command = resolve_name(f"{__name__}.{reference}").parse(f"casino {name}", words)
            command.run()
    except SystemExit as stop:  # after --help, or else in a user's code
        return 0 if command is None else _fail(f"code that it ran called sys.exit({stop.code!r})")
    except BrokenPipeError:
        raise
    except (CasinoError, OSError, MemoryError) as error:
        return _fail(str(error) or "out of memory")
    return 0


def _fail(cause: object) -> int:
    print(f"casino: error: {cause}", file=sys.stderr)
    return _BAD_INPUT
