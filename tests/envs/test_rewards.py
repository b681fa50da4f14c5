"""Who is paid what, and when."""

import random

import numpy as np
import pytest

from casino_env import Move, Rules, env
from tests.support.brute_force import certain_points
from tests.support.games import actions_of, arrange, env_at, has_ended, on_offer

PARTNERS = Rules.preset("spade", partnerships=True, sweeps=True, target=30)
TABLES = [("classic", 2), (Rules(sweeps=True), 3), ("little", 4), (PARTNERS, 4)]


def margins(points, rules):
    """Each seat's points less the mean of the other sides'."""
    points = np.array(points, float)
    sides = rules.sides(len(points))
    return points - (points[:sides].sum() - points) / (sides - 1)


def paid(table):
    return np.array(list(table.rewards.values()))


def certain_so_far(game):
    points = [certain_points(*own, game.rules) for own in zip(game.piles, game.sweeps, strict=True)]
    return np.add(points, np.roll(points, 2)) if game.rules.partnerships else np.array(points)


def owed_so_far(game, reward):
    if reward == "win":
        return margins([seat in game.winners for seat in range(game.players)], game.rules)
    early = certain_so_far(game) if reward == "dense" and not game.over else 0
    return margins(np.add(game.scores, early), game.rules)


@pytest.mark.parametrize("reward", ["win", "margin", "dense"])
@pytest.mark.parametrize(("rules", "players"), TABLES, ids=str)
def test_each_seat_is_paid_what_it_is_owed_at_every_step(rules, players, reward):
    table, rng = env(rules, players, reward=reward), random.Random(0)
    table.reset(seed=players)
    by_rewards, by_last = np.zeros(players), dict.fromkeys(table.agents, 0)
    for agent in table.agent_iter():
        _, since_last_time, terminated, truncated, _ = table.last()
        by_last[agent] += since_last_time
        assert not truncated
        table.step(None if terminated else rng.choice(on_offer(table)))
        if not terminated:
            by_rewards += paid(table)
            assert np.allclose(by_rewards, owed_so_far(table.game, reward))
    assert np.allclose(list(by_last.values()), by_rewards)
    assert by_rewards.argmax() in table.game.winners


@pytest.mark.parametrize(
    ("rules", "points"), [("classic", 2), (Rules(sweeps=True), 3), ("spade", 4)], ids=str
)
def test_a_capture_pays_its_certain_points_at_once(rules, points):
    table = env_at(arrange(["3C KC", "4C KD"], "AS 2S", rules=rules), reward="dense")
    table.step(Move.parse("3C takes AS 2S"))
    assert paid(table).tolist() == [points, -points]


def last_step(piles, reward, rules="classic", **facts):
    hands = ["KC", *[""] * (len(piles) - 1)]
    table = env_at(arrange(hands, rules=rules, stock=[], piles=piles, **facts), reward=reward)
    table.step(Move.parse("KC trails"))
    return table


@pytest.mark.parametrize(
    ("piles", "rewards"),
    [
        (["AC", "3C"], [1, -1]),
        (["AC", "AD"], [0, 0]),
        (["3C", "AC", "4C"], [-1 / 2, 1, -1 / 2]),
        (["AC", "3C", "AD"], [1 / 4, -1 / 2, 1 / 4]),
        (["AC", "AD", "3C", "4C"], [1 / 3, 1 / 3, -1 / 3, -1 / 3]),
        (["AC", "AD", "AH", "4C"], [1 / 9, 1 / 9, 1 / 9, -1 / 3]),
    ],
)
def test_sides_level_at_the_top_of_a_round_share_the_win(piles, rewards):
    table = last_step(piles, "win")
    assert np.allclose(paid(table), rewards)
    assert all(table.terminations.values())


@pytest.mark.parametrize("reward", ["margin", "dense"])
def test_leftovers_taken_off_turn_are_paid_and_earlier_rounds_are_not(reward):
    facts = {"loose": "TD", "last_capturer": 1, "episode": "match", "scores": (9, 2)}
    table = last_step(["", "3C"], reward, **facts)
    assert paid(table).tolist() == [-5, 5]
    assert not has_ended(table)


@pytest.mark.parametrize(("reward", "lead"), [("win", 0), ("margin", 4), ("dense", 4)])
def test_a_stopped_match_pays_no_win(reward, lead):
    table = last_step(["AC", ""], reward, Rules(max_rounds=1), episode="match")
    assert paid(table).tolist() == [lead, -lead]
    assert all(table.truncations.values())
    assert not any(table.terminations.values())


@pytest.mark.parametrize(("reward", "fine"), [("win", 2), ("margin", 100), ("dense", 100)])
@pytest.mark.parametrize(
    ("rules", "shares"),
    [("classic", [1, -1]), ("classic", [1 / 2, -1, 1 / 2]), (PARTNERS, [1, -1, 1, -1])],
    ids=str,
)
def test_a_forfeit_costs_the_offenders_side(rules, shares, reward, fine):
    game = arrange(["2C", "3C", "4C", "5C"][: len(shares)], rules=rules, turn=1)
    table = env_at(game, reward=reward, illegal="forfeit")
    table.step(0)
    assert np.allclose(paid(table), np.multiply(shares, fine))


def test_agents_that_only_trail_reach_truncation():
    table = env()
    table.reset(seed=0)
    while not has_ended(table):
        table.step(on_offer(table)[0])
    assert all(table.truncations.values())
    assert (table.game.scores, table.game.winners, len(table.game.history)) == ((0, 0), (), 4800)
    assert not paid(table).any()


def test_nothing_overflows_at_the_end_of_the_longest_match():
    rules = Rules.preset("spade", sweeps=True, target=10_000, max_rounds=10_000)
    facts = {"rules": rules, "episode": "match", "rounds_played": 9_998, "scores": (9_000, 200)}
    table = env_at(arrange(["AC", "AD"], stock=[], **facts), reward="margin")
    total = sum(paid(table) for _ in actions_of(table)) + paid(table)
    scores = table.game.scores
    assert (table.game.rounds_played, table.truncations["player_0"]) == (10_000, True)
    assert sum(scores) >= 9_200 + 21
    assert total[0] == scores[0] - scores[1] - 8_800
    assert table.state_space.contains(table.state())
