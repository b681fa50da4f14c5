"""No seed means fresh randomness, the seed that was sampled can be read, and it repeats the run."""

import copy
import random

import gymnasium
import numpy as np
import pytest

import casino_env
from casino_agents import Mixture, make_agent
from casino_env import BatchEnv, Game, casino_v0

ID = "casino_agents:Casino-v0"
VIEW = Game(seed=0).view(Game(seed=0).turn)


def test_a_game_samples_its_seed_whatever_the_global_generators_hold():
    games = []
    for _ in range(2):
        random.seed(0)
        games.append(Game())
    assert games[0].hands != games[1].hands
    assert min(game.seed for game in games) >= 2**62
    assert Game(seed=games[0].seed).position() == games[0].position()


@pytest.mark.parametrize("make", [casino_env.env, casino_v0.parallel_env])
def test_copies_of_a_new_environment_deal_other_cards(make):
    def two_games(table, seed=None):
        table.reset(seed=seed)
        first = table.unwrapped.game.copy()
        table.reset()
        return first.seed, first.position(), table.unwrapped.game.position()

    first, second = (two_games(copy.deepcopy(table)) for table in [make()] * 2)
    assert not {*first} & {*second}
    assert two_games(make(), seed=first[0]) == first


def test_copies_of_a_new_batch_deal_other_cards():
    first = BatchEnv(8)
    second = copy.deepcopy(first)
    assert first.seed is None
    step, _ = first.reset(), second.reset()
    assert not {*first.seeds} & {*second.seeds}
    np.testing.assert_equal(BatchEnv(8, first.seed).reset(), step)


def test_a_batch_names_no_seed_that_did_not_deal_its_games():
    batch = BatchEnv(2, seed=1)
    batch.reset(5)
    assert (batch.seed, batch.copy().seed) == (5, None)
    batch.restore(batch.save())
    assert batch.seed is None
    batch.reset(5)
    batch.reset(seeds=[1, 2])
    assert batch.seed is None


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_gymnasiums_own_seed_repeats_an_unseeded_environment(make):
    def trace(env, seed=None):
        seen = [env.reset(seed=seed)[0]]
        seen += [env.step(env.action_masks().argmax(axis=-1))[0] for _ in range(10)]
        return np.array([*seen, env.reset()[0]]).tobytes()

    first, second, again = (make(ID, opponent="random") for _ in range(3))
    expected = trace(first)
    assert trace(second) != expected
    assert trace(again, seed=first.np_random_seed) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_agent("random"),
        lambda: type(make_agent("random"))(),
        lambda: Mixture(["random"]),
    ],
    ids=["named", "constructed", "mixture"],
)
def test_an_agent_samples_its_seed(make):
    def moves(agent):
        return [agent.choose(VIEW) for _ in range(40)]

    first, second = make(), make()
    expected = moves(first)
    assert moves(second) != expected
    second.reset(first.seed)
    assert moves(second) == expected


def test_a_users_agent_gets_a_fresh_seed_that_any_library_takes(tmp_path):
    (tmp_path / "bot.py").write_text(
        "import numpy as np\n"
        "class Bot:\n"
        "    def reset(self, seed): self.number = np.random.RandomState(seed).random()\n"
        "    def choose(self, view): return view.legal_moves()[0]\n"
    )
    assert len({make_agent(f"{tmp_path}/bot.py:Bot").number for _ in range(3)}) > 1


def test_positions_and_records_without_a_seed_have_seed_0():
    lines = Game(seed=5).record().splitlines()
    record = "\n".join(line for line in lines if not line.startswith(("seed", "stock")))
    games = [
        Game.from_record(record),
        Game.setup(["7H 9C", "2D 5S"]),
        Game.from_position("casino-position 1; hands 7H 9C / 2D 5S"),
    ]
    assert [game.seed for game in games] == [0, 0, 0]
