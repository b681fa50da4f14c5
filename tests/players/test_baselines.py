from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.stats import chisquare

from casino_agents import make_agent
from casino_env import Game
from casino_env.rules.cards import card_number
from tests.support.agents import decoded, play_batch, positions, true_games
from tests.support.games import PRESETS, env_at, on_offer

POINTS = {"TD": 2, "2S": 1, "AC": 1, "AD": 1, "AH": 1, "AS": 1}


def worth(cards):
    return sum(POINTS.get(card, 0) for card in cards), len(cards), sum("S" in c for c in cards)


def greedy_choices(game):
    """The moves that the definition allows, from the list of all legal moves."""
    moves = game.legal_moves()
    kind = next(k for k in ("capture", "trail", "build") if any(m.kind == k for m in moves))
    by_card = defaultdict(list)
    for move in moves:
        if move.kind == kind:
            by_card[move.card].append(move)

    def richness(move):
        return worth(move.table), sorted(map(card_number, move.table), reverse=True)

    finalists = [max(own, key=richness) for own in by_card.values()]
    merits = {move: worth({move.card, *move.table}) for move in finalists}
    best = (min if kind == "trail" else max)(merits.values())
    return {move for move in finalists if merits[move] == best}


def probabilities_from_the_mask(game, taken=()):
    """Return the probability of each move, if every step is sampled uniformly from the mask."""
    env = env_at(game)
    for action in taken:
        env.step(action)
    if history := env.unwrapped.game.history:
        return Counter({history[-1][1]: 1.0})
    probabilities, actions = Counter(), on_offer(env)
    for action in actions:
        for move, probability in probabilities_from_the_mask(game, (*taken, action)).items():
            probabilities[move] += probability / len(actions)
    return probabilities


def tally(name, game, tries):
    moves = make_agent(name).moves(true_games(game), np.zeros(tries, np.int64), np.arange(tries))
    return Counter(decoded(moves))


@pytest.mark.parametrize("rules", PRESETS)
def test_greedy_plays_all_that_its_definition_allows_and_nothing_else(rules):
    for game in positions(rules, seed=1) + positions(rules, players=3, seed=2):
        assert set(tally("greedy", game, 60)) == greedy_choices(game)


def test_greedy_builds_when_nothing_else_is_legal():
    game = Game.setup(["7C AD TH KS", "3C 4C 5C 6C"], "2H QD QH JS", turn=0)
    game.play("7C builds 9 on 2H")
    game.play("3C trails")
    assert list(map(str, tally("greedy", game, 10))) == ["AD builds 10 on 2H 7C"]


def test_greedy_breaks_ties_evenly():
    counts = tally(
        "greedy", Game.setup(["JC QD KH KS", "3C 4C 5C 6C"], "2H 3H 4H 5H", turn=0), 3000
    )
    assert {move.card for move in counts} == {"JC", "QD", "KH"}
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_random_samples_uniformly_from_the_mask_at_every_step():
    game = Game.setup(["5C 2D KH KS", "3C 4C 6D 6C"], "5H 5S 2H 3H", turn=0)
    probabilities, counts = probabilities_from_the_mask(game), tally("random", game, 6000)
    assert set(counts) == set(probabilities) == set(game.legal_moves())
    expected = [6000 * probabilities[move] for move in counts]
    assert chisquare(list(counts.values()), expected).pvalue > 0.001


@pytest.mark.parametrize("name", ["random", "greedy"])
def test_plays_the_same_with_and_without_picks(name):
    with_picks, without = (
        play_batch([make_agent(name)] * 2, range(8), episode="round", picks=picks)
        for picks in (True, False)
    )
    assert [game.history for game in with_picks] == [game.history for game in without]
