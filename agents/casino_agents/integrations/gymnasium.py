"""`Casino-v0`: one seat against agents, as a Gymnasium environment and as a vector of them."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from casino_agents.arena.entrants import enter
from casino_agents.players.seating import LEARNER, OpponentEnv
from casino_agents.players.spec import Entry
from casino_env import BatchEnv, CasinoError, Game, IllegalMoveError, Move, Step, View
from casino_env._jit.threads import Guarded, exclusive
from casino_env.arrays import AnyArray, BoolArray, Float32Array, IntArray, MaskArray, flags
from casino_env.encoding.draft import action_id
from casino_env.encoding.face_down import refuse_history
from casino_env.envs.stepping import action_space, observation_space, reset_options
from casino_env.errors import require_choice, require_flag, shown, unknown
from casino_env.render.modes import Renderer
from casino_env.rules.rng import FIRST_DERIVED_SEED, MAX_SEED

Info = dict[str, Any]
Opponent = Entry | Sequence[Entry]
_SETTINGS = ("rules", "players", "episode", "reward", "picks", "illegal", "history", "face_down")


class SeatStep(NamedTuple):
    """What came of the learner's actions and of the replies to them, as arrays of shape [games]."""

    rewards: Float32Array
    terminated: BoolArray
    truncated: BoolArray


class LearnerSeat(Guarded):
    """A batch of games from the learner's point of view, with agents in all the other seats.

    The learner gets a random seat in each episode, and is to move in every game that goes on.

    Args:
        games: How many there are. One that ends stays so until `begin` is called.
        opponent: One agent for all the other seats, or one for each in the order of play.
        history: Whether observations come with the round's history.
        settings: The other keywords of `BatchEnv`.
    """

    def __init__(
        self, games: int, opponent: Opponent, history: bool = False, **settings: Any
    ) -> None:
        batch = self.batch = BatchEnv(games, restart=False, **settings)
        entrants = enter([opponent])
        # A name that is listed twice is one agent, so that a mixture samples once for two partners.
        named = {one.spec.name: one.agent for one in entrants if one.spec.name}
        agents = [named[one.spec.name] if one.spec.name else one.agent for one in entrants]
        require_flag("history", history)
        refuse_history(batch.settings.face_down, history)
        self._shows_history = history
        self._rows = np.arange(len(batch))
        others = batch.settings.players - 1
        if len(agents) not in (1, others):
            raise CasinoError(
                f"give one opponent, or one for each other seat ({others}), not {len(agents)}"
            )
        # The owner of each seat, counted in the order of play from the learner's.
        self._owners_by_place = np.array([LEARNER, *np.arange(others) % len(agents)])
        self._opponents = OpponentEnv(batch, agents, [one.label for one in entrants])
        self.seats = np.zeros(len(batch), np.int64)
        self._pending = self._no_outcome()

    @exclusive
    def begin(self, rows: IntArray, seeds: Any, generators: Sequence[np.random.Generator]) -> None:
        """Begin an episode in the games at `rows`, and play it up to the learner's first move.

        Args:
            rows: The games' places in the batch. The first call must name them all, in order.
            seeds: The seed of each game's shuffle, or None for each game's next shuffle.
            generators: One for all these games, or one for each. They give the learner's seat and
                the opponents' seeds.
        """
        if not len(rows):
            return
        if seeds is not None and len(rows) == len(self.batch):
            self.batch.reset(seeds=seeds, observe=False)
        else:
            self.batch.reset_games(rows, seeds=seeds, observe=False)
        for pending in self._pending:
            pending[rows] = 0
        for part, generator in zip(np.split(rows, len(generators)), generators, strict=True):
            self._take_seats(part, generator)
        # What the opponents take before the learner's first move is paid with that move.
        for step in self._opponents.replies():
            self._add_to_pending(step)

    @exclusive
    def step(self, actions: Any) -> SeatStep:
        """Take the learner's action in each game that goes on, and let the opponents reply."""
        for step in self._opponents.step(actions, active=~self.batch.over):
            self._add_to_pending(step)
        outcome, self._pending = self._pending, self._no_outcome()
        return outcome

    def observations(self, rows: IntArray | None = None) -> Any:
        """Return the learner's observations in the games at `rows`, or by default in all.

        They are an array [games, 790], or with the history a dict of two arrays.
        """
        seats = self.seats if rows is None else self.seats[rows]
        seen = self.batch.observe(seats, games=rows)
        if self._shows_history:
            return {"observation": seen, "history": self.batch.history(seats, games=rows)}
        return seen

    def observation_space(self) -> gymnasium.Space[Any]:
        """Return the space of one observation, which leaves the action mask to the info."""
        parts = dict(observation_space(self._shows_history).spaces)
        del parts["action_mask"]
        return gymnasium.spaces.Dict(parts) if self._shows_history else parts["observation"]

    def masks(self) -> MaskArray:
        """Return the learner's action masks, as [games, 574]."""
        return self.batch.action_mask()

    def _no_outcome(self) -> SeatStep:
        terminated, truncated = np.zeros((2, len(self.batch)), np.bool_)
        return SeatStep(np.zeros(len(self.batch), np.float32), terminated, truncated)

    def _take_seats(self, rows: IntArray, generator: np.random.Generator) -> None:
        players, rules = self.batch.settings.players, self.batch.settings.rules
        self.seats[rows] = generator.integers(players, size=len(rows))
        offsets = np.arange(players) - self.seats[rows, np.newaxis]
        places = (-offsets if rules.counterclockwise else offsets) % players
        self._opponents.start_episodes(rows, self._owners_by_place[places], generator)

    def _add_to_pending(self, step: Step) -> None:
        self._pending.rewards[:] += step.rewards[self._rows, self.seats]
        self._pending.terminated[:] |= step.terminated
        self._pending.truncated[:] |= step.truncated


class CasinoGymEnv(gymnasium.Env[Any, Any]):
    """One game, in which the caller has one seat and agents have the others.

    `gymnasium.make("casino_agents:Casino-v0")` makes one. See docs/libraries.md.

    Args:
        opponent: An agent or its name for all the other seats, or a list with one for each.
        render_mode: "ansi", "human" or "rgb_array".
        settings: The keywords of `casino_env.env`.
    """

    metadata = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self, opponent: Opponent = "greedy", render_mode: str | None = None, **settings: Any
    ) -> None:
        _check_keywords(settings, "render_mode")
        if render_mode is not None:
            require_choice("render mode", render_mode, self.metadata["render_modes"])
        self.render_mode, self._renderer = render_mode, Renderer(self.metadata["render_fps"])
        self._learner = LearnerSeat(1, opponent, **settings)
        self.observation_space = self._learner.observation_space()
        self.action_space = action_space()
        self._ended = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Deal the cards of `Game(seed=seed)`. The seed also decides all later episodes.

        An environment that never gets a seed takes one from the operating system. It is then in
        `np_random_seed`, and a reset with it repeats the episodes from the first.
        """
        if "reset_mask" in _checked_options(options):
            raise CasinoError("only a vector of games takes the option reset_mask")
        seed = checked_seed(seed)
        super().reset(seed=seed)
        self._learner.begin(np.arange(1), [shuffle_seed(self.np_random, seed)], [self.np_random])
        self._ended = False
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Take an action id or a whole `Move`, and let the others move until it is our turn."""
        if self._ended:
            raise CasinoError("the episode is over; call reset()")
        number = None if isinstance(action, Move) else action_id(action)
        try:
            outcome = self._learner.step([action if number is None else number])
        except IllegalMoveError as error:
            raise IllegalMoveError(str(error).removeprefix("game 0: ")) from None
        terminated, truncated = outcome.terminated.item(), outcome.truncated.item()
        self._ended = terminated or truncated
        observation, info = self._observe()
        return observation, outcome.rewards.item(), terminated, truncated, info

    def _observe(self) -> tuple[Any, Info]:
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": self._learner.masks()[0], "seat": self._learner.seats.item()}
        return _row_of(self._learner.observations(), 0), info

    def action_masks(self) -> BoolArray:
        """Return which actions are legal, as booleans [574]."""
        legal: BoolArray = self._learner.masks()[0].view(np.bool_)
        return legal

    @property
    def game(self) -> Game:
        """A copy of the game, hidden cards included."""
        return self._learner.batch.game(0)

    def view(self) -> View:
        """Return all that the learner's seat may know, as an agent would get it."""
        return self.game.view(self._learner.seats.item())

    def render(self) -> Any:
        """Render the table with all hands showing: as text, as RGB pixels, or on the screen."""
        if self.render_mode is None:
            warnings.warn("pass render_mode to the environment to render it", stacklevel=2)
            return None
        batch, game = self._learner.batch, self.game
        forfeited = batch.over.item() and not game.over
        return self._renderer.render(self.render_mode, game, batch.core.turns, forfeited)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._renderer.close()


class CasinoVectorEnv(VectorEnv[Any, Any, AnyArray]):
    """Many games on one `BatchEnv`. See docs/libraries.md.

    Args:
        num_envs: How many games there are.
        opponent: An agent or its name for all the other seats, or a list with one for each.
        autoreset_mode: When a game that has ended begins its next episode. By default it does so
            in the next step, which ignores its action. `SAME_STEP` does so at once, and `DISABLED`
            waits for `reset(options={"reset_mask": games})`.
        settings: The keywords of `casino_env.env`, with `threads` in place of `render_mode`.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        opponent: Opponent = "greedy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        if settings.pop("render_mode", None) is not None:
            raise CasinoError("a vector of games can't be rendered, so render_mode must be None")
        _check_keywords(settings, "num_envs", "autoreset_mode", "threads")
        if not isinstance(autoreset_mode, AutoresetMode):
            require_choice("autoreset_mode", autoreset_mode, [one.value for one in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)  # where TorchRL looks for it
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self._learner = LearnerSeat(num_envs, opponent, **settings)
        self.num_envs = len(self._learner.batch)
        self.single_observation_space = self._learner.observation_space()
        self.single_action_space = action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        # After a list of seeds, each game has a generator of its own, here with its seed.
        self._by_game: list[tuple[np.random.Generator, int]] = []
        self._was_reset = False

    @property
    def np_random_seed(self) -> Any:
        """The seed that was given or sampled, or after a list of seeds a tuple of each game's."""
        return tuple(seed for _, seed in self._by_game) or super().np_random_seed

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start every game anew, or only those that the booleans `options["reset_mask"]` mark.

        One seed decides all the games and their later episodes. With a list that has a seed or
        None for each game, each plays as a single environment would with its seed.
        """
        mask = _checked_options(options).get("reset_mask", np.ones(self.num_envs, np.bool_))
        rows = np.flatnonzero(flags("reset_mask", mask, self.num_envs))
        if isinstance(seed, list | tuple) or (isinstance(seed, np.ndarray) and seed.ndim):
            self._begin_each(rows, self._seed_each(rows, seed))
        elif seed is None and self._was_reset:
            self._begin_next(rows)
        else:
            super().reset(seed=checked_seed(seed))
            self._by_game = []
            self._learner.begin(rows, _shuffle_seeds(self.np_random, len(rows)), [self.np_random])
        self._was_reset = True
        return self._learner.observations(), self._info()

    def _seed_each(self, rows: IntArray, given: Any) -> list[int | None]:
        """Give the games at `rows` the generators of their seeds, and return those seeds."""
        if len(given) != self.num_envs:
            raise CasinoError(
                f"give one seed, or one for each of the {self.num_envs} games, not {len(given)}"
            )
        seeds = [checked_seed(given[row]) for row in rows]
        self._by_game = self._by_game or [seeding.np_random() for _ in range(self.num_envs)]
        for row, seed in zip(rows, seeds, strict=True):
            if seed is not None:
                self._by_game[row] = seeding.np_random(seed)
        return seeds

    def _begin_each(self, rows: IntArray, seeds: Sequence[int | None]) -> None:
        """Begin an episode in each of the games at `rows`, with that game's own generator."""
        generators = [self._by_game[row][0] for row in rows]
        self._learner.begin(rows, list(map(shuffle_seed, generators, seeds)), generators)

    def _begin_next(self, rows: IntArray) -> None:
        if self._by_game:
            self._begin_each(rows, [None] * len(rows))
        else:
            self._learner.begin(rows, None, [self.np_random])

    def step(self, actions: Any) -> tuple[Any, Float32Array, BoolArray, BoolArray, Info]:
        """Take an action in each game, and let the others move until it is our turn again."""
        ended = np.flatnonzero(self._learner.batch.over)
        if len(ended) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise CasinoError(
                f"the episode of game {ended[0]} is over; "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        rewards, terminated, truncated = self._learner.step(actions)
        endings: Info = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended = np.flatnonzero(terminated | truncated)
            endings = self._endings(terminated | truncated) if len(ended) else {}
        self._begin_next(ended)
        return self._learner.observations(), rewards, terminated, truncated, self._info() | endings

    def _endings(self, has_ended: BoolArray) -> Info:
        """Return the last observations and infos of the games that are about to restart."""
        last, rows = np.full(self.num_envs, None, object), np.flatnonzero(has_ended)
        observations = self._learner.observations(rows)
        for place, row in enumerate(rows):
            last[row] = _row_of(observations, place)
        return _marked({"final_obs": last, "final_info": self._info(has_ended)}, has_ended)

    def _info(self, games: BoolArray | None = None) -> Info:
        info = {"action_mask": self._learner.masks(), "seat": self._learner.seats.copy()}
        return _marked(info, np.ones(self.num_envs, np.bool_) if games is None else games)

    def action_masks(self) -> BoolArray:
        """Return the legal actions, as booleans [games, 574]. A game that has ended has none."""
        return self._learner.masks().view(np.bool_)


class _KeywordError(CasinoError, TypeError):
    """An unknown keyword. TorchRL tries keywords of its own, and drops those with this error."""


def _check_keywords(settings: dict[str, Any], *others: str) -> None:
    known = (*_SETTINGS, "opponent", *others)
    for name in settings:
        if name not in known:
            cause = unknown("keyword", name, known)
            raise _KeywordError(f"{cause} (unexpected keyword argument {name!r})")


def _checked_options(options: Info | None) -> Mapping[str, Any]:
    given = reset_options(options, known=("game", "reset_mask"))
    if "game" in given:
        raise CasinoError("Casino-v0 always shuffles anew; only casino_env.env goes on from a game")
    return given


def checked_seed(seed: object) -> int | None:
    """Return a seed of any size, since Gymnasium's own `np_random_seed` has 128 bits."""
    if seed is None:
        return None
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise CasinoError(f"seed must be a whole number from 0 up, or None, not {shown(seed)}")
    return int(seed)


def _shuffle_seeds(generator: np.random.Generator, games: int) -> IntArray:
    return generator.integers(FIRST_DERIVED_SEED, MAX_SEED, games)


def shuffle_seed(generator: np.random.Generator, seed: int | None) -> int:
    """Return the seed of one game's shuffle: `seed` if a `Game` takes it, or else a random one."""
    return _shuffle_seeds(generator, 1).item(0) if seed is None or seed > MAX_SEED else seed


def _row_of(observations: Any, row: int) -> Any:
    if isinstance(observations, dict):
        return {key: rows[row] for key, rows in observations.items()}
    return observations[row]


def _marked(info: Info, games: BoolArray) -> Info:
    """Return `info` with Gymnasium's masks: `_key` says which games have a `key`."""
    return info | {f"_{key}": games.copy() for key in info}
