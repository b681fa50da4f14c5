"""Importing this registers Casino with OpenSpiel: `pyspiel.load_game("python_casino")`."""

from casino_agents.common.extras import require_extra

require_extra("pyspiel", "openspiel")

from casino_agents.integrations.openspiel.game import CasinoGame  # noqa: E402
from casino_agents.integrations.openspiel.policy import OpenSpielPolicy  # noqa: E402

__all__ = ["CasinoGame", "OpenSpielPolicy"]
