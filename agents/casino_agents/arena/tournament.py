"""Who plays whom, and the running of all their matches."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import combinations
from typing import Any

from casino_agents.arena.conditions import Conditions, OnError
from casino_agents.arena.entrants import Entrant, Entries, agents_of, enter, is_yardstick
from casino_agents.arena.folder import TOURNAMENT_FOLDER, Folder, Storage, pins_in
from casino_agents.arena.log import header_of
from casino_agents.arena.matches import Unit, UnitResult, play_unit, play_units
from casino_agents.arena.results import Results
from casino_agents.arena.stats.standings import Pairing, Provenance
from casino_agents.common.output_folders import output_folder
from casino_agents.common.progress import progress_bar
from casino_agents.common.versions import Pins, package_version
from casino_agents.parallel.base import Executor
from casino_agents.parallel.bundle import pack
from casino_agents.parallel.executors import check_workers, open_executor
from casino_agents.players.composite import is_quick
from casino_agents.players.contracts import require_can_play
from casino_agents.players.learned import GivenRules, Lineup, game_for
from casino_agents.players.naming import files_named_in
from casino_env import CasinoError
from casino_env.lowlevel import Episode, FilePath, as_path, require_flag, warn

# The matches in a unit of work: many where a batch pays, few where every move takes long.
_QUICK_UNIT, _SLOW_UNIT = 1024, 16
_NO_STORAGE = Storage()


def evaluate(
    agents: Entries,
    *more: Entries,
    matches: int = 1000,
    rules: GivenRules = None,
    players: int | None = None,
    seed: int = 0,
    workers: int = 1,
    ray: str | None = None,
    episode: Episode = "match",
    one_against_rest: bool = False,
    on_error: OnError = "stop",
    move_timeout: float | None = None,
    concurrency: int = 1,
    out: FilePath | None = None,
    records: bool = False,
    allow_changes: bool = False,
    replay_forfeits: bool = False,
    progress: bool = False,
) -> Results:
    """Play every pairing of the agents on the same shuffles, each shuffle from every side.

    Args:
        agents: Names, paths, runs or agent objects: in a list, in a mapping from label to agent, or
            as separate arguments.
        matches: For each pairing, rounded up to a multiple of the number of sides.
        rules: A `Rules` or a preset's name. By default those that the runs among the agents
            learned, or with no run `classic`. A mapping of rule options changes that default.
        players: By default as many as those runs learned with, or with no run 2.
        seed: Chooses the shuffles and the agents' random numbers.
        workers: The processes that play. The results don't depend on it.
        ray: A Ray cluster to play on instead: "auto" or its address. See docs/clusters.md.
        episode: "round" plays single rounds in place of matches.
        one_against_rest: Only the pairings of the first agent are played.
        on_error: When an agent raises or plays an illegal move, "stop" raises an `AgentError`,
            and "forfeit" counts the match as its loss.
        move_timeout: The seconds that an agent has for a move. Taking longer is such an error.
        concurrency: For agents that wait, as for a server: the matches that are played at once.
        out: A folder for the reports. An interrupted tournament goes on from what it holds.
        records: Save every match in `out` as a record.
        allow_changes: Go on from the matches in `out` even if an agent has changed since. The
            results then say so.
        replay_forfeits: Play again the matches in `out` that were forfeited.
        progress: Show a progress bar on standard error.
    """
    require_flag("one_against_rest", one_against_rest)
    entrants = enter([agents, *more], pins=(pins := pins_in(out)))
    game = game_for(agents_of(entrants), rules, players, pins)
    conditions = Conditions(*game, episode, seed, matches, on_error, move_timeout, concurrency)
    return round_robin(
        conditions,
        entrants,
        pins,
        Storage(out, records, allow_changes, replay_forfeits),
        one_against_rest=one_against_rest,
        workers=workers,
        ray=ray,
        progress=progress,
    )


def round_robin(
    conditions: Conditions,
    entrants: Sequence[Entrant],
    pins: Pins,
    storage: Storage = _NO_STORAGE,
    *,
    one_against_rest: bool = False,
    **options: Any,
) -> Results:
    """Play every pairing of the entrants. The `options` are those of `play_tournament`."""
    if len(entrants) < 2:
        raise CasinoError("a tournament needs two agents or more; add one, such as 'greedy'")
    first, *rest = entrants
    pairings = [(first, b) for b in rest] if one_against_rest else list(combinations(entrants, 2))
    if conditions.sides > 2:
        pairings = [pairing for a, b in pairings for pairing in ((a, b), (b, a))]
    anchor = next(filter(is_yardstick, entrants), entrants[-1])
    anchors = {anchor.label: 0.0}
    return play_tournament(conditions, entrants, pairings, anchors, pins, storage, **options)


def play_tournament(
    conditions: Conditions,
    entrants: Sequence[Entrant],
    pairings: Sequence[tuple[Entrant, Entrant]],
    anchors: Mapping[str, float],
    pins: Pins,
    storage: Storage,
    *,
    benchmark: dict[str, Any] | None = None,
    changes: tuple[str, ...] = (),
    workers: int = 1,
    ray: str | None = None,
    progress: bool = False,
) -> Results:
    """Play these pairings, and rate the agents with the `anchors` held at their ratings.

    `changes` are those that the results must tell of, where no folder keeps its own.
    """
    _check(storage)
    for entrant in entrants:
        require_can_play(entrant.agent, conditions.rules, conditions.players)
    local = check_workers(workers, ray) == 1 and not ray
    sent = {one.label: one if local else one.packed(for_cluster=bool(ray)) for one in entrants}
    place = _place(entrants, workers, ray)
    # An object's fingerprint may take long, and only a folder has a use for it.
    known = [one for one in entrants if one.name or storage.out is not None]
    header = header_of(
        conditions, storage.records, pins, {one.label: one.fingerprint() for one in known}
    )
    with ExitStack() as stack:
        folder = None
        if storage.out is not None:
            path = as_path(storage.out, "folder")
            output = stack.enter_context(output_folder(path, TOURNAMENT_FOLDER))
            with open_executor():  # it may replay matches, which had one torch thread
                folder = Folder(output, header, conditions, entrants, storage)
        units = [
            Unit(conditions, sent[a.label], sent[b.label], shuffles, storage.records)
            for a, b in (folder.as_stored(*two) if folder else two for two in pairings)
            for shuffles in shuffles_of_units(conditions, a, b)
        ]
        outcomes: dict[Pairing, list[UnitResult]] = {}
        for unit, outcome in zip(units, _play(units, place, folder, progress), strict=True):
            outcomes.setdefault((unit.a.label, unit.b.label), []).append(outcome)
        provenance = Provenance(
            package_version(),
            pins,
            benchmark,
            Lineup.of(agents_of(entrants), conditions.rules, conditions.players),
            header.agents,
            folder.header.changes if folder else changes,
        )
        names = {one.label: one.name for one in entrants}
        results = Results(conditions, names, outcomes, anchors, provenance)
        results.pairs = [results.pair(a.label, b.label) for a, b in pairings]  # as they were asked
        if folder:
            folder.write_reports(results)
            _warn_of_forfeits(results, str(path))
    return results


def _check(storage: Storage) -> None:
    for name in ("records", "allow_changes", "replay_forfeits"):
        require_flag(name, getattr(storage, name))
    if storage.records and storage.out is None:
        raise CasinoError("records need a folder to go in; give out too")


def _warn_of_forfeits(results: Results, folder: str) -> None:
    if count := sum(pair.forfeits for pair in results.pairs):
        warn(
            f"{folder!r} keeps {count:,} forfeits; to play those matches again, repeat the command "
            "with --replay-forfeits (replay_forfeits=True)"
        )


def _place(
    entrants: Sequence[Entrant], workers: int, ray: str | None
) -> AbstractContextManager[Executor]:
    if ray is None:
        return open_executor(workers)
    names = [entrant.name for entrant in entrants if entrant.name]
    words = [word for name in names for word in files_named_in(name)]
    return open_executor(ray=ray, bundle=pack(words, objects=len(names) < len(entrants)))


def shuffles_of_units(conditions: Conditions, *pairing: Entrant) -> list[range]:
    """The shuffles of each unit. They depend on the agents, and never on the number of workers."""
    size = (
        _QUICK_UNIT if all(is_quick(one.agent) for one in pairing) else _SLOW_UNIT
    ) // conditions.sides
    shuffles = range(conditions.shuffles)
    return [shuffles[first : first + size] for first in shuffles[::size]]


def _play(
    units: list[Unit],
    place: AbstractContextManager[Executor],
    folder: Folder | None,
    progress: bool,
) -> list[UnitResult]:
    saved = [folder.finished(unit) if folder else None for unit in units]
    waiting = [unit for unit, outcome in zip(units, saved, strict=True) if outcome is None]
    played = []
    bar = progress_bar(progress)
    task = bar.add_task(
        "matches", total=_matches(units), completed=_matches(units) - _matches(waiting)
    )
    with bar, place as executor, closing(play_units(waiting)) as overlapping:
        overlaps = executor.is_here and units[0].conditions.concurrency > 1
        outcomes = overlapping if overlaps else executor.map(play_unit, waiting)
        for unit, outcome in zip(waiting, outcomes, strict=True):
            if folder:
                folder.keep(unit, outcome)
            played.append(outcome._replace(records=[]))
            bar.advance(task, _matches([unit]))
    fresh = iter(played)
    return [outcome or next(fresh) for outcome in saved]


def _matches(units: list[Unit]) -> int:
    return sum(len(unit.shuffles) * unit.conditions.sides for unit in units)
