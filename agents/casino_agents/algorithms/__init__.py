"""The built-in algorithms, one file each. Copy one and change it: see docs/algorithms.md."""

from typing import TYPE_CHECKING

from casino_agents.common import on_first_use

if TYPE_CHECKING:
    from casino_agents.algorithms.dmc import DMC
    from casino_agents.algorithms.mmd import MMD
    from casino_agents.algorithms.nfsp import NFSP
    from casino_agents.algorithms.ppo import PPO, Minibatch
    from casino_agents.algorithms.rpi import RPI

__all__ = ["DMC", "MMD", "NFSP", "PPO", "RPI", "Minibatch"]

ALGORITHMS = {
    "PPO": "casino_agents.algorithms.ppo:PPO",
    "MMD": "casino_agents.algorithms.mmd:MMD",
    "DMC": "casino_agents.algorithms.dmc:DMC",
    "NFSP": "casino_agents.algorithms.nfsp:NFSP",
    "RPI": "casino_agents.algorithms.rpi:RPI",
}
"""In lower case, these are the names that `--algorithm` takes."""
EXPORTS = ALGORITHMS | {"Minibatch": "casino_agents.algorithms.ppo:Minibatch"}
__getattr__ = on_first_use(__name__, EXPORTS)
