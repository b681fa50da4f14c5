"""Many games of Casino, stepped together in compiled code.

`BatchEnv` checks what a user gives, and calls the loops in batch_core.py. Those trust every shape
and index, so they get copies of the inputs, which neither another thread nor the writing of the
outputs can change after the check.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from casino_env._jit.threads import Guarded, exclusive, thread_pool
from casino_env.arrays import (
    AnyArray,
    BoolArray,
    Float32Array,
    IntArray,
    MaskArray,
    RecordArray,
    flags,
    numbers_between,
    whole_numbers,
)
from casino_env.encoding.draft import Draft
from casino_env.encoding.face_down import refuse_history
from casino_env.encoding.observation import (
    FULL_STATE_SIZE,
    OBSERVATION_SIZE,
    pack_histories,
    unpack_histories,
)
from casino_env.encoding.turn import TURN
from casino_env.envs.batch_core import (
    REFUSED,
    BatchCore,
    derive_seeds,
    find_winners,
    mask_games,
    new_core,
    next_seeds,
    observe_games,
    restore_last_rounds,
    start_games,
    step_games,
    write_full_states,
)
from casino_env.envs.saved_batches import restore_core, save_core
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
from casino_env.rules.actions import ACTION_COUNT, FIRST_PICK, NO_OPENING
from casino_env.rules.cards import DECK
from casino_env.rules.options import Rules, as_rules
from casino_env.rules.play import extended_journals
from casino_env.rules.rng import MAX_SEED, fresh_seed
from casino_env.rules.state import NOBODY, States, pick_records

MAX_GAMES = 1_000_000
MAX_THREADS = 256

_BYTES_PER_GAME = 8000  # its records, two rounds' histories and one step's arrays
_NO_ACTION = -1


class Step(NamedTuple):
    """What `BatchEnv.reset` and `BatchEnv.step` return, with a row for each game.

    A game that ended and restarted already shows its next episode in the first three fields.

    Args:
        observation: float32 [games, 790], for the seat to move. [games, 0] with `observe=False`.
        action_mask: int8 [games, 574], 1 for each legal action of the seat to move.
        seat: int64 [games], the seat to move.
        rewards: float32 [games, players], what this step paid to each seat.
        terminated: bool [games], whether this step ended the episode by the rules or a forfeit.
        truncated: bool [games], whether `max_rounds` stopped the match in this step.
    """

    observation: Float32Array
    action_mask: MaskArray
    seat: IntArray
    rewards: Float32Array
    terminated: BoolArray
    truncated: BoolArray


class Finished(NamedTuple):
    """The episodes that ended in the last step, with a row for each.

    Args:
        games: int64 [ended], their indices in the batch.
        seeds: int64 [ended], the `Game` seed of each.
        scores: int64 [ended, players], the final scores.
        winners: bool [ended, players], whether each seat won.
        observations: float32 [ended, players, 790], each seat's last observation.
    """

    games: IntArray
    seeds: IntArray
    scores: IntArray
    winners: BoolArray
    observations: Float32Array


class BatchEnv(Guarded):
    """A vectorised environment: many games under the same settings, stepped in one call.

    It plays exactly as `env` does. Calls from several threads take turns. See docs/environment.md.

    Args:
        games: The number of games.
        seed: Decides every shuffle of every game. By default the first `reset` takes one from the
            operating system.
        rules: A `Rules`, or the name of a preset.
        players: 2, 3 or 4.
        episode: "match", or "round" for a single round.
        reward: "win" at the episode's end, "margin" in points at each round's end, or "dense",
            which pays as much of the margin as it can at each capture.
        picks: Whether a move's table cards are picked in further actions. If not, every turn is
            one action, which plays its richest move.
        illegal: "raise" refuses an illegal action, and "forfeit" ends its episode as a loss.
        face_down: Whether the piles lie face down. An observation then has no `unseen`, and its
            piles and played cards are only those of the moves from the seat's own last move on.
        restart: Whether a game that ends begins its next episode in the same step. If not, it
            stays as it ended until `reset` or `reset_games`.
        threads: The number of threads that step the games. The results don't depend on it.

    Example:
        >>> from casino_env import BatchEnv
        >>> batch = BatchEnv(4, seed=0, episode="round", restart=False)
        >>> step = batch.reset()
        >>> step.observation.shape, step.action_mask.shape
        ((4, 790), (4, 574))
        >>> while not batch.over.all():
        ...     step = batch.step(step.action_mask.argmax(axis=1))
        >>> batch.finished().scores.shape
        (4, 2)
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
        face_down: bool = False,
        restart: bool = True,
        threads: int = 1,
    ) -> None:
        self.settings = EnvSettings(
            as_rules(rules), players, episode, reward, picks, illegal, face_down
        )
        games = require_integer("the number of games", games, 1, MAX_GAMES)
        require_flag("restart", restart)
        self._restart = restart
        self._threads = require_integer("threads", threads, 1, MAX_THREADS)
        self._seed = None if seed is None else check_seed(seed)
        check_memory(games * _BYTES_PER_GAME, f"a batch of {games:,} games", "use fewer games")
        self._default_tables = np.full(games, WITH_PICKS if picks else RICHEST, np.int64)
        self._all_active = np.ones(games, np.bool_)
        self._acceptable = np.empty(games, np.bool_)
        self._core: BatchCore | None = None

    def __len__(self) -> int:
        return len(self._all_active)

    @property
    def core(self) -> BatchCore:
        """The games as compiled code sees them. The layout may change from release to release."""
        if self._core is None:
            raise CasinoError("call reset() before using the batch")
        return self._core

    @property
    def seed(self) -> int | None:
        """The seed from which the games' own seeds were derived.

        Without a given seed it is None until the first `reset`. It is None too after
        `reset(seeds=...)`, `restore` or `copy`.
        """
        return self._seed

    @property
    def seeds(self) -> IntArray:
        """The `Game` seed of each episode now in play, as int64 [games]."""
        return np.array(self.core.states["seed"])

    @property
    def over(self) -> BoolArray:
        """Whether each game has ended and stays so, as bool [games]. It needs `restart=False`."""
        over: BoolArray = self.core.states["over"] | (self.core.ledgers["forfeiter"] != NOBODY)
        return over

    @exclusive
    def reset(
        self,
        seed: int | None = None,
        *,
        seeds: ArrayLike | None = None,
        out: Step | None = None,
        observe: bool = True,
    ) -> Step:
        """Start a new episode in every game.

        With neither `seed` nor `seeds`, the first reset uses the batch's seed, and later resets go
        on to each game's next shuffle.

        Args:
            seed: The seed from which each game's is derived. Derived seeds are at least 2**62.
            seeds: [games], the `Game` seed of each game, in place of `seed`.
            out: The arrays to write to, in place of fresh ones.
            observe: False skips the observations, and still gives the masks.

        Returns:
            A `Step` with a row for each game, in which nothing is paid and no episode ends.
        """
        out = self._outputs(out, observe)
        games = self._indices(None)
        if seeds is not None:
            if seed is not None:
                raise CasinoError("give reset either seed or seeds, not both")
            seeds = numbers_between("seeds", seeds, len(self), 0, MAX_SEED)
            self._seed = None
        elif seed is None and self._core is not None:
            seeds = self._next_seeds(games)
        else:
            if seed is None:
                seed = fresh_seed() if self._seed is None else self._seed
            self._seed = check_seed(seed)
            seeds = np.empty(len(self), np.int64)
            derive_seeds(self._seed, seeds)
        core = self._core = new_core(len(self), self.settings)
        start_games(core.states, core.journals, core.turns, core.ledgers, games, seeds)
        return self._current_step(out)

    @exclusive
    def reset_games(
        self, games: ArrayLike, *, seeds: ArrayLike | None = None, observe: bool = True
    ) -> Step:
        """Start a new episode in some games, and leave the others as they are.

        Args:
            games: [rows], the indices of the games to reset.
            seeds: [rows], a `Game` seed for each. By default each goes on to its next shuffle, as
                it does when it restarts by itself.
            observe: False skips the observations, and still gives the masks.

        Returns:
            A `Step` of the whole batch, in which nothing is paid and no episode ends.
        """
        core = self.core
        games = self._indices(games)
        out = self._outputs(None, observe)
        if seeds is None:
            seeds = self._next_seeds(games)
        seeds = numbers_between("seeds", seeds, len(games), 0, MAX_SEED)
        start_games(core.states, core.journals, core.turns, core.ledgers, games, seeds)
        return self._current_step(out)

    def _next_seeds(self, games: IntArray) -> IntArray:
        seeds = np.empty_like(games)
        next_seeds(self.core.states, games, seeds)
        return seeds

    @exclusive
    def step(
        self,
        actions: Any,
        *,
        active: ArrayLike | None = None,
        tables: ArrayLike | None = None,
        out: Step | None = None,
        observe: bool = True,
        illegal: Illegal | None = None,
    ) -> Step:
        """Take one action in each game.

        Args:
            actions: [games], an action id for each game, or a list of ids and whole `Move`s.
            active: bool [games], the games to step. The others wait, and their actions are ignored.
            tables: [games], for compiled agents. With each action, the bit set of a whole move's
                table cards, or -1 to go on with picks, or -2 for the richest move.
            out: The arrays to write to, such as the last step's, in place of fresh ones.
            observe: False skips the observations, and still gives the masks.
            illegal: What an illegal action does in this step, in place of the batch's setting.

        Returns:
            A `Step` with a row for each game.

        Raises:
            IllegalMoveError: If an action is refused. No game has then changed.
        """
        games = len(self.core.states)
        settings = self.settings if illegal is None else replace(self.settings, illegal=illegal)
        tables = self._default_tables if tables is None else whole_numbers("tables", tables, games)
        active = self._all_active if active is None else flags("active", active, games)
        given = actions
        actions, tables = _split_moves(given, tables, active)
        actions = whole_numbers("actions", actions, games, IllegalMoveError)
        out = self._outputs(out, observe)
        if not self._advance(actions, tables, active, out, settings.illegal == "forfeit"):
            game = int(self._acceptable.argmin())
            move = given[game] if isinstance(given, list | tuple) else None
            cause = self._refusal(game, move, int(actions[game]), int(tables[game]))
            raise IllegalMoveError(f"game {game}: {cause}")
        return out

    def _advance(
        self, actions: IntArray, tables: IntArray, active: BoolArray, out: Step, forfeits: bool
    ) -> bool:
        """Step the games and return True, or mark the illegal actions in `_acceptable` instead."""
        core = self.core
        inputs = actions, tables, active, self._acceptable
        options = self.settings.scheme, self._restart, self.settings.face_down, forfeits
        pool = thread_pool(self._threads)
        last_round = step_games(pool, tuple(core), inputs, tuple(out), *options)
        journals = extended_journals(core.journals, last_round)
        if journals is not core.journals:
            self._core = core._replace(journals=journals)
        return last_round != REFUSED

    def _current_step(self, out: Step) -> Step:
        """Fill `out` with the games as they stand, by a step in which every game waits."""
        self._advance(
            self._default_tables, self._default_tables, ~self._all_active, out, forfeits=False
        )
        return out

    def _outputs(self, out: Step | None, observe: bool) -> Step:
        """Return the arrays of `out` if compiled code can write to them, or fresh ones for None."""
        if out is not None and not isinstance(out, Step):
            raise CasinoError(f"out must be a Step, not {type(out).__name__}")
        games, players = len(self), self.settings.players
        observation, mask, seat, rewards, terminated, truncated = out or (None,) * len(Step._fields)
        observation, width = (observation, OBSERVATION_SIZE) if observe else (None, 0)
        return Step(
            _output_array("out.observation", observation, (games, width), np.float32),
            _output_array("out.action_mask", mask, (games, ACTION_COUNT), np.int8),
            _output_array("out.seat", seat, (games,), np.int64),
            _output_array("out.rewards", rewards, (games, players), np.float32),
            _output_array("out.terminated", terminated, (games,), np.bool_),
            _output_array("out.truncated", truncated, (games,), np.bool_),
        )

    def _refusal(self, index: int, move: object, action: int, table: int) -> object:
        """Return why the action of game `index` is illegal, as an error or as text."""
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

    def _indices(self, games: ArrayLike | None) -> IntArray:
        if games is None:
            return np.arange(len(self), dtype=np.int64)
        return numbers_between("games", games, None, 0, len(self) - 1)

    def _seats(self, seat: ArrayLike | None, games: IntArray) -> IntArray:
        if seat is None:
            seat = self.core.states["turn"][games]
        seats = np.full(len(games), seat) if np.ndim(seat) == 0 else seat
        return numbers_between("seat", seats, len(games), 0, self.settings.players - 1)

    @exclusive
    def observe(
        self,
        seat: ArrayLike | None = None,
        *,
        games: ArrayLike | None = None,
        out: Float32Array | None = None,
    ) -> Float32Array:
        """Return what a seat sees of each game.

        Args:
            seat: One seat for all the games, or [rows], one for each. By default the seat to move.
            games: [rows], the indices of the games. By default all of them.
            out: The array to write to, in place of a fresh one.

        Returns:
            The observations, as float32 [rows, 790].
        """
        core = self.core
        games = self._indices(games)
        out = _output_array("out", out, (len(games), OBSERVATION_SIZE), np.float32)
        seats, face_down = self._seats(seat, games), self.settings.face_down
        observe_games(core.states, core.journals, core.turns, games, seats, face_down, out)
        return out

    @exclusive
    def history(
        self,
        seat: ArrayLike | None = None,
        *,
        games: ArrayLike | None = None,
        finished: bool = False,
    ) -> NDArray[np.int8]:
        """Return the moves of each game's current round, as a seat sees them.

        Args:
            seat: One seat for all the games, or [rows], one for each. By default the seat to move.
            games: [rows], the indices of the games. By default all of them.
            finished: Whether to give the last histories of episodes that ended in the last step.
                `games` then defaults to those that `finished()` lists.

        Returns:
            The histories, as int8 [rows, 48, 177]. `HISTORY` names their fields.

        Raises:
            CasinoError: If the batch has `face_down=True`.
        """
        refuse_history(self.settings.face_down)
        require_flag("finished", finished)
        core = self.core
        ended = core.endings["ended"]
        games = self._indices(np.flatnonzero(ended) if finished and games is None else games)
        if not finished:
            seats = self._seats(seat, games)
            return unpack_histories(pack_histories(core.states, core.journals, games, seats))
        others = games[~ended[games]]
        if len(others):
            raise CasinoError(f"no episode of game {others[0]} ended in the last step")
        states, journals = self._as_they_ended(games)
        rows = np.arange(len(games), dtype=np.int64)
        last_seats = None if seat is None else self._seats(seat, games)
        return unpack_histories(pack_histories(states, journals, rows, last_seats))

    def _as_they_ended(self, games: IntArray) -> tuple[States, RecordArray]:
        """Return copies of the states and journals of games whose episodes have just ended."""
        states = pick_records(self.core.final_states, games)
        journals = pick_records(self.core.journals, games)
        restore_last_rounds(states, journals)
        return states, journals

    @exclusive
    def action_mask(self, *, games: ArrayLike | None = None) -> MaskArray:
        """Return the legal actions of the seat to move in each game.

        Args:
            games: [rows], the indices of the games. By default all of them.

        Returns:
            The masks, as int8 [rows, 574].
        """
        games = self._indices(games)
        masks = np.empty((len(games), ACTION_COUNT), np.int8)
        mask_games(self.core.turns, games, masks)
        return masks

    @exclusive
    def state(self, *, out: Float32Array | None = None) -> Float32Array:
        """Return each game's full state, for a centralised critic.

        Args:
            out: The array to write to, in place of a fresh one.

        Returns:
            float32 [games, 1002]: the mover's face-up observation, and then all that it hides.
        """
        out = _output_array("out", out, (len(self), FULL_STATE_SIZE), np.float32)
        write_full_states(self.core.states, self.core.turns, out)
        return out

    @exclusive
    def finished(self) -> Finished:
        """Return how the episodes that ended in the last step came out.

        Returns:
            Their `games` and `seeds` [ended], `scores` and `winners` [ended, players], and every
            seat's last `observations` [ended, players, 790].
        """
        core, players = self.core, self.settings.players
        games = np.flatnonzero(core.endings["ended"])
        winners = np.empty((len(games), players), np.bool_)
        find_winners(core.final_states, core.endings, games, winners)
        states, journals = self._as_they_ended(games)
        no_moves = np.zeros(len(games), TURN)
        no_moves["opening"] = NO_OPENING
        rows, seats = np.divmod(np.arange(len(games) * players, dtype=np.int64), players)
        vectors = np.empty((len(rows), OBSERVATION_SIZE), np.float32)
        observe_games(states, journals, no_moves, rows, seats, self.settings.face_down, vectors)
        observations = vectors.reshape(len(games), players, OBSERVATION_SIZE)
        return Finished(games, states["seed"], states["scores"][:, :players], winners, observations)

    @exclusive
    def game(self, index: int) -> Game:
        """Return a copy of one game.

        Args:
            index: The game's index in the batch.

        Returns:
            A `Game` with its history, as it stands before any move that is under way.
        """
        index = require_integer("the game's index", index, 0, len(self) - 1)
        states = self.core.states[index : index + 1]
        journal = self.core.journals[index, : states["page"].item() + 2]
        return Game.from_core(self.settings.rules, Core(states, journal).copy())

    @exclusive
    def copy(self, games: ArrayLike | None = None, *, restart: bool = False) -> "BatchEnv":
        """Return a new batch that goes on from copies of some games.

        Args:
            games: [rows], the indices of the games, which may repeat. By default all of them.
            restart: Whether the new batch restarts the games that end.

        Returns:
            A batch of `rows` games with the same settings, which needs no `reset`.
        """
        games = self._indices(games)
        copies = BatchEnv(len(games), restart=restart, threads=self._threads, **vars(self.settings))
        copies._core = BatchCore(*(pick_records(records, games) for records in self.core))
        return copies

    @exclusive
    def save(self) -> dict[str, AnyArray]:
        """Return every game as plain arrays, for `restore`.

        Returns:
            The arrays by name, fit for `numpy.savez` or safetensors.
        """
        return save_core(self.core, self.settings)

    @exclusive
    def restore(self, arrays: Mapping[str, AnyArray]) -> Step:
        """Go on from the games that a batch of the same size and settings saved.

        Args:
            arrays: What `save` returned, or an open `.npz` file of it.

        Returns:
            A `Step` with a row for each game, in which nothing is paid and no episode ends.

        Raises:
            CasinoError: If the arrays are damaged, or are of another size or other settings.
        """
        self._core = restore_core(arrays, len(self), self.settings)
        self._seed = None
        return self._current_step(self._outputs(None, observe=True))


def _output_array(name: str, out: Any, shape: tuple[int, ...], dtype: type) -> AnyArray:
    """Return `out` if compiled code can write to it, or a fresh array if it is None."""
    if out is None:
        return np.empty(shape, dtype)
    if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype):
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise CasinoError(f"{name} must be a {np.dtype(dtype)} array of shape {shape}, not {found}")
    if not out.flags.carray:
        raise CasinoError(f"{name} must be writable and C-contiguous")
    return out


def _split_moves(actions: Any, tables: IntArray, active: BoolArray) -> tuple[Any, IntArray]:
    """Return `actions` and `tables` with each `Move` split into its opening and its table cards.

    A move that has no action id becomes an action that the engine refuses. So does whatever stands
    for a game that waits, such as None.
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
