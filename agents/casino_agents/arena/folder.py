"""A tournament's folder: the matches finished so far, their records, and the reports."""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant
from casino_agents.arena.faults import Fault
from casino_agents.arena.matches import Outcome, Unit, play_unit
from casino_agents.arena.results import Results
from casino_agents.players.registry import BUILT_IN, split_options
from casino_agents.storage import write_atomically
from casino_env.errors import CasinoError
from casino_env.files import FilePath, as_path

LOG_VERSION = 1
LOG = "finished.jsonl"
_REPORTS = {
    "results.json": Results.to_json,
    "pairs.csv": Results.to_csv,
    "report.html": Results.to_html,
}
_PROBE_DEALS = range(4)


class Folder:
    """Its log has a line that describes the tournament, then one for each finished unit."""

    def __init__(
        self, path: FilePath, conditions: Conditions, entrants: Sequence[Entrant], records: bool
    ) -> None:
        self.path = as_path(path, "folder")
        self._log = self.path / LOG
        self._numbers = {entrant.label: number for number, entrant in enumerate(entrants, 1)}
        self._finished: dict[str, Outcome] = {}
        header = {"version": LOG_VERSION, **conditions.as_dict(), "records": records}
        del header["matches"]  # a longer tournament can go on from a shorter one
        header["agents"] = {entrant.label: fingerprint(entrant, conditions) for entrant in entrants}
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            kept = self._read(header) if self._log.exists() else self._claim()
            if records:
                (self.path / "records").mkdir(exist_ok=True)
        except OSError as error:
            raise CasinoError(f"can't use the folder {str(path)!r}: {error.strerror}") from None
        write_atomically(self._log, b"\n".join([json.dumps(header).encode(), *kept, b""]))

    def _claim(self) -> list[bytes]:
        for name in _REPORTS:
            if (self.path / name).exists():
                raise CasinoError(
                    f"{str(self.path / name)!r} would be overwritten; choose another folder"
                )
        return []

    def _read(self, header: dict[str, Any]) -> list[bytes]:
        """Take in the log's whole lines, and return them. A damaged one is played again."""
        first, *lines = self._log.read_bytes().split(b"\n")
        name = repr(str(self._log))
        try:
            saved = json.loads(first)
            newer = saved["version"] > LOG_VERSION
        except (ValueError, LookupError, TypeError):
            raise CasinoError(f"{name} is not a tournament's log; choose another folder") from None
        if newer:
            raise CasinoError(
                f"{name} has version {saved['version']}; upgrade casino-env to read it"
            )
        kept = [line for line in lines if self._take(line)]
        if kept and (difference := _difference(saved, header)):
            raise CasinoError(
                f"{str(self.path)!r} holds another tournament ({difference}); choose another folder"
            )
        return kept

    def _take(self, line: bytes) -> bool:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            entry = json.loads(line)
            if entry.pop("check") == _checksum(entry):
                faults = [Fault(*fault) for fault in entry["faults"]]
                outcome = Outcome(entry["by_deal"], tuple(entry["tallies"]), faults, [])
                self._finished[entry["unit"]] = outcome
                return True
        return False

    def finished(self, unit: Unit) -> Outcome | None:
        outcome = self._finished.get(_key(unit))
        must_stop = outcome and outcome.faults and unit.conditions.on_error == "stop"
        return None if must_stop else outcome

    def keep(self, unit: Unit, outcome: Outcome) -> None:
        a, b = (self._file_name(entrant.label) for entrant in (unit.a, unit.b))
        entry = {"unit": _key(unit), **outcome._asdict()}
        del entry["records"]
        try:
            for index, record in enumerate(outcome.records):
                deal, seat = divmod(index, unit.conditions.sides)
                name = f"{a}-v-{b}-deal{unit.deals[deal]}-seat{seat}.txt"
                (self.path / "records" / name).write_text(record, encoding="utf-8")
            with self._log.open("a", encoding="utf-8") as log:
                log.write(json.dumps(entry | {"check": _checksum(entry)}) + "\n")
        except OSError as error:
            raise CasinoError(f"can't write in {str(self.path)!r}: {error.strerror}") from None

    def _file_name(self, label: str) -> str:
        return f"{self._numbers[label]}_{re.sub(r'[^A-Za-z0-9]+', '_', label)[:40]}"

    def write_reports(self, results: Results) -> None:
        for name, content in _REPORTS.items():
            write_atomically(self.path / name, content(results))


def _key(unit: Unit) -> str:
    return f"{unit.a.label!r} v {unit.b.label!r}, deals {unit.deals[0]} to {unit.deals[-1]}"


def _checksum(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def _difference(saved: dict[str, Any], header: dict[str, Any]) -> str | None:
    for key, value in header.items():
        old = saved.get(key)
        if key == "agents" and isinstance(old, dict) and old != value:
            changed = [label for label in old if old[label] != value.get(label)]
            if not changed:
                continue  # more agents can join
            how = "has changed" if changed[0] in value else "is left out"
            return f"its agent {changed[0]!r} {how}"
        if old != value:
            return f"with {key} {old!r}, not {value!r}"
    return None


def fingerprint(entrant: Entrant, conditions: Conditions) -> str:
    """Tells whether an agent has changed: by its files if named, and a user's by how it plays."""
    if entrant.name is None:
        return style_of_play(entrant, conditions)
    source = split_options(entrant.name)[0]
    files = [Path(source), Path(source.rpartition(":")[0])]
    files += sorted(Path(source).glob("*.safetensors"))
    with suppress(TypeError, OSError):
        files.append(Path(inspect.getfile(type(entrant.agent))))
    digest = hashlib.sha256(os.fsencode(entrant.name))
    for file in filter(os.path.isfile, files):
        digest.update(file.read_bytes())
    if source not in BUILT_IN and not Path(source).exists():
        # A user's code may load a model that has been trained again since.
        style, again = (style_of_play(entrant, conditions) for _ in range(2))
        if style == again:  # unseeded play tells nothing
            digest.update(style.encode())
    return digest.hexdigest()[:16]


def style_of_play(entrant: Entrant, conditions: Conditions) -> str:
    """A hash of how a few rounds go when the agent plays against itself."""
    rounds = replace(conditions, episode="round", on_error="forfeit")
    outcome = play_unit(Unit(rounds, entrant, entrant, _PROBE_DEALS))
    habits = [(tally["captures"], tally["builds"], tally["aces"]) for tally in outcome.tallies]
    return _checksum([outcome.by_deal, habits])
