"""Many games of Casino, stepped together in compiled code."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from casino_env._jit.threads import Guarded, crew_of, exclusive
from casino_env.arrays import Array, flags, numbers_between, whole_numbers
from casino_env.encoding.draft import Draft
from casino_env.encoding.observation import (
    FULL_STATE_SIZE,
    OBSERVATION_SIZE,
    histories_of,
    pack_histories,
)
from casino_env.encoding.turn import NO_OPENING, TURN
from casino_env.envs.batch_core import (
    REFUSED,
    BatchCore,
    derive_seeds,
    find_winners,
    following_seeds,
    mask_games,
    new_core,
    observe_games,
    reopen_last_pages,
    restore_core,
    reveal_games,
    save_core,
    start_games,
    step_games,
)
from casino_env.envs.stepping import RICHEST, WITH_PICKS, EnvSettings, Illegal, Reward
from casino_env.errors import (
    CasinoError,
    IllegalMoveError,
    check_memory,
    require_flag,
    require_integer,
)
from casino_env.game.engine import Core
from casino_env.game.explain import refusal
from casino_env.game.game import Game, check_seed
from casino_env.game.move import Move, decode_move, encode_move
from casino_env.game.situation import Episode
from casino_env.rules.actions import ACTION_COUNT, FIRST_PICK
from casino_env.rules.cards import DECK
from casino_env.rules.options import Rules, as_rules
from casino_env.rules.play import with_room
from casino_env.rules.rng import MAX_SEED, fresh_seed
from casino_env.rules.state import NOBODY, pick_records

# The arrays that go into and come out of a `BatchEnv`, and the checks on them.
#
# Compiled code trusts every shape and index, so nothing reaches it unchecked. It gets copies of the
# inputs, which neither another thread nor the writing of the outputs can change after the check.


_NO_ACTION = -1


class Step(NamedTuple):
    """What `BatchEnv.reset` and `step` return, with a row for each game."""

    observation: Array
    """float32 [games, observation size], for the seat to move. No columns if skipped."""
    action_mask: Array
    """int8 [games, 574], for the seat to move."""
    seat: Array
    """int64 [games]: the seat to move."""
    rewards: Array
    """float32 [games, players]: what this step paid to each seat."""
    terminated: Array
    """bool [games]: this step ended the episode. The rows above show the next one."""
    truncated: Array
    """bool [games]: `max_rounds` stopped the match in this step."""


class Finished(NamedTuple):
    """The episodes that ended in the last step, with a row for each."""

    games: Array
    """int64 [ended]: their places in the batch."""
    seeds: Array
    scores: Array
    """int64 [ended, players]."""
    winners: Array
    """bool [ended, players]."""
    observations: Array
    """float32 [ended, players, observation size]: each seat's last observation."""


def step_arrays(out: Step | None, games: int, players: int, observe: bool) -> Step:
    """The arrays of `out` if compiled code can write to them, or fresh ones if it is None."""
    if out is not None and not isinstance(out, Step):
        raise CasinoError(f"out must be a Step, not {type(out).__name__}")
    observation, mask, seat, rewards, terminated, truncated = out or (None,) * len(Step._fields)
    observation, width = (observation, OBSERVATION_SIZE) if observe else (None, 0)
    return Step(
        output_array("out.observation", observation, (games, width), np.float32),
        output_array("out.action_mask", mask, (games, ACTION_COUNT), np.int8),
        output_array("out.seat", seat, (games,), np.int64),
        output_array("out.rewards", rewards, (games, players), np.float32),
        output_array("out.terminated", terminated, (games,), np.bool_),
        output_array("out.truncated", truncated, (games,), np.bool_),
    )


def output_array(name: str, out: Any, shape: tuple[int, ...], dtype: type) -> Array:
    """`out` if compiled code can write to it, or a fresh array if it is None."""
    if out is None:
        return np.empty(shape, dtype)
    if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype):
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise CasinoError(f"{name} must be a {np.dtype(dtype)} array of shape {shape}, not {found}")
    if not out.flags.carray:
        raise CasinoError(f"{name} must be writable and C-contiguous")
    return out


def split_moves(actions: Any, tables: Array, active: Array) -> tuple[Any, Array]:
    """Turn each `Move` in a list of actions into its opening and its table cards.

    A move that the engine has no name for becomes an action that it refuses. So does whatever
    stands for a game that waits, such as None.
    """
    if not isinstance(actions, list | tuple) or len(actions) != len(tables):
        return actions, tables
    actions, tables = list(actions), tables.copy()
    for game, action in enumerate(actions):
        if not active[game]:
            actions[game] = _NO_ACTION
        elif isinstance(action, Move):
            try:
                actions[game], tables[game] = encode_move(action)
            except IllegalMoveError:
                actions[game] = _NO_ACTION
    return actions, tables


# Many games of Casino, stepped together in compiled code.


MAX_GAMES = 1_000_000
MAX_THREADS = 256

_BYTES_A_GAME = 8000  # its records, two journal pages and one step's arrays


class BatchEnv(Guarded):
    """Many games under the same settings. Calls from several threads take turns.

    `rules`, `players`, `episode`, `reward`, `picks` and `illegal` are the keywords of `env`. See
    docs/environment.md.

    Args:
        games: How many games there are.
        seed: Decides every shuffle of every game. With none, the first `reset` takes one from the
            operating system.
        restart: Whether a game that ends begins its next episode in the same step. If not, it
            stays as it ended until `reset` or `reset_games`.
        threads: How many threads step the games. The results don't depend on it.
        history: True is refused, because a `Step` has no field for the histories. The method
            `history` gives them.
    """

    def __init__(
        self,
        games: int,
        seed: int | None = None,
        *,
        rules: Rules | str = "classic",
        players: int = 2,
        episode: Episode = "match",
        reward: Reward = "win",
        picks: bool = True,
        illegal: Illegal = "raise",
        restart: bool = True,
        threads: int = 1,
        history: bool = False,
    ) -> None:
        self.settings = EnvSettings(as_rules(rules), players, episode, reward, picks, illegal)
        games = require_integer("the number of games", games, 1, MAX_GAMES)
        require_flag("restart", restart)
        require_flag("history", history)
        if history:
            raise CasinoError(
                "the steps of a BatchEnv have no histories; leave out history=True, and call "
                "batch.history() when you need them"
            )
        self._restart = restart
        self._threads = require_integer("threads", threads, 1, MAX_THREADS)
        self._seed = None if seed is None else check_seed(seed)
        check_memory(games * _BYTES_A_GAME, f"a batch of {games:,} games", "use fewer games")
        self._follow_ups = np.full(games, WITH_PICKS if picks else RICHEST, np.int64)
        self._everyone = np.ones(games, np.bool_)
        self._acceptable = np.empty(games, np.bool_)
        self._core: BatchCore | None = None

    def __len__(self) -> int:
        return len(self._everyone)

    @property
    def core(self) -> BatchCore:
        """The games as compiled code sees them. The layout may change from release to release."""
        if self._core is None:
            raise CasinoError("call reset() before using the batch")
        return self._core

    @property
    def seed(self) -> int | None:
        """The seed, given or drawn, from which the games' own seeds were derived.

        It is None until it has been drawn, and after `reset(seeds=...)`, `restore` or `copy`.
        """
        return self._seed

    @property
    def seeds(self) -> Array:
        """Each game now in play is the `Game` of its seed here."""
        return np.array(self.core.states["seed"])

    @property
    def over(self) -> Array:
        """Which games have ended and stay so, which needs `restart=False`."""
        over: Array = self.core.states["over"] | (self.core.ledgers["forfeiter"] != NOBODY)
        return over

    @exclusive
    def reset(
        self,
        seed: int | None = None,
        *,
        seeds: Any = None,
        out: Step | None = None,
        observe: bool = True,
    ) -> Step:
        """Start every game anew: from `seeds`, one each, or from seeds derived from `seed`.

        With neither, the first reset uses the batch's seed, or draws one if it has none, and later
        resets go on to each game's next shuffle. Derived seeds are all at least 2**62.
        """
        out, games = self._outputs(out, observe), self._indices(None)
        if seeds is not None:
            if seed is not None:
                raise CasinoError("give reset either seed or seeds, not both")
            seeds, self._seed = numbers_between("seeds", seeds, len(self), 0, MAX_SEED), None
        elif seed is None and self._core is not None:
            seeds = self._following_seeds(games)
        else:
            if seed is None:
                seed = fresh_seed() if self._seed is None else self._seed
            self._seed, seeds = check_seed(seed), np.empty(len(self), np.int64)
            derive_seeds(self._seed, seeds)
        core = self._core = new_core(len(self), self.settings)
        start_games(core.states, core.journals, core.turns, core.ledgers, games, seeds)
        return self._look(out)

    @exclusive
    def reset_games(self, games: Any, *, seeds: Any = None, observe: bool = True) -> Step:
        """Start a new episode in some games, and leave the others as they are.

        Args:
            games: Their places in the batch.
            seeds: One for each of them. By default each goes on to its next shuffle, as it does
                when it restarts by itself.
            observe: False skips the observations, and still gives the masks.

        Returns:
            A `Step` of the whole batch, in which nothing is paid and no episode ends.
        """
        core, games, out = self.core, self._indices(games), self._outputs(None, observe)
        if seeds is None:
            seeds = self._following_seeds(games)
        seeds = numbers_between("seeds", seeds, len(games), 0, MAX_SEED)
        start_games(core.states, core.journals, core.turns, core.ledgers, games, seeds)
        return self._look(out)

    def _following_seeds(self, games: Array) -> Array:
        seeds = np.empty_like(games)
        following_seeds(self.core.states, games, seeds)
        return seeds

    @exclusive
    def step(
        self,
        actions: Any,
        *,
        active: Any = None,
        tables: Any = None,
        out: Step | None = None,
        observe: bool = True,
        illegal: Illegal | None = None,
    ) -> Step:
        """Take one action in each game. If any is refused, no game changes.

        Args:
            actions: An action id for each game, or a list of ids and whole `Move`s.
            active: Booleans: the games to step. The others wait, and their actions are ignored.
            tables: For compiled agents: with each opening, the bit set of a whole move's table
                cards, or -1 to go on with picks, or -2 for the richest move.
            out: The arrays to write to, such as the last step's, in place of fresh ones.
            observe: False skips the observations, and still gives the masks.
            illegal: What an illegal action does in this step, in place of the batch's setting.
        """
        games = len(self.core.states)
        settings = self.settings if illegal is None else replace(self.settings, illegal=illegal)
        tables = self._follow_ups if tables is None else whole_numbers("tables", tables, games)
        active = self._everyone if active is None else flags("active", active, games)
        given = actions
        actions, tables = split_moves(given, tables, active)
        actions = whole_numbers("actions", actions, games, IllegalMoveError)
        out = self._outputs(out, observe)
        if not self._advance(actions, tables, active, out, settings.illegal == "forfeit"):
            game = int(self._acceptable.argmin())
            move = given[game] if isinstance(given, list | tuple) else None
            cause = self._refusal(game, move, int(actions[game]), int(tables[game]))
            raise IllegalMoveError(f"game {game}: {cause}")
        return out

    def _advance(
        self, actions: Array, tables: Array, active: Array, out: Step, forfeits: bool
    ) -> bool:
        """Whether the step was taken. If not, `_acceptable` says which actions were refused."""
        core, inputs = self.core, (actions, tables, active, self._acceptable)
        manner = self.settings.scheme, self._restart, forfeits
        crew = crew_of(self._threads)
        last_page = step_games(crew, tuple(core), inputs, tuple(out), *manner)
        if (journals := with_room(core.journals, last_page)) is not core.journals:
            self._core = core._replace(journals=journals)
        return last_page != REFUSED

    def _look(self, out: Step) -> Step:
        """The step in which every game waits."""
        self._advance(self._follow_ups, self._follow_ups, ~self._everyone, out, forfeits=False)
        return out

    def _outputs(self, out: Step | None, observe: bool) -> Step:
        return step_arrays(out, len(self), self.settings.players, observe)

    def _refusal(self, index: int, move: object, action: int, table: int) -> object:
        game = self.game(index)
        if isinstance(move, Move):
            return refusal(game, move)
        if table in (WITH_PICKS, RICHEST):
            return Draft(game, turns=self.core.turns[index : index + 1]).refusal(action)
        if not (0 <= action < FIRST_PICK and 0 <= table <= DECK):
            return f"action {action} with table {table} is no move"
        try:
            return refusal(game, decode_move(action, table))
        except IllegalMoveError as malformed:
            return malformed

    def _indices(self, games: Any) -> Array:
        if games is None:
            return np.arange(len(self), dtype=np.int64)
        return numbers_between("games", games, None, 0, len(self) - 1)

    def _seats(self, seat: Any, games: Array) -> Array:
        if seat is None:
            seat = self.core.states["turn"][games]
        seats = np.full(len(games), seat) if np.ndim(seat) == 0 else seat
        return numbers_between("seat", seats, len(games), 0, self.settings.players - 1)

    @exclusive
    def observe(self, seat: Any = None, *, games: Any = None, out: Array | None = None) -> Array:
        """The observations of one seat, of a seat for each game, or by default of the movers."""
        core, games = self.core, self._indices(games)
        out = output_array("out", out, (len(games), OBSERVATION_SIZE), np.float32)
        observe_games(core.states, core.turns, games, self._seats(seat, games), out)
        return out

    @exclusive
    def history(self, seat: Any = None, *, games: Any = None, finished: bool = False) -> Array:
        """The histories that go with `observe`, as int8 [games, 48, 177].

        With `finished`, the last ones of episodes that ended in the last step: by default of all
        the games that `finished()` lists.
        """
        require_flag("finished", finished)
        core, ended = self.core, self.core.endings["ended"]
        games = self._indices(np.flatnonzero(ended) if finished and games is None else games)
        if not finished:
            return histories_of(
                pack_histories(core.states, core.journals, games, self._seats(seat, games))
            )
        if len(others := games[~ended[games]]):
            raise CasinoError(f"no episode of game {others[0]} ended in the last step")
        states, journals = (
            pick_records(core.final_states, games),
            pick_records(core.journals, games),
        )
        reopen_last_pages(states, journals)
        seats = None if seat is None else self._seats(seat, games)
        return histories_of(
            pack_histories(states, journals, np.arange(len(games), dtype=np.int64), seats)
        )

    @exclusive
    def action_mask(self, *, games: Any = None) -> Array:
        """The movers' masks."""
        games = self._indices(games)
        masks = np.empty((len(games), ACTION_COUNT), np.int8)
        mask_games(self.core.turns, games, masks)
        return masks

    @exclusive
    def state(self, *, out: Array | None = None) -> Array:
        """For each game, the mover's observation followed by everything that it hides."""
        out = output_array("out", out, (len(self), FULL_STATE_SIZE), np.float32)
        reveal_games(self.core.states, self.core.turns, out)
        return out

    @exclusive
    def finished(self) -> Finished:
        """How the episodes that ended in the last step came out."""
        core, players = self.core, self.settings.players
        games = np.flatnonzero(core.endings["ended"])
        winners = np.empty((len(games), players), np.bool_)
        find_winners(core.final_states, core.endings, games, winners)
        states, no_moves = core.final_states[games], np.zeros(len(games), TURN)
        no_moves["opening"] = NO_OPENING
        rows, seats = np.divmod(np.arange(len(games) * players, dtype=np.int64), players)
        vectors = np.empty((len(rows), OBSERVATION_SIZE), np.float32)
        observe_games(states, no_moves, rows, seats, vectors)
        observations = vectors.reshape(len(games), players, OBSERVATION_SIZE)
        return Finished(games, states["seed"], states["scores"][:, :players], winners, observations)

    @exclusive
    def game(self, index: int) -> Game:
        """A copy of one game, with its history, as it stands before any move under way."""
        index = require_integer("the game's index", index, 0, len(self) - 1)
        states = self.core.states[index : index + 1]
        journal = self.core.journals[index, : states["page"].item() + 2]
        return Game.from_core(self.settings.rules, Core(states, journal).copy())

    @exclusive
    def copy(self, games: Any = None, *, restart: bool = False) -> "BatchEnv":
        """A new batch that goes on from the games at these places, which may repeat."""
        games = self._indices(games)
        copies = BatchEnv(len(games), restart=restart, threads=self._threads, **vars(self.settings))
        copies._core = BatchCore(*(pick_records(records, games) for records in self.core))
        return copies

    @exclusive
    def save(self) -> dict[str, Array]:
        """Every game as plain arrays, fit for `numpy.savez` or safetensors."""
        return save_core(self.core, self.settings)

    @exclusive
    def restore(self, arrays: Mapping[str, Array]) -> Step:
        """Go on from what a batch of the same size and settings saved."""
        self._core, self._seed = restore_core(arrays, len(self), self.settings), None
        return self._look(self._outputs(None, observe=True))
