"""A batch of games as an algorithm meets it: inputs for its network, steps, and copies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from casino_agents.learning.config import GameSettings
from casino_agents.networks.base import Network
from casino_agents.networks.config import PointsRule, ValueEstimate
from casino_agents.networks.inputs import Inputs, as_array
from casino_env import BatchEnv, IllegalMoveError, Step
from casino_env._jit import entry
from casino_env.arrays import Array, whole_numbers
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.encoding.turn import NO_OPENING
from casino_env.envs.batch_core import derive_seeds
from casino_env.errors import require_flag
from casino_env.rules.cards import count
from casino_env.rules.hidden import sample_hidden
from casino_env.rules.play import side_pile
from casino_env.rules.rng import MAX_SEED, derive_seed
from casino_env.rules.state import NOBODY, States, side_count

# Potential-based shaping, which pays for captured cards at once and changes no episode's total.


def card_bonus_of(settings: GameSettings) -> float:
    return settings.card_bonus if settings.reward == "dense" else 0.0


def points_rule(estimate: ValueEstimate | None, settings: GameSettings) -> PointsRule | None:
    """How an estimate of the return under these settings converts to points, if it does."""
    pays_points = settings.episode == "round" and settings.reward != "win"
    if estimate is None or not pays_points or settings.win_bonus:
        return None
    return PointsRule(estimate, settings.reward == "dense", card_bonus_of(settings))


def potentials(states: States, settings: GameSettings) -> Array:
    """[games, players]: for the cards of each seat's side, less the mean of the other sides'."""
    leads = np.empty((len(states), settings.players), np.float32)
    _card_leads(states, leads)
    leads[states["over"]] = 0
    return card_bonus_of(settings) * leads


@entry
def _card_leads(states: States, leads: Array) -> None:
    for game in range(len(states)):
        state, captured = states[game], 0
        for seat in range(state.players):
            captured += count(state.piles[seat])
        for seat in range(state.players):
            own = count(side_pile(state, seat))
            leads[game, seat] = own - (captured - own) / (side_count(state) - 1)


# A batch of games as an algorithm meets it: inputs for its network, steps, and copies.


@dataclass(frozen=True)
class Experience:
    """One decision in each game, and what came of it before the learner's next one there."""

    views: Array
    """uint8 [games, bytes]: what the movers saw, packed. `inputs` takes these."""
    seats: Array
    """The seat that decided, or -1 in a copy that had ended."""
    picking: Array
    """The decision went on with a move begun in the step before."""
    actions: Array
    rewards: Array
    """[games, players]: what each seat was paid, for opponents' replies too."""
    terminated: Array
    truncated: Array
    """`max_rounds` stopped the match."""


class GameBatch:
    """Games in which the caller plays every seat, for the run's rewards."""

    def __init__(
        self, batch: BatchEnv, settings: GameSettings, network: Network, seed: int
    ) -> None:
        self.batch = batch
        """The games themselves, hidden cards included. Look at them, but step them from here."""
        self.streams = np.empty(len(batch), np.int64)
        """A random stream for each game, which its actions are drawn from."""
        derive_seeds(seed, self.streams)
        self.settings, self._network = settings, network
        self._sides = 2 if batch.settings.rules.partnerships else settings.players
        self._rows = np.arange(len(batch), dtype=np.int64)
        self._packed: PackedViews | None = None

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def seats(self) -> Array:
        """The seat to move in each game."""
        return np.array(self.batch.core.states["turn"])

    @property
    def over(self) -> Array:
        """Which games have ended. Only copies do: the run's own begin a new episode at once."""
        return self.batch.over

    def views(self) -> Array:
        """What the movers see, packed as in `Experience.views`."""
        return self._views().rows.copy()

    def inputs(self, views: Array | None = None) -> Inputs:
        """What the run's networks take: for the games as they stand, or for stored `views`."""
        packed = self._views() if views is None else self._views().with_rows(as_array(views))
        return self._network.inputs_of_views(packed)

    def step(self, actions: Any) -> Experience:
        """Take an action id in each game. Those of games that have ended are ignored."""
        actions = whole_numbers("actions", as_array(actions), len(self), IllegalMoveError)
        core, settings = self.batch.core, self.settings
        picking = core.turns["opening"] != NO_OPENING
        seats = np.where(core.states["over"], NOBODY, self.seats)
        experience = Experience(self.views(), seats, picking, actions, *self._no_results())
        before = potentials(core.states, settings)
        self._play(experience)
        self._packed = None
        going_on = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += potentials(core.states, settings) * going_on[:, None] - before
        return experience

    def copy(self, games: Any = None, *, resample: bool = False) -> "GameBatch":
        """Copies to play on from: of every game, or of those at `games`, which may repeat.

        They have no opponents, don't restart and count as no steps of the run. They hold the true
        hidden cards, or with `resample` each has a draw of its own of all that its mover can't see.
        """
        require_flag("resample", resample)
        batch = self.batch.copy(as_array(games))
        for_actions, for_cards = self._seeds_for_a_copy()
        if resample:
            _resample(batch.core.states, batch.core.journals, np.array([for_cards], np.int64))
        return GameBatch(batch, self.settings, self._network, for_actions)

    def _seeds_for_a_copy(self) -> tuple[int, int]:
        generator = np.random.default_rng(self.streams.item(0) & MAX_SEED)
        self.streams[0], for_actions, for_cards = generator.integers(MAX_SEED, size=3).tolist()
        return for_actions, for_cards

    def _views(self) -> PackedViews:
        if self._packed is None:
            core, rows = self.batch.core, self._rows
            reads_history = self._network.reads_history
            pasts = pack_histories(core.states, core.journals, rows) if reads_history else None
            self._packed = pack_views(core.states, core.turns, rows, pasts)
        return self._packed

    def _no_results(self) -> tuple[Array, Array, Array]:
        terminated, truncated = np.zeros((2, len(self)), np.bool_)
        return np.zeros((len(self), self.settings.players), np.float32), terminated, truncated

    def _play(self, experience: Experience) -> None:
        self._record_rewards(self.batch.step(experience.actions, observe=False), experience)

    def _record_rewards(self, step: Step, experience: Experience) -> None:
        """Add a step of the batch to `experience`. The step's own rewards gain any win bonus."""
        if self.settings.win_bonus and (ended := step.terminated | step.truncated).any():
            winners = self.batch.finished().winners
            shares = (self._sides * winners - winners.any(axis=1, keepdims=True)) / (
                self._sides - 1
            )
            step.rewards[ended] += self.settings.win_bonus * shares
        # What opponents take in a new episode before the learner's first move is not its doing.
        going_on = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += step.rewards * going_on[:, np.newaxis]
        experience.terminated[:] |= step.terminated
        experience.truncated[:] |= step.truncated


@entry
def _resample(states: States, journals: Array, stream: Array) -> None:
    for game in range(len(states)):
        state = states[game]
        if not state.over:
            sample_hidden(state, journals[game, state.page], state.turn, stream)
            state.seed = derive_seed(stream[0], game)  # for the later rounds of a match
