"""The built-in algorithms, one file each. Copy one and change it: see docs/algorithms.md."""

from typing import TYPE_CHECKING

from casino_agents.common import on_first_use

if TYPE_CHECKING:
    from casino_agents.algorithms.bc import BC
    from casino_agents.algorithms.belief import Belief
    from casino_agents.algorithms.deep_cfr import DeepCFR
    from casino_agents.algorithms.dmc import DMC
    from casino_agents.algorithms.mmd import MMD
    from casino_agents.algorithms.nfsp import NFSP
    from casino_agents.algorithms.ppo import PPO, Minibatch
    from casino_agents.algorithms.rnad import RNaD
    from casino_agents.algorithms.rpi import RPI

__all__ = ["BC", "DMC", "MMD", "NFSP", "PPO", "RPI", "Belief", "DeepCFR", "Minibatch", "RNaD"]

# Imported on first use, so that the names can be read without loading torch.
ALGORITHMS = {
    "ppo": "casino_agents.algorithms.ppo:PPO",
    "mmd": "casino_agents.algorithms.mmd:MMD",
    "dmc": "casino_agents.algorithms.dmc:DMC",
    "nfsp": "casino_agents.algorithms.nfsp:NFSP",
    "rpi": "casino_agents.algorithms.rpi:RPI",
    "rnad": "casino_agents.algorithms.rnad:RNaD",
    "deep-cfr": "casino_agents.algorithms.deep_cfr:DeepCFR",
    "bc": "casino_agents.algorithms.bc:BC",
    "belief": "casino_agents.algorithms.belief:Belief",
}
"""The names that `--algorithm` takes, and their classes."""
EXPORTS = {reference.partition(":")[2]: reference for reference in ALGORITHMS.values()}
EXPORTS["Minibatch"] = "casino_agents.algorithms.ppo:Minibatch"
__getattr__ = on_first_use(__name__, EXPORTS)
