"""Targets for the arrays that reach compiled code. NUMBA_BOUNDSCHECK=1 shows a stray index."""

import random
from contextlib import suppress
from functools import cache

import numpy as np

from casino_agents import AgentPolicy, make_agent
from casino_env import OBSERVATION, BatchEnv, CasinoError, Game, Rules
from tests.support.games import random_actions

_TABLES = [
    (Rules.preset("classic"), 2),
    (Rules.preset("classic", royal=True, partnerships=True, sweeps=True), 4),
    (Rules.preset("little"), 3),
    (Rules.preset("draw"), 2),
    (Rules.preset("royal", draw=True), 4),
    (Rules.preset("mini"), 2),
    (Rules.preset("tiny", draw=True, hand_size=1, table_size=2), 3),
    (Rules.preset("classic", deals=2), 2),
]
_COLUMNS = [
    range(start // 4, (start + kind.itemsize) // 4) for kind, start in OBSERVATION.fields.values()
]
_LEVELS = [0, 0, 0, 1, 1, 1, 0.25, 0.5, 0.75, 2, 40, -1, 1e30, np.nan]
_LEVELS += [*(np.arange(1, 15) / 14), *(np.arange(1, 52, 4) / 52)]

_CHAMPION = "champion:worlds=1,passes=2"  # later passes only repeat the second
_agent = cache(make_agent)


@cache
def _real_observations():
    generator, found = np.random.default_rng(0), []
    for rules, players in _TABLES:
        batch = BatchEnv(8, seed=0, rules=rules, players=players)
        step = batch.reset()
        for _ in range(70):
            found += [(rules, *row) for row in zip(step.observation, step.action_mask, strict=True)]
            step = batch.step(random_actions(step.action_mask, generator))
    return found


def observation(data):
    """A real observation and mask, with some changes unless there are only two bytes."""
    rng = random.Random(data)
    rules, seen, mask = rng.choice(_real_observations())
    seen, mask = seen.copy(), mask.copy()
    for _ in range(rng.choice([1, 1, 2, 3, 30]) * (len(data) != 2)):
        field, other = rng.choice(_COLUMNS), rng.choice(_COLUMNS)
        match rng.randrange(6):
            case 0:
                seen[field] = rng.choice(_LEVELS)
            case 1:
                mask[rng.sample(range(len(mask)), 40)] = 1
            case 2:  # two cards change places in every field but one, so that most checks pass
                one, two = rng.sample(range(52), 2)
                for plane in seen[: 52 * 14].reshape(14, 52)[rng.randrange(2) :]:
                    plane[[one, two]] = plane[[two, one]]
            case 3:
                seen[rng.choice(field)] = seen[rng.choice(other)]
            case _:
                seen[rng.choice(field)] = rng.choice(_LEVELS)
    seen, mask = seen[np.newaxis], mask[np.newaxis]
    for ask in (_agent("pretrained"), _agent("pretrained").outputs):
        with suppress(CasinoError):
            ask(seen, mask)
    with suppress(CasinoError):  # it must guess the sizes, which not every table's preset has
        AgentPolicy(_PlaysOn())(seen, mask)
    AgentPolicy(_PlaysOn(), rules)(seen, mask)


class _PlaysOn:
    def choose(self, view):
        play_on(view.sample_game(0))
        return _agent(_CHAMPION).choose(view)


def play_on(game):
    """Whatever position is accepted, every agent must be able to play on from it."""
    names = ["random", "greedy", "heuristic", "search:worlds=1", _CHAMPION]
    try:
        for name in names + names[:3]:
            if not game.over:
                game.play(_agent(name).choose(game.view(game.turn)))
    except CasinoError as error:
        raise AssertionError(game.position()) from error


def steps(data):
    """Wild actions, tables and outputs for a batch, some sharing memory, among legal ones."""
    rng = random.Random(data)
    rules, players = rng.choice(_TABLES)
    illegal, restart = rng.choice(["raise", "forfeit"]), rng.random() < 0.5
    batch = BatchEnv(
        4, rng.randrange(99), rules=rules, players=players, illegal=illegal, restart=restart
    )
    step, generator = batch.reset(), np.random.default_rng(rng.randrange(99))
    for byte in data[:200]:
        actions = random_actions(step.action_mask, generator)
        wild = [
            rng.choice([-3, -2, -1, 0, rng.randrange(600), rng.getrandbits(64) - 2**63])
            for _ in range(4)
        ]
        loose = batch.core.states["loose"] & rng.getrandbits(52)
        shared = step.observation.reshape(-1).view(np.int64)[rng.randrange(400) :][:4]
        with suppress(CasinoError):
            match byte % 16:
                case 0:
                    batch.step(wild, out=step)
                case 1:
                    batch.step(actions, tables=wild, out=step)
                case 2:
                    batch.step(actions, tables=loose, out=step)
                case 3:
                    shared[:] = actions
                    batch.step(shared, out=step)
                case 4:
                    batch.observe(wild[0], games=wild[1:]), batch.action_mask(games=wild)
                case _:
                    batch.step(actions, out=step)
        batch.finished()
    for index in range(len(batch)):
        assert Game.from_record(batch.game(index).record()).history == batch.game(index).history
