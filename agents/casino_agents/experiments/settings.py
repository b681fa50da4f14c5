"""The settings of a best response. This module must stay quick to import."""

from dataclasses import dataclass
from typing import Annotated, Literal

from casino_agents.common.bounds import Between, Positive
from casino_agents.training.settings import Evaluations, Steps, TrainRequest


@dataclass(frozen=True, kw_only=True)
class ExploitRequest(TrainRequest):
    agent: str = ""
    method: Literal["train", "search", "exact"] = "train"
    """Train a best response; or search for one, by asking the agent what it would do; or on a small
    game compute one, which takes only the rules."""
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
    final_matches: int = 0
