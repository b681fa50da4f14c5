"""From a policy to an agent, and from an agent to a policy."""

from collections.abc import Callable

import numpy as np

from casino_agents.networks.arrays import asks_for_history, readable_batch
from casino_agents.players.contracts import Agent, Policy, reads_history
from casino_agents.players.stepwise import Stepwise
from casino_env import CasinoError, IllegalMoveError, Move, describe
from casino_env.lowlevel import (
    FINISH,
    NO_OPENING,
    PLAYING_ON,
    TURN,
    Array,
    Draft,
    PackedViews,
    States,
    as_move,
    entry,
    game_from_state,
    offer_actions,
    read_observation,
    require_flag,
    shown,
    states_for_reading,
    whole_numbers,
)

_MAX_PLANS = 1 << 16


class PolicyAgent(Stepwise):
    """An agent that plays by a policy.

    Args:
        policy: Maps a batch of observations and masks to action ids. For a MaskablePPO model:
            `lambda seen, masks: model.predict(seen, action_masks=masks, deterministic=True)[0]`.
            One that needs a third argument gets the histories too.
        picks: False for a policy that learned with `picks=False`.
    """

    def __init__(
        self, policy: Policy | Callable[[Array, Array, Array], Array], *, picks: bool = True
    ) -> None:
        super().__init__()
        if not callable(policy):
            raise CasinoError(
                f"a policy is a function of observations and masks, not {shown(policy)}"
            )
        require_flag("picks", picks)
        self.policy: Callable[..., Array] = policy
        self.picks = picks
        self.reads_history = (
            policy.reads_history if isinstance(policy, Stepwise) else asks_for_history(policy)
        )

    def actions(self, views: PackedViews, streams: Array) -> Array:
        histories = [views.histories()] if self.reads_history else []
        actions = self.policy(*views.observed(), *histories)
        return whole_numbers("the policy's actions", actions, len(streams), IllegalMoveError)


class AgentPolicy:
    """A policy that plays by an agent, which must not rely on its memory or on the history.

    An observation has no history and no seat numbers, so the agent sees itself in seat 0 of a
    clockwise game that has just begun from this position.
    """

    def __init__(self, agent: Agent) -> None:
        if isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
            raise CasinoError(
                f"expected an agent, such as make_agent('greedy'), not {shown(agent)}"
            )
        if reads_history(agent):
            raise CasinoError("this agent reads the history, which an AgentPolicy can't give it")
        self.agent = agent
        self._plans: dict[tuple[bytes, int], Move] = {}

    def __call__(self, observations: Array, masks: Array) -> Array:
        observations, masks = readable_batch(observations, masks, PLAYING_ON)
        actions = [
            self._action(observation) if mask.any() else 0
            for observation, mask in zip(observations, masks, strict=True)
        ]
        for row, action in enumerate(actions):
            if masks[row].any() and not masks[row, action]:
                raise CasinoError(
                    f"the agent chose to {describe(action)}, which mask {row} forbids"
                )
        return np.array(actions, np.int64)

    def _action(self, observation: Array) -> int:
        states, turns = states_for_reading(), np.zeros(1, TURN)
        _read(observation, states, turns)
        game, opening = game_from_state(states), turns["opening"].item()
        if opening == NO_OPENING:
            move = as_move(self.agent.choose(game.view(0)))
            opening, *picks = Draft(game).actions_for(move)
            if picks:
                self._plans[states.tobytes(), opening] = move
                if len(self._plans) > _MAX_PLANS:
                    del self._plans[next(iter(self._plans))]
            return opening
        try:
            plan = self._plans[states.tobytes(), opening]
            return Draft(game, turns=turns).actions_for(plan)[0]
        except (KeyError, IllegalMoveError):
            return FINISH  # somebody else began this move


@entry
def _read(observation: Array, states: States, turns: Array) -> None:
    read_observation(observation, states[0], turns[0])
    if turns[0].opening != NO_OPENING:
        offer_actions(states[0], turns[0])
