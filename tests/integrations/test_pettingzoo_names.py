"""The `casino_v0` module, the registry and the parallel API."""

import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import casino_env
from casino_env import IllegalMoveError, casino_v0


def test_the_module_is_named_for_the_version():
    assert casino_v0.env is casino_v0.raw_env is casino_env.env
    assert casino_v0.__name__ == f"casino_env.{casino_env.env.metadata['name']}"


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="the registry came with 1.27")
@pytest.mark.parametrize("kind", ["aec", "parallel"])
def test_the_registry_makes_it(kind):
    env = pettingzoo.make(kind, "casino_v0", players=3)
    assert isinstance(env, pettingzoo.AECEnv if kind == "aec" else pettingzoo.ParallelEnv)
    assert len(env.possible_agents) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("players", [2, 4])
def test_passes_pettingzoos_parallel_tests(players):
    # Older releases of these tests ignore the mask.
    parallel_api_test(casino_v0.parallel_env(players=players, illegal="forfeit"))
    parallel_seed_test(lambda: casino_v0.parallel_env(players=players, illegal="forfeit"))


def test_the_parallel_api_names_the_mover_and_pays_every_seat():
    env = casino_v0.parallel_env(episode="round", reward="dense")
    (observations, infos), paid, kept = env.reset(seed=4), 0, []
    with pytest.raises(IllegalMoveError, match="not None"):
        env.step({})
    while env.agents:
        (mover,) = [agent for agent in env.agents if observations[agent]["action_mask"].any()]
        kept.append((mover, infos))
        action = observations[mover]["action_mask"].nonzero()[0][-1]
        observations, rewards, terminations, _, infos = env.step({mover: action})
        paid += rewards["player_0"]
    assert all(info["active_agent"] == mover for mover, infos in kept for info in infos.values())
    assert terminations == {"player_0": True, "player_1": True}
    scores = env.unwrapped.game.scores
    assert paid == scores[0] - scores[1]
