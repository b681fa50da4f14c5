"""The settings of a best response. This module must stay quick to import."""

from dataclasses import dataclass
from typing import Annotated, Literal

from casino_agents.common.bounds import Between, Positive
from casino_agents.networks.settings import PlayedPolicy
from casino_agents.training.settings import Evaluations, Steps, TrainRequest


@dataclass(frozen=True, kw_only=True)
class ExploitRequest(TrainRequest):
    agent: str = ""
    json: bool = False
    method: Literal["train", "search", "exact"] | None = None
    """Compute a best response exactly, on a small game; or search for one, by asking the agent what
    it would do; or train one. By default exact where the game and the agent allow it, and otherwise
    search. Any training flag, such as --steps, trains."""
    matches: int = 2000
    """Played against the agent. A search plays single rounds, unless the episode is match."""
    search_worlds: Annotated[int, Between(1, 2048)] = 48
    """The budget of a search: the worlds that each move is tried in at first."""
    seconds: Positive | None = None
    """The budget in seconds, in place of steps."""
    steps: Steps | None = 3_000_000
    """The budget: how many decisions to train on."""
    evaluations: Evaluations = 0
    """Points on the learning curve."""
    evaluated_policy: PlayedPolicy = "likeliest"
    """Of the trained response. A best response needs no randomness, so this is the tighter one."""
    final_matches: int = 0
