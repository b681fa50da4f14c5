"""What a tournament stores of its matches: its log, and the names of its records.

The log has a line of JSON that describes the tournament, and then one for each finished unit. A
record says who sat where both in its name and in a comment.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from casino_agents.arena.entrants import Conditions
from casino_agents.arena.matches import Fault, Unit, UnitResult
from casino_agents.common.fingerprints import (
    Fingerprint,
    Fingerprints,
    changes_between,
    described,
    is_fingerprints,
)
from casino_agents.common.storage import json_object
from casino_agents.common.versions import DEFAULTS_VERSION, FIRST_PINS, Pins
from casino_agents.players.spec import NAME, OPTIONS, VERSION, WEIGHTS, team_fingerprint
from casino_env import CasinoError, Rules
from casino_env.errors import require_version

LOG_VERSION = 3
LOG = "finished.jsonl"
RECORDS = "records"
"""The folder of records, within a tournament's folder."""
_SETTINGS = ("environment_version", "players", "episode", "seed", "records", "move_timeout")
_KEY = re.compile(r"(?P<pairing>.*), deals (?P<first>\d+) to (?P<last>\d+)")
_NOTE = re.compile(r'^# side [0-3]: (".+")\s*$', re.MULTILINE)
_NAME = re.compile(r"(\d+_\w*)-v-(\d+_\w*)-deal\d+-seat([0-3])\.txt", re.ASCII)
_Other = TypeVar("_Other")


class Header(NamedTuple):
    """The first line of a log, which says what tournament its units belong to."""

    rules: Rules
    settings: dict[str, Any]
    """The conditions, less the number of matches, so that a tournament can be made longer."""
    pins: Pins
    agents: Fingerprints
    """Each agent's fingerprint by its label, in the order in which they first entered."""
    changes: tuple[str, ...] = ()
    """The changes of agents across which the user has had matches combined."""
    version: int = LOG_VERSION
    """The version that it was read from. Those before 3 have only a part of each fingerprint."""
    unverified: frozenset[str] = frozenset()
    """The labels of the agents that an older log's partial fingerprints don't identify."""

    def line(self) -> bytes:
        """Return the header as the log stores it."""
        preset, options = self.rules.as_preset()
        game = {"rules": preset, "rule_options": options, **self.settings}
        agents = {**self.pins.as_dict(), "agents": self.agents, "changes": self.changes}
        return json.dumps({"version": LOG_VERSION, **game, **agents}).encode()

    def changes_since(self, now: Fingerprints) -> list[str]:
        """Return a sentence for each of these agents, by label, that has or may have changed."""
        if self.version == LOG_VERSION:
            return changes_between(by_agent(self.agents), by_agent(now))
        changes = []
        for label, parts in now.items():
            stored = self.agents.get(label, {})
            if lost := [part for part in stored if stored[part] not in parts.values()]:
                changes.append(described(f"its agent {label!r}", lost))
        return changes


def by_agent(by_label: Fingerprints) -> Fingerprints:
    """Return the same fingerprints, by the words with which a refusal names each agent."""
    return {f"its agent {label!r}": parts for label, parts in by_label.items()}


def header_of(conditions: Conditions, records: bool, pins: Pins, agents: Fingerprints) -> Header:
    """Return the header of a tournament that is about to be played."""
    facts = conditions.as_dict() | {"records": records}
    return Header(conditions.rules, {key: facts[key] for key in _SETTINGS}, pins, agents)


def read_header(path: Path) -> Header:
    """Return the header of a log of any version, and refuse a file that is no log."""
    with path.open("rb") as log:
        saved, name = json_object(log.readline()), repr(str(path))
    version = saved.get("version")
    if "agents" in saved or isinstance(version, int):
        version = require_version(name, version, LOG_VERSION)
        with suppress(KeyError, TypeError, AttributeError):
            return _header(_upgraded(saved), version, name)
    raise CasinoError(f"{name} is not a tournament's log; choose another folder")


def _header(saved: dict[str, Any], version: int, name: str) -> Header:
    pins = Pins(tuple(saved["pinned_agents"]), saved["pinned_defaults"])
    changes, settings = tuple(saved["changes"]), {key: saved[key] for key in _SETTINGS}
    are_texts = all(isinstance(text, str) for text in (*pins.agents, *changes))
    has_limit = isinstance(settings["move_timeout"], float | None)
    if not (are_texts and has_limit and is_fingerprints(saved["agents"])):
        raise TypeError
    require_version(f"the defaults of {name}", pins.defaults, DEFAULTS_VERSION)
    unverified = frozenset(saved.get("unverified", ()))
    return Header(
        _rules(saved, name), settings, pins, saved["agents"], changes, version, unverified
    )


def _upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """Return a header of any version in the form of the newest."""
    if saved["version"] == LOG_VERSION:
        return saved
    agents = saved["agents"]
    if saved["version"] == 1:  # its digests of agents cover source text that has since changed
        agents = {label: {"facts": None, "replay": True} for label in agents}
    return (
        {"pinned_agents": FIRST_PINS, "move_timeout": None}
        | saved
        | {"pinned_defaults": 1, "changes": []}
        | {"agents": {label: _parts_in(agents[label]["facts"] or {}) for label in agents}}
        | {"unverified": [label for label in agents if agents[label]["replay"]]}
    )


def _parts_in(facts: dict[str, Any]) -> Fingerprint:
    """Return the parts of a fingerprint that are among the facts which version 2 kept."""
    if "team" in facts:
        return team_fingerprint(*map(_parts_in, facts["team"]))
    names = {"agent": NAME, "options": OPTIONS, "version": VERSION}
    parts = {part: str(facts[key]) for key, part in names.items() if key in facts}
    parts |= {WEIGHTS: " ".join(facts["weights"])} if "weights" in facts else {}
    return parts | {"its code" + "'" * n: one for n, one in enumerate(facts.get("code", ()))}


def _rules(saved: dict[str, Any], name: str) -> Rules:
    try:
        return Rules.preset(saved["rules"], **saved["rule_options"])
    except CasinoError as error:
        raise CasinoError(f"in {name}: {error}") from None


class Line(NamedTuple):
    """One finished unit, as a log holds it."""

    text: bytes
    pairing: str
    """The two labels, as `pairing_of` spells them."""
    shuffles: range
    outcome: UnitResult


def read_lines(path: Path) -> Iterator[Line]:
    """Yield the units of a log. One whose line is cut or damaged is left out, and played again."""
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
    """Return the line that stores a finished unit."""
    key = (
        f"{pairing_of(unit.a.label, unit.b.label)}, deals {unit.shuffles[0]} to {unit.shuffles[-1]}"
    )
    # The format's word for a shuffle is "deal".
    entry = {"unit": key, "by_deal": outcome.by_shuffle, **outcome._asdict()}
    del entry["by_shuffle"], entry["records"]
    return json.dumps(entry | {"check": checksum(entry)}).encode()


def pairing_of(a: str, b: str) -> str:
    """Return how a log spells the pairing of the agents with these labels."""
    return f"{a!r} v {b!r}"


def checksum(data: object) -> str:
    """Return a short digest of data that JSON can hold."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def record_name(labels: Sequence[str], a: str, b: str, shuffle: int, a_side: int) -> str:
    """Return the name of a match's record. The agents' places in `labels` keep alike ones apart."""
    first, second = (f"{labels.index(label) + 1}_{_plain(label)}" for label in (a, b))
    return f"{first}-v-{second}-deal{shuffle}-seat{a_side}.txt"


def is_record_name(name: str) -> bool:
    """Return whether a file is named as a tournament names the record of a match."""
    return bool(_NAME.fullmatch(name))


def sides_of(a: str, b: _Other, a_side: int, sides: int) -> list[str | _Other]:
    """Return who has each side in a match where `a` has one side and `b` all the others."""
    return [a if side == a_side else b for side in range(sides)]


def sides_note(sides: Sequence[str]) -> str:
    """Return the comment that ends a record, and gives each side's label in full."""
    return "".join(f"# side {side}: {json.dumps(label)}\n" for side, label in enumerate(sides))


def sides_in(name: str, record: str, sides: int, labels: Sequence[str]) -> list[str] | None:
    """Return the label of each side in a record, or None if it is from no tournament.

    A record that is too old to have a comment is read by its file's `name`.
    """
    with suppress(ValueError):
        if len(noted := [json.loads(label) for label in _NOTE.findall(record)]) == sides:
            return noted
    if not (found := _NAME.fullmatch(name)):
        return None
    a, b = (_label(spelt, labels) for spelt in found.group(1, 2))
    return sides_of(a, b, int(found[3]), sides)


def _plain(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", label)[:40]


def _label(spelt: str, labels: Sequence[str]) -> str:
    """Return the label that a record's name abbreviates.

    Its number won't tell, since that changes if a tournament goes on in another order.
    """
    alike = [label for label in labels if _plain(label) == spelt.partition("_")[2]]
    return alike[0] if len(alike) == 1 else spelt
