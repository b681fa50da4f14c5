"""The agents that come with the package: named and not imported, so only those in use load."""

from pathlib import Path
from typing import NamedTuple

from casino_agents.common.versions import NEWEST


class BuiltIn(NamedTuple):
    reference: str
    version: int
    """Of how it plays. Folders know it by this, so it goes up if mending a bug changes a move."""
    weights: Path | None = None
    """The folder of the networks that it plays with."""


_V1, _V2 = (Path(__file__).with_name("weights") / folder for folder in ("v1", "v2"))
BUILT_IN = {
    "random": BuiltIn("casino_agents.players.baselines:RandomAgent", 1),
    "greedy": BuiltIn("casino_agents.players.baselines:GreedyAgent", 1),
    "heuristic": BuiltIn("casino_agents.players.heuristic:HeuristicAgent", 1),
    "search": BuiltIn("casino_agents.players.search:SearchAgent", 1),
    "pretrained-v1": BuiltIn("casino_agents.players.pretrained:PretrainedV1", 1, _V1),
    "pretrained-v2": BuiltIn("casino_agents.players.pretrained:PretrainedAgent", 1, _V2),
    "champion-v1": BuiltIn("casino_agents.players.search.champion:ChampionV1", 1, _V1),
    "champion-v2": BuiltIn("casino_agents.players.search.champion:ChampionAgent", 1, _V2),
    "nash": BuiltIn("casino_agents.players.nash:NashAgent", 1),
    "ismcts": BuiltIn("casino_agents.integrations.ismcts:ISMCTSAgent", 1),
}
FROM_WEIGHTS = BuiltIn("casino_agents.players.neural:load_agent", 1)
FROM_NETWORK = BuiltIn("casino_agents.players.neural:default_agent", 1)
TEAM = BuiltIn("casino_agents.players.team:Team", 1)


def built_in(source: str) -> BuiltIn | None:
    return BUILT_IN.get(NEWEST.get(source, source))
