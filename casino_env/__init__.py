"""Casino, the fishing card game, as a reinforcement-learning environment.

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

_ENTRY_POINTS = {"aec": "casino_env.casino_v0:env", "parallel": "casino_env.casino_v0:parallel_env"}

if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
    for _kind, _entry_point in _ENTRY_POINTS.items():
        pettingzoo.register(_kind, "casino-v0", _entry_point)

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
