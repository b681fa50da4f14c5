"""A tournament's log: a line that describes the tournament, then one for each finished unit."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.faults import Fault
from casino_agents.arena.matches import Unit, UnitResult
from casino_agents.common.storage import json_object
from casino_agents.common.versions import FIRST_PINS
from casino_env import CasinoError, Rules
from casino_env.lowlevel import require_version

LOG_VERSION = 2
LOG = "finished.jsonl"

_SETTINGS = ("environment_version", "players", "episode", "seed", "records", "move_timeout")
_KEY = re.compile(r"(?P<pairing>.*), deals (?P<first>\d+) to (?P<last>\d+)")


class Identity(NamedTuple):
    """What a folder knows of an agent. The defaults are all that version 1 has that is of use."""

    facts: dict[str, Any] | None = None
    """If these differ, it is another agent."""
    replay: bool = True
    """Equal facts don't settle it, so some of its matches must be played again."""
    sample: str | None = None
    """A digest of a few of its moves, if they repeat: the last resort if its matches don't."""


class Header(NamedTuple):
    rules: Rules
    settings: dict[str, Any]
    """Not the number of matches: a longer tournament can go on from a shorter one."""
    pins: tuple[str, ...]
    agents: dict[str, Identity]

    def line(self) -> bytes:
        preset, options = self.rules.as_preset()
        rules = {"rules": preset, "rule_options": options}
        identities = {label: identity._asdict() for label, identity in self.agents.items()}
        agents = {"pinned_agents": self.pins, "agents": identities}
        return json.dumps({"version": LOG_VERSION, **rules, **self.settings, **agents}).encode()


def header_of(
    conditions: Conditions, records: bool, pins: Sequence[str], agents: dict[str, Identity]
) -> Header:
    facts = conditions.as_dict() | {"records": records}
    return Header(conditions.rules, {key: facts[key] for key in _SETTINGS}, tuple(pins), agents)


def read_header(path: Path) -> Header:
    with path.open("rb") as log:
        saved, name = json_object(log.readline()), repr(str(path))
    version = saved.get("version")
    if "agents" in saved or isinstance(version, int):
        require_version(name, version, LOG_VERSION)
    with suppress(KeyError, TypeError, AttributeError):
        if version == 1:  # its digests of agents cover source text that has since changed
            saved |= {
                "pinned_agents": FIRST_PINS,
                "agents": {label: {} for label in saved["agents"]},
            }
        if not isinstance(saved.setdefault("move_timeout", None), float | None):
            raise TypeError
        pins = tuple(saved["pinned_agents"])
        agents = {label: Identity(**fields) for label, fields in saved["agents"].items()}
        if all(isinstance(pin, str) for pin in pins):
            return Header(_rules(saved, name), {key: saved[key] for key in _SETTINGS}, pins, agents)
    raise CasinoError(f"{name} is not a tournament's log; choose another folder")


def _rules(saved: dict[str, Any], name: str) -> Rules:
    try:
        return Rules.preset(saved["rules"], **saved["rule_options"])
    except CasinoError as error:
        raise CasinoError(f"in {name}: {error}") from None


class Line(NamedTuple):
    text: bytes
    pairing: str
    """As `pairing_of` spells it."""
    shuffles: range
    outcome: UnitResult


def read_lines(path: Path) -> Iterator[Line]:
    """The whole ones. A unit whose line is cut or damaged is played again."""
    for text in path.read_bytes().split(b"\n")[1:]:
        entry = json_object(text)
        if entry.pop("check", None) == checksum(entry) and (key := _KEY.fullmatch(entry["unit"])):
            faults = [Fault(*fault) for fault in entry["faults"]]
            later = entry.get("digests", ()), entry.get("exceeded")
            outcome = UnitResult(entry["by_deal"], tuple(entry["tallies"]), faults, [], *later)
            yield Line(
                text, key["pairing"], range(int(key["first"]), int(key["last"]) + 1), outcome
            )


def line_of(unit: Unit, outcome: UnitResult) -> bytes:
    key = (
        f"{pairing_of(unit.a.label, unit.b.label)}, deals {unit.shuffles[0]} to {unit.shuffles[-1]}"
    )
    # The format's word for a shuffle is "deal".
    entry = {"unit": key, "by_deal": outcome.by_shuffle, **outcome._asdict()}
    del entry["by_shuffle"], entry["records"]
    return json.dumps(entry | {"check": checksum(entry)}).encode()


def pairing_of(a: str, b: str) -> str:
    return f"{a!r} v {b!r}"


def checksum(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
