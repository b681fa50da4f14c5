"""A batch of games as an algorithm meets it: inputs for its network, steps, and copies.

The rewards are the environment's, with two additions that the run's settings ask for. The card
bonus is potential-based shaping: it pays for captured cards at once, and takes that back when the
round ends, so it changes no episode's total. The win bonus pays for winning the episode.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casino_agents.config import GameConfig
from casino_agents.networks.base import Network
from casino_agents.networks.config import PointsRule, ValueEstimate
from casino_agents.networks.inputs import Inputs, as_array
from casino_env import BatchEnv, IllegalMoveError, Step
from casino_env._jit import entry
from casino_env.arrays import (
    BoolArray,
    ByteArray,
    Float32Array,
    IntArray,
    RecordArray,
    whole_numbers,
)
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.envs.batch_core import derive_seeds
from casino_env.errors import require_flag
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.cards import count
from casino_env.rules.hidden import sample_hidden
from casino_env.rules.play import side_pile
from casino_env.rules.rng import MAX_SEED, derive_seed
from casino_env.rules.state import NOBODY, States, side_count


@dataclass(frozen=True)
class Experience:
    """One decision in each game, and what came of it before the learner's next one there.

    Args:
        views: What the movers saw, packed as uint8 [games, bytes]. `GameBatch.inputs` takes these.
        seats: The seat that decided, [games]. It is -1 in a copy that had ended.
        picking: Whether the decision went on with a move begun in the step before, [games].
        actions: The action ids, [games].
        rewards: What each seat was paid, also for the opponents' replies, [games, players].
        terminated: Whether the episode ended, [games].
        truncated: Whether `max_rounds` stopped the match, [games].
    """

    views: ByteArray
    seats: IntArray
    picking: BoolArray
    actions: IntArray
    rewards: Float32Array
    terminated: BoolArray
    truncated: BoolArray


class GameBatch:
    """Games that are stepped together, for the run's rewards.

    An algorithm never makes one: it has `trainer.env`, and the copies of that.

    Args:
        batch: The games themselves.
        settings: The run's game and rewards.
        network: The run's network, which decides what the inputs and the views hold.
        seed: The seed from which actions are sampled.
    """

    def __init__(self, batch: BatchEnv, settings: GameConfig, network: Network, seed: int) -> None:
        self.batch = batch
        """The games themselves, hidden cards included. Look at them, but step them from here."""
        self.streams = np.empty(len(batch), np.int64)
        """A random stream for each game, from which its actions are sampled."""
        derive_seeds(seed, self.streams)
        self.settings = settings
        self._network = network
        self._sides = settings.rules.sides(settings.players)
        self._rows = np.arange(len(batch), dtype=np.int64)
        self._packed: PackedViews | None = None

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def seats(self) -> IntArray:
        """The seat to move in each game, [games]."""
        return np.array(self.batch.core.states["turn"])

    @property
    def over(self) -> BoolArray:
        """Which games have ended, [games]; only copies do, as the run's own games restart."""
        return self.batch.over

    def views(self) -> ByteArray:
        """Pack what the movers see, to be kept in a buffer.

        Returns:
            A new uint8 array [games, bytes], as in `Experience.views`.
        """
        return self._views().rows.copy()

    def inputs(self, views: ArrayLike | None = None) -> Inputs:
        """Make the inputs that the run's networks take.

        Args:
            views: Stored views [rows, bytes], any number of them. By default the games' own now.

        Returns:
            The inputs, with a row for each view.
        """
        packed = self._views() if views is None else self._views().with_rows(as_array(views))
        return self._network.inputs_of_views(packed)

    def step(self, actions: Any) -> Experience:
        """Take one action in each game, and let any opponents reply.

        Args:
            actions: Action ids [games], as an array or a tensor. Those of games that have ended
                are ignored.

        Returns:
            The decisions, and what came of them.

        Raises:
            IllegalMoveError: If an action is not legal.
        """
        core = self.batch.core
        experience = Experience(
            actions=whole_numbers("actions", as_array(actions), len(self), IllegalMoveError),
            views=self.views(),
            seats=np.where(core.states["over"], NOBODY, self.seats),
            picking=core.turns["opening"] != NO_OPENING,
            rewards=np.zeros((len(self), self.settings.players), np.float32),
            terminated=np.zeros(len(self), np.bool_),
            truncated=np.zeros(len(self), np.bool_),
        )
        before = potentials(core.states, self.settings)
        self._play(experience)
        self._packed = None
        going_on = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += potentials(core.states, self.settings) * going_on[:, None] - before
        return experience

    def copy(self, games: Any = None, *, resample: bool = False) -> "GameBatch":
        """Copy games, to play on from them in every seat.

        The copies have no opponents, don't restart, and count as no steps of the run.

        Args:
            games: The indices of the games to copy, which may repeat. By default all, once each.
            resample: Give each copy its own determinization, which is a random deal of the cards
                that its mover can't see. Otherwise the copies hold the true hidden cards.

        Returns:
            A batch with a game for each index.
        """
        require_flag("resample", resample)
        batch = self.batch.copy(as_array(games))
        action_seed, card_seed = self._seeds_for_a_copy()
        if resample:
            _determinize(batch.core.states, batch.core.journals, np.array([card_seed], np.int64))
        return GameBatch(batch, self.settings, self._network, action_seed)

    def _seeds_for_a_copy(self) -> tuple[int, int]:
        """Return two new seeds. They come from the first game's stream, which checkpoints hold."""
        generator = np.random.default_rng(self.streams.item(0) & MAX_SEED)
        self.streams[0], action_seed, card_seed = generator.integers(MAX_SEED, size=3).tolist()
        return action_seed, card_seed

    def _views(self) -> PackedViews:
        if self._packed is None:
            core, rows = self.batch.core, self._rows
            reads_history = self._network.reads_history
            histories = pack_histories(core.states, core.journals, rows) if reads_history else None
            self._packed = pack_views(core.states, core.turns, rows, histories)
        return self._packed

    def _play(self, experience: Experience) -> None:
        """Play the experience's actions, and fill in its rewards and its endings."""
        self._record_rewards(self.batch.step(experience.actions, observe=False), experience)

    def _record_rewards(self, step: Step, experience: Experience) -> None:
        """Add a step of the batch to `experience`. The step's own rewards gain any win bonus."""
        if self.settings.win_bonus and (ended := step.terminated | step.truncated).any():
            winners = self.batch.finished().winners
            has_a_winner = winners.any(axis=1, keepdims=True)
            shares = (self._sides * winners - has_a_winner) / (self._sides - 1)
            step.rewards[ended] += self.settings.win_bonus * shares
        # What opponents take in a new episode before the learner's first move is not its doing.
        going_on = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += step.rewards * going_on[:, np.newaxis]
        experience.terminated[:] |= step.terminated
        experience.truncated[:] |= step.truncated


@entry
def _determinize(states: States, journals: RecordArray, stream: IntArray) -> None:
    for game in range(len(states)):
        state = states[game]
        if not state.over:
            sample_hidden(state, journals[game, state.page], state.turn, stream)
            state.seed = derive_seed(stream[0], game)  # for the later rounds of a match


def points_rule(estimate: ValueEstimate | None, game: GameConfig) -> PointsRule | None:
    """Return how an estimate of the return in this game converts to points, or None if it can't."""
    pays_points = game.episode == "round" and game.reward != "win"
    if estimate is None or not pays_points or game.win_bonus:
        return None
    return PointsRule(estimate, game.reward == "dense", card_bonus_of(game))


def card_bonus_of(game: GameConfig) -> float:
    """Return the card bonus that is in force, which is 0 under any reward but `dense`."""
    return game.card_bonus if game.reward == "dense" else 0.0


def potentials(states: States, game: GameConfig) -> Float32Array:
    """Return each seat's shaping potential, [games, players].

    That is the card bonus times the cards of the seat's side, less the mean of the other sides'.
    """
    leads = np.empty((len(states), game.players), np.float32)
    _card_leads(states, leads)
    leads[states["over"]] = 0
    return card_bonus_of(game) * leads


@entry
def _card_leads(states: States, leads: Float32Array) -> None:
    for game in range(len(states)):
        state, captured = states[game], 0
        for seat in range(state.players):
            captured += count(state.piles[seat])
        for seat in range(state.players):
            own = count(side_pile(state, seat))
            leads[game, seat] = own - (captured - own) / (side_count(state) - 1)
