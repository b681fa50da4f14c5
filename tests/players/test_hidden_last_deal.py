"""Agents and networks under the option `deals`, where the last deal still hides cards."""

import numpy as np
import pytest

from casino_agents import AgentPolicy, make_agent
from casino_agents.networks.features import (
    ACTION,
    POSITION,
    features_of_observations,
    features_of_views,
)
from casino_agents.players.spec import BUILT_IN
from casino_agents.solving.endgame import (
    UNSOLVED,
    is_solvable,
    points_in_a_round,
    solve,
)
from casino_env import Game, Rules, encode
from tests.support.agents import decoded, positions, true_games
from tests.support.checks import refused
from tests.support.games import ONE_DEAL, SHORT_ROUNDS, undealt_of

SMALL_BUDGETS = {
    "search": "search:worlds=8",
    "champion-v1": "champion-v1:worlds=4",
    "champion-v2": "champion-v2:worlds=3,passes=2",
    "champion-v3": "champion-v3:worlds=3,passes=2",
}
SHORT = pytest.mark.parametrize(("rules", "players"), SHORT_ROUNDS, ids=str)


def arrays_of(games):
    seen = [encode(game.view(game.turn)) for game in games]
    return [np.stack([one[key] for one in seen]) for key in ("observation", "action_mask")]


def features_of(game):
    return features_of_views(true_games(game).views(np.zeros(1, np.int64)))


def answers_of(agent, games):
    """The moves in the true games, and any probabilities and values."""
    rows = np.arange(len(games))
    answers = [decoded(agent.moves(true_games(*games), rows, rows.copy()))]
    if hasattr(agent, "move_probabilities"):
        answers += [part.tolist() for part in agent.move_probabilities(true_games(*games), rows)]
    if hasattr(agent, "values"):
        answers += [agent.values(game.view(game.turn)) for game in games]
    return answers


@pytest.mark.parametrize(
    ("name", "rules", "players"),
    [
        (name, *table)
        for name in BUILT_IN
        for table in SHORT_ROUNDS[: 1 if name == "nash" else 3]
        if name != "ismcts"
    ],
    ids=str,
)
def test_no_answer_depends_on_the_hidden_cards_of_the_last_deal(name, rules, players):
    agent = make_agent(SMALL_BUDGETS.get(name, name), seed=0)
    games = [
        one for seed in (0, 1) for one in positions(rules, players, seed) if not one.stock_size
    ]
    twins = [game.view(game.turn).sample_game(seed) for seed, game in enumerate(games)]
    pairs = list(zip(games, twins, strict=True))
    assert any(game.hands != twin.hands for game, twin in pairs)
    assert any(set(undealt_of(game)) != set(undealt_of(twin)) for game, twin in pairs)
    assert answers_of(agent, games) == answers_of(agent, twins)


@pytest.mark.parametrize("name", ["search", "champion-v1", "champion-v2", "champion-v3"])
def test_a_search_averages_over_the_hands_and_solves_no_single_one(name):
    """Three of the 51 unseen cards take the ace: for 5 points, or for 6 with the spade."""
    game = Game.setup(["AC", "KS"], rules=Rules(hand_size=1, table_size=0, deals=1), turn=0)
    (value,) = make_agent(f"{name}:worlds=2000", seed=0).values(game.view(0)).values()
    assert value == pytest.approx(-16 / 51, abs=0.1)


def test_only_the_last_move_of_a_round_is_solved():
    states = true_games(*positions(Rules(deals=1))).states
    expected = [False] * 7 + [True]
    assert is_solvable(states).tolist() == expected
    assert (solve(states).openings != UNSOLVED).tolist() == expected


def test_nash_keeps_its_belief_in_a_last_deal_that_began_from_a_position():
    nash = make_agent("nash")
    for seed in range(20):
        for game in positions(ONE_DEAL, seed=seed):
            bare = Game.from_position(game.position()).view(game.turn)
            assert nash.values(bare) == pytest.approx(nash.values(game.view(game.turn)))


def test_the_points_expected_of_a_round_are_those_of_the_cards_that_it_deals():
    """The majorities pay 4, and 12 of 52 cards have 1.6 of the other 7 points on average."""
    games = Game(seed=0), Game(Rules(deals=1), seed=0)
    assert [points_in_a_round(game.core.states) for game in games] == [11, 6]


@SHORT
def test_a_network_reads_the_same_from_an_observation_as_from_a_view(rules, players):
    games = [one for seed in (0, 1) for one in positions(rules, players, seed)]
    views = true_games(*games).views(np.arange(len(games)))
    np.testing.assert_equal(
        tuple(features_of_observations(*arrays_of(games))), tuple(features_of_views(views))
    )
    network = make_agent("pretrained").network_for(views)
    for_arrays = network.predict(network.inputs(*arrays_of(games)))
    for_views = network.predict(network.inputs_of_views(views))
    for found, expected in zip(for_arrays, for_views, strict=True):
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_majority_is_clinched_with_over_half_of_the_cards_that_get_dealt():
    def clinched(pile, loose):
        game = Game.setup(["7H", "9C"], loose, piles=[pile, ""], rules=Rules(deals=1), turn=0)
        return features_of(game).positions.view(POSITION)[["cards_clinched", "spades_clinched"]]

    assert clinched("2S 2H 3S 3H 4C 4H 5D", "KS KD QC").item() == (1, 0)
    assert clinched("2S 2H 3S 3H 4C 4H", "KH KD QC QD").item() == (0, 1)


def test_the_last_card_of_a_round_faces_no_threat():
    first, *_, last = (features_of(game).actions.view(ACTION) for game in positions(Rules(deals=1)))
    assert first["threats"].any()
    assert not last["threats"].any()


@pytest.mark.parametrize(("deals", "players"), [(1, 2), (2, 2), (3, 3)])
def test_an_agent_policy_works_out_the_deals_from_the_observation(deals, players):
    class Witness:
        def choose(self, view):
            assert view.rules == Rules(deals=deals)
            return view.legal_moves()[0]

    observations, masks = arrays_of(positions(Rules(deals=deals), players))
    actions = AgentPolicy(Witness())(observations, masks)
    assert masks[np.arange(len(masks)), actions].all()


@pytest.mark.parametrize(("played", "given"), [(2, 0), (0, 2), (2, 3)])
def test_an_agent_policy_refuses_an_observation_with_other_deals_than_it_was_given(played, given):
    policy = AgentPolicy(make_agent("greedy"), Rules(deals=given))
    with refused("another deals than the rules given"):
        policy(*arrays_of([Game(Rules(deals=played), seed=0)]))
