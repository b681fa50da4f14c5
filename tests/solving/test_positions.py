"""`nash` in games that began from a position."""

import random
from collections import Counter
from statistics import fmean, stdev

import pytest

from casino_agents import make_agent, review
from casino_env import CasinoError, Game, Rules
from tests.support.checks import refused
from tests.support.games import played_out, turns_of

NASH = make_agent("nash", seed=0)
# With cards on the table from the start, different lines of play lead to one position.
WITH_A_TABLE = Rules.preset("mini", deck="AH AS 2H 2S 3H 3S 4H 4S 5H", table_size=1)


def values(game, **options):
    return NASH.values(game.view(game.turn), **options)


def without_played(game):
    fields = game.position().split("; ")
    return Game.from_position("; ".join(one for one in fields if not one.startswith("played")))


@pytest.mark.parametrize(
    "rules", ["tiny", pytest.param(WITH_A_TABLE, marks=pytest.mark.slow)], ids=str
)
def test_a_position_has_the_values_of_its_game_or_is_refused(rules):
    outcomes = Counter()
    for seed in range(12):
        game = Game(rules, seed=seed, episode="round")
        for _ in turns_of(game, seed):
            expected = pytest.approx(values(game), abs=1e-6)
            for kind, position in enumerate(
                (Game.from_position(game.position()), without_played(game))
            ):
                try:
                    assert values(position) == expected
                    outcomes[kind, "equal"] += 1
                except CasinoError:
                    assert 0 < len(game.history) < 3  # only there do earlier moves tell anything
                    assert NASH.is_off_path(position.view(position.turn))
                    outcomes[kind, "refused"] += 1
    assert outcomes[0, "equal"] >= 90
    assert outcomes[1, "refused"] > outcomes[0, "refused"]


def test_it_plays_on_from_a_position_as_in_the_whole_game():
    for seed in range(12):
        game, rng = Game("tiny", seed=seed), random.Random(seed)
        while not game.rounds_played:  # so that the position has scores
            game.play(rng.choice(game.legal_moves()))
        game.play(rng.choice(game.legal_moves()))
        position = Game.from_position(game.position())
        while game.rounds_played == 1:
            views = [one.view(game.turn) for one in (game, position)]
            assert NASH.values(views[1]) == pytest.approx(NASH.values(views[0]))
            best = max(NASH.values(views[0]).values())
            move = NASH.choose(views[1])
            assert NASH.values(views[0])[move] == pytest.approx(best)
            game.play(move), position.play(move)


def test_values_that_depend_on_missing_moves_are_refused_unless_a_guess_is_wanted():
    """Either player may have trailed either of the loose cards."""
    game = Game.setup(["3H", "4H"], "AH 2S", rules="tiny", episode="round", turn=0)
    with refused("doesn't determine these values"):
        values(game)
    assert set(values(game, guess=True)) == set(game.legal_moves())
    assert NASH.choose(game.view(0)) in game.legal_moves()
    assert review(played_out(game)).moves[0].off_path


def test_a_deal_that_no_play_leads_to_is_solved_from_its_start():
    """No move captures an ace with a three."""
    game = Game.setup(["2H", "2S"], piles=["AH 3S", ""], rules="micro", episode="round", turn=0)
    assert game.stock_size == 2
    assert not NASH.is_off_path(game.view(0))
    (value,) = values(game).values()
    margins = []
    for seed in range(100):
        sampled = game.view(0).sample_game(seed)
        while not sampled.over:
            sampled.play(NASH.choose(sampled.view(sampled.turn)))
        margins.append(sampled.scores[0] - sampled.scores[1])
    assert fmean(margins) == pytest.approx(value, abs=3 * stdev(margins) / 10)
