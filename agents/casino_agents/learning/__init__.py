"""What an algorithm is written with: its contract, and the pieces that algorithms share.

An `Algorithm` gets a `Trainer`, whose `GameBatch` gives `Inputs` for a `Network`.
`LegalCategorical` and `ActionValues` turn the network's output into actions, and each step of the
games is an `Experience`. `advantages_by_seat`, `vtrace_by_seat` and the buffers make targets.
A recurrent network takes its inputs from a `Memory`, and an `OfflineDataset` gives stored games.

These names are public. See docs/algorithms.md.
"""

from casino_agents.common import require_extra

require_extra("torch", "train")

from casino_agents.common.settings import Between, Count, NonNegative, Positive, Share
from casino_agents.learning.algorithm import Algorithm, Trainer
from casino_agents.learning.beliefs import AgentGames
from casino_agents.learning.buffers import ReplayBuffer, ReservoirBuffer
from casino_agents.learning.credit import (
    EpisodeBuffer,
    TransitionBuffer,
    advantages_by_seat,
    vtrace_by_seat,
    vtrace_on_device,
)
from casino_agents.learning.critic import CentralisedCritic
from casino_agents.learning.distributions import ActionValues, LegalCategorical
from casino_agents.learning.games import Experience, GameBatch
from casino_agents.learning.memory import Memory
from casino_agents.learning.muon import Muon
from casino_agents.learning.offline import OfflineDataset
from casino_agents.learning.planning import Rollouts
from casino_agents.networks.base import Network, NetworkOutput, OutputLayer, to_cpu
from casino_agents.networks.features import ACTION_SIZE, POSITION_SIZE
from casino_agents.networks.inputs import Inputs

__all__ = [
    "ACTION_SIZE",
    "POSITION_SIZE",
    "ActionValues",
    "AgentGames",
    "Algorithm",
    "Between",
    "CentralisedCritic",
    "Count",
    "EpisodeBuffer",
    "Experience",
    "GameBatch",
    "Inputs",
    "LegalCategorical",
    "Memory",
    "Muon",
    "Network",
    "NetworkOutput",
    "NonNegative",
    "OfflineDataset",
    "OutputLayer",
    "Positive",
    "ReplayBuffer",
    "ReservoirBuffer",
    "Rollouts",
    "Share",
    "Trainer",
    "TransitionBuffer",
    "advantages_by_seat",
    "to_cpu",
    "vtrace_by_seat",
    "vtrace_on_device",
]
