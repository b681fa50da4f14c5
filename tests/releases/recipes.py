"""Follows a recipe: the command or the call that made one of a release's stored samples."""

import io
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import casino_agents
from casino_agents.cli import main


def command(recipe, *more):
    """Run a `casino` command with `more` words after its own, and return its exit status.

    As in a shell, a recipe that ends in `> FILE` has its output written there.
    """
    line, _, file = recipe.partition(" > ")
    words = [*shlex.split(line)[1:], *more]
    if not file:
        return main(words)
    with redirect_stdout(output := io.StringIO()):
        status = main(words)
    Path(file).write_text(output.getvalue())
    return status


def call(recipe, *more, **changes):
    """Make a call of `casino_agents`, with `more` arguments, and `changes` to its keywords."""
    name = recipe.partition("(")[0]
    function = getattr(casino_agents, name)
    names = {key: getattr(casino_agents, key) for key in casino_agents.__all__ if key in recipe}
    names[name] = lambda *given, **keywords: function(*given, *more, **keywords | changes)
    return eval(recipe, names)


def follow(recipe, **changes):
    """Follow either kind of recipe. For a command, the `changes` become flags."""
    if not recipe.startswith("casino "):
        call(recipe, **changes)
        return
    flags = []
    for key, value in changes.items():
        flags += [f"--{key.replace('_', '-')}"] + ([] if value is True else [str(value)])
    status = command(recipe, *flags)
    if status == 130:
        raise KeyboardInterrupt
    assert status == 0
