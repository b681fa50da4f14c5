"""The parts of a name: options, snapshots and versions. `players/spec.py` puts them together.

- **Options** follow a colon, for agents and networks alike: `my.py:Net:layers=3,bias=false`. Text
  between quotes has no special characters.
- **Snapshots** are the weights that a run keeps on its way: `runs/a@500000`, `runs/a@all`. A file
  is named by the multiple of `keep_every` that an update passed. If the update passed several, it
  is named by the first and the last of them.
- **Versions** say what `pretrained`, `champion` and omitted settings mean. A folder is pinned to
  the versions that it began with.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from casino_agents.common.settings import SETTINGS_FILE, read_toml
from casino_env import CasinoError
from casino_env.errors import unknown, warn

MAX_NAME_LENGTH = 10_000
SNAPSHOTS = "snapshots"
"""The subfolder of a run that holds its snapshots."""
Steps = int | Literal["all"]
"""What follows the `@` in the name of a snapshot."""
NEWEST = {"pretrained": "pretrained-v3", "champion": "champion-v3"}
"""The names that move on with releases, and the lasting name that each stands for today."""
FIRST_PINS = ("pretrained-v1", "champion-v1")
"""What those names mean in a run or a folder that was stored without pins."""
DEFAULTS_VERSION = 2
"""The version of the defaults, which a folder stores so that it keeps those that it began with.

Under version 1, a run that is named with no policy plays its likeliest action, rules that are not
given are `classic` for two players, `exploit` trains, and a run has the settings `FIRST_DEFAULTS`.
"""
FIRST_DEFAULTS: dict[str, Any] = {"pinned_defaults": 1, "evaluated_policy": "likeliest"}
FIRST_NETWORK = "scoring"
"""The default network under version 1, with the piles face up."""
FIRST_MMD_DEFAULTS = {"entropy": 0.05, "gae_lambda": 0.8, "magnet_speed": 0.0}
"""The defaults that `mmd` and its subclasses have under version 1, where they are not today's."""
_OPTION_KEY = re.compile(r"[:,]\s*([A-Za-z_]\w*)\s*=")
# A quote counts only where a word begins, so that the apostrophe in bob's/run is plain text.
_QUOTED = re.compile(r"""(?<![^\s+=\[({,:])(?:'(?:[^']|'')*+'|"(?:[^"]|"")*+")""")
_NEEDS_QUOTES = re.compile(r"""[+@]|:\s*[A-Za-z_]\w*\s*=|^\s|\s$|(?<![^\s=\[({,:])['"]""")
_PLAIN_WORD = re.compile(r"[\w./:~-]+")
_STRING_OR_INF = re.compile(r"""(?P<string>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\binf\b""")
_SNAPSHOT_NAME = re.compile(
    r"(?P<run>.+)@(?P<steps>all|[0-9][0-9_]{0,20}(\.[0-9]{1,15})?(e\+?[0-9]{1,2})?)",
    re.IGNORECASE | re.DOTALL,
)
_SNAPSHOT_FILE = re.compile(r"(?:(?P<first>[0-9]+)-)?(?P<last>[0-9]+)\.safetensors")


# Options.


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """Return a name without its options, and those options as Python values."""
    keys = list(_OPTION_KEY.finditer(mask_quoted(name)))
    while keys and not keys[0][0].startswith(":"):  # a comma in a path begins no option
        del keys[0]
    starts = [key.start() for key in keys] + [len(name)]
    options = {
        key[1]: parse_value(name[key.end() : end])
        for key, end in zip(keys, starts[1:], strict=True)
    }
    if len(options) < len(keys):
        raise CasinoError(f"{name!r} gives one option twice")
    return name[: starts[0]].strip(), options


def join_options(source: str, options: Mapping[str, Any]) -> str:
    """Return the name that `split_options` takes apart into this source and these options."""
    spelled = ",".join(f"{key}={_spell(value)}" for key, value in options.items())
    return f"{source}:{spelled}" if spelled else source


def parse_value(text: str) -> Any:
    """Return an option's value: a Python literal if the text is one, and otherwise the text."""
    text = text.strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # Python remarks on text such as 1st
            return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        return text


def mask_quoted(name: str) -> str:
    """Return a name of the same length in which every quoted part is filled with apostrophes."""
    if len(name) > MAX_NAME_LENGTH:
        raise CasinoError(f"a name has at most {MAX_NAME_LENGTH:,} characters")
    return _QUOTED.sub(lambda quoted: "'" * len(quoted[0]), name)


def quote(path: str) -> str:
    """Return a path as a name must spell it, which is in quotes if it has special characters."""
    return "'" + path.replace("'", "''") + "'" if _NEEDS_QUOTES.search(path) else path


def unquote(source: str) -> str:
    """Return the source of a name without the quotes around its beginning, if it has any."""
    quoted = _QUOTED.match(source)
    if quoted is None:
        return source
    mark = source[0]
    return quoted[0][1:-1].replace(mark * 2, mark) + source[quoted.end() :]


def check_options(source: str, factory: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Refuse an option that is no parameter of `factory`. Errors call the factory `source`."""
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a class written in C may have no signature
        return
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in options:
        if not parameters:
            raise CasinoError(f"{source!r} takes no options, but was given {option!r}")
        if option not in parameters:
            raise unknown(f"option of {source!r}:", option, parameters)


def _spell(value: Any) -> str:
    """Return the text that `parse_value` reads back as this value."""
    if isinstance(value, str) and _PLAIN_WORD.fullmatch(value) and parse_value(value) == value:
        return value
    # `repr` writes inf, which is no literal.
    spelled = _STRING_OR_INF.sub(lambda found: found["string"] or "1e999", repr(value))
    # In a name a backslash escapes no quote, since a Windows path may end with one.
    return re.sub(r"\\.", lambda escape: escape[0].replace("'", "x27"), spelled)


# Snapshots.


class SnapshotFile(NamedTuple):
    """One file of weights, which serves every multiple of `keep_every` from `first` to `last`."""

    first: int
    last: int
    file: Path


def split_snapshot(source: str) -> tuple[str, Steps | None]:
    """Return the path and the steps in `PATH@STEPS`, or else the whole text and None."""
    found = _SNAPSHOT_NAME.fullmatch(source)
    if found is None:
        return source, None
    if found["steps"].lower() == "all":
        return found["run"], "all"
    steps = float(found["steps"].replace("_", ""))
    return (found["run"], int(steps)) if steps.is_integer() else (source, None)


def due_file(folder: Path, every: int, before: int, after: int) -> Path | None:
    """Return where the weights go after an update from `before` to `after` steps, if anywhere."""
    first, last = (before // every + 1) * every, after // every * every
    name = f"{first}-{last}" if first < last else last
    return folder / SNAPSHOTS / f"{name}.safetensors" if first <= last else None


def kept_in(folder: Path) -> list[SnapshotFile]:
    """Return the snapshots of a run, earliest first."""
    kept = []
    for file in (folder / SNAPSHOTS).glob("*"):
        if name := _SNAPSHOT_FILE.fullmatch(file.name):
            kept.append(SnapshotFile(int(name["first"] or name["last"]), int(name["last"]), file))
    return sorted(kept)


def require_snapshots(folder: Path) -> list[SnapshotFile]:
    """Return the snapshots of a run, earliest first, and refuse a run that has none."""
    kept = kept_in(folder)
    if not kept:
        raise CasinoError(
            f"{str(folder)!r} has no snapshots; train with --keep-every STEPS to keep some"
        )
    return kept


def snapshot_file(folder: Path, steps: Steps) -> Path:
    """Return the file of one snapshot, or raise an error that says which ones the run has."""
    kept = require_snapshots(folder)
    latest = kept[-1].last
    if steps == "all":
        raise CasinoError(
            f"'{folder}@all' is several agents; name one here, such as {folder}@{latest}"
        )
    every = read_toml(folder / SETTINGS_FILE).values.get("keep_every")
    every = every if isinstance(every, int) and every > 0 else 1
    for first, last, file in kept:
        if first <= steps <= last and steps % every == 0:
            return file
    raise CasinoError(
        f"{str(folder)!r} has no snapshot '{steps}'; it kept one at each multiple of {every} "
        f"steps, from {kept[0].first} to {latest}, less any that were deleted"
    )


# Versions.


class Pins(NamedTuple):
    """The versions that a folder is pinned to. `AgentSpec.parse` resolves names under them."""

    agents: tuple[str, ...] = ()
    """The lasting names that `pretrained` and `champion` stand for. By default the newest."""
    defaults: int = DEFAULTS_VERSION

    @property
    def has_first_defaults(self) -> bool:
        """Whether omitted settings mean what they did under version 1 of the defaults."""
        return self.defaults == 1

    def lasting_name(self, name: str) -> str:
        """Return the version that a built-in agent's name stands for, such as `champion-v1`."""
        pinned = (pin for pin in self.agents if pin.rpartition("-v")[0] == name)
        return next(pinned, NEWEST.get(name, name))

    def as_dict(self) -> dict[str, Any]:
        """Return the pins under the keys that files store them with."""
        return {"pinned_agents": self.agents, "pinned_defaults": self.defaults}


UNPINNED = Pins()
"""The pins of work that has no folder yet: the newest agents and defaults."""


def newest_pins() -> tuple[str, ...]:
    """Return the lasting names that a new folder stores, and so goes on with in later releases."""
    return tuple(NEWEST.values())


def warn_of_first_defaults(pins: Pins) -> None:
    """Warn if work goes on under the defaults of an earlier release."""
    if pins.has_first_defaults:
        warn(
            "this folder or settings file keeps the defaults of the release that stored it: unless "
            "told otherwise, the network is scoring, it plays its likeliest action, and the game "
            "is classic for two"
        )
