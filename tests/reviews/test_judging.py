"""Whether a review's figures are right."""

import random
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from casino_agents import evaluate, exploit, make_agent, review
from casino_agents.reviews.judging import KINDS, kind_of_mistake
from casino_env import CasinoError, Game, Move
from tests.support.games import played_out


class Noise:
    """All moves are equal, and it can't tell."""

    def reset(self, seed):
        self.rng = random.Random(seed)

    def choose(self, view):
        return view.legal_moves()[0]

    def values(self, view, moves=None):
        return {move: self.rng.gauss(0, 1) for move in moves or view.legal_moves()}


class CountsCards(Noise):
    def values(self, view, moves=None):
        noise = super().values(view, moves)
        return {
            move: one / 100 + len(move.table) * (move.kind == "capture")
            for move, one in noise.items()
        }


@pytest.mark.slow
@pytest.mark.parametrize("against", [None, "random", "heuristic"])
def test_nash_loses_nothing(against):
    found = review("nash", rules="tiny", against=against, rounds=120)
    nash = found.sides["nash"]
    assert (found.settings["judge"], nash.moves, nash.agreed) == ("nash", 480, 480)
    assert nash.loss.points == 0 < nash.loss.points_ci.high  # other games might show a mistake
    assert (nash.off_path > 0) == (against is not None)


def test_the_values_of_nash_are_the_margins_that_follow():
    """In one deal, over every hand that the other may hold and every line that both may play."""
    nash = make_agent("nash", seed=0)

    def margin(game, seat):
        if game.over:
            return game.scores[seat] - game.scores[1 - seat]
        return sum(
            probability * margin(after(game, move), seat)
            for move, probability in nash.probabilities(game.view(game.turn)).items()
        )

    def after(game, move):
        (game := game.copy()).play(move)
        return game

    start = Game("tiny", seed=4, episode="round")
    seat = start.turn
    view = start.view(seat)
    determinizations = {}
    for seed in range(1500):
        game = view.sample_game(seed)
        stock = game.position().partition("stock ")[2].split()[:2]
        determinizations[game.hands, frozenset(stock)] = game
    assert len(determinizations) == 15 * 6
    expected = {
        move: fmean(margin(after(game, move), seat) for game in determinizations.values())
        for move in nash.probabilities(view)
    }
    assert nash.values(view, moves=expected) == pytest.approx(expected)
    assert max(nash.values(view).values()) == pytest.approx(max(expected.values()))


@pytest.mark.slow
def test_points_lost_against_nash_are_what_the_agent_falls_short_by():
    lost = review("greedy", rules="tiny", rounds=600).sides["greedy"].loss
    played = evaluate("nash", "greedy", rules="tiny", episode="round", matches=20_000).pairs[0]
    assert lost.points_ci.low < played.margin < lost.points_ci.high
    assert lost.points_ci.high - lost.points_ci.low < played.margin / 2
    assert lost.points < exploit("greedy", rules="tiny", method="exact").exploitability * 1.2


def test_only_moves_after_one_that_nash_never_makes_are_off_its_path():
    nash, marked = make_agent("nash", seed=0), 0
    for seed in range(40):
        game = played_out(Game("tiny", seed=seed, episode="round"), seed)
        made = zip(game.replay(), game.history, strict=False)
        strays = [move not in nash.probabilities(past.view(seat)) for past, (seat, move) in made]
        for one in review(game).moves:
            assert not one.off_path or (one.deal == 1 and any(strays[: one.number - 1]))
            marked += one.off_path
    assert marked
    game = Game("tiny", seed=0, episode="round")
    game.play(game.legal_moves()[0])
    position = Game.from_position(game.position())
    whole, rest = (review(played_out(one)).moves for one in (game, position))
    assert (rest[0].value, rest[0].off_path) == (pytest.approx(whole[1].value), whole[1].off_path)


@pytest.mark.slow
def test_a_noisy_judge_invents_no_regret():
    found = review("random", judge=Noise(), against="greedy", rounds=40, worst=40)
    for side in found.sides.values():
        assert side.agreed < side.moves / 2
        assert side.loss.points_ci.low < 0 < side.loss.points_ci.high < 1.5
    doubted = [move for move in found.moves if move.kind]
    covered = np.mean([move.loss_ci.low < 0 < move.loss_ci.high for move in doubted])
    assert covered == pytest.approx(0.95, abs=0.02)
    # Picked by their own noise, they would average over 1.5.
    assert fmean(move.loss for move in found.worst) < 0.8


def test_one_game_has_intervals_for_the_judges_noise_alone():
    games = [played_out(Game(seed=seed, episode="round")) for seed in range(30)]
    found = [review(game, judge=Noise()) for game in games]
    assert not found[0].to_dict()["intervals_cover_the_cards"]
    intervals = [side.loss.points_ci for one in found for side in one.sides.values()]
    assert 52 <= sum(low < 0 < high for low, high in intervals) <= 60


def test_the_parts_add_up_to_the_whole():
    game = played_out(Game("little", players=3, seed=2))
    found = review(game, judge=CountsCards())
    assert [(one.seat, one.move) for one in found.moves] == list(game.history)
    assert [one.deal for one in found.moves[:49]] == [*np.arange(48) // 12 + 1, 1]
    assert found.moves[-1].round == game.rounds_played
    for name, side in found.sides.items():
        total = sum(one.loss for one in found.moves if one.side == name) / game.rounds_played
        assert side.loss.points == pytest.approx(total)
        for parts in (side.by_deal, side.by_kind):
            assert sum(one.points for one in parts.values()) == pytest.approx(total)
        assert side.by_kind["missed capture"].points > total / 2 > 1


def test_every_pair_of_moves_has_a_kind():
    one, other = (
        [Move.parse(f"{card} {rest}") for rest in ("trails", "takes 3C", "builds 9 on 5C")]
        for card in ("4H", "4S")
    )
    kinds = [kind_of_mistake(move, best) for move in one for best in other]
    assert kinds == [
        *("wrong trail", "missed capture", "missed build"),
        *("needless capture", "wrong capture", "missed build"),
        *("needless build", "missed capture", "wrong build"),
    ]
    assert set(kinds) == set(KINDS)


@pytest.mark.parametrize("judge", ["search:worlds=4", "champion:worlds=2,passes=1"])
def test_a_judge_sees_only_what_the_mover_saw(judge):
    game = Game(seed=5, episode="round")
    for _ in range(5):
        game.play(game.legal_moves()[0])
    seat = game.history[-1][0]
    other = game.view(seat).sample_game(1)
    assert other.hands != game.hands
    real, imagined = (
        [replace(one, position="") for one in review(each, judge=judge).moves if one.seat == seat]
        for each in (game, other)
    )
    assert real == imagined


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (lambda view, moves: 1 / 0, "ZeroDivisionError"),
        (lambda view, moves: [], "expected a mapping"),
        (lambda view, moves: dict.fromkeys(view.legal_moves(), np.nan), "finite value"),
        (lambda view, moves: {view.legal_moves()[0]: 0}, "each move that it is asked"),
        (lambda view, moves: {f"{view.unseen[0]} trails": 0}, "illegal"),
    ],
)
def test_a_faulty_judge_is_named(values, cause):
    (judge := Noise()).values = values
    with pytest.raises(CasinoError, match=f"the judge 'Noise' failed: .*{cause}"):
        review(played_out(Game(seed=0, episode="round")), judge=judge)


def test_no_part_of_a_loss_has_an_interval_beyond_that_of_the_whole():
    side = review("heuristic", rules="tiny", rounds=40).sides["heuristic"]
    parts = [*side.by_kind.values(), *side.by_deal.values()]
    assert any(part.points == 0 < part.points_ci.high for part in parts)
    assert max(part.points_ci.high for part in parts) <= side.loss.points_ci.high
