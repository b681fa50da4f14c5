"""Every migration of stored data: a function from what an earlier release wrote to today's form.

Each reader applies its migration first, so the rest of the package knows only the newest formats.
docs/compatibility.md lists the formats and their versions.
"""

import os
import re

from casino_agents.common.names import join_options, quote, split_options
from casino_env import CasinoError

_OLD_BUILT_IN = re.compile(
    "random|greedy|heuristic|search|nash|ismcts|(pretrained|champion)(-v[12])?"
)
_OLD_CLASS = re.compile(r"(?P<place>.+\.py|[\w.]+):\w+")
_MOST_PLUS_SIGNS = 64  # each is tried as the place between two partners


def migrate_agent_name(name: str) -> str:
    """Return today's spelling of a name that release 0.1 or 0.2 stored.

    Those looked on disk to tell whether a `+` or an `@` was part of a path. Now it needs quotes.
    """
    members = _old_members(name)
    respelled = [_respelled(member) for member in members]
    return name if respelled == members else " + ".join(respelled)


def _old_members(name: str) -> list[str]:
    """Return the names of both partners, or else the one name."""
    for sign in list(re.finditer(r"\+", name))[:_MOST_PLUS_SIGNS]:
        halves = [name[: sign.start()].strip(), name[sign.end() :].strip()]
        if all(map(_was_an_agent, halves)) and not _was_within_one_agent(name, sign.start()):
            return halves
    return [name]


def _was_within_one_agent(name: str, sign: int) -> bool:
    if not _was_an_agent(name):
        return False
    source, options = _old_split(name)
    if sign < len(source):
        return True
    if _OLD_CLASS.fullmatch(source):  # only spaces set a partner off from the text of an option
        return not (name[sign - 1].isspace() and name[sign + 1].isspace())
    return any("+" in str(value) and _exists(str(value)) for value in options.values())


def _was_an_agent(name: str) -> bool:
    source, _ = _old_split(name)
    if found := _OLD_CLASS.fullmatch(source):
        return not found["place"].endswith(".py") or _exists(found["place"])
    run, _, tag = source.rpartition("@")
    is_snapshot = _exists(run) and "+" not in tag.replace("e+", "")
    return bool(_OLD_BUILT_IN.fullmatch(source)) or _exists(source) or is_snapshot


def _respelled(name: str) -> str:
    source, options = _old_split(name)
    run, at, tag = source.rpartition("@")
    if _exists(source) or _OLD_CLASS.fullmatch(source):
        spelled = quote(source)
    else:
        spelled = quote(run) + at + tag if _exists(run) else source
    has_plus = any(isinstance(value, str) and "+" in value for value in options.values())
    return join_options(spelled, options) if has_plus or spelled != source else name


def _old_split(name: str) -> tuple[str, dict[str, object]]:
    try:
        return (name, {}) if _exists(name) else split_options(name)
    except CasinoError:  # parsing the name will say what is wrong with it
        return name, {}


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path.replace("\0", "")))  # noqa: PTH110, PTH111
