"""The games that an algorithm plays: inputs for its network, steps, copies, and its opponents.

A `GameBatch` is games in which the caller has every seat. The run's own are a `RolloutEnv`, which
also seats an opponent that `Opponents` samples for each episode, so that the learner is to move in
every game at every step.

The rewards are the environment's, with two additions that the run's settings ask for. The card
bonus is potential-based shaping: it pays for captured cards at once, and takes that back when the
round ends, so it changes no episode's total. The win bonus pays for winning the episode.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from casino_agents.config import POOL, SELF, GameConfig, OpponentConfig
from casino_agents.networks.base import Network
from casino_agents.networks.config import PointsRule, ValueEstimate
from casino_agents.networks.inputs import Inputs, as_array
from casino_agents.players.base import Agent, Games
from casino_agents.players.neural import agent_for
from casino_agents.players.seating import LEARNER, OpponentEnv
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
from casino_env.encoding.packed import PackedViews
from casino_env.envs.batch_core import derive_seeds
from casino_env.envs.stepping import RICHEST
from casino_env.errors import require_flag
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.cards import DECK_SIZE, count
from casino_env.rules.hidden import sample_hidden
from casino_env.rules.play import side_pile
from casino_env.rules.rng import MAX_SEED, derive_seed
from casino_env.rules.state import NOBODY, States, side_count

_WIN_RATE_DECAY = 0.998  # for each episode, of an opponent's moving win rate against the learner
_GAMES_FOR_A_THREAD = 2048  # waking a thread takes as long as stepping hundreds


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

    def of_games(self, games: IntArray) -> "Experience":
        """Select some of the games, as for a minibatch of whole trajectories.

        Args:
            games: Their indices, [rows].

        Returns:
            The same step, with a row for each index.
        """
        return Experience(**{name: column[games] for name, column in vars(self).items()})


@dataclass
class DecisionCounts:
    """How many decisions one worker has taken, in the run's own games and in all others."""

    steps: int = 0
    copy_steps: int = 0


class GameBatch:
    """Games that are stepped together, for the run's rewards.

    An algorithm gets one as `trainer.env`, and others from that one's `copy` and `new_games`.

    Args:
        batch: The games themselves.
        settings: The run's game and rewards.
        network: The run's network, which decides what the inputs and the views hold.
        seed: The seed from which actions are sampled.
        counts: Where its decisions are counted, along with those of its copies.
    """

    def __init__(
        self,
        batch: BatchEnv,
        settings: GameConfig,
        network: Network,
        seed: int,
        counts: DecisionCounts,
    ) -> None:
        self.batch = batch
        """The games themselves, hidden cards included. Look at them, but step them from here."""
        self.streams = np.empty(len(batch), np.int64)
        """A random stream for each game, from which its actions are sampled."""
        derive_seeds(seed, self.streams)
        self.settings = settings
        self._network = network
        self._counts = counts
        self._sides = settings.rules.sides(settings.players)
        self._rows = np.arange(len(batch), dtype=np.int64)
        self._packed: PackedViews | None = None
        self.step_count = 0
        """How often these games have been stepped in this process."""

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def seats(self) -> IntArray:
        """The seat to move in each game, [games]."""
        return np.array(self.batch.core.states["turn"])

    @property
    def stock_sizes(self) -> IntArray:
        """The number of cards that are yet to be dealt in each game's round, [games]."""
        return np.array(DECK_SIZE - self.batch.core.states["dealt"], np.int64)

    @property
    def over(self) -> BoolArray:
        """Which games have ended, [games]; the run's own never have, as they restart."""
        return self.batch.over

    @property
    def is_recurrent(self) -> bool:
        """Whether the run's networks have a state, and so take their inputs from a `Memory`."""
        return self._network.is_recurrent

    def views(self) -> ByteArray:
        """Pack what the movers see, to be kept in a buffer.

        Returns:
            A new uint8 array [games, bytes], as in `Experience.views`.
        """
        return self._packed_views().rows.copy()

    def inputs(self, views: ArrayLike | None = None) -> Inputs:
        """Make the inputs that the run's networks take.

        Args:
            views: Stored views [rows, bytes], any number of them. By default the games' own now.

        Returns:
            The inputs, with a row for each view.
        """
        own = self._packed_views()
        return self._network.inputs_of_views(
            own if views is None else own.with_rows(as_array(views))
        )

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
        before = _potentials(core.states, self.settings)
        self._play(experience)
        self._count(int(np.count_nonzero(experience.seats != NOBODY)))
        self._packed, self.step_count = None, self.step_count + 1
        continues = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += (
            _potentials(core.states, self.settings) * continues[:, None] - before
        )
        return experience

    def copy(self, games: Any = None, *, resample: bool = False) -> "GameBatch":
        """Copy games, to play on from them in every seat.

        The copies have no opponents and don't restart. Their decisions count as `copy_steps`.

        Args:
            games: The indices of the games to copy, which may repeat. By default all, once each.
            resample: Give each copy its own determinization, which is a random deal of the cards
                that its mover can't see. Otherwise the copies hold the true hidden cards.

        Returns:
            A batch with a game for each index.
        """
        require_flag("resample", resample)
        batch = self.batch.copy(as_array(games))
        action_seed, card_seed = self._next_seeds()
        if resample:
            _determinize(batch.core.states, batch.core.journals, np.array([card_seed], np.int64))
        return GameBatch(batch, self.settings, self._network, action_seed, self._counts)

    def new_games(self, count: int | None = None) -> "GameBatch":
        """Shuffle and deal new games, to play them in every seat from the start of an episode.

        Like copies, they have no opponents and don't restart, and their decisions count as
        `copy_steps`.

        Args:
            count: How many games. By default as many as this batch has.

        Returns:
            A batch of `count` games, with the run's rules and rewards.
        """
        action_seed, card_seed = self._next_seeds()
        count = len(self) if count is None else count
        batch = BatchEnv(count, card_seed, restart=False, **vars(self.batch.settings))
        batch.reset(observe=False)
        return GameBatch(batch, self.settings, self._network, action_seed, self._counts)

    def _next_seeds(self) -> tuple[int, int]:
        """Return seeds for actions and for cards, from a stream that checkpoints hold."""
        generator = np.random.default_rng(self.streams.item(0) & MAX_SEED)
        self.streams[0], action_seed, card_seed = generator.integers(MAX_SEED, size=3).tolist()
        return action_seed, card_seed

    def _count(self, decisions: int) -> None:
        self._counts.copy_steps += decisions

    def _packed_views(self) -> PackedViews:
        """Return the movers' views, which are packed once between two steps."""
        if self._packed is None:
            self._packed = Games(*self.batch.core[:3]).views_for(self._network, self._rows)
        return self._packed

    def _play(self, experience: Experience) -> None:
        """Play the experience's actions, and fill in its rewards and its endings."""
        self._record_rewards(self.batch.step(experience.actions, observe=False), experience)

    def _record_rewards(self, step: Step, experience: Experience) -> None:
        """Add any win bonus to a step's rewards, and add those and its endings to `experience`."""
        if self.settings.win_bonus and (ended := step.terminated | step.truncated).any():
            winners = self.batch.finished().winners
            has_a_winner = winners.any(axis=1, keepdims=True)
            shares = (self._sides * winners - has_a_winner) / (self._sides - 1)
            step.rewards[ended] += self.settings.win_bonus * shares
        # What opponents take in a new episode before the learner's first move is not its doing.
        continues = ~(experience.terminated | experience.truncated)
        experience.rewards[:] += step.rewards * continues[:, np.newaxis]
        experience.terminated[:] |= step.terminated
        experience.truncated[:] |= step.truncated


@entry
def _determinize(states: States, journals: RecordArray, stream: IntArray) -> None:
    """Deal anew, in each game, the cards that its mover can't see."""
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
    return PointsRule(estimate, game.reward == "dense", _card_bonus_of(game))


def _card_bonus_of(game: GameConfig) -> float:
    """Return the card bonus that is in force, which is 0 under any reward but `dense`."""
    return game.card_bonus if game.reward == "dense" else 0.0


def _potentials(states: States, game: GameConfig) -> Float32Array:
    """Return each seat's shaping potential, [games, players].

    That is the card bonus times the cards of the seat's side, less the mean of the other sides'.
    """
    leads = np.empty((len(states), game.players), np.float32)
    _write_card_leads(states, leads)
    leads[states["over"]] = 0
    return _card_bonus_of(game) * leads


@entry
def _write_card_leads(states: States, leads: Float32Array) -> None:
    """Write each seat's lead in captured cards into `leads`, [games, players]."""
    for game in range(len(states)):
        state, captured = states[game], 0
        for seat in range(state.players):
            captured += count(state.piles[seat])
        for seat in range(state.players):
            own = count(side_pile(state, seat))
            leads[game, seat] = own - (captured - own) / (side_count(state) - 1)


class Opponents:
    """A run's opponents, by number: first the fixed agents, and then the places of the pool.

    Args:
        settings: Who plays, and how often.
        network: The learner's network, a frozen copy of which fills each place of the pool. The
            snapshots move in many small batches, so those of a network on a GPU play on the CPU.
    """

    def __init__(self, settings: OpponentConfig, network: Network) -> None:
        self._settings = settings
        shares = dict.fromkeys((SELF, POOL), 0.0)
        weights = settings.opponent_weights or (1.0,) * len(settings.opponent)
        for name, weight in zip(map(str, settings.opponent), weights, strict=True):
            shares[name] = shares.get(name, 0.0) + weight / sum(weights)
        self._self_play_share, self._pool_share = shares.pop(SELF), shares.pop(POOL)
        self._fixed_shares = list(shares.values())
        places = settings.pool_size if self._pool_share else 0
        self.pool = [network.for_small_batches().frozen_copy() for _ in range(places)]
        specs = {str(spec): spec for spec in settings.fixed_opponents}
        self.names = [*shares, *[POOL] * places]
        self.agents: list[Agent] = [specs[name].build(seed=0) for name in shares]
        self.agents += [agent_for(snapshot, "declared") for snapshot in self.pool]
        self.partner = settings.partner
        self.win_rates = np.full(len(self.agents), 0.5)
        """For each opponent, the share of recent episodes in which it beat the learner."""
        self.snapshots = 1
        """How many snapshots have been taken, counting the untrained network."""

    def sample(self, generator: np.random.Generator, games: int) -> IntArray:
        """Return an opponent's number, or `LEARNER` for self-play, for each of so many episodes."""
        pool = (np.arange(len(self.pool)) < self.snapshots).astype(float)
        if self._settings.pool_weighting == "hard":  # prioritised fictitious self-play
            pool *= 0.01 + self.win_rates[len(self._fixed_shares) :] ** 2
        shares = [
            self._self_play_share,
            *self._fixed_shares,
            *(self._pool_share * pool / pool.sum()),
        ]
        return generator.choice(len(shares), games, p=shares) + LEARNER  # which is -1

    def is_fixed(self, numbers: IntArray) -> BoolArray:
        """Return whether each number is a fixed agent's, and not a snapshot's or `LEARNER`."""
        return np.isin(numbers, range(len(self._fixed_shares)))

    def record_results(self, opponents: IntArray, learners_returns: Float32Array) -> None:
        """Update the win rates with the learner's return against each opponent, as [episodes]."""
        for opponent, result in zip(opponents, np.sign(learners_returns.round(3)), strict=True):
            score = (1 - result) / 2  # 1 if the opponent won, and a half for a tie
            self.win_rates[opponent] += (1 - _WIN_RATE_DECAY) * (score - self.win_rates[opponent])

    def after_update(self, network: Network, updates: int) -> None:
        """Put a snapshot of the network in the pool, if one is due after so many updates."""
        if self.pool and updates % self._settings.pool_every == 0:
            place = self.snapshots % len(self.pool)
            self.pool[place].load_state_dict(network.for_small_batches().state_dict())
            self.win_rates[len(self._fixed_shares) + place] = 0.5
            self.snapshots += 1

    def state_dict(self) -> dict[str, Any]:
        """Return the pool's weights and the win rates, for a checkpoint."""
        pool = [snapshot.state_dict() for snapshot in self.pool]
        return {"pool": pool, "strengths": self.win_rates, "snapshots": self.snapshots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        for snapshot, weights in zip(self.pool, state["pool"], strict=True):
            snapshot.load_state_dict(weights)
        self.win_rates[:], self.snapshots = state["strengths"], state["snapshots"]


class RolloutEnv(GameBatch):
    """The run's own games, which restart by themselves, and whose steps count for the run.

    In self-play the learner has every seat. Against anyone else it has one side.

    Args:
        settings: The games and their rewards.
        opponents: Who may sit in the other seats.
        network: The learner's network, which decides the inputs that it is given.
        shuffle_seed: Decides the cards, the opponents and the learner's sides.
        action_seed: Decides how the learner's actions are sampled.
        threads: The most threads that step the games, which change no result.
    """

    def __init__(
        self,
        settings: GameConfig,
        opponents: Opponents,
        network: Network,
        shuffle_seed: int,
        action_seed: int,
        threads: int = 1,
    ) -> None:
        batch = BatchEnv(
            settings.games,
            shuffle_seed,
            rules=settings.rules,
            players=settings.players,
            episode=settings.episode,
            reward=settings.reward,
            picks=settings.picks,
            face_down=settings.face_down,
            threads=max(1, min(threads, settings.games // _GAMES_FOR_A_THREAD)),
        )
        self.counts = DecisionCounts()
        """The decisions so far, in these games and in their copies."""
        super().__init__(batch, settings, network, action_seed, self.counts)
        self.generator = np.random.default_rng(shuffle_seed)
        """Samples each episode's opponent and side. Each update has a new one."""
        self._opponents = opponents
        partners = [opponents.partner] if opponents.partner else []
        agents = [*opponents.agents, *(partner.build(seed=0) for partner in partners)]
        self._opponent_env = OpponentEnv(batch, agents, [*opponents.names, *map(str, partners)])
        self._partner_number = len(opponents.agents)  # used only if there is a partner
        self._returns = np.zeros((len(batch), settings.players), np.float32)
        self._stagger()
        self._seat_opponents(self._rows)
        for step in self._opponent_env.replies():
            self._follow_episodes(step)

    def begin_update(self, generator: np.random.Generator) -> None:
        """Take an update's generator, and drop the opponents' caches.

        A snapshot's weights may have changed. And a resumed run begins without caches, so it rounds
        as an unbroken one does only if that has none either.
        """
        self.generator = generator
        for seats in self._opponent_env.seated:
            seats.clear_caches()

    def _stagger(self) -> None:
        """Play some random moves in each game, so that a batch has every phase of a round."""
        step = self.batch.reset(observe=False)
        round_length = self.batch.settings.rules.moves_per_round(self.batch.settings.players)
        head_starts = self.generator.integers(round_length, size=len(self))
        # An opponent can't take over half a move.
        whole_moves = np.full(len(self), RICHEST, np.int64)
        for moves in range(round_length):
            priorities = self.generator.integers(1, 128, step.action_mask.shape, np.int8)
            actions, active = (priorities * step.action_mask).argmax(axis=1), head_starts > moves
            self.batch.step(actions, tables=whole_moves, active=active, out=step, observe=False)

    def _play(self, experience: Experience) -> None:
        if self._opponent_env.seated:
            for step in self._opponent_env.step(experience.actions):
                self._record_rewards(step, experience)
                self._follow_episodes(step)
        else:  # in pure self-play nobody replies, and nobody is seated
            super()._play(experience)

    def _count(self, decisions: int) -> None:
        self.counts.steps += decisions

    def _follow_episodes(self, step: Step) -> None:
        """Where an episode has ended, record who did better, and seat a new opponent."""
        self._returns += step.rewards
        ended = np.flatnonzero(step.terminated | step.truncated)
        if len(ended):
            owners = self._opponent_env.seat_owners[ended]
            opponents = np.where(owners == self._partner_number, LEARNER, owners).max(axis=1)
            returns = self._returns[ended, owners.argmin(axis=1)]  # of a seat of the learner's
            is_opposed = opponents != LEARNER
            self._opponents.record_results(opponents[is_opposed], returns[is_opposed])
            self._returns[ended] = 0
            self._seat_opponents(ended)

    def _seat_opponents(self, rows: IntArray) -> None:
        """Sample an opponent and the learner's side for each new episode in the games at `rows`."""
        sampled = self._opponents.sample(self.generator, len(rows))
        own_sides = self.generator.integers(self._sides, size=(len(rows), 1))
        own_seats = np.arange(self.settings.players) % self._sides == own_sides
        owners = np.where(own_seats, LEARNER, sampled[:, np.newaxis])
        if self._opponents.partner:
            # The partner joins the learner and its snapshots, in either seat of their side.
            halves = np.tile(self.generator.integers(2, size=(len(rows), 2)), 2)
            is_partners_seat = np.arange(self.settings.players) // 2 == halves
            owners[is_partners_seat & ~self._opponents.is_fixed(owners)] = self._partner_number
        self._opponent_env.start_episodes(rows, owners, self.generator)

    def state_dict(self) -> dict[str, Any]:
        """Return the games, the seating and the random streams, for a checkpoint."""
        return {
            "batch": self.batch.save(),
            "steps": self.counts.steps,
            "copy_steps": self.counts.copy_steps,
            "streams": self.streams,
            "returns": self._returns,
            "seat_owners": self._opponent_env.seat_owners,
            "opponents_streams": [agent.streams for agent in self._opponent_env.seated],
            "opponents_members": [agent.assignments() for agent in self._opponent_env.seated],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.batch.restore(state["batch"])
        self.counts.steps, self.counts.copy_steps = state["steps"], state.get("copy_steps", 0)
        self._packed = None
        self.streams[:], self._returns[:] = state["streams"], state["returns"]
        # A user's agent can't be saved, so it starts afresh.
        self._opponent_env.start_episodes(
            self._rows, np.array(state["seat_owners"]), self.generator
        )
        seated = self._opponent_env.seated
        for agent, streams in zip(seated, state["opponents_streams"], strict=True):
            agent.streams[:] = streams
        for agent, saved in zip(seated, state.get("opponents_members", ()), strict=False):
            for own, members in zip(agent.assignments(), saved, strict=True):
                own[:] = members
