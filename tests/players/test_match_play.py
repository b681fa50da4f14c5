import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.players.search.match_play import match_payoffs, match_utilities, score_matters
from casino_env import BatchEnv, Game, Rules
from tests.support.agents import positions


def utilities(scores, margins, **game):
    """Return seat 0's utility at the start of a round, if it expects each of these margins."""
    known = Game(seed=0, **game).core.states.copy()
    known["scores"][0, :2], known["turn"] = scores, 0
    games = np.zeros(len(margins), np.int64)
    return match_utilities(known, games, known[games], np.array(margins, float))


@pytest.mark.slow
def test_the_win_probability_is_that_of_matches_played_from_the_score():
    policy, starts = make_agent("pretrained-v1"), [(0, 0), (14, 8), (15, 18)]
    batch = BatchEnv(900, seed=0, restart=False)
    step, won = batch.reset(), np.zeros(900)
    batch.core.states["scores"][:, :2] = np.repeat(starts, 300, axis=0)
    while not batch.over.all():
        step = batch.step(policy(step.observation, step.action_mask))
        won += step.rewards[:, 0] > 0
    foreseen = [utilities(scores, [0]).item() for scores in starts]
    assert foreseen == pytest.approx(won.reshape(3, -1).mean(axis=1), abs=0.07)
    assert foreseen[0] == pytest.approx(0.5)


def test_the_leader_shuns_a_gamble_and_the_other_seeks_it():
    for scores, gambles in ((18, 12), False), ((12, 18), True):
        worse, safe, better = utilities(scores, [-3, 0, 3])
        assert ((worse + better) / 2 > safe) == gambles


def test_the_solver_takes_a_win_before_a_better_margin():
    known = Game(seed=0).core.states.copy()
    known["scores"][0, :2] = 18, 10
    (payoffs,) = match_payoffs(known)
    assert payoffs[3, 8] > payoffs[2, 6]
    assert (np.diff(payoffs, axis=0) > 0).all()
    assert (np.diff(payoffs, axis=1) < 0).all()


@pytest.mark.parametrize(
    ("game", "matters"),
    [
        ({}, True),
        ({"rules": Rules(partnerships=True), "players": 4}, True),
        ({"episode": "round"}, False),
        ({"players": 3}, False),
        ({"rules": Rules(target=1000)}, False),
    ],
    ids=str,
)
def test_where_the_score_matters(game, matters):
    assert score_matters(Game(seed=0, **game).core.states).item() == matters


@pytest.mark.slow
def test_the_score_changes_some_moves_and_only_with_match_play():
    def moves(options, scores):
        agent, made = make_agent(f"champion-v2:worlds=8,passes=1,{options}", seed=0), []
        for game in (one for seed in range(3) for one in positions(seed=seed)[16:40]):
            game.core.states["single_round"], game.core.states["scores"][0, :2] = False, scores
            made.append(agent.choose(game.view(game.turn)))
        return made

    assert moves("match_play=true", (19, 12)) != moves("match_play=true", (12, 19))
    assert moves("match_play=false", (19, 12)) == moves("match_play=false", (12, 19))
