"""Agents for Casino: baselines, search, training, and the arena that compares them.

The names below are public, and so are the exports of `learning`, `algorithms`, `players.search`,
`players.search.parts`, `integrations.sb3`, `integrations.openspiel`, `integrations.textarena` and
`integrations.trl`, and `cli.main`. Nothing else is. docs/interface.md lists them all.
"""

from typing import TYPE_CHECKING

import gymnasium

from casino_agents.common import on_first_use

if TYPE_CHECKING:
    from casino_agents.arena.tournament import evaluate, nash_mixture
    from casino_agents.beliefs.scoring import score_beliefs
    from casino_agents.datasets.writing import write_dataset
    from casino_agents.experiments.experiment import experiment
    from casino_agents.exploitability.exploit import exploit
    from casino_agents.integrations.text import TextEnv
    from casino_agents.players.adapters import AgentPolicy, PolicyAgent
    from casino_agents.players.base import Agent, Policy
    from casino_agents.players.learned_belief import load_belief
    from casino_agents.players.mixture import Mixture
    from casino_agents.players.posterior import posterior
    from casino_agents.players.replies import parse_reply
    from casino_agents.players.spec import Team, make_agent
    from casino_agents.players.text import TextAgent
    from casino_agents.reviews.review import review
    from casino_agents.solving.equilibrium import solve
    from casino_agents.training.run import Run, load_network
    from casino_agents.training.train import train

__all__ = [
    "Agent",
    "AgentPolicy",
    "Mixture",
    "Policy",
    "PolicyAgent",
    "Run",
    "Team",
    "TextAgent",
    "TextEnv",
    "evaluate",
    "experiment",
    "exploit",
    "load_belief",
    "load_network",
    "make_agent",
    "nash_mixture",
    "parse_reply",
    "posterior",
    "review",
    "score_beliefs",
    "solve",
    "train",
    "write_dataset",
]

# Imported on first use, so that a program loads only what it needs, and only networks load torch.
EXPORTS = {
    "Agent": "casino_agents.players.base:Agent",
    "AgentPolicy": "casino_agents.players.adapters:AgentPolicy",
    "Mixture": "casino_agents.players.mixture:Mixture",
    "Policy": "casino_agents.players.base:Policy",
    "PolicyAgent": "casino_agents.players.adapters:PolicyAgent",
    "Run": "casino_agents.training.run:Run",
    "Team": "casino_agents.players.spec:Team",
    "TextAgent": "casino_agents.players.text:TextAgent",
    "TextEnv": "casino_agents.integrations.text:TextEnv",
    "evaluate": "casino_agents.arena.tournament:evaluate",
    "experiment": "casino_agents.experiments.experiment:experiment",
    "exploit": "casino_agents.exploitability.exploit:exploit",
    "load_belief": "casino_agents.players.learned_belief:load_belief",
    "load_network": "casino_agents.training.run:load_network",
    "make_agent": "casino_agents.players.spec:make_agent",
    "nash_mixture": "casino_agents.arena.tournament:nash_mixture",
    "parse_reply": "casino_agents.players.replies:parse_reply",
    "posterior": "casino_agents.players.posterior:posterior",
    "review": "casino_agents.reviews.review:review",
    "score_beliefs": "casino_agents.beliefs.scoring:score_beliefs",
    "solve": "casino_agents.solving.equilibrium:solve",
    "train": "casino_agents.training.train:train",
    "write_dataset": "casino_agents.datasets.writing:write_dataset",
}
__getattr__ = on_first_use(__name__, EXPORTS)


gymnasium.register(
    "Casino-v0",
    entry_point="casino_agents.integrations.gymnasium:CasinoGymEnv",
    vector_entry_point="casino_agents.integrations.gymnasium:CasinoVectorEnv",
    # It makes these checks itself, and a wrapper would hide its action_masks().
    order_enforce=False,
    disable_env_checker=True,
)


def __dir__() -> list[str]:
    return __all__
