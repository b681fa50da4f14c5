"""Stable-Baselines3 on `Casino-v0`."""

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import VecMonitor

from casino_agents.integrations.sb3 import CasinoVecEnv
from casino_env import CasinoError, Game, Rules

ID = "casino_agents:Casino-v0"


@pytest.mark.filterwarnings("error::UserWarning")
def test_passes_sb3s_check():
    check_env(gymnasium.make(ID, opponent="greedy", illegal="forfeit"))


def test_the_stock_policy_finds_the_masks_of_one_game():
    env = gymnasium.make(ID, episode="round")  # which raises at any illegal action
    model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    assert model.ep_info_buffer


@pytest.mark.parametrize(
    "settings",
    [
        {"episode": "round"},
        {"episode": "round", "face_down": True},
        {"rules": Rules(max_rounds=1)},
        {"rules": Rules(deals=2, max_rounds=3, target=99)},
    ],
)
def test_the_vec_env_plays_as_gymnasiums_vector(settings):
    ours = VecMonitor(CasinoVecEnv(4, **settings))
    theirs = gymnasium.make_vec(ID, 4, autoreset_mode="SameStep", **settings)
    ours.seed(3)
    assert (ours.reset() == theirs.reset(seed=3)[0]).all()
    endings = 0
    for _ in range(60):
        actions = get_action_masks(ours).argmax(axis=1)
        observations, rewards, ended, infos = ours.step(actions)
        *expected, terminated, truncated, info = theirs.step(actions)
        np.testing.assert_equal([observations, rewards, ended], [*expected, terminated | truncated])
        for game in np.flatnonzero(ended):
            assert (infos[game]["terminal_observation"] == info["final_obs"][game]).all()
            assert infos[game]["TimeLimit.truncated"] == ("rules" in settings)
            endings += 1
    assert endings == 8


def test_the_render_mode_none_is_taken_and_options_are_not_ignored():
    games = CasinoVecEnv(2, render_mode=None)
    games.set_options({"game": Game(seed=0)})
    with pytest.raises(CasinoError, match="always shuffles anew"):
        games.reset()


def test_the_stock_policy_for_dicts_takes_the_history():
    games = VecMonitor(CasinoVecEnv(4, rules="tiny", episode="round", history=True))
    model = MaskablePPO("MultiInputPolicy", games, n_steps=16, n_epochs=1, seed=0).learn(64)
    assert model.ep_info_buffer


def test_games_that_restart_a_step_later_are_refused():
    with pytest.raises(CasinoError, match="restart in the same step"):
        CasinoVecEnv(2, autoreset_mode="NextStep")
