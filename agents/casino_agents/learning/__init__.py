"""What an algorithm is written with: its contract, and the pieces that algorithms share.

These names are public. See docs/algorithms.md.
"""

from casino_agents.common.extras import require_extra

require_extra("torch", "train")

from casino_agents.common.bounds import Between, Count, NonNegative, Positive, Share
from casino_agents.learning.buffers import ReplayBuffer, ReservoirBuffer
from casino_agents.learning.contract import Algorithm, Trainer
from casino_agents.learning.critic import CentralisedCritic
from casino_agents.learning.distributions import ActionValues, LegalCategorical
from casino_agents.learning.muon import Muon
from casino_agents.learning.planning import Rollouts
from casino_agents.networks.action_features import ACTION_SIZE
from casino_agents.networks.base import Network, NetworkOutput
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.position_features import POSITION_SIZE
from casino_agents.networks.precision import OutputLayer
from casino_agents.rollouts.credit import EpisodeBuffer, TransitionBuffer, advantages_by_seat
from casino_agents.rollouts.games import Experience, GameBatch

__all__ = [
    "ACTION_SIZE",
    "POSITION_SIZE",
    "ActionValues",
    "Algorithm",
    "Between",
    "CentralisedCritic",
    "Count",
    "EpisodeBuffer",
    "Experience",
    "GameBatch",
    "Inputs",
    "LegalCategorical",
    "Muon",
    "Network",
    "NetworkOutput",
    "NonNegative",
    "OutputLayer",
    "Positive",
    "ReplayBuffer",
    "ReservoirBuffer",
    "Rollouts",
    "Share",
    "Trainer",
    "TransitionBuffer",
    "advantages_by_seat",
]
