"""Casino as a PettingZoo environment, in which the agents act in turn.

`CasinoEnv` keeps PettingZoo's dictionaries of rewards and endings. The step itself is one compiled
call, to the same `step_game` that `BatchEnv` uses.
"""

import warnings
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from casino_env._jit import atomic_entry
from casino_env._jit.threads import Guarded, exclusive
from casino_env.arrays import ByteArray, Float32Array, Float64Array, RecordArray
from casino_env.encoding.draft import (
    Draft,
    Observation,
    action_id,
    describe,
    history_of,
    observe_seat,
)
from casino_env.encoding.face_down import refuse_history
from casino_env.encoding.observation import FULL_STATE_SIZE, write_full_state
from casino_env.encoding.turn import TURN
from casino_env.envs.stepping import (
    ENVIRONMENT_VERSION,
    LEDGER,
    RICHEST,
    WITH_PICKS,
    EnvSettings,
    Illegal,
    Reward,
    action_space,
    begin_episode,
    forfeit,
    is_acceptable,
    observation_space,
    reset_options,
    state_space,
    step_game,
)
from casino_env.errors import (
    CasinoError,
    IllegalMoveError,
    require_choice,
    require_flag,
    shown,
    unknown,
)
from casino_env.game.engine import Core
from casino_env.game.explain import refusal
from casino_env.game.game import Game, View, check_seed
from casino_env.game.move import Move, as_move, encode_move
from casino_env.game.situation import Episode
from casino_env.render.modes import Renderer
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.options import Rules, as_rules
from casino_env.rules.play import Journal, extended_journals, next_game_seed
from casino_env.rules.rng import fresh_seed
from casino_env.rules.state import NOBODY, States

REFUSED, QUIET, EVENTFUL = range(3)
"""What came of an action. An eventful one paid rewards or ended a round."""

_NO_ACTION = -1
_PLAIN_INTEGERS = frozenset({int, np.int64, np.int32})


class _NotResetError(CasinoError, AttributeError):
    """The error for use before `reset`: an `AttributeError` too, so that `hasattr` works."""


class _SetByReset:
    """A placeholder for an attribute until `reset` sets it. A `__getattr__` would slow them all."""

    def __get__(self, env: object, _kind: type) -> Any:
        if env is None:
            return self
        raise _NotResetError("call reset() before using the environment")


class _ReadOnlyGame(Game):
    """The environment's own game, which refuses moves that would bypass the rewards."""

    def __init__(self, game: Game) -> None:
        vars(self).update(vars(game))

    def play(self, move: Move | str) -> NoReturn:
        """Refuse the move."""
        raise CasinoError("this game belongs to an environment: use env.step(move), or game.copy()")

    def __reduce__(self) -> tuple[Any, ...]:
        """Make a deep copy or a pickle an ordinary `Game`, which may be played."""
        return Game.from_core, (self.rules, self.core, self.origin)


class CasinoEnv(AECEnv, Guarded):  # type: ignore[misc]
    """Casino for two to four agents who act in turn, as a PettingZoo `AECEnv`.

    It checks actions and the order of calls itself, so it needs none of PettingZoo's wrappers. See
    docs/environment.md.

    Args:
        rules: A `Rules`, or the name of a preset.
        players: 2, 3 or 4. The agents are "player_0", "player_1" and so on.
        episode: "match", or "round" for a single round.
        reward: "win" at the episode's end, "margin" in points at each round's end, or "dense",
            which pays as much of the margin as it can at each capture.
        picks: Whether a move's table cards are picked in further actions. If not, every turn is
            one action, which plays its richest move.
        illegal: "raise" refuses an illegal action, and "forfeit" ends the episode as a loss.
        render_mode: "ansi", "rgb_array", "human" or None.
        history: Whether an observation includes the round's moves, under the key "history".
        face_down: Whether the piles lie face down. An observation then has no `unseen`, and its
            piles and played cards are only those of the moves from the agent's own last move on.

    Example:
        >>> import casino_env
        >>> env = casino_env.env(episode="round")
        >>> env.reset(seed=0)
        >>> for agent in env.agent_iter():
        ...     observation, reward, terminated, truncated, info = env.last()
        ...     env.step(None if terminated or truncated else observation["action_mask"].argmax())
        >>> len(env.game.history)
        48
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": f"casino_v{ENVIRONMENT_VERSION}",
        "render_modes": ["ansi", "human", "rgb_array"],
        "render_fps": 2,
        "is_parallelizable": False,
    }
    if not TYPE_CHECKING:
        game = agents = agent_selection = infos = _ended = _SetByReset()
        rewards = _cumulative_rewards = terminations = truncations = _SetByReset()

    def __init__(
        self,
        rules: Rules | str = "classic",
        players: int = 2,
        episode: Episode = "match",
        reward: Reward = "win",
        picks: bool = True,
        illegal: Illegal = "raise",
        render_mode: str | None = None,
        history: bool = False,
        face_down: bool = False,
    ) -> None:
        super().__init__()
        require_flag("history", history)
        self._shows_history = history
        self.settings = EnvSettings(
            as_rules(rules), players, episode, reward, picks, illegal, face_down
        )
        refuse_history(face_down, history)
        if render_mode is not None:
            require_choice("render mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.possible_agents = [f"player_{seat}" for seat in range(self.settings.players)]
        self.observation_spaces = {
            agent: observation_space(history) for agent in self.possible_agents
        }
        self.action_spaces = {agent: action_space() for agent in self.possible_agents}
        self.state_space = state_space()
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self._scheme = self.settings.scheme
        self._default_table = WITH_PICKS if picks else RICHEST
        self._turns = np.zeros(1, TURN)
        self._ledgers = np.zeros(1, LEDGER)
        self._step_rewards = np.zeros(self.settings.players)
        self._next_seed: int | None = None
        self._renderer = Renderer(self.metadata["render_fps"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "game" in state:
            self.game: Game = _ReadOnlyGame(state["game"])

    def observation_space(self, agent: str) -> spaces.Dict:
        """Return the space of an agent's observations.

        Args:
            agent: An agent's name, such as "player_0".

        Returns:
            A `Dict` with the keys and shapes that `observe` gives.
        """
        require_choice("agent", agent, self._seats)
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return the space of an agent's actions.

        Args:
            agent: An agent's name, such as "player_0".

        Returns:
            `Discrete(574)`, for all rules and table sizes.
        """
        require_choice("agent", agent, self._seats)
        return self.action_spaces[agent]

    @exclusive
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start an episode. `env.game.seed` is then the seed of the game in play.

        Args:
            seed: Deals the cards of `Game(seed=seed)`. By default the first reset takes one from
                the operating system, and each later reset derives one from the reset before.
            options: `{"game": game}` goes on from a copy of a game with the same rules, players
                and episode.
        """
        if seed is None:
            seed = fresh_seed() if self._next_seed is None else self._next_seed
        seed = check_seed(seed)
        settings = self.settings
        given = reset_options(options, known=("game",))
        if "game" in given:
            game = self._check_game(given["game"]).copy()
        else:
            game = Game(settings.rules, settings.players, seed, settings.episode)
        self.game = _ReadOnlyGame(game)
        self._next_seed = begin(game.core.states, self._turns, self._ledgers, seed)
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.possible_agents[game.turn]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = self._infos()
        self._ended = self._just_paid = False
        if self.render_mode == "human":
            self.render()

    def _check_game(self, game: object) -> Game:
        if not isinstance(game, Game):
            raise CasinoError(f"options['game'] must be a Game, not {type(game).__name__}")
        for name in ("rules", "players", "episode"):
            given, own = getattr(game, name), getattr(self.settings, name)
            if given != own:
                raise CasinoError(f"the game has {name} {given}, but the environment has {own}")
        if game.over:
            raise CasinoError("the game is over, so an environment can't go on from it")
        return game

    def _infos(self) -> dict[str, dict[str, int]]:
        scores, rounds = self.game.scores, self.game.rounds_played
        return {
            agent: {"score": scores[seat], "rounds_played": rounds}
            for agent, seat in self._seats.items()
        }

    def _seat(self, agent: str) -> int:
        try:
            return self._seats[agent]
        except (KeyError, TypeError):
            raise unknown("agent", agent, self._seats) from None

    def observe(self, agent: str) -> Observation:
        """Return what an agent sees.

        Args:
            agent: An agent's name, such as "player_0".

        Returns:
            "observation" as float32 [790], and "action_mask" as int8 [574], which is all zeros
            unless the agent is to move. With `history=True`, also "history" as int8 [48, 177].
        """
        seen = observe_seat(self.game.core, self._turns, self._seat(agent), self.settings.face_down)
        if self._shows_history:
            seen["history"] = history_of(self.game.core, self._seat(agent))
        return seen

    @exclusive
    def view(self, agent: str | None = None) -> View:
        """Return what an agent may know, as in `env.step(bot.choose(env.view()))`.

        Args:
            agent: An agent's name. By default the one to act.

        Returns:
            A `View` of the game, without any move that is under way.
        """
        return self.game.view(self._seat(self.agent_selection if agent is None else agent))

    def state(self) -> Float32Array:
        """Return the full state, for a centralised critic.

        Returns:
            float32 [1002]: the mover's face-up observation, and then all that it hides.
        """
        vector = np.empty(FULL_STATE_SIZE, np.float32)
        _write_state(self.game.core.states, self._turns, vector)
        return vector

    def step(self, action: Any) -> None:
        """Take an action for the agent that is to act.

        Args:
            action: An action id, or a whole `Move`, which replaces any move that is under way. It
                must be None once the agent is terminated or truncated.

        Raises:
            IllegalMoveError: If the action is illegal, unless `illegal="forfeit"`. Nothing has then
                changed.
        """
        with self._lock:  # faster than `@exclusive`
            agent = self.agent_selection
            if self._ended or self.truncations[agent] or self.terminations[agent]:
                self._step_after_end(action)
                return
            if type(action) in _PLAIN_INTEGERS and 0 <= action < ACTION_COUNT:
                number, table = int(action), self._default_table
            else:
                number, table = self._encode(action)
            states, journal = self.game.core
            outcome, seat = step(
                states,
                journal,
                self._turns,
                self._ledgers,
                number,
                table,
                self._scheme,
                self._step_rewards,
            )
            if outcome == REFUSED:
                if self.settings.illegal == "raise":
                    raise self._refusal(action)
                _forfeit(states, self._turns, self._ledgers, self._scheme, self._step_rewards)
            self._cumulative_rewards[agent] = 0.0
            self.agent_selection = self.possible_agents[seat]
            if outcome != QUIET:
                self._record_outcome(forfeited=outcome == REFUSED)
            elif self._just_paid:
                self.rewards = dict.fromkeys(self.agents, 0.0)
                self._just_paid = False
        if self.render_mode == "human":
            self.render()

    def _encode(self, action: object) -> tuple[int, int]:
        """Return the action id and the `table` of a `Move`, or of an integer of any other type."""
        if isinstance(action, Move):
            try:
                return encode_move(action)
            except IllegalMoveError:
                return _NO_ACTION, self._default_table
        number = action_id(action)
        return _NO_ACTION if number is None else number, self._default_table

    def _refusal(self, action: object) -> IllegalMoveError:
        if isinstance(action, Move):
            return refusal(self.game, action)
        return self._draft().refusal(action)

    def _record_outcome(self, forfeited: bool) -> None:
        """Hand out the last action's rewards, and note a round or an episode that it ended."""
        game = self.game
        self.rewards = dict(zip(self.agents, self._step_rewards.tolist(), strict=True))
        self._step_rewards[:] = 0
        self._just_paid = True
        self._accumulate_rewards()
        self.infos = self._infos()
        states, journal = game.core
        game.core = Core(states, extended_journals(journal, states["page"].item()))
        self._ended = forfeited or game.over
        if self._ended:
            stopped = not forfeited and game.episode == "match" and not game.winners
            self.terminations = dict.fromkeys(self.agents, not stopped)
            self.truncations = dict.fromkeys(self.agents, stopped)

    def _step_after_end(self, action: object) -> None:
        """Take the agent to act out of an episode that has ended for it, as PettingZoo does."""
        if not self.agents:
            raise CasinoError("the episode is over and every agent has left it; call reset()")
        if action is not None:
            raise IllegalMoveError(
                f"the episode is over, so the action must be None, not {shown(action)}"
            )
        if not self._ended:
            # A caller has stopped this agent, and the game can't go on with an empty seat.
            self._ended = True
            for agent in self.agents:
                self.truncations[agent] = self.truncations[agent] or not self.terminations[agent]
        self._was_dead_step(None)

    def _draft(self) -> Draft:
        return Draft(self.game, self.settings.picks, self._turns)

    def actions_for(self, move: Move | str) -> list[int]:
        """Return the actions that play a move from here.

        Args:
            move: A `Move`, or its text.

        Returns:
            The shortest list of action ids that plays it.

        Raises:
            IllegalMoveError: If the move can't be played from here.
        """
        if self._ended:
            raise IllegalMoveError("the episode is over, so no move can be played; call reset()")
        return self._draft().actions_for(as_move(move))

    describe = staticmethod(describe)

    def render(self) -> str | ByteArray | None:
        """Render the whole table, with every hand showing.

        Returns:
            Text for the mode "ansi", uint8 [608, 640, 3] for "rgb_array", and None for "human",
            which shows the picture.
        """
        if self.render_mode is None:
            warnings.warn("pass render_mode to the environment to render it", stacklevel=2)
            return None
        forfeited = self._ledgers["forfeiter"].item() != NOBODY
        return self._renderer.render(self.render_mode, self.game, self._turns, forfeited)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._renderer.close()


# The compiled calls, each on arrays of one record.


@atomic_entry
def begin(states: States, turns: RecordArray, ledgers: RecordArray, seed: int) -> int:
    """Begin an episode of a game that has been dealt, and return the next episode's seed."""
    begin_episode(states[0], turns[0], ledgers[0])
    return next_game_seed(seed)


@atomic_entry
def step(
    states: States,
    journal: Journal,
    turns: RecordArray,
    ledgers: RecordArray,
    action: int,
    table: int,
    scheme: int,
    rewards: Float64Array,
) -> tuple[int, int]:
    """Call `step_game` if the action is legal. Return what came of it, and the seat to move."""
    state, turn = states[0], turns[0]
    if not is_acceptable(state, turn, action, table):
        return REFUSED, state.turn
    eventful = step_game(state, journal, turn, ledgers[0], action, table, scheme, rewards)
    return EVENTFUL if eventful else QUIET, state.turn


@atomic_entry
def _forfeit(
    states: States, turns: RecordArray, ledgers: RecordArray, scheme: int, rewards: Float64Array
) -> None:
    forfeit(states[0], turns[0], ledgers[0], scheme, rewards)


@atomic_entry
def _write_state(states: States, turns: RecordArray, vector: Float32Array) -> None:
    write_full_state(states[0], turns[0], vector)
