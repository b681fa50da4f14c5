"""From a policy to an agent, and from an agent to a policy."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from casino_agents.networks.legal import asks_for_history, readable_batch
from casino_agents.players.base import Agent, Policy, Stepwise, reads_history
from casino_env import OBSERVATION, CasinoError, Game, IllegalMoveError, Move, Rules, describe
from casino_env._jit import entry
from casino_env.arrays import Array, whole_numbers
from casino_env.encoding.decoding import (
    PLAYING_ON,
    offer_actions,
    read_observation,
    states_for_reading,
)
from casino_env.encoding.draft import Draft
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import NO_OPENING, TURN
from casino_env.errors import require_flag, shown
from casino_env.game.game import game_from_state
from casino_env.game.move import as_move
from casino_env.rules.actions import FINISH
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.options import PRESETS, as_rules, deck_of, moves_per_round
from casino_env.rules.state import NOBODY, States

_MAX_PLANS = 1 << 16
_GIVE_RULES = "give the game's rules, as in AgentPolicy(agent, rules=...)"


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
    game that has just begun from this position.

    Args:
        agent: The agent that chooses the moves.
        rules: The rules of the games. An observation states all of them but `hand_size` and
            `table_size`, which by default are those of the presets with its deck. An observation
            that doesn't fit is refused.
    """

    def __init__(self, agent: Agent, rules: Rules | str | None = None) -> None:
        if isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
            raise CasinoError(
                f"expected an agent, such as make_agent('greedy'), not {shown(agent)}"
            )
        if reads_history(agent):
            raise CasinoError("this agent reads the history, which an AgentPolicy can't give it")
        self.agent, self.rules = agent, None if rules is None else as_rules(rules)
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
        if observation.view(OBSERVATION)["counterclockwise"].item():
            _turn_counterclockwise(states)
        _set_sizes(states, self.rules)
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


def _turn_counterclockwise(states: States) -> None:
    """Renumber the seats of a game that was read back as a clockwise one."""
    state, players = states[0], states["players"].item()
    seats = -np.arange(players) % players
    for field in ("hands", "piles", "played", "sweeps", "scores"):
        state[field][:players] = state[field][seats]
    state["dealer"], state["builds"]["owner"] = (
        seats[state["dealer"]],
        seats[state["builds"]["owner"]],
    )
    if state["last_capturer"] != NOBODY:
        state["last_capturer"] = seats[state["last_capturer"]]
    states["rules"]["counterclockwise"] = True


def _set_sizes(states: States, given: Rules | None) -> None:
    """Give a game that was read back its true `hand_size` and `table_size`, or refuse it."""
    state, options, players = states[0], states["rules"], states["players"].item()
    rules = given or _preset_with(options["deck"].item())
    options["hand_size"], options["table_size"] = rules.hand_size, rules.table_size
    if given and (true := _options_of(given, players)) != options:
        name = next(name for name in options.dtype.names if true[name] != options[name])
        raise CasinoError(f"an observation has another {name} than the rules given, {given}")
    hands, played = (
        np.array([cards.bit_count() for cards in state[field][:players].tolist()])
        for field in ("hands", "played")
    )
    stock, size = DECK_SIZE - state["dealt"], rules.hand_size
    fits = stock + hands.sum() <= moves_per_round(rules) and hands.max() <= size
    if options["draw"]:
        fits &= moves_per_round(rules) % players == 0 and (not stock or hands.min() == size)
    else:
        fits &= stock % (size * players) == moves_per_round(rules) % (size * players) == 0
        # A position that was set up may lack its played cards, and then looks like a smaller deal.
        fits &= (hands + played <= size if given else hands + played == size).all()
    if not fits:
        raise CasinoError(
            f"the hands and the stock of an observation don't show a game with hand_size {size} "
            f"and table_size {rules.table_size}; {_GIVE_RULES}"
        )


@lru_cache(maxsize=16)
def _preset_with(deck: int) -> Rules:
    for rules in PRESETS.values():
        if deck_of(rules) == deck:
            return rules
    raise CasinoError(
        "an observation doesn't state hand_size and table_size, and no preset has its deck; "
        f"{_GIVE_RULES}"
    )


@lru_cache(maxsize=16)
def _options_of(rules: Rules, players: int) -> Array:
    """The rules as a state holds them. A number of players that they don't allow is refused."""
    options: Array = Game(rules, players, seed=0).core.states["rules"]
    return options


@entry
def _read(observation: Array, states: States, turns: Array) -> None:
    read_observation(observation, states[0], turns[0])
    if turns[0].opening != NO_OPENING:
        offer_actions(states[0], turns[0])
