"""The real TextArena makes, wraps and plays the environment."""

import copy
import json
import random

import pytest
import textarena as ta

import casino_agents.integrations.textarena  # noqa: F401 (registers it)
from casino_agents import TextEnv
from casino_env import CasinoError, Rules


def play(env, reply):
    """TextArena's own loop. It returns every (player, observation), and what `close` gives."""
    seen, done = [], False
    while not done:
        seen.append(env.get_observation())
        done, info = env.step(reply)
        json.dumps(info)
    return seen, *env.close()


@pytest.mark.parametrize("name", ["Casino-v0", "Casino-v0-train"])
@pytest.mark.parametrize("players", [2, 3, 4])
def test_it_plays_as_the_text_environment_does(name, players):
    env, plain = ta.make(name, compact=True), TextEnv("self", players=players, compact=True)
    env.reset(num_players=players, seed=4)
    seen, rewards, game_info = play(env, "Answer: 1")
    prompt, info = plain.reset(seed=4)
    for observation in seen:
        assert observation == (info["seat"], prompt)
        prompt, _, terminated, _, info = plain.step("Answer: 1")
    assert terminated
    assert rewards == dict(enumerate(info["rewards"]))
    assert [own["turn_count"] for own in game_info.values()] == [48 // players] * players


def test_partners_need_no_number_of_players_before_the_reset():
    env = ta.make("Casino-v0", rules=Rules(partnerships=True))
    env.reset(num_players=4, seed=0)
    _, rewards, _ = play(env, "1")
    assert rewards[0] == rewards[2] == -rewards[1]


def test_against_an_opponent_it_is_a_game_for_one():
    env = ta.make("Casino-v0", opponent="nash", rules="tiny", judge="nash")
    for seed in range(4):
        env.reset(num_players=1, seed=seed)
        seen, rewards, game_info = play(env, r"\boxed{[1]}")
        assert {player for player, _ in seen} == set(rewards) == {0}
        assert (len(seen), rewards[0] <= 0) == (4, True)
        assert game_info[0]["margin"] < 0
    with pytest.raises(CasinoError, match="num_players must be 1"):
        env.reset(num_players=2)


def test_a_second_invalid_reply_in_a_row_forfeits():
    env = ta.make("Casino-v0", rules="tiny")
    env.reset(num_players=2, seed=0)
    seen, rewards, game_info = play(env, "I fold.")
    (player, _), (again, prompt) = seen
    assert (again, "Your reply was refused" in prompt) == (player, True)
    assert rewards == {player: -13, 1 - player: 11}
    assert game_info[player]["margin"] == -11
    assert [own["invalid_move"] for own in game_info.values()] == [one == player for one in (0, 1)]


def test_the_stock_wrappers_work_and_pass_no_reply_to_another_player():
    raw = ta.make("Casino-v0-raw", rules="tiny")
    env = ta.wrappers.ActionFormattingWrapper(ta.wrappers.LLMObservationWrapper(raw))
    env.reset(num_players=2, seed=0)
    twin = copy.deepcopy(env)
    seen, rewards, game_info = play(env, "I hold a secret card. Answer: 1")
    assert len(seen) == 8
    assert not any("secret" in text for _, text in seen)
    assert not any(own["invalid_move"] for own in game_info.values())
    assert play(twin, "1")[1] == rewards
    raw.reset(num_players=2, seed=0)
    assert raw.get_board_str().count("??") == 2


def test_a_wrong_keyword_or_a_lone_player_is_refused():
    with pytest.raises(CasinoError, match="did you mean 'rules'"):
        ta.make("Casino-v0", rulez="tiny")
    with pytest.raises(CasinoError, match="opponent="):
        ta.make("Casino-v0").reset(num_players=1)


def test_a_seed_leaves_the_global_generator_alone():
    env, before = ta.make("Casino-v0", rules="tiny"), random.getstate()
    env.reset(num_players=2, seed=0)
    assert random.getstate() == before
