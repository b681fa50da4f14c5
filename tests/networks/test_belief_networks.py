"""What a belief network reads, and how its logits become probabilities."""

import numpy as np
import pytest
import torch

from casino_agents import posterior
from casino_agents.networks.belief import BELIEF_INPUT_NAMES, BeliefInputs, log_odds
from casino_agents.networks.belief_features import ALTERNATIVE, MOVE, belief_features
from casino_agents.players.base import Games, turns_of
from casino_env import Build, Game, Rules

ONE = np.zeros(1, np.int64)
RULES = [
    Rules(),
    Rules.preset("royal"),
    Rules.preset("little"),
    Rules(duty="keep", staged_builds=False, sweeps=True, deals=3),
    Rules(duty="none", staged_builds=False, hand_size=3),
]


def games_in_a_round(rules, seed=0):
    """The game before each move of a round in which builds are frequent."""
    game, generator = Game(rules, seed=seed, episode="round"), np.random.default_rng(seed)
    while not game.over:
        yield game
        moves = game.legal_moves()
        builds = [move for move in moves if "build" in str(move)]
        moves = builds if builds and generator.random() < 0.7 else moves
        game.play(moves[generator.integers(len(moves))])


def views_of(game):
    """The mover's packed view, taken from the true game with its hidden cards."""
    states, journal = game.core
    return Games(states, journal[np.newaxis], turns_of(states)).views(ONE, history=True)


def inputs_of(views):
    return BeliefInputs(views, False, torch.device("cpu"))


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_counting_is_uniform_over_the_hands_that_the_rules_allow(rules):
    constrained = 0
    for game in games_in_a_round(rules):
        features = belief_features(views_of(game), sees_score=True)
        exact = posterior(game.view(game.turn)).card_probabilities()
        assert features.counting[0] == pytest.approx(exact, abs=1e-6)
        assert all(np.isfinite(array).all() for array in features)
        constrained += np.ptp(exact[exact > 0]) > 1e-6 if exact.any() else 0
    assert constrained


def test_no_input_changes_with_the_hidden_cards():
    other_hands = 0
    for number, game in enumerate(games_in_a_round(Rules(deals=3))):
        resampled = game.view(game.turn).sample_game(number)
        other_hands += resampled.hands != game.hands
        true, imagined = inputs_of(views_of(game)), inputs_of(views_of(resampled))
        for name in BELIEF_INPUT_NAMES:
            assert getattr(true, name).equal(getattr(imagined, name)), name
    assert other_hands > 15


def test_a_move_is_described_on_the_table_that_it_faced():
    game = Game.setup(["KH QC JD", "2D 9S 9H"], "3C 4D", turn=1)
    for move in ("2D trails", "KH trails", "9S takes 2D 3C 4D"):
        game.play(move)
    features = belief_features(views_of(game), sees_score=False)
    moves = features.moves.view(MOVE)[0, :, 0]
    assert moves["made"].tolist() == [1, 1, 0]
    assert (moves["captures"].tolist(), moves["trails"].tolist()) == ([1, 0, 0], [0, 1, 0])

    def pips_with(move, feature):
        return (
            np.flatnonzero(features.alternatives.view(ALTERNATIVE)[0, move][feature]) + 1
        ).tolist()

    assert (pips_with(1, "is_played"), pips_with(1, "is_known")) == ([2], [9])
    assert pips_with(1, "captures") == [3, 4, 7]
    assert pips_with(1, "captures_after") == [2, 3, 4, 5, 6, 7, 9]
    assert pips_with(1, "builds_to_known") == [2, 5, 6]
    assert pips_with(0, "captures") == [2, 3, 4, 5, 6, 7, 9, 13]
    assert pips_with(0, "captures_after") == [13]


def test_a_build_that_was_set_up_counts():
    game = Game.setup(["KH QC", "2D 8S"], builds=[Build(8, ("3C", "5D"), 1)], turn=0)
    counting = belief_features(views_of(game), sees_score=False).counting[0]
    assert counting == pytest.approx(posterior(game.view(0)).card_probabilities(), abs=1e-6)
    assert counting.max() > 0.1


def test_the_score_is_shown_only_to_a_network_that_learned_from_matches():
    game = Game.setup(["KH QC", "2D 9S"], "3C", turn=1, scores=[7, 14])
    game.play("2D trails")
    for sees_score, expected in (True, (14 / 21, 7 / 21)), (False, (0, 0)):
        move = belief_features(views_of(game), sees_score).moves.view(MOVE)[0, 0, 0]
        assert (move["own_score"], move["our_score"]) == pytest.approx(expected)


@pytest.fixture(scope="module")
def inputs():
    rows = [views_of(game) for game in games_in_a_round(Rules())]
    return inputs_of(rows[0]._replace(rows=np.concatenate([one.rows for one in rows])))


@pytest.mark.parametrize("scale", [0, 1, 4])
def test_any_logits_give_a_hand_of_the_right_size_within_the_rules(inputs, scale):
    generator, counting = torch.Generator().manual_seed(0), inputs.counting
    held = log_odds(50 + scale * torch.randn(counting.shape, generator=generator), inputs).sigmoid()
    assert held.sum(1).numpy() == pytest.approx(counting.sum(1).numpy(), abs=1e-3)
    is_counted = (counting % 1 == 0) | (inputs.moves[:, 0, :1] == 0) | (scale == 0)
    assert held[is_counted].numpy() == pytest.approx(counting[is_counted].numpy(), abs=1e-4)
    assert not scale or (held - counting).abs().max() > 0.2


def test_the_gradient_allows_for_the_shift(inputs):
    generator = torch.Generator().manual_seed(0)
    logits, weights, step = torch.randn(3, *inputs.counting.shape, generator=generator)

    def score(logits):
        return (weights * log_odds(logits, inputs).sigmoid()).sum()

    (gradient,) = torch.autograd.grad(score(logits.requires_grad_()), logits)
    slope = (score(logits + step / 100) - score(logits - step / 100)) * 50
    assert (gradient * step).sum().item() == pytest.approx(slope.item(), rel=0.01)
