"""From a policy to an agent, and from an agent to a policy."""

from abc import abstractmethod

import numpy as np

from casino_agents.networks.arrays import readable_batch
from casino_agents.players.contracts import Agent, Games, Moves, Player, Policy
from casino_env import CasinoError, Game, IllegalMoveError, Move, describe
from casino_env.lowlevel import (
    FINISH,
    NO_OPENING,
    PAGE,
    PLAYING_ON,
    TURN,
    UNFINISHED,
    Array,
    Core,
    Draft,
    PackedViews,
    States,
    as_move,
    entry,
    is_offered,
    offer_actions,
    pack_views,
    pick_records,
    read_observation,
    require_flag,
    rules_of,
    shown,
    start_page,
    states_for_reading,
    take_action,
    whole_numbers,
)

_ALL_TAKEN = -1
_MAX_PLANS = 1 << 16


class Stepwise(Player):
    """A player that makes its moves action by action, from what the mover may see."""

    picks = True

    @abstractmethod
    def actions(self, views: PackedViews, streams: Array) -> Array:
        """An action id for each row. `streams` has each row's random stream."""

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        states, turns = pick_records(games.states, rows), pick_records(games.turns, rows)
        tables = np.full(len(rows), UNFINISHED, np.int64)
        waiting = np.arange(len(rows), dtype=np.int64)
        while len(waiting):
            own_streams = streams[waiting]
            actions = self.actions(pack_views(states, turns, waiting), own_streams)
            streams[waiting] = own_streams
            refused = _take_actions(states, turns, waiting, actions, self.picks, tables)
            if refused != _ALL_TAKEN:
                row = waiting[refused]
                draft = Draft(_game_of(states[row : row + 1]), turns=turns[row : row + 1])
                raise draft.refusal(int(actions[refused]))
            waiting = np.flatnonzero(tables == UNFINISHED)
        return Moves(turns["opening"].copy(), tables)


class PolicyAgent(Stepwise):
    """An agent that plays by a policy.

    Args:
        policy: Maps a batch of observations and masks to action ids. For a MaskablePPO model:
            `lambda seen, masks: model.predict(seen, action_masks=masks, deterministic=True)[0]`.
        picks: False for a policy that learned with `picks=False`.
    """

    def __init__(self, policy: Policy, *, picks: bool = True) -> None:
        super().__init__()
        if not callable(policy):
            raise CasinoError(
                f"a policy is a function of observations and masks, not {shown(policy)}"
            )
        require_flag("picks", picks)
        self.policy, self.picks = policy, picks

    def actions(self, views: PackedViews, streams: Array) -> Array:
        actions = self.policy(*views.observed())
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
        game, opening = _game_of(states), turns["opening"].item()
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


def _game_of(states: States) -> Game:
    """A game with no history, around a copy of one state."""
    core = Core(states.copy(), np.zeros(2, PAGE))
    _begin_journal(*core)
    return Game.from_core(rules_of(states), core)


@entry
def _begin_journal(states: States, journal: Array) -> None:
    states[0].page = 0
    start_page(states[0], journal)


@entry
def _read(observation: Array, states: States, turns: Array) -> None:
    read_observation(observation, states[0], turns[0])
    if turns[0].opening != NO_OPENING:
        offer_actions(states[0], turns[0])


@entry
def _take_actions(
    states: States, turns: Array, rows: Array, actions: Array, picks: bool, tables: Array
) -> int:
    """Returns the index of the first action that is not on offer, or _ALL_TAKEN."""
    for index, row in enumerate(rows):
        if not is_offered(turns[row], actions[index]):
            return index
        tables[row] = take_action(states[row], turns[row], actions[index], picks)
    return _ALL_TAKEN
