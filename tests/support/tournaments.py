"""Watching and shortening tournaments. Tests patch the arena's internals only through here.

A tournament is played in units: a few shuffles of one pairing, which a folder stores together.
"""

from dataclasses import replace
from pathlib import Path

from casino_agents.arena import benchmark, folder, tournament
from casino_agents.arena.matches import play_unit

LOG = "finished.jsonl"


def stored_units(out):
    """The lines of a folder's log. Each has its timings, so a unit that is played again differs."""
    return Path(out, LOG).read_text().splitlines()[1:]


def set_unit_size(monkeypatch, matches, of_slow_agents=None):
    """Set the matches in a unit. Pairings with a slow agent keep their size unless it is given."""
    monkeypatch.setattr(tournament, "_QUICK_UNIT", matches)
    if of_slow_agents:
        monkeypatch.setattr(tournament, "_SLOW_UNIT", of_slow_agents)


def before_each_unit(monkeypatch, callback):
    """Have `callback` get the conditions and the shuffles of each unit that is played."""

    def play(unit):
        callback(unit.conditions, unit.shuffles)
        return play_unit(unit)

    monkeypatch.setattr(tournament, "play_unit", play)


def skip_figures(monkeypatch):
    """Leave the page and the figures out of a folder, as they take most of a small one's time."""
    monkeypatch.delitem(folder._REPORTS, "report.html")
    monkeypatch.setattr(folder.Results, "figures", lambda _: {})


def announce_upgrades_at_once(monkeypatch):
    monkeypatch.setattr(folder, "_NOTICE_SECONDS", 0)


def replace_ladder(monkeypatch, rungs, matches, file):
    """Give the benchmark other rungs and another size, whose round robin is read from `file`."""
    monkeypatch.setattr(benchmark, "LADDER", {name: name for name in rungs})
    monkeypatch.setattr(benchmark, "CONDITIONS", replace(benchmark.CONDITIONS, matches=matches))
    monkeypatch.setattr(benchmark, "_MEASURED", file)
