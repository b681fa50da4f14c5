"""An agent's strategy, as OpenSpiel's best responses and evaluations read one."""

import copy
from collections.abc import Mapping
from typing import Any

from open_spiel.python.policy import Policy

from casino_agents.common.chances import declares, require_legal, stated_chances
from casino_agents.integrations.openspiel.game import CasinoGame, CasinoState
from casino_agents.integrations.openspiel.round import Round
from casino_env import CasinoError, Move
from casino_env.lowlevel import shown


class OpenSpielPolicy(Policy):  # type: ignore[misc]
    """Plays every seat of `game` by `agent.probabilities(view)`."""

    def __init__(self, game: CasinoGame, agent: Any) -> None:
        if not isinstance(game, CasinoGame):
            raise CasinoError(f"expected python_casino itself, with no wrapper, not {shown(game)}")
        if not declares(agent, "probabilities"):
            raise CasinoError(
                f"expected an agent that has probabilities(view) for its choose, not {shown(agent)}"
            )
        super().__init__(game, list(range(game.num_players())))
        self._agent, self._name = agent, type(agent).__name__

    def action_probabilities(
        self, state: CasinoState, player_id: int | None = None
    ) -> dict[int, float]:
        """Within a move that the agent never makes, all picks are alike."""
        round = state.dealt_round()
        if round is None or round.over or player_id not in (None, round.mover):
            return {}
        if len(actions := round.actions()) == 1:
            return {actions[0]: 1.0}
        chances = stated_chances(self._agent, self._name, view := round.game().view(round.mover))
        require_legal(chances, view.legal_moves(), self._name, view)
        shares = {action: _chance_by_way_of(round, action, chances) for action in actions}
        total = sum(shares.values())
        return {action: one / total if total else 1 / len(shares) for action, one in shares.items()}


def _chance_by_way_of(round: Round, action: int, chances: Mapping[Move, float]) -> float:
    (after := copy.deepcopy(round)).take(action)
    if after.under_way(round.mover):
        return sum(_chance_by_way_of(after, pick, chances) for pick in after.actions())
    return chances.get(after.last_move(), 0.0)
