"""`evaluate`: who plays whom, and the running of all their matches.

Each pairing's shuffles are cut into units, which an executor plays and a folder stores. The units
don't depend on the number of workers, so neither do the results.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import combinations
from pathlib import Path
from typing import Any

from casino_agents.arena.entrants import Conditions, Entrant, Entries, OnError, agents_of, enter
from casino_agents.arena.folder import (
    LOG,
    TOURNAMENT_FOLDER,
    Folder,
    Storage,
    by_agent,
    header_of,
    pins_in,
    read_header,
)
from casino_agents.arena.matches import Measure, Unit, UnitResult, play_unit, play_units
from casino_agents.arena.results import RESULTS_FILE, RESULTS_VERSION, Pairing, Provenance, Results
from casino_agents.common import package_version
from casino_agents.common.fingerprints import (
    Fingerprints,
    changes_between,
    is_fingerprints,
    require_allowed,
    warn_of_adoption,
)
from casino_agents.common.names import Pins
from casino_agents.common.process import progress_bar
from casino_agents.common.storage import json_object, output_folder
from casino_agents.migrations import migrate_agent_name
from casino_agents.parallel import check_workers, open_executor
from casino_agents.parallel.bundle import pack
from casino_agents.parallel.local import Executor
from casino_agents.players.base import is_quick, moves_in_batches, require_can_play
from casino_agents.players.learned import GivenRules, Lineup, game_for
from casino_agents.players.mixture import Mixture
from casino_env import CasinoError
from casino_env.errors import require_flag, require_version, warn
from casino_env.files import FilePath, as_path, read_text
from casino_env.game.situation import Episode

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
        more: Further agents, given likewise.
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

    Returns:
        The results, which print as a cross-table. `pair(a, b)` has one pairing's win rate and
        margin with 95% intervals, and `ratings` the Elo ratings. See docs/arena.md.

    Example:
        >>> from casino_agents import evaluate
        >>> results = evaluate("heuristic", "random", matches=100)
        >>> results.pair("heuristic", "random").win_rate
        1.0
        >>> [rating.agent for rating in results.ratings]
        ['heuristic', 'random']
    """
    require_flag("one_against_rest", one_against_rest)
    pins = pins_in(out)
    entrants = enter([agents, *more], pins=pins)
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
    marked = (one for one in entrants if moves_in_batches(one.agent) and one.agent.is_rating_anchor)
    anchors = {next(marked, entrants[-1]).label: 0.0}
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
    measure: Measure | None = None,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = False,
) -> Results:
    """Play these pairings, and rate the agents.

    Args:
        conditions: The game, the seed and the number of matches.
        entrants: Every agent that plays.
        pairings: Who meets whom.
        anchors: By label, the ratings that are held fixed.
        pins: What the entrants' names meant, which the results and the folder record.
        storage: What is kept on disk, and what is used again.
        benchmark: What the results say of the benchmark, if this is one.
        changes: Changes of agents that the results must tell of, where no folder keeps its own.
        measure: Gives more figures for each shuffle, which the results have as `measured`.
        workers: The processes that play.
        ray: A Ray cluster to play on instead.
        progress: Show a progress bar on standard error.
    """
    for name in ("records", "allow_changes", "replay_forfeits"):
        require_flag(name, getattr(storage, name))
    if storage.records and storage.out is None:
        raise CasinoError("records need a folder to go in; give out too")
    for entrant in entrants:
        require_can_play(entrant.agent, conditions.rules, conditions.players)
    local = check_workers(workers, ray) == 1 and not ray
    sent = {one.label: one if local else one.packed(for_cluster=bool(ray)) for one in entrants}
    executor = _executor_for(entrants, workers, ray)
    # An object's fingerprint may take long, and only a folder has a use for it.
    known = [one for one in entrants if one.spec.name or storage.out is not None]
    header = header_of(
        conditions, storage.records, pins, {one.label: one.fingerprint() for one in known}
    )
    with ExitStack() as stack:
        folder = None
        if storage.out is not None:
            path = as_path(storage.out, "folder")
            output = stack.enter_context(output_folder(path, TOURNAMENT_FOLDER))
            with open_executor():  # one torch thread, as any matches that it replays had
                folder = Folder(output, header, conditions, entrants, storage)
        units = [
            Unit(conditions, sent[a.label], sent[b.label], shuffles, storage.records, measure)
            for a, b in (folder.as_stored(*two) if folder else two for two in pairings)
            for shuffles in shuffles_of_units(conditions, a, b)
        ]
        outcomes: dict[Pairing, list[UnitResult]] = {}
        for unit, outcome in zip(
            units, _play_or_reuse(units, executor, folder, progress), strict=True
        ):
            outcomes.setdefault((unit.a.label, unit.b.label), []).append(outcome)
        provenance = Provenance(
            package_version(),
            pins,
            benchmark,
            Lineup.of(agents_of(entrants), conditions.rules, conditions.players),
            header.agents,
            folder.header.changes if folder else changes,
        )
        specs = {one.label: one.spec for one in entrants}
        results = Results(conditions, specs, outcomes, anchors, provenance)
        # A folder may hold a pairing the other way round, but each is listed as it was asked for.
        results.pairs = [results.pair(a.label, b.label) for a, b in pairings]
        if folder:
            folder.write_reports(results)
            _warn_of_forfeits(results, str(path))
    return results


def _warn_of_forfeits(results: Results, folder: str) -> None:
    if count := sum(pair.forfeits for pair in results.pairs):
        warn(
            f"{folder!r} keeps {count:,} forfeits; to play those matches again, repeat the command "
            "with --replay-forfeits (replay_forfeits=True)"
        )


def _executor_for(
    entrants: Sequence[Entrant], workers: int, ray: str | None
) -> AbstractContextManager[Executor]:
    if ray is None:
        return open_executor(workers)
    files = [file for entrant in entrants for file in entrant.spec.files()]
    has_objects = any(entrant.spec.name is None for entrant in entrants)
    return open_executor(ray=ray, bundle=pack(files, objects=has_objects))


def shuffles_of_units(conditions: Conditions, *pairing: Entrant) -> list[range]:
    """Return the shuffles of each unit of a pairing. They never depend on the number of workers."""
    are_quick = all(is_quick(entrant.agent) for entrant in pairing)
    size = (_QUICK_UNIT if are_quick else _SLOW_UNIT) // conditions.sides
    shuffles = range(conditions.shuffles)
    return [shuffles[first : first + size] for first in shuffles[::size]]


def _play_or_reuse(
    units: list[Unit],
    unopened_executor: AbstractContextManager[Executor],
    folder: Folder | None,
    progress: bool,
) -> list[UnitResult]:
    """Return the result of each unit: from the folder if it has it, and otherwise by playing it."""
    saved = [folder.finished(unit) if folder else None for unit in units]
    waiting = [unit for unit, outcome in zip(units, saved, strict=True) if outcome is None]
    played = []
    bar = progress_bar(progress)
    task = bar.add_task(
        "matches",
        total=_count_matches(units),
        completed=_count_matches(units) - _count_matches(waiting),
    )
    with bar, unopened_executor as executor, closing(play_units(waiting)) as overlapping:
        overlaps = executor.is_here and units[0].conditions.concurrency > 1
        outcomes = overlapping if overlaps else executor.map(play_unit, waiting)
        for unit, outcome in zip(waiting, outcomes, strict=True):
            if folder:
                folder.keep(unit, outcome)
            played.append(outcome._replace(records=[]))
            bar.advance(task, _count_matches([unit]))
    fresh = iter(played)
    return [outcome or next(fresh) for outcome in saved]


def _count_matches(units: list[Unit]) -> int:
    return sum(len(unit.shuffles) * unit.conditions.sides for unit in units)


# The Nash mixture of a finished tournament, as an agent.


def nash_mixture(of: Results | FilePath, *, allow_changes: bool = False) -> Mixture:
    """Return the agents of a tournament, mixed by their Nash weights.

    Args:
        of: A tournament's results, or its output folder. Its agents must have entered by name.
        allow_changes: Use the weights even if a member has changed since it played.

    Returns:
        A `Mixture` of the agents that have any weight.
    """
    require_flag("allow_changes", allow_changes)
    if isinstance(of, Results):
        folder, place, stored = None, "the tournament", of.to_dict()
    else:
        folder = as_path(of, "tournament's folder")
        place, stored = repr(str(folder)), _read_results(folder)
    weights, names = stored.get("nash_mixture"), stored.get("names")
    if not (isinstance(weights, dict) and isinstance(names, dict)):
        raise CasinoError(
            "this tournament has no Nash mixture: two sides must have played every pairing; "
            "a folder of an older release gets one when its command is run again"
        )
    weighted = [label for label in weights if weights[label]]
    if unnamed := [label for label in weighted if not isinstance(names.get(label), str)]:
        raise CasinoError(
            f"{unnamed[0]!r} entered as an object, which results don't keep; "
            "use Mixture(agents, results.nash_mixture.values())"
        )
    if stored["version"] == 1:
        names = {label: migrate_agent_name(names[label]) for label in weighted}
    pins = Pins(defaults=stored.get("pinned_defaults", 1))
    members = enter([{label: names[label] for label in weighted}], pins=pins)
    changes = _changes_of_members(
        stored, folder, place, {one.label: one.fingerprint() for one in members}
    )
    require_allowed(place, changes, allow_changes)
    for change in changes:
        warn(f"the Nash weights are from before {change}")
    mixture = Mixture([one.agent for one in members], [weights[label] for label in weighted])
    mixture.labels = tuple(names[label] for label in weighted)
    return mixture


def _changes_of_members(
    stored: dict[str, Any], folder: Path | None, place: str, present: Fingerprints
) -> list[str]:
    """Return how the members have changed. For results of version 1, only their log can tell."""
    if is_fingerprints(before := stored.get("fingerprints")):
        return changes_between(by_agent(before), by_agent(present))
    if folder is None or not (folder / LOG).is_file():
        warn_of_adoption(place, map(repr, present))
        return []
    header = read_header(folder / LOG)
    warn_of_adoption(place, map(repr, sorted(header.unverified & present.keys())))
    return header.changes_since(present)


def _read_results(folder: Path) -> dict[str, Any]:
    file = folder / RESULTS_FILE
    stored = json_object(read_text(file, "results"))
    require_version(repr(str(file)), stored.get("version"), RESULTS_VERSION)
    return stored
