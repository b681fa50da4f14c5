"""A tournament's folder: the log of its finished matches, their records, and the reports.

- **The log** has a header, which is a line of JSON that describes the tournament, and then a line
  for each finished unit of matches. `Folder` reuses those units only for the same game and the same
  agents, which the header knows by their fingerprints.
- **A log of version 1** has no fingerprints, so its agents must play some stored matches again.
- **A match's record** says who sat where, both in its name and in a comment.
"""

import hashlib
import json
import math
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from casino_agents.arena.entrants import Conditions, Entrant
from casino_agents.arena.matches import Fault, Unit, UnitResult, play_unit
from casino_agents.arena.results import RESULTS_FILE, Pairing, Results
from casino_agents.common.fingerprints import (
    UNREADABLE,
    VERSION_ADVICE,
    Fingerprints,
    changes_between,
    described,
    is_fingerprints,
    require_allowed,
    warn_of_adoption,
)
from casino_agents.common.names import DEFAULTS_VERSION, Pins, newest_pins
from casino_agents.common.storage import (
    FolderKind,
    OutputFolder,
    has_mark,
    has_no_comments_but,
    json_object,
    writing,
)
from casino_agents.common.tables import TABLES_FILE
from casino_agents.migrations import migrate_log_header
from casino_agents.players.base import is_quick
from casino_agents.players.mixture import Mixture
from casino_env import CasinoError, Rules
from casino_env.errors import require_version, warn
from casino_env.files import FilePath, as_path, write_atomically

LOG_VERSION = 3
LOG = "finished.jsonl"
RECORDS = "records"
"""The folder of records, within a tournament's folder."""
EXPLOIT_FILE = "exploit.json"
"""What a search for a best response adds to its tournament's folder."""

_SETTINGS = ("environment_version", "players", "episode", "seed", "records", "move_timeout")
_UNIT_KEY = re.compile(r"(?P<pairing>.*), deals (?P<first>\d+) to (?P<last>\d+)")
_SIDE_COMMENT = re.compile(r'^# side [0-3]: (".+")\s*$', re.MULTILINE)
_RECORD_NAME = re.compile(r"(\d+_\w*)-v-(\d+_\w*)-deal\d+-seat([0-3])\.txt", re.ASCII)
_NOTICE = "casino: playing a few stored matches again, to see that the agents haven't changed"
_NOTICE_SECONDS = 3.0
_TIMINGS = {"seconds", "timed_moves"}  # the tallies that differ when matches are played again
_Other = TypeVar("_Other")
_REPORTS = {
    RESULTS_FILE: Results.to_json,
    "pairs.csv": Results.to_csv,
    "report.html": Results.to_html,
}
TOURNAMENT_FOLDER = FolderKind(
    "tournament",
    lambda folder: (folder / LOG).is_file() and bool(read_header(folder / LOG)),
    {
        RESULTS_FILE: has_mark('"environment_version"'),
        "pairs.csv": has_mark("a,b,matches,wins"),
        "report.html": has_mark("<title>Casino tournament"),
        TABLES_FILE: has_mark(),
        "*.svg": has_mark(),
        f"{RECORDS}/*": has_no_comments_but("# side "),
        EXPLOIT_FILE: has_mark('"method": "search"'),
    },
)


class Storage(NamedTuple):
    """The arguments of `evaluate` that say what is kept on disk, and what is used again."""

    out: FilePath | None = None
    records: bool = False
    allow_changes: bool = False
    replay_forfeits: bool = False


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


class _Line(NamedTuple):
    """One finished unit, as a log holds it."""

    text: bytes
    pairing: str
    """The two labels, as `_pairing_key` spells them."""
    shuffles: range
    outcome: UnitResult


class Folder:
    """A tournament's open folder. Opening refuses another tournament's, and upgrades an old log.

    Attributes:
        header: The tournament's header, with the agents and the changes that the log had already.
    """

    def __init__(
        self,
        output: OutputFolder,
        header: Header,
        conditions: Conditions,
        entrants: Sequence[Entrant],
        storage: Storage,
    ) -> None:
        self.header = header
        self._output, self._conditions, self._storage = output, conditions, storage
        self._log = output.path / LOG
        self._entrants = {entrant.label: entrant for entrant in entrants}
        self._place = repr(str(output.path))  # as messages name the folder
        self._finished: dict[tuple[str, range], _Line] = {}
        with writing(self._log):
            if self._log.exists():
                self._resume(read_header(self._log))
        if not self._finished:
            output.remove(f"{RECORDS}/*")  # they are of matches that no longer count
        for label, parts in header.agents.items():
            if UNREADABLE in parts:
                warn(
                    f"{self._place} won't be able to reuse the matches of {label!r}, since it "
                    f"holds {parts[UNREADABLE]}; {VERSION_ADVICE}"
                )
        kept = (line.text for line in self._finished.values())
        write_atomically(self._log, b"\n".join([self.header.line(), *kept, b""]))
        self._pairings = {pairing for pairing, _ in self._finished}

    def as_stored(self, a: Entrant, b: Entrant) -> tuple[Entrant, Entrant]:
        """Return a pairing's agents, swapped if the log has their matches only in that order."""
        has = _pairing_key(a.label, b.label) in self._pairings
        has_mirrored = _pairing_key(b.label, a.label) in self._pairings
        return (b, a) if self._conditions.sides == 2 and has_mirrored and not has else (a, b)

    def finished(self, unit: Unit) -> UnitResult | None:
        """Return the unit's stored outcome, unless it has none or must be played again."""
        line = self._finished.get((_pairing_key(unit.a.label, unit.b.label), unit.shuffles))
        replays_faults = unit.conditions.on_error == "stop" or self._storage.replay_forfeits
        if line is None or (line.outcome.faults and replays_faults):
            return None
        ran_out_of_less_time = line.outcome.exceeded not in (None, unit.conditions.move_timeout)
        return None if ran_out_of_less_time else line.outcome

    def keep(self, unit: Unit, outcome: UnitResult) -> None:
        """Add a finished unit to the log, and write its records."""
        labels, a, b = list(self.header.agents), unit.a.label, unit.b.label
        for index, record in enumerate(outcome.records):
            shuffle, a_side = divmod(index, unit.conditions.sides)
            sides = sides_of(a, b, a_side, unit.conditions.sides)
            name = _record_name(labels, a, b, unit.shuffles[shuffle], a_side)
            self._output.write(f"{RECORDS}/{name}", record + _side_comments(sides), durable=False)
        with writing(self._log), self._log.open("ab") as log:
            log.write(_line_of(unit, outcome) + b"\n")

    def write_reports(self, results: Results) -> None:
        """Write the results as JSON, CSV, HTML, LaTeX and SVG."""
        reports = {name: content(results) for name, content in _REPORTS.items()}
        for name, text in (reports | results.figures() | {TABLES_FILE: results.to_latex()}).items():
            self._output.write(name, text)

    def _resume(self, saved: Header) -> None:
        """Keep the finished units of an existing log, or refuse it as another tournament's."""
        header = self.header
        self._finished = {(line.pairing, line.shuffles): line for line in _read_lines(self._log)}
        if not self._finished:
            return
        # A longer time limit is allowed, since it changes only the units in which time ran out.
        if _time_limit(header) > _time_limit(saved):
            saved.settings["move_timeout"] = header.settings["move_timeout"]
        by_pairing = self._line_of_each_pairing(saved)
        # Only an agent with finished matches matters, so others can join, change or leave.
        labels = list(dict.fromkeys(label for pairing in by_pairing for label in pairing))
        if difference := _other_conditions(saved, header) or self._other_agents(by_pairing, labels):
            raise CasinoError(
                f"{self._place} holds another tournament ({difference}); choose another folder"
            )
        changes = self._allowed_changes(saved, by_pairing, labels)
        self.header = header._replace(
            agents=saved.agents | header.agents, changes=(*saved.changes, *changes)
        )

    def _other_agents(self, by_pairing: dict[Pairing, _Line], labels: list[str]) -> str | None:
        """Return why the log's matches are of other agents, or None if they aren't."""
        if len(by_pairing) < len({line.pairing for line in self._finished.values()}):
            return "its log has matches of agents that it doesn't name"
        missing = [label for label in labels if label not in self._entrants]
        if not missing:
            return None
        new = [f", and {label!r} is new" for label in self._entrants if label not in labels]
        return f"its agent {missing[0]!r} is left out{new[0] if new else ''}"

    def _allowed_changes(
        self, saved: Header, by_pairing: dict[Pairing, _Line], labels: list[str]
    ) -> list[str]:
        """Return the changes of the agents that have matches here, if the user allows them."""
        present = {label: self.header.agents[label] for label in labels}
        for label, parts in present.items():
            if UNREADABLE in parts:
                raise CasinoError(
                    f"{self._place} has matches of {label!r}, but nothing tells whether this is "
                    f"the same agent, since it holds {parts[UNREADABLE]}; {VERSION_ADVICE}. Or "
                    "choose another folder"
                )
        changes, unverified = saved.changes_since(present), saved.unverified & present.keys()
        if saved.version < LOG_VERSION and self._conditions.rules.partnerships:
            mixtures = (one for one in labels if isinstance(self._entrants[one].agent, Mixture))
            cause = ["it now samples one member for both partners"]
            changes += [described(f"its agent {label!r}", cause) for label in mixtures]
        if saved.version == 1:
            conditions = replace(self._conditions, on_error="forfeit")
            stored = [
                _StoredUnit(
                    Unit(conditions, self._entrants[a], self._entrants[b], line.shuffles),
                    line.outcome,
                )
                for (a, b), line in by_pairing.items()
            ]
            found, unverified = _check_by_replaying(unverified, stored)
            changes += found
        require_allowed(self._place, changes, self._storage.allow_changes)
        warn_of_adoption(self._place, map(repr, sorted(unverified)))
        return changes

    def _line_of_each_pairing(self, saved: Header) -> dict[Pairing, _Line]:
        """Return one unit of each pairing, preferably a long and early one without a forfeit."""
        lines = sorted(
            self._finished.values(),
            key=lambda line: (not line.outcome.faults, len(line.shuffles), -line.shuffles[0]),
        )
        best = {line.pairing: line for line in lines}
        pairings = permutations(saved.agents, 2)
        return {(a, b): best[key] for a, b in pairings if (key := _pairing_key(a, b)) in best}


def _time_limit(header: Header) -> float:
    return header.settings["move_timeout"] or math.inf


def _other_conditions(saved: Header, header: Header) -> str | None:
    """Return how the stored tournament's conditions differ, or None if they don't."""
    if saved.rules != header.rules:
        return f"with rules {str(saved.rules)!r}, not {str(header.rules)!r}"
    for key, value in header.settings.items():
        if saved.settings[key] != value:
            return f"with {key} {saved.settings[key]!r}, not {value!r}"
    return None


# Reading and writing the log.


def pins_in(out: FilePath | None) -> Pins:
    """Return what names and omitted settings meant when the folder was begun, or mean today."""
    if out is not None:
        with suppress(OSError, CasinoError):  # `Folder` says what is wrong
            return read_header(as_path(out, "folder") / LOG).pins
    return Pins(newest_pins())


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
            return _checked_header(migrate_log_header(saved), version, name)
    raise CasinoError(f"{name} is not a tournament's log; choose another folder")


def _checked_header(saved: dict[str, Any], version: int, name: str) -> Header:
    """Return the header that a migrated first line holds. A damaged one raises a `TypeError`."""
    pins = Pins(tuple(saved["pinned_agents"]), saved["pinned_defaults"])
    changes, settings = tuple(saved["changes"]), {key: saved[key] for key in _SETTINGS}
    are_texts = all(isinstance(text, str) for text in (*pins.agents, *changes))
    has_limit = isinstance(settings["move_timeout"], float | None)
    if not (are_texts and has_limit and is_fingerprints(saved["agents"])):
        raise TypeError
    require_version(f"the defaults of {name}", pins.defaults, DEFAULTS_VERSION)
    try:
        rules = Rules.preset(saved["rules"], **saved["rule_options"])
    except CasinoError as error:
        raise CasinoError(f"in {name}: {error}") from None
    unverified = frozenset(saved.get("unverified", ()))
    return Header(rules, settings, pins, saved["agents"], changes, version, unverified)


def by_agent(by_label: Fingerprints) -> Fingerprints:
    """Return the fingerprints under the keys that a refusal uses, such as "its agent 'a'"."""
    return {f"its agent {label!r}": parts for label, parts in by_label.items()}


def _read_lines(path: Path) -> Iterator[_Line]:
    """Yield the units of a log. One whose line is cut or damaged is left out, and played again."""
    for text in path.read_bytes().split(b"\n")[1:]:
        entry = json_object(text)
        is_whole = entry.pop("check", None) == checksum(entry)
        if is_whole and (key := _UNIT_KEY.fullmatch(entry["unit"])):
            outcome = UnitResult(
                by_shuffle=entry["by_deal"],
                tallies=tuple(entry["tallies"]),
                faults=[Fault(*fault) for fault in entry["faults"]],
                records=[],
                digests=entry.get("digests", ()),
                exceeded=entry.get("exceeded"),
                measured=entry.get("measured", ()),
            )
            shuffles = range(int(key["first"]), int(key["last"]) + 1)
            yield _Line(text, key["pairing"], shuffles, outcome)


def _line_of(unit: Unit, outcome: UnitResult) -> bytes:
    """Return the line that stores a finished unit."""
    pairing = _pairing_key(unit.a.label, unit.b.label)
    # The format's word for a shuffle is "deal".
    key = f"{pairing}, deals {unit.shuffles[0]} to {unit.shuffles[-1]}"
    entry = {"unit": key, "by_deal": outcome.by_shuffle, **outcome._asdict()}
    del entry["by_shuffle"], entry["records"]
    return json.dumps(entry | {"check": checksum(entry)}).encode()


def _pairing_key(a: str, b: str) -> str:
    """Return how a log spells the pairing of the agents with these labels."""
    return f"{a!r} v {b!r}"


def checksum(data: object) -> str:
    """Return a short digest of data that JSON can hold."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


# Who sat where in a match's record.


def is_record_name(name: str) -> bool:
    """Return whether a file is named as a tournament names the record of a match."""
    return bool(_RECORD_NAME.fullmatch(name))


def sides_of(a: str, b: _Other, a_side: int, sides: int) -> list[str | _Other]:
    """Return who has each side in a match where `a` has one side and `b` all the others."""
    return [a if side == a_side else b for side in range(sides)]


def sides_in(name: str, record: str, sides: int, labels: Sequence[str]) -> list[str] | None:
    """Return the label of each side in a record, or None if it is from no tournament.

    A record that is too old to have a comment is read by its file's `name`.
    """
    with suppress(ValueError):
        if len(noted := [json.loads(label) for label in _SIDE_COMMENT.findall(record)]) == sides:
            return noted
    if not (found := _RECORD_NAME.fullmatch(name)):
        return None
    a, b = (_full_label(spelt, labels) for spelt in found.group(1, 2))
    return sides_of(a, b, int(found[3]), sides)


def _record_name(labels: Sequence[str], a: str, b: str, shuffle: int, a_side: int) -> str:
    """Return the name of a match's record. The agents' places in `labels` keep alike ones apart."""
    first, second = (f"{labels.index(label) + 1}_{_abbreviated(label)}" for label in (a, b))
    return f"{first}-v-{second}-deal{shuffle}-seat{a_side}.txt"


def _side_comments(sides: Sequence[str]) -> str:
    """Return the comment that ends a record, and gives each side's label in full."""
    return "".join(f"# side {side}: {json.dumps(label)}\n" for side, label in enumerate(sides))


def _abbreviated(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", label)[:40]


def _full_label(spelt: str, labels: Sequence[str]) -> str:
    """Return the label that a record's name abbreviates.

    The number in that name is no help, since it changes if a tournament goes on in another order.
    """
    alike = [label for label in labels if _abbreviated(label) == spelt.partition("_")[2]]
    return alike[0] if len(alike) == 1 else spelt


# Checking the agents of a log of version 1.


class _StoredUnit(NamedTuple):
    """A unit with today's agents in it, and how it came out when it was stored."""

    unit: Unit
    outcome: UnitResult

    @property
    def labels(self) -> set[str]:
        """The labels of the unit's two agents."""
        return {self.unit.a.label, self.unit.b.label}

    @property
    def is_quick(self) -> bool:
        """Whether playing the unit again takes little time."""
        return is_quick(self.unit.a.agent) and is_quick(self.unit.b.agent)


def _check_by_replaying(
    unverified: frozenset[str], stored: Sequence[_StoredUnit]
) -> tuple[list[str], frozenset[str]]:
    """Check that some agents still play as they did, by playing stored units again.

    Args:
        unverified: The labels of the agents to check.
        stored: One unit of each pairing.

    Returns:
        The first change that is found, as a list of one sentence or of none; and the labels that
        stay unverified, since none of their pairings repeats under a seed.
    """
    left = unverified
    # First the pairings that can blame only one agent, and of those the quick ones.
    in_order = sorted(stored, key=lambda one: (len(one.labels & unverified), not one.is_quick))
    notice = threading.Timer(_NOTICE_SECONDS, lambda: print(_NOTICE, file=sys.stderr))
    notice.start()
    try:
        for one in in_order:
            if one.labels & left and (is_same := _plays_the_same(one)) is not None:
                if not is_same:
                    who = " or ".join(map(repr, _culprits(one.labels & unverified, in_order)))
                    return [described(f"its agent {who}", ["its moves"])], frozenset()
                left -= one.labels
    finally:
        notice.cancel()
    return [], left


def _culprits(suspects: set[str], stored: Sequence[_StoredUnit]) -> list[str]:
    """Return the suspect whose moves against a third agent have changed too, or else all."""
    if len(suspects) > 1:
        for one in stored:
            if len(one.labels & suspects) == 1 and _plays_the_same(one) is False:
                return list(one.labels & suspects)
    return sorted(suspects)


def _plays_the_same(stored: _StoredUnit) -> bool | None:
    """Return whether a unit comes out as stored, or None if it differs each time it is played."""
    if _agree(again := play_unit(stored.unit), stored.outcome):
        return True
    return False if _agree(again, play_unit(stored.unit)) else None


def _agree(again: UnitResult, stored: UnitResult) -> bool:
    """Return whether two results of a unit come from the same moves, as far as they tell."""
    if stored.digests:
        return stored.digests == again.digests
    # Version 1 counted the moves of a forfeited round too.
    counts_agree = bool(stored.faults) or all(
        new[name] == old[name]
        for new, old in zip(again.tallies, stored.tallies, strict=False)
        for name in (new.keys() & old.keys()) - _TIMINGS
    )
    return again.by_shuffle == stored.by_shuffle and counts_agree
