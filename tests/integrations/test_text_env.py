"""The text environment pays what the manual says, and its prompts are those of `TextAgent`."""

import copy
import random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from casino_agents import TextAgent, TextEnv, make_agent
from casino_env import CasinoError, Game, Rules


def any_answer(env, generator):
    return f"Answer: {generator.randint(1, min(4, len(env.view().legal_moves())))}"


def margins_of(game):
    sides = game.rules.sides(game.players)
    others = [sum(game.scores[:sides]) - score for score in game.scores]
    return np.array(game.scores) - np.array(others) / (sides - 1)


GAMES = [
    {"rules": "tiny"},
    {"rules": "little", "players": 3},
    {"rules": Rules(partnerships=True), "players": 4},
]


@pytest.mark.parametrize("opponent", ["heuristic", "self"])
@pytest.mark.parametrize("game", GAMES, ids=str)
@pytest.mark.parametrize("compact", [False, True])
def test_a_round_pays_its_margin_at_the_end(opponent, game, compact):
    env, generator = TextEnv(opponent, compact=compact, **game), random.Random(0)
    agent = TextAgent(str, compact=compact)
    (prompt, info), terminated, seats = env.reset(seed=5), False, set()
    while not terminated:
        seat = info["seat"]
        seats.add(seat)
        assert prompt == agent.prompt(env.game.view(seat))
        prompt, reward, terminated, truncated, info = env.step(any_answer(env, generator))
        assert (reward, truncated, info["failure"]) == (info["rewards"][seat], False, None)
        assert terminated or not info["rewards"].any()
    assert (prompt, env.game.over) == ("", True)
    assert info["rewards"] == pytest.approx(margins_of(env.game))
    assert len(seats) == (env.players if opponent == "self" else 1)
    with pytest.raises(CasinoError, match=r"call reset\(\)"):
        env.step("1")


def test_regret_is_the_judges_and_the_best_move_is_free():
    env, nash, generator = (
        TextEnv("random", rules="tiny", judge="nash"),
        make_agent("nash"),
        random.Random(0),
    )
    paid = []
    for seed in range(15):
        terminated = not env.reset(seed=seed)
        while not terminated:
            values = nash.values(env.view())
            _, reward, terminated, _, info = env.step(any_answer(env, generator))
            assert reward == pytest.approx(values[info["move"]] - max(values.values()))
            assert info["rewards"][1 - info["seat"]] == 0
            paid.append(reward)
    assert min(paid) < -1
    assert max(paid) == 0


@pytest.mark.parametrize(
    ("reply", "failure", "penalty"),
    [("Hm.", "unreadable", 0.5), ("Answer: 99", "illegal", 2), ("KH trails", "illegal", 2)],
)
def test_a_failed_reply_costs_its_penalty_and_the_last_try_forfeits(reply, failure, penalty):
    env = TextEnv("self", rules="tiny", tries=2, unreadable_penalty=0.5, illegal_penalty=2)
    first, info = env.reset(seed=0)
    seat = info["seat"]
    prompt, reward, terminated, _, info = env.step(reply)
    assert (reward, terminated, info["failure"], info["move"]) == (-penalty, False, failure, None)
    assert prompt.startswith(f"{first}\n\nYour reply was refused: {info['reason']}")
    assert (info["seat"], info["rewards"][1 - seat]) == (seat, 0)

    played_on = copy.deepcopy(env)
    assert "refused" not in played_on.step("1")[0]
    assert not played_on.step(reply)[2], "each move has its own tries"

    _, reward, terminated, _, info = env.step(reply)
    assert (reward, terminated, info["rewards"][1 - seat]) == (-11 - penalty, True, 11)


def test_forfeiting_pays_less_than_the_worst_play():
    env, nash = TextEnv("nash", rules="tiny"), make_agent("nash")
    for seed in range(20):
        env.reset(seed=seed)
        for_forfeiting, terminated = copy.deepcopy(env).step("No.")[1], False
        while not terminated:
            _, margin, terminated, *_ = env.step(str(list(nash.values(env.view()))[-1]))
        assert for_forfeiting < margin


@pytest.mark.parametrize("game", [{"rules": "tiny"}, {"judge": "search:worlds=2"}], ids=str)
def test_under_regret_a_failure_is_the_worst_move_with_a_penalty_and_the_round_goes_on(game):
    env = TextEnv("greedy", reward="regret", **game)
    env.reset(seed=1)
    terminated = False
    while not terminated:
        twins = {move: copy.deepcopy(env) for move in env.view().legal_moves()}
        by_move = {move: twin.step(str(move)) for move, twin in twins.items()}
        prompt, reward, terminated, _, info = env.step("No.")
        assert reward == pytest.approx(min(step[1] for step in by_move.values()) - 1)
        assert (prompt, info["failure"]) == (by_move[info["move"]][0], "unreadable")
    assert env.game.over
    assert info["margins"] == pytest.approx(margins_of(env.game))


def test_a_seed_deals_its_game_and_repeats_the_later_rounds():
    def prompts(seed):
        env = TextEnv("random", compact=True)
        return [env.reset(seed=seed)[0], *(env.reset()[0] for _ in range(5))]

    assert prompts(3) == prompts(3)
    assert len({*prompts(3), *prompts(None), *prompts(None)}) == 18
    env = TextEnv("self")
    env.reset(seed=3)
    assert env.game.hands == Game(seed=3).hands
    env = TextEnv("random")
    assert {env.reset(seed=seed)[1]["seat"] for seed in range(10)} == {0, 1}


def test_gymnasium_accepts_it_and_makes_a_vector_of_it():
    check_env(TextEnv("greedy", rules="tiny"), skip_render_check=True)
    envs = gymnasium.vector.SyncVectorEnv([lambda: TextEnv("greedy", rules="micro")] * 3)
    prompts, _ = envs.reset(seed=0)
    assert len(prompts) == 3
    ended = [envs.step(("1", "1", "1"))[2].all() for _ in range(3)]
    assert ended == [False, False, True]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reward": "dense"}, "unknown reward 'dense'"),
        ({"reward": "margin", "judge": "search"}, "needs no judge"),
        ({"judge": "greedy"}, "can't judge"),
        ({"opponent": "nash"}, "cards"),
        ({"tries": 0}, "tries must be"),
        ({"illegal_penalty": -1}, "illegal_penalty"),
        ({"unreadable_penalty": float("nan")}, "unreadable_penalty"),
        ({"compact": "yes"}, "compact must be true or false"),
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused(settings, cause):
    with pytest.raises(CasinoError, match=cause):
        TextEnv(**settings)


def test_a_reply_must_be_text_and_follow_a_reset():
    env = TextEnv(rules="tiny")
    with pytest.raises(CasinoError, match=r"call reset\(\)"):
        env.step("1")
    env.reset(seed=0)
    with pytest.raises(CasinoError, match="a reply must be text"):
        env.step(1)
