"""Casino, the fishing card game, as a reinforcement-learning environment.

`Game` plays whole moves, `env` is one game for PettingZoo, and `BatchEnv` steps many games at once.

The names below are public, and so is the module `casino_v0`. No other submodule is.
docs/interface.md lists them all.
"""

import pettingzoo

from casino_env.encoding.draft import describe, encode
from casino_env.encoding.observation import FULL_STATE, HISTORY, OBSERVATION
from casino_env.envs.aec import CasinoEnv
from casino_env.envs.batch import BatchEnv, Step
from casino_env.errors import CasinoError, IllegalMoveError, TooManyMovesError
from casino_env.game.game import Game, View
from casino_env.game.move import Build, Move, legal_moves
from casino_env.rules.options import Rules

env = CasinoEnv

if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
    pettingzoo.register("aec", "casino-v0", "casino_env.casino_v0:env")
    pettingzoo.register("parallel", "casino-v0", "casino_env.casino_v0:parallel_env")

__all__ = [
    "FULL_STATE",
    "HISTORY",
    "OBSERVATION",
    "BatchEnv",
    "Build",
    "CasinoError",
    "Game",
    "IllegalMoveError",
    "Move",
    "Rules",
    "Step",
    "TooManyMovesError",
    "View",
    "describe",
    "encode",
    "env",
    "legal_moves",
]
