"""Adapters between the two ways to play.

An agent maps one view to a whole move. A policy maps a batch of observations and masks to action
ids, and a move may take it several actions: an opening, and then picks of table cards.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from casino_agents.networks.legal import asks_for_history, readable_batch
from casino_agents.players.base import (
    ActionChooser,
    Agent,
    Games,
    Policy,
    Stepwise,
    leaves_of,
    reads_history,
)
from casino_env import OBSERVATION, CasinoError, Game, IllegalMoveError, Move, Rules, describe
from casino_env._jit import entry
from casino_env.arrays import Float32Array, IntArray, MaskArray, RecordArray, whole_numbers
from casino_env.encoding.decoding import (
    PLAYING_ON,
    offer_actions,
    read_observation,
    states_for_reading,
)
from casino_env.encoding.draft import Draft
from casino_env.encoding.face_down import refuse_history
from casino_env.encoding.packed import PackedViews
from casino_env.encoding.turn import TURN
from casino_env.errors import require_flag, shown
from casino_env.game.game import game_from_state
from casino_env.game.move import as_move
from casino_env.rules.actions import FINISH, NO_OPENING
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.options import PRESETS, as_rules, deck_of
from casino_env.rules.state import NOBODY, State, States, undealt_count

_MAX_PLANS = 1 << 16
_GIVE_RULES = "give the game's rules, as in AgentPolicy(agent, rules=...)"


class PolicyAgent(Stepwise):
    """An agent that makes its moves by asking a policy for each action.

    Args:
        policy: Maps a batch of observations and masks to action ids. For a MaskablePPO model:
            `lambda seen, masks: model.predict(seen, action_masks=masks, deterministic=True)[0]`.
            One that needs a third argument gets the histories too.
        picks: False for a policy that learned with `picks=False`.
        face_down: True for a policy that learned with `face_down=True`. It then gets those
            observations, whatever the other agents see.

    Example:
        >>> from casino_agents import PolicyAgent
        >>> from casino_env import Game
        >>> agent = PolicyAgent(lambda observations, masks: masks.argmax(axis=1))
        >>> agent.choose(Game.setup(["7H 9C", "2D 5S"], "3C 4D").view(0))
        Move.parse('7H trails')
    """

    def __init__(
        self,
        policy: Policy | Callable[..., ArrayLike],
        *,
        picks: bool = True,
        face_down: bool = False,
    ) -> None:
        super().__init__()
        if not callable(policy):
            raise CasinoError(
                f"a policy is a function of observations and masks, not {shown(policy)}"
            )
        require_flag("picks", picks)
        require_flag("face_down", face_down)
        self.policy: Callable[..., ArrayLike] = policy
        self.picks = picks
        self.reads_history = (
            policy.reads_history if isinstance(policy, Stepwise) else asks_for_history(policy)
        )
        # Attributes are part of the fingerprint that a folder stores, so a default isn't set.
        if face_down or (isinstance(policy, Stepwise) and policy.face_down):
            refuse_history(True, self.reads_history)
            self.face_down = True

    def _action_chooser(self, games: Games, rows: IntArray) -> ActionChooser:
        return self._ask_policy

    def _ask_policy(self, views: PackedViews, places: IntArray, streams: IntArray) -> IntArray:
        histories = [views.histories()] if self.reads_history else []
        actions = self.policy(*views.observed(), *histories)
        return whole_numbers("the policy's actions", actions, len(places), IllegalMoveError)


class AgentPolicy:
    """A policy that takes the actions which make an agent's moves.

    An observation has no history and no seat numbers, so the agent sees itself in seat 0 of a
    game that has just begun from this position. It must not rely on its memory or on the history.

    Args:
        agent: The agent that chooses the moves.
        rules: The rules of the games. An observation states all of them but `hand_size` and
            `table_size`, which by default are those of the presets with its deck. With those, its
            unseen cards give `deals`. An observation that doesn't fit is refused.

    Example:
        >>> from casino_agents import AgentPolicy, make_agent
        >>> from casino_env import BatchEnv
        >>> policy = AgentPolicy(make_agent("heuristic"))
        >>> step = BatchEnv(4, seed=0).reset()
        >>> policy(step.observation, step.action_mask).shape
        (4,)
    """

    def __init__(self, agent: Agent, rules: Rules | str | None = None) -> None:
        if isinstance(agent, type) or not callable(getattr(agent, "choose", None)):
            raise CasinoError(
                f"expected an agent, such as make_agent('greedy'), not {shown(agent)}"
            )
        if any(map(reads_history, leaves_of(agent))):
            raise CasinoError("this agent reads the history, which an AgentPolicy can't give it")
        self.agent = agent
        self.rules = None if rules is None else as_rules(rules)
        # The moves whose picks are still to be asked for, by their position and their opening.
        self._plans: dict[tuple[bytes, int], Move] = {}

    def __call__(self, observations: Float32Array, masks: MaskArray) -> IntArray:
        """Choose an action in each of a batch of games.

        Args:
            observations: [games, observation size].
            masks: [games, 574]. A row of zeros is padding, and gets action 0.

        Returns:
            [games]: action ids.
        """
        observations, masks = readable_batch(observations, masks, PLAYING_ON)
        actions = [
            self._action(observation) if mask.any() else 0
            for observation, mask in zip(observations, masks, strict=True)
        ]
        for row, action in enumerate(actions):
            if masks[row].any() and not masks[row, action]:
                raise CasinoError(
                    f"the agent chose to {describe(action)}, which mask {row} forbids; perhaps the "
                    "observation doesn't show all of this game's rules"
                )
        return np.array(actions, np.int64)

    def _action(self, observation: Float32Array) -> int:
        """Return the opening of the agent's move, or the next pick of the move that it began."""
        states, turns = states_for_reading(), np.zeros(1, TURN)
        undealt = _read(observation, states, turns)
        if observation.view(OBSERVATION)["counterclockwise"].item():
            _turn_counterclockwise(states)
        _set_sizes(states, undealt, self.rules)
        game = game_from_state(states)
        opening = turns["opening"].item()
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
    """Make a game counterclockwise. Decoding an observation numbers the seats as if clockwise."""
    state, players = states[0], states["players"].item()
    seats = -np.arange(players) % players
    for field in ("hands", "piles", "played", "sweeps", "scores"):
        state[field][:players] = state[field][seats]
    state["dealer"] = seats[state["dealer"]]
    state["builds"]["owner"] = seats[state["builds"]["owner"]]
    if state["last_capturer"] != NOBODY:
        state["last_capturer"] = seats[state["last_capturer"]]
    states["rules"]["counterclockwise"] = True


def _set_sizes(states: States, undealt: int, given: Rules | None) -> None:
    """Give a decoded game its true `hand_size`, `table_size` and `deals`, or refuse it."""
    options, players = states["rules"], states["players"].item()
    rules = given or _preset_with_deck(options["deck"].item())
    round_length = options["deck"].item().bit_count() - undealt - rules.table_size
    options["deals"] = round_length // (rules.hand_size * players) if undealt or rules.deals else 0
    options["hand_size"], options["table_size"] = rules.hand_size, rules.table_size
    if given and (expected := _options_of(given, players)) != options:
        name = next(name for name in options.dtype.names if expected[name] != options[name])
        raise CasinoError(f"an observation has another {name} than the rules given, {given}")
    if not _fits_sizes(states[0], round_length, is_given=given is not None):
        raise CasinoError(
            f"the hands and the stock of an observation don't show a game with hand_size "
            f"{rules.hand_size} and table_size {rules.table_size}; {_GIVE_RULES}"
        )


def _fits_sizes(state: State, round_length: int, is_given: bool) -> bool:
    """Return whether a state's hands and stock can come about in a round of so many moves."""
    players, size = int(state["players"]), int(state["rules"]["hand_size"])
    held = np.array([cards.bit_count() for cards in state["hands"][:players].tolist()])
    played = np.array([cards.bit_count() for cards in state["played"][:players].tolist()])
    stock = DECK_SIZE - state["dealt"]
    if stock + held.sum() > round_length or held.max() > size:
        return False
    if state["rules"]["draw"]:
        return round_length % players == 0 and (not stock or held.min() == size)
    if stock % (size * players) or round_length % (size * players):
        return False
    # A position that was set up may lack its played cards, and then looks like a smaller deal.
    return bool((held + played <= size if is_given else held + played == size).all())


@lru_cache(maxsize=16)
def _preset_with_deck(deck: int) -> Rules:
    for rules in PRESETS.values():
        if deck_of(rules) == deck:
            return rules
    raise CasinoError(
        "an observation doesn't state hand_size and table_size, and no preset has its deck; "
        f"{_GIVE_RULES}"
    )


@lru_cache(maxsize=16)
def _options_of(rules: Rules, players: int) -> RecordArray:
    """Return the rules as a state holds them, or refuse a number of players that they forbid."""
    options: RecordArray = Game(rules, players, seed=0).core.states["rules"]
    return options


@entry
def _read(observation: Float32Array, states: States, turns: RecordArray) -> int:
    """Read an observation into a state and a turn, and return how many cards stay undealt."""
    read_observation(observation, states[0], turns[0])
    if turns[0].opening != NO_OPENING:
        offer_actions(states[0], turns[0])
    return undealt_count(states[0])
