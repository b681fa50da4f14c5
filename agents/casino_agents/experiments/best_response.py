"""`exploit`: how far a best response to one frozen agent gets ahead of it."""

import os
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from casino_agents.arena.conditions import MAX_MATCHES, Conditions
from casino_agents.arena.entrants import Entrant, enter, enter_one
from casino_agents.arena.folder import EXPLOIT_FILE, TOURNAMENT_FOLDER, Storage, pins_in
from casino_agents.arena.log import LOG
from casino_agents.arena.tournament import play_tournament, round_robin
from casino_agents.common.output_folders import (
    FolderKind,
    OutputFolder,
    has_mark,
    output_folder,
    passes,
)
from casino_agents.common.rule_settings import RuleSettings
from casino_agents.common.settings import Layer, types_of
from casino_agents.common.table import printable
from casino_agents.common.versions import Pins, newest_pins
from casino_agents.experiments.exploit_results import Exploit, SearchExploit
from casino_agents.experiments.settings import ExploitRequest
from casino_agents.exploitability.exact import Exploitability, exact_exploitability
from casino_agents.exploitability.interview import UnmeasurableError
from casino_agents.players.contracts import Agent
from casino_agents.players.learned import Lineup, game_for
from casino_agents.players.registry import name_of
from casino_agents.rollouts.settings import POOL, SELF
from casino_agents.training.declarations import load_algorithm
from casino_agents.training.folders import RUN_FOLDER
from casino_agents.training.request import as_changes, request_layers, resolve_request
from casino_agents.training.run import folder_as_name, name_for_side
from casino_agents.training.settings import TABLE, values_of
from casino_agents.training.train import train
from casino_env import CasinoError, Rules
from casino_env.lowlevel import FilePath, as_path, check_seed, require_integer, shown, warn

_RESPONSE = "best response"
_IS_EXACT = has_mark('"method": "exact"')
_EXACT_FOLDER = FolderKind(
    "exploitability",
    lambda folder: passes(folder / EXPLOIT_FILE, _IS_EXACT),
    {EXPLOIT_FILE: _IS_EXACT},
)

# The settings that each method reads. Every other one is a training flag.
_OF_EXACT = {*types_of(RuleSettings), "agent", "method", "seed", "out", "resume", "pinned_agents"}
_OF_EXACT |= {"json", "pinned_defaults", "opponent", "opponent_weights"}
_OF_SEARCH = _OF_EXACT | {"episode", "matches", "search_worlds", "workers", "allow_changes"}


def exploit(
    agent: FilePath | Agent,
    *,
    matches: int | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    config: FilePath | None = None,
    progress: bool = True,
    **changes: Any,
) -> Exploit | SearchExploit | Exploitability:
    """Find a best response to an agent, by the tightest method. See docs/experiments.md.

    The method is "exact" where the game and the agent allow it, and otherwise "search", which asks
    the agent what it would do. With `method="train"`, or any setting that only training has, such
    as `steps`, a network is trained against the agent instead.

    Args:
        agent: A name, a run, a network or an agent. Training needs one that has a name.
        matches: How many are played against the agent, unless the figure is exact. By default 2000.
        out: A folder for exploit.json, and for the matches of a search or the run of training.
        resume: Go on training from the last checkpoint in `out`.
        config: A settings file.
        progress: Report on standard error.
        changes: Any flags of `casino exploit`, such as `method="search"`. Unless `rules` and
            `players` are given, they are those that the agent's runs learned.
    """
    if "opponent" in changes:
        raise CasinoError("the opponent of a best response is the agent to exploit; give no other")
    name = name_of(agent)
    changes |= {"opponent": name or SELF, "opponent_weights": ()}
    changes |= {} if matches is None else {"matches": matches}
    changes = as_changes(out, resume, changes)
    request = resolve_request(ExploitRequest(), config, changes)
    given = _given_in(request_layers(ExploitRequest(), config, changes))
    if name and (name := request.opponent[0]) in (SELF, POOL):
        raise CasinoError(f"{name!r} is no frozen agent; name one, such as greedy or a run folder")
    folder = None if request.out is None else as_path(request.out, "folder")
    pins = _pins_for(request, folder)
    entrant = enter_one(name or agent, pins)
    if isinstance(agent, os.PathLike):
        entrant = entrant._replace(label=os.fspath(agent))
    request = _with_learned_game(request, given, entrant)
    method = request.method or _method_for(request, given, folder, pins)
    if method == "train":
        return _by_training(entrant, request, given, progress)
    if method != "search":
        try:
            return _exactly(entrant, request, given, folder, progress)
        except UnmeasurableError as reason:
            if method == "exact":
                raise
            if progress:
                print(printable(f"casino: searching, since {reason}"), file=sys.stderr)
    return _by_search(entrant, request, given, folder, progress)


def _given_in(layers: list[Layer]) -> set[str]:
    """Return the settings that were given, even if at their defaults."""
    given = {key: value for layer in layers for key, value in layer.values.items()}
    own = {key for key, value in given.items() if value is not None and key != TABLE}
    return own | set(given.get(TABLE, ()))


def _pins_for(request: ExploitRequest, folder: Path | None) -> Pins:
    if folder and os.path.exists(folder / LOG):  # noqa: PTH110 (Path's raises on an overlong name)
        return pins_in(folder)
    return request.pins._replace(agents=request.pinned_agents or newest_pins())


def _with_learned_game(
    request: ExploitRequest, given: Collection[str], entrant: Entrant
) -> ExploitRequest:
    options = request.changed_options()
    rules = Rules.preset(request.rules, **options) if "rules" in given else options
    players = request.players if "players" in given else None
    game = game_for({entrant.label: entrant.agent}, rules, players, entrant.pins)
    if "rules" not in given:
        preset, learned = game.rules.as_preset()
        changes: dict[str, Any] = dict.fromkeys(options) | learned
        request = replace(request, rules=preset, **changes)
    return replace(request, players=game.players)


def _method_for(
    request: ExploitRequest, given: set[str], folder: Path | None, pins: Pins
) -> str | None:
    """Return the method that the settings or the folder call for, or None to try "exact" first."""
    if given - _OF_SEARCH:
        return "train"
    if folder and os.path.exists(folder / LOG):  # noqa: PTH110
        return "search"
    # A run that is resumed from `out` has given its training flags above.
    if pins.has_first_defaults or (request.resume and folder is None):
        return "train"
    return "search" if "search_worlds" in given or request.episode == "match" else None


def _exactly(
    entrant: Entrant, request: ExploitRequest, given: set[str], folder: Path | None, progress: bool
) -> Exploitability:
    if folder:
        OutputFolder(folder, _EXACT_FOLDER)  # so that a refusal comes before the work
    rules, seed = request.game_rules(), check_seed(request.seed)
    found = exact_exploitability(
        entrant.agent, entrant.label, rules, request.players, seed, progress
    )
    _warn_of_unused(given - _OF_EXACT, "the method exact plays no matches and trains nothing")
    found = replace(found, lineup=Lineup.of({entrant.label: entrant.agent}, rules, request.players))
    if folder:
        with output_folder(folder, _EXACT_FOLDER) as output:
            output.write(EXPLOIT_FILE, found.to_json() + "\n")
    return found


def _by_search(
    entrant: Entrant, request: ExploitRequest, given: set[str], folder: Path | None, progress: bool
) -> SearchExploit:
    from casino_agents.exploitability.exploiter import Exploiter

    _warn_of_unused(given - _OF_SEARCH, "the method search trains nothing")
    worlds, pins = request.search_worlds, entrant.pins
    conditions = Conditions(
        request.game_rules(), request.players, request.episode, request.seed, request.matches
    )
    label = f"{_RESPONSE} with search_worlds={worlds}"  # so that a folder refuses another budget
    exploiter = Exploiter(entrant.name or entrant.agent, entrant.label, worlds, pins)
    entrants = Entrant(label, None, exploiter), entrant._replace(label="agent")
    storage = Storage(folder, allow_changes=request.allow_changes)
    results = play_tournament(
        conditions,
        entrants,
        [entrants],
        {"agent": 0.0},
        pins,
        storage,
        workers=request.workers,
        progress=progress,
    )
    found = SearchExploit(
        entrant.name or entrant.label,
        conditions,
        worlds,
        pins,
        results.pair(label, "agent"),
        Lineup.of({entrant.label: entrant.agent}, conditions.rules, conditions.players),
        results.changes,
    )
    if folder:
        with output_folder(folder, TOURNAMENT_FOLDER) as output:
            output.write(EXPLOIT_FILE, found.to_json() + "\n")
    return found


def _warn_of_unused(settings: Collection[str], reason: str) -> None:
    if settings:
        warn(f"{reason}, so it ignores {', '.join(sorted(settings))}")


def _by_training(
    entrant: Entrant, request: ExploitRequest, given: set[str], progress: bool
) -> Exploit:
    if entrant.name is None:
        raise CasinoError(
            f"to train against {entrant.label}, give it by name, such as 'my_module:MyAgent'"
        )
    require_integer("matches", request.matches, 1, MAX_MATCHES)
    _warn_of_unused(given & {"search_worlds"}, "the method train doesn't search")
    if not load_algorithm(request.algorithm).learns_best_response:
        raise CasinoError(f"{shown(request.algorithm)} finds no best response; use ppo")
    place = {key: getattr(request, key) for key in ("out", "resume", "allow_changes")}
    run = train(progress=progress, **place, **values_of(request))
    settings, (name,) = run.settings, request.opponent
    response = name_for_side(folder_as_name(run.folder), settings)
    entrants = enter([{_RESPONSE: response, "agent": name}], pins=settings.pins)
    conditions = Conditions(settings.game_rules(), settings.players, "match", 0, request.matches)
    results = round_robin(conditions, entrants, settings.pins, progress=progress)
    lineup = Lineup.of({entrant.label: entrants[1].agent}, conditions.rules, conditions.players)
    found = Exploit(run, results.pair(_RESPONSE, "agent"), lineup, run.changes)
    with output_folder(run.folder, RUN_FOLDER) as output:
        output.write(EXPLOIT_FILE, found.to_json() + "\n")
    return found
