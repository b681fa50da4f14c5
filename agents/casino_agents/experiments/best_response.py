"""`exploit`: how far a best response to one frozen agent, trained or exact, gets ahead of it."""

import json
import os
from dataclasses import dataclass
from typing import Any

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.arena.entrants import enter
from casino_agents.arena.stats.standings import Pair
from casino_agents.arena.tournament import evaluate
from casino_agents.common.rule_settings import RuleSettings
from casino_agents.common.settings import types_of
from casino_agents.common.table import Table
from casino_agents.common.versions import lasting_name
from casino_agents.experiments.settings import ExploitRequest
from casino_agents.exploitability.exact import Exploitability, exact_exploitability
from casino_agents.players.contracts import Agent
from casino_agents.rollouts.settings import POOL, SELF
from casino_agents.training.request import as_changes, resolve_request
from casino_agents.training.run import Run, folder_as_name, name_for_weights
from casino_agents.training.settings import values_of
from casino_agents.training.train import train
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, check_seed, require_integer, warn, write_atomically

EXPLOIT_VERSION = 1
_RESPONSE = "best response"


class _Default(int):
    """Leaves a settings file its say, as the same number given by a caller would not."""


_USUAL_MATCHES = _Default(ExploitRequest.matches)


@dataclass(frozen=True, repr=False)
class Exploit:
    """The margin is a lower bound on exploitability: a larger budget may find more."""

    run: Run
    result: Pair
    """Of the best response against the agent."""

    def to_json(self) -> str:
        summary = self.run.summary
        budget = {key: summary[key] for key in ("rules", "players", "seed", "steps", "seconds")}
        figures = self.result._asdict()
        names = {"agent": self.run.settings.opponent[0], "run": str(self.run.folder)}
        del figures["a"], figures["b"]
        figures["pinned_agents"] = self.run.settings.pinned_agents
        return json.dumps(
            {"version": EXPLOIT_VERSION, "method": "train"} | names | budget | figures, indent=2
        )

    def _table(self) -> Table:
        result, summary = self.result, self.run.summary
        assert result.margin_ci, "no match is forfeited, so every one has rounds"
        low, high = result.margin_ci
        return Table(
            f"Best response to {self.run.settings.opponent[0]}",
            ["", str(self.run.folder)],
            [
                ["margin, points a round", f"{result.margin:+.2f} ({low:+.2f} to {high:+.2f})"],
                ["matches won", f"{result.win_rate:.1%} of {result.matches:,}"],
                ["budget", f"{summary['steps']:,} steps, {summary['seconds']:.0f} s"],
            ],
            "The margin is a lower bound on exploitability: a larger budget may find more.",
        )

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def exploit(
    agent: FilePath | Agent,
    *,
    matches: int = _USUAL_MATCHES,
    out: FilePath | None = None,
    resume: bool = False,
    config: FilePath | None = None,
    progress: bool = True,
    **changes: Any,
) -> Exploit | Exploitability:
    """Train against the agent of this name, and then play it on new deals.

    The other arguments are those of `train`. The budget is 3 million steps unless they give one.

    With `method="exact"` nothing is trained: the best response is computed, on a game that can be
    solved, and `agent` may also be an object. See docs/solving.md.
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
    if request.method == "exact":
        return _exactly(request.opponent[0] if is_named else agent, request, progress)
    if not is_named:
        raise CasinoError(f"give the agent by name, such as 'my_module:MyAgent', not {agent!r}")
    return _by_training(request, progress)


def _exactly(agent: FilePath | Agent, request: ExploitRequest, progress: bool) -> Exploitability:
    rules, usual = request.game_rules(), resolve_request(ExploitRequest(), None, {})
    used = {*types_of(RuleSettings), "agent", "method", "opponent", "seed", "pinned_agents"}
    if unused := [
        key
        for key, value in vars(request).items()
        if key not in used and value != getattr(usual, key)
    ]:
        warn(f"the method exact trains and writes nothing, so it ignores {', '.join(unused)}")
    (entrant,) = enter([[agent]], pins=request.pinned_agents)
    seed = check_seed(request.seed)
    return exact_exploitability(
        entrant.agent, entrant.label, rules, request.players, seed, progress
    )


def _by_training(request: ExploitRequest, progress: bool) -> Exploit:
    require_integer("matches", request.matches, 1, MAX_MATCHES)
    (name,) = request.opponent
    if name in (SELF, POOL):
        raise CasinoError(f"{name!r} is no frozen agent; name one, such as greedy or a run folder")
    run = train(out=request.out, resume=request.resume, progress=progress, **values_of(request))
    response = name_for_weights(folder_as_name(run.folder), request, request.evaluated_policy)
    results = evaluate(
        {_RESPONSE: response, "agent": lasting_name(name, run.settings.pinned_agents)},
        matches=request.matches,
        rules=run.settings.game_rules(),
        players=run.settings.players,
        progress=progress,
    )
    found = Exploit(run, results.pair(_RESPONSE, "agent"))
    write_atomically(run.folder / "exploit.json", found.to_json() + "\n")
    return found
