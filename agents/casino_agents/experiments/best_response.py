"""`exploit`: how far a best response to one frozen agent gets ahead of it."""

import os
from pathlib import Path
from typing import Any

from casino_agents.arena.conditions import MAX_MATCHES, Conditions
from casino_agents.arena.entrants import Entrant, enter_one
from casino_agents.arena.folder import pins_in
from casino_agents.arena.stats.standings import Provenance
from casino_agents.arena.tournament import evaluate, play_tournament
from casino_agents.common.rule_settings import RuleSettings
from casino_agents.common.settings import types_of
from casino_agents.common.settings_files import SETTINGS_FILE
from casino_agents.common.versions import package_version
from casino_agents.experiments.exploit_results import Exploit, SearchExploit
from casino_agents.experiments.settings import ExploitRequest
from casino_agents.exploitability.exact import Exploitability, exact_exploitability
from casino_agents.players.contracts import Agent
from casino_agents.players.naming import pinned
from casino_agents.rollouts.settings import POOL, SELF
from casino_agents.training.declarations import load_algorithm
from casino_agents.training.request import as_changes, resolve_request
from casino_agents.training.run import Run, folder_as_name, name_for_side
from casino_agents.training.settings import values_of
from casino_agents.training.train import train
from casino_env import CasinoError
from casino_env.lowlevel import (
    FilePath,
    as_path,
    check_seed,
    require_integer,
    shown,
    warn,
    write_atomically,
)

_RESPONSE, _FILE = "best response", "exploit.json"


class _Default(int):
    """Leaves a settings file its say, as the same number given by a caller would not."""


_USUAL_MATCHES = _Default(ExploitRequest.matches)


def exploit(
    agent: FilePath | Agent,
    *,
    matches: int = _USUAL_MATCHES,
    out: FilePath | None = None,
    resume: bool = False,
    config: FilePath | None = None,
    progress: bool = True,
    **changes: Any,
) -> Exploit | SearchExploit | Exploitability:
    """Train against the agent of this name, and then play it on new shuffles.

    The other arguments are those of `train`. The budget is 3 million steps unless they give one.

    Two other methods train nothing, and `agent` may then be an object. `method="search"` plays a
    search that asks the agent what it would do: see docs/experiments.md. `method="exact"` computes
    the best response, on a game that can be solved: see docs/solving.md.
    """
    if "opponent" in changes:
        raise CasinoError("the opponent of a best response is the agent to exploit; give no other")
    if isinstance(agent, Run):
        agent = agent.agent_name
    is_named = isinstance(agent, str | os.PathLike)
    changes |= {"opponent": agent if is_named else SELF, "opponent_weights": ()}
    if matches is not _USUAL_MATCHES:
        changes["matches"] = matches
    request = resolve_request(ExploitRequest(), config, as_changes(out, resume, changes))
    if request.method != "train":
        method = _exactly if request.method == "exact" else _by_search
        return method(request.opponent[0] if is_named else agent, request, progress)
    if not is_named:
        raise CasinoError(f"give the agent by name, such as 'my_module:MyAgent', not {agent!r}")
    return _by_training(request, progress)


def _exactly(agent: FilePath | Agent, request: ExploitRequest, progress: bool) -> Exploitability:
    _warn_of_unused(request, "trains and writes nothing")
    entrant = enter_one(agent, request.pinned_agents)
    rules, seed = request.game_rules(), check_seed(request.seed)
    return exact_exploitability(
        entrant.agent, entrant.label, rules, request.players, seed, progress
    )


def _by_search(agent: FilePath | Agent, request: ExploitRequest, progress: bool) -> SearchExploit:
    from casino_agents.exploitability.exploiter import Exploiter

    used = "episode", "matches", "search_worlds", "workers", "out", "resume"
    _warn_of_unused(request, "trains nothing", *used)
    folder = None if request.out is None else _own_folder(request.out)
    pins, worlds = request.pinned_agents or pins_in(folder), request.search_worlds
    entrant = enter_one(agent, pins)
    conditions = Conditions(
        request.game_rules(), request.players, request.episode, request.seed, request.matches
    )
    label = f"{_RESPONSE} with search_worlds={worlds}"  # so that a folder refuses another budget
    response = Entrant(label, None, Exploiter(entrant.name or entrant.agent, entrant.label, worlds))
    entrants = response, entrant._replace(label="agent")
    results = play_tournament(
        conditions,
        entrants,
        [entrants],
        {"agent": 0.0},
        Provenance(package_version(), pins, benchmark=None),
        workers=request.workers,
        out=folder,
        progress=progress,
    )
    result = results.pair(label, "agent")
    found = SearchExploit(entrant.name or entrant.label, conditions, worlds, pins, result)
    if folder:
        write_atomically(folder / _FILE, found.to_json() + "\n")
    return found


def _own_folder(out: FilePath) -> Path:
    folder = as_path(out, "folder")
    if os.path.exists(folder / SETTINGS_FILE):  # noqa: PTH110
        raise CasinoError(f"{str(folder)!r} holds a run; choose another folder for the search")
    return folder


def _warn_of_unused(request: ExploitRequest, reason: str, *also_used: str) -> None:
    usual = resolve_request(ExploitRequest(), None, {})
    used = {*types_of(RuleSettings), "agent", "method", "opponent", "seed", "pinned_agents"}
    if unused := [
        key
        for key, value in vars(request).items()
        if key not in used and key not in also_used and value != getattr(usual, key)
    ]:
        warn(f"the method {request.method} {reason}, so it ignores {', '.join(unused)}")


def _by_training(request: ExploitRequest, progress: bool) -> Exploit:
    require_integer("matches", request.matches, 1, MAX_MATCHES)
    if request.search_worlds != ExploitRequest.search_worlds:
        warn("the method train ignores search_worlds, which is for the method search")
    if not load_algorithm(request.algorithm).learns_best_response:
        raise CasinoError(f"{shown(request.algorithm)} finds no best response; use ppo")
    (name,) = request.opponent
    if name in (SELF, POOL):
        raise CasinoError(f"{name!r} is no frozen agent; name one, such as greedy or a run folder")
    run = train(out=request.out, resume=request.resume, progress=progress, **values_of(request))
    response = name_for_side(folder_as_name(run.folder), run.settings)
    results = evaluate(
        {_RESPONSE: response, "agent": pinned(name, run.settings.pinned_agents)},
        matches=request.matches,
        rules=run.settings.game_rules(),
        players=run.settings.players,
        progress=progress,
    )
    found = Exploit(run, results.pair(_RESPONSE, "agent"))
    write_atomically(run.folder / _FILE, found.to_json() + "\n")
    return found
