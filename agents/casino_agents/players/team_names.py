"""Telling two partners, "a+b" or "a + b", from one agent whose path or option has a plus sign."""

import os
import re
from collections.abc import Callable, Iterable

from casino_agents.common.snapshots import names_weights
from casino_agents.common.user_code import check_options, load_object, split_options, value_of
from casino_agents.players.catalogue import built_in
from casino_env import CasinoError
from casino_env.files import with_home

_MOST_SIGNS = 64  # each is tried as the place to split


def members_of(name: str) -> list[str]:
    """The names of both partners, or else the one name."""
    if "+" not in name:
        return [name]
    is_known = _is_known(name)
    signs = [found.start() for found in re.finditer(r"\+", name)][:_MOST_SIGNS]
    splits = [[name[:at].strip(), name[at + 1 :].strip()] for at in signs]
    known = [sum(map(_is_known, halves)) for halves in splits]
    # With one half unknown, the error will name just that one.
    if max(known) < (2 if is_known else 1):
        return [name]
    best = known.index(max(known))
    return [name] if is_known and _is_in_an_option(name, signs[best]) else splits[best]


def team_of(names: Iterable[str]) -> str:
    """The name that `members_of` takes apart into these."""
    return " + ".join(names)


def with_each_member(change: Callable[[str], str], name: str) -> str:
    changed = list(map(change, members := members_of(name)))
    return name if changed == members else team_of(changed)


def _is_known(name: str) -> bool:
    """Whether there is such an agent, file or module, whatever its options."""
    try:
        source, _ = split_options(name)
    except CasinoError:
        return False
    place, _, member = source.rpartition(":")
    if place.endswith(".py"):
        has_place = os.path.isfile(with_home(place))  # noqa: PTH113 (Path's may raise)
    else:
        has_place = all(part.isidentifier() for part in place.split("."))
    return _is_ours(source) or (has_place and member.isidentifier())


def _is_ours(source: str) -> bool:
    return bool(built_in(source)) or names_weights(source)


def _is_in_an_option(name: str, sign: int) -> bool:
    """For a name that could be read both ways."""
    source, options = split_options(name)
    if not split_options(name[:sign])[1]:
        return True  # it is in a path
    if _is_ours(source):
        texts = (value for value in options.values() if isinstance(value, str) and "+" in value)
        return any(map(_is_known, texts))
    last = name[:sign].rpartition("=")[2]
    is_spaced = name[sign - 1].isspace() and name[sign + 1].isspace()
    if (is_spaced and value_of(last) != last.strip()) or not _takes(source, options):
        return False
    if is_spaced:
        raise CasinoError(
            f"{name!r} may be two partners, or one agent with a + in the text of an option; put "
            f"quotes around {last.strip()} for the first, or around that whole text for the second"
        )
    return True


def _takes(source: str, options: dict[str, object]) -> bool:
    try:
        check_options(source, load_object(source), options)
    except (CasinoError, TypeError):
        return False
    return True
