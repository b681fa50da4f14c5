"""Playing and learning with a recurrent network, whose state each seat of each game has its own of.

No state outlives an update. Each begins by running the network, with its present weights, over the
episodes so far, which is a burn-in from their very start. So no state is stale, and a checkpoint
holds none.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from casino_agents.learning.games import Experience, GameBatch
from casino_agents.networks.base import Network, NetworkOutput
from casino_agents.networks.inputs import Inputs, as_array, upload
from casino_agents.networks.recurrent import Level
from casino_agents.players.base import Games
from casino_agents.players.recall import missing_turns
from casino_env import CasinoError
from casino_env.arrays import BoolArray, IntArray, numbers_between
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.rewind import NO_TURN
from casino_env.rules.state import NOBODY, copy_records


class _Carried(NamedTuple):
    """One network's states as it plays."""

    step: int
    """The step of the games at which they are to be used."""
    states: Tensor
    """[games * players, state size]."""


class Memory:
    """The state of each seat of each game, for one rollout and any of a run's recurrent networks.

    It gives inputs as `GameBatch` does, and a recurrent network that is called on them gets its own
    states. For a network without state they are the usual inputs, so one loop serves both.

    Args:
        env: The games, as they stand when the rollout begins.

    Example:
        >>> import torch
        >>> from casino_agents import train
        >>> from casino_agents.learning import Algorithm, LegalCategorical, Memory
        >>> class Replay(Algorithm):
        ...     trains_recurrent = True
        ...
        ...     def update(self):
        ...         env, memory = self.trainer.env, Memory(self.trainer.env)
        ...         rollout, values = [], []
        ...         for _ in range(8):
        ...             output = self.network(inputs := memory.inputs())
        ...             actions, _ = LegalCategorical(output.logits, inputs).sample(env)
        ...             rollout.append(env.step(actions))
        ...             values.append(output.values)
        ...         through_time = self.network(memory.inputs(rollout))
        ...         print(torch.allclose(through_time.values, torch.cat(values), atol=1e-5))
        >>> quiet = dict(evaluations=0, final_matches=0, progress=False)
        >>> from warnings import catch_warnings
        >>> with catch_warnings(action="ignore"):  # it trains nothing
        ...     run = train(algorithm=Replay, network="gru", games=4, steps=32, **quiet)
        True
    """

    def __init__(self, env: GameBatch) -> None:
        self._env, self._first_step = env, env.step_count
        self._views = {0: env.views()}  # by step, to tell whether a rollout is this memory's
        self._first_games = None
        if env.is_recurrent:
            self._first_games = Games(*map(copy_records, env.batch.core[:3]))
        self._first_states: dict[Network, Tensor] = {}
        self._carried: dict[Network, _Carried] = {}

    def inputs(
        self, rollout: Sequence[Experience] | None = None, games: ArrayLike | None = None
    ) -> Inputs:
        """Make the inputs of the games as they stand, to act on, or those of a rollout, to learn.

        On a rollout's inputs a network runs through time along each seat's own decisions, and
        gradients flow back to the start of the rollout or of the episode. On the others no gradient
        flows through the state.

        Args:
            rollout: The steps of the games since this memory was made, in order.
            games: The indices of those whose rollout is wanted, [some]. By default all.

        Returns:
            Inputs with a row for each game, or for a rollout [steps * some] rows, step by step.

        Raises:
            CasinoError: If the rollout is not the steps that followed the making of this memory.
        """
        env = self._env
        if rollout is None:
            if games is not None:
                raise CasinoError("games selects from a rollout, so give the rollout too")
            inputs = env.inputs()
            if env.is_recurrent:
                self._views[env.step_count - self._first_step] = env.views()
                inputs.run_recurrent = partial(self._act, env.step_count, {})
            return inputs
        chosen = np.arange(len(env)) if games is None else as_array(games)
        chosen = numbers_between("games", chosen, None, 0, len(env) - 1)
        self._check(rollout, chosen)
        inputs = env.inputs(np.concatenate([step.views[chosen] for step in rollout]))
        if env.is_recurrent:
            levels = _levels(rollout, chosen, env.settings.players)
            inputs.run_recurrent = partial(self._unroll, chosen, levels)
        return inputs

    def _check(self, rollout: Sequence[Experience], games: IntArray) -> None:
        """Refuse a rollout in which a network would run through time with moves missing."""
        fits = (
            len(step.views) == len(views) and np.array_equal(step.views[games], views[games])
            for number, step in enumerate(rollout)
            if (views := self._views.get(number)) is not None
        )
        if not (len(rollout) and all(fits)):
            raise CasinoError(
                "a rollout must have all the games at every step, in order, from the first step "
                "after its Memory was made"
            )

    def _act(
        self, step: int, given: dict[Network, Tensor], network: Network, inputs: Inputs
    ) -> NetworkOutput:
        """Run a network on one step's inputs. `given` has the states of earlier calls on them."""
        if network in given:
            return network.forward(inputs, given[network])
        env = self._env
        if step != env.step_count:
            raise CasinoError(
                "a recurrent network is first called on a step's inputs before the games move on; "
                "afterwards, call it on memory.inputs(rollout)"
            )
        states, games = self._states_now(network), Games(*env.batch.core[:3])
        movers = upload(np.arange(len(env)) * env.settings.players + env.seats, network.device)
        is_new = upload(_have_not_decided(games), network.device).flatten()[movers, None]
        given[network] = torch.where(is_new, network.initial_state(1).detach(), states[movers])
        output = network.forward(inputs, given[network])
        assert output.state is not None, "a recurrent network returns its state"
        self._carried[network] = _Carried(
            step + 1, states.index_copy(0, movers, output.state.detach())
        )
        return output

    def _unroll(
        self, games: IntArray, levels: list[Level], network: Network, inputs: Inputs
    ) -> NetworkOutput:
        assert self._first_games, "a run's networks are all of one kind"
        by_game = self._states_at_first(network).view(len(self._env), -1, network.state_size)
        carried_in = by_game[upload(games, network.device)].flatten(0, 1)
        # A learned initial state gets gradients from the seats that still have it, too.
        is_new = upload(_have_not_decided(self._first_games)[games], network.device).view(-1, 1)
        initial = network.initial_state(1)
        starts = torch.cat([torch.where(is_new, initial, carried_in), initial])
        return network.unroll(inputs, starts, levels)

    def _states_now(self, network: Network) -> Tensor:
        """Return the states that were carried up to this step, or recall them if none were."""
        step, carried = self._env.step_count, self._carried.get(network)
        if carried and carried.step == step:
            return carried.states
        if step == self._first_step:
            return self._states_at_first(network)
        return _recalled(network, Games(*self._env.batch.core[:3]))

    def _states_at_first(self, network: Network) -> Tensor:
        if network not in self._first_states:
            assert self._first_games, "a run's networks are all of one kind"
            self._first_states[network] = _recalled(network, self._first_games)
        return self._first_states[network]


@torch.no_grad()
def _recalled(network: Network, games: Games) -> Tensor:
    """Return the state that each seat has for its next decision, [games * players, state size].

    Unlike a `Recall`, it keeps the states on the network's device, and so never waits for a GPU.
    """
    states, places = network.initial_state(1), {NO_TURN: 0}  # the row of each turn's state

    def states_after(keys: IntArray) -> Tensor:
        rows = np.array([places[key] for key in keys.tolist()], np.int64)
        return states.index_select(0, upload(rows, network.device))

    count, players = len(games.states), games.states["players"].item(0)
    rows, seats = np.divmod(np.arange(count * players, dtype=np.int64), players)
    wanted, missing = missing_turns(network, places, games, rows, seats, back=1)
    # A seat that is picking has the state that the opening of its move gave.
    picking = np.flatnonzero((games.turns["opening"] != NO_OPENING) & ~games.states["over"])
    known = {NO_TURN}.union(*(turns.keys.tolist() for turns in missing))
    of_pickers, later = missing_turns(network, known, games, picking, None, back=0)
    wanted[picking * players + games.states["turn"][picking]] = of_pickers
    missing += later

    states, end = pad(states, (0, 0, 0, sum(len(turns.keys) for turns in missing))), 1
    for keys, views, keys_before in missing:
        first, end = end, end + len(keys)
        states[first:end] = network(network.inputs_of_views(views), states_after(keys_before)).state
        places.update(zip(keys.tolist(), range(first, end), strict=True))
    return states_after(wanted)


def _have_not_decided(games: Games) -> BoolArray:
    """Tell which seats have made no decision in their episode yet, as [games, players]."""
    states, first_round = games.states, games.journals[:, 0]
    seats = np.arange(states["players"].item(0))
    first_movers = first_round["moves"]["seat"][:, : len(seats)].copy()
    first_movers[seats >= first_round["move_count"][:, None]] = NOBODY
    has_moved = (first_movers[:, :, None] == seats).any(axis=1) | (states["page"] > 0)[:, None]
    is_picking = games.turns["opening"] != NO_OPENING
    is_mover = states["turn"][:, None] == seats
    undecided: BoolArray = ~(has_moved | is_mover & is_picking[:, None])
    return undecided


def _levels(rollout: Sequence[Experience], games: IntArray, players: int) -> list[Level]:
    """Sort the decisions of some games by how many of their seat's moves lead up to them.

    The starting states are those of each seat of each game, and then the initial state.
    """
    count, columns = len(games), np.arange(len(games))
    initial = count * players
    # For each seat: where its state comes from, as a starting state or a row, and the next level.
    sources = np.arange(initial).reshape(count, players)
    next_levels = np.zeros_like(sources)
    parents, depths = np.empty((2, len(rollout), count), np.int64)
    for number, step in enumerate(rollout):
        seats = step.seats[games]
        parents[number], depths[number] = sources[columns, seats], next_levels[columns, seats]
        opens = ~step.picking[games] & (seats != NOBODY)
        sources[opens, seats[opens]] = number * count + columns[opens]
        next_levels[opens, seats[opens]] += 1
        ended = (step.terminated | step.truncated)[games]
        sources[ended], next_levels[ended] = initial, 0

    levels, places = list[Level](), np.empty(depths.size, np.int64)
    for depth in range(depths.max() + 1):
        rows = np.flatnonzero(depths == depth)
        places[rows] = np.arange(len(rows))
        sources = parents.ravel()[rows]
        levels.append(Level(rows, places[sources] if depth else sources))
    return levels
