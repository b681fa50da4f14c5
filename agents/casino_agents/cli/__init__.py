"""The `casino` command. A command's module is imported only when it is asked for."""

import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module

COMMANDS = {
    "train": "Train a network with PPO",
    "eval": "Play agents against each other",
    "benchmark": "Rate agents against the fixed ladder",
    "play": "Play against an agent, in the browser or the terminal",
    "replay": "Step through a recorded game in the browser",
    "experiment": "Train a grid of settings and seeds, and compare them",
    "exploit": "Train a best response to an agent",
}
_BAD_INPUT, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "help"):
        lines = (f"  {command:<12}{purpose}" for command, purpose in COMMANDS.items())
        print("usage: casino COMMAND [--help] ...\n\ncommands:", *lines, sep="\n")
        return 0
    if name == "--version":
        print(import_module("importlib.metadata").version("casino-env"))
        return 0
    if name not in COMMANDS:
        hint = "".join(
            f" (did you mean {near!r}?)" for near in get_close_matches(name, COMMANDS, 1)
        )
        return _fail(f"unknown command {name!r}{hint}; choose from {', '.join(COMMANDS)}")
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
    from casino_agents.cli.flags import UsageError, parse

    try:
        parse(import_module(f"{__name__}.{name}").Command, f"casino {name}", words).run()
    except UsageError as error:
        return _fail(error)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError) as error:
        from casino_env import CasinoError

        if isinstance(error, ValueError) and not isinstance(error, CasinoError):
            raise
        return _fail(str(error) or "out of memory")
    return 0


def _fail(cause: object) -> int:
    print(f"casino: error: {cause}", file=sys.stderr)
    return _BAD_INPUT
