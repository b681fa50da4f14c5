"""A tournament's folder: the matches finished so far, their records, and the reports."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant
from casino_agents.arena.identity import identity_of, sample_of
from casino_agents.arena.log import (
    LOG,
    Header,
    Line,
    header_of,
    line_of,
    pairing_of,
    read_header,
    read_lines,
)
from casino_agents.arena.matches import Unit, UnitResult
from casino_agents.arena.record_names import RECORDS, record_name, sides_note, sides_of
from casino_agents.arena.replays import Stored, replay
from casino_agents.arena.results import RESULTS_FILE, Results
from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.storage import replace_our_own
from casino_agents.common.versions import newest_pins
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, as_path, warn, write_atomically

_REPORTS = {
    RESULTS_FILE: Results.to_json,
    "pairs.csv": Results.to_csv,
    "report.html": Results.to_html,
}
_SAMPLE_TRIES = 50  # an agent that seldom draws may have repeated its sample by chance


def pins_in(out: FilePath | None) -> tuple[str, ...]:
    """What `pretrained` and `champion` meant when the folder was begun, or else the newest."""
    if out is not None:
        with suppress(OSError, CasinoError):  # `Folder` says what is wrong
            return read_header(as_path(out, "folder") / LOG).pins
    return newest_pins()


class Folder:
    """Opening it refuses another tournament's, and upgrades an older log. Hold its lock first."""

    def __init__(
        self,
        path: Path,
        conditions: Conditions,
        entrants: Sequence[Entrant],
        pins: Sequence[str],
        records: bool,
    ) -> None:
        self.path, self._log = path, path / LOG
        self._conditions, self._entrants = conditions, {one.label: one for one in entrants}
        self._finished: dict[tuple[str, range], Line] = {}
        header = header_of(
            conditions, records, pins, {one.label: identity_of(one, conditions) for one in entrants}
        )
        try:
            if self._log.exists():
                self._take_over(header)
            else:
                self._claim()
            if records:
                (path / RECORDS).mkdir(exist_ok=True)
        except OSError as error:
            raise CasinoError(f"can't use the folder {str(path)!r}: {error.strerror}") from None
        kept = (line.text for line in self._finished.values())
        write_atomically(self._log, b"\n".join([header.line(), *kept, b""]))

    def _claim(self) -> None:
        for name in _REPORTS:
            if (self.path / name).exists():
                raise CasinoError(
                    f"{str(self.path / name)!r} would be overwritten; choose another folder"
                )

    def _take_over(self, header: Header) -> None:
        saved = read_header(self._log)
        self._finished = {(line.pairing, line.shuffles): line for line in read_lines(self._log)}
        if _limit(header) > _limit(saved):  # it changes only the units in which time ran out
            saved.settings["move_timeout"] = header.settings["move_timeout"]
        if self._finished and (
            difference := _other_game(saved, header) or self._other_agent(saved, header)
        ):
            raise CasinoError(
                f"{str(self.path)!r} holds another tournament ({difference}); choose another folder"
            )

    def _other_agent(self, saved: Header, header: Header) -> str | None:
        """Only an agent with finished matches matters, so others can join, change or leave."""
        met = self._line_of_each_pairing(saved)
        if len(met) < len({line.pairing for line in self._finished.values()}):
            return "its log has matches of agents that it doesn't name"
        labels = list(dict.fromkeys(label for pairing in met for label in pairing))
        for label in labels:
            if label not in header.agents:
                return f"its agent {label!r} is left out"
            if saved.agents[label].facts not in (None, header.agents[label].facts):
                return f"its agent {label!r} has changed"
        conditions = replace(self._conditions, on_error="forfeit")
        stored = [
            Stored(
                Unit(conditions, self._entrants[a], self._entrants[b], line.shuffles), line.outcome
            )
            for (a, b), line in met.items()
            if line.outcome.exceeded is None
        ]
        changed, unchecked = replay({one for one in labels if saved.agents[one].replay}, stored)
        if changed:
            return f"its agent {' or '.join(map(repr, sorted(changed)))} has changed"
        for label in sorted(unchecked):
            sample = saved.agents[label].sample
            tries = (sample_of(self._entrants[label], conditions) for _ in range(_SAMPLE_TRIES))
            if sample and sample not in tries:
                return f"its agent {label!r} has changed"
            # The doubt stays with the matches.
            header.agents[label] = header.agents[label]._replace(replay=True, sample=sample)
            warn(
                f"can't tell whether {label!r} has changed: it, or each of its opponents, "
                "doesn't repeat its play under a seed"
            )
        return None

    def _line_of_each_pairing(self, saved: Header) -> dict[tuple[str, str], Line]:
        """The first of its longest units, and if possible one without a forfeit."""
        lines = sorted(
            self._finished.values(),
            key=lambda line: (not line.outcome.faults, len(line.shuffles), -line.shuffles[0]),
        )
        best = {line.pairing: line for line in lines}
        pairings = permutations(saved.agents, 2)
        return {(a, b): best[key] for a, b in pairings if (key := pairing_of(a, b)) in best}

    def finished(self, unit: Unit) -> UnitResult | None:
        line = self._finished.get((pairing_of(unit.a.label, unit.b.label), unit.shuffles))
        if line is None or (line.outcome.faults and unit.conditions.on_error == "stop"):
            return None
        return (
            line.outcome if line.outcome.exceeded in (None, unit.conditions.move_timeout) else None
        )

    def keep(self, unit: Unit, outcome: UnitResult) -> None:
        labels = list(self._entrants), unit.a.label, unit.b.label
        try:
            for index, record in enumerate(outcome.records):
                shuffle, seat = divmod(index, unit.conditions.sides)
                sides = sides_of(unit.a.label, unit.b.label, seat, unit.conditions.sides)
                name = record_name(*labels, unit.shuffles[shuffle], seat)
                (self.path / RECORDS / name).write_text(
                    record + sides_note(sides), encoding="utf-8"
                )
            with self._log.open("ab") as log:
                log.write(line_of(unit, outcome) + b"\n")
        except OSError as error:
            raise CasinoError(f"can't write in {str(self.path)!r}: {error.strerror}") from None

    def write_reports(self, results: Results) -> None:
        for name, content in _REPORTS.items():
            write_atomically(self.path / name, content(results))
        for name, text in (results.figures() | {TABLES_FILE: results.to_latex()}).items():
            replace_our_own(self.path / name, text)


def _limit(header: Header) -> float:
    return header.settings["move_timeout"] or math.inf


def _other_game(saved: Header, header: Header) -> str | None:
    if saved.rules != header.rules:
        return f"with rules {str(saved.rules)!r}, not {str(header.rules)!r}"
    for key, value in header.settings.items():
        if saved.settings[key] != value:
            return f"with {key} {saved.settings[key]!r}, not {value!r}"
    return None
