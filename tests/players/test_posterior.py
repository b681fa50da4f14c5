"""The exact posterior, against playing every deal that the view could have come from."""

from collections import Counter
from contextlib import suppress
from itertools import combinations, islice, permutations
from random import Random

import pytest

from casino_agents import Mixture, make_agent, posterior
from casino_agents.players.neural import NetworkAgent
from casino_env import Build, CasinoError, Game, IllegalMoveError, Rules
from tests.support.recurrent import sharpened
from tests.support.training import tiny_trainer

SHORT = Rules(deck="AH AS 2H 2S 3H 3S 4H 4S 5H 6H 6S 7H", hand_size=3, table_size=2, deals=1)


class Moody:
    """A user's agent whose policy depends on its hand and on the whole history."""

    def probabilities(self, view):
        random = Random(f"{view.hand}{view.history}{view.rounds}{view.scores}")
        weights = {move: random.random() for move in view.legal_moves()}
        return {move: weight / sum(weights.values()) for move, weight in weights.items()}

    def choose(self, view):
        return max(self.probabilities(view).items(), key=lambda pair: pair[1])[0]


def played_by(agent, game):
    """Yield the game before each move that the agent samples, and at its end."""
    random = Random(0)
    while not game.over:
        yield game
        policy = agent.probabilities(game.view(game.turn))
        game.play(random.choices(list(policy), list(policy.values()))[0])
    yield game


def brute_force(view, agent, starts):
    """Play the view's moves from every start, and weigh those that lead to the same view."""
    weights = Counter()
    for start in starts:
        game, weight = start.copy(), 1.0
        try:
            for seat, move in view.history[len(start.history) :]:
                if agent and seat != view.seat:
                    weight *= agent.probabilities(game.view(seat)).get(move, 0)
                game.play(move)
        except IllegalMoveError:
            continue
        if weight and game.view(view.seat) == view:
            weights[game.hands[1 - view.seat]] += weight
    return {hand: weight / weights.total() for hand, weight in weights.items()}


def every_deal(game, seat):
    """Yield the game as its latest deal began, with each hand that the other seat might get."""
    start = next(
        past
        for past in game.replay()
        if (len(past.rounds), past.stock_size) == (len(game.rounds), game.stock_size)
    )
    view, other = start.view(seat), 1 - seat
    for hand in combinations(view.unseen, start.hand_sizes[other]):
        dealt = start.copy()
        rest = [card for card in view.unseen if card not in hand]
        state = dealt.core.states[0]
        state["hands"][other] = sum(1 << number(card) for card in hand)
        hidden = [*range(len(rest) - start.stock_size), *range(52 - start.stock_size, 52)]
        state["deck"][hidden] = [number(card) for card in rest]
        yield dealt


def number(card):
    return 4 * "A23456789TJQK".index(card[0]) + "CDHS".index(card[1])


def assert_equal(found, expected, view):
    assert dict(found) == pytest.approx(expected, rel=1e-4)
    assert found.marginals == pytest.approx(
        {card: sum(p for hand, p in expected.items() if card in hand) for card in view.unseen},
        rel=1e-4,
    )


@pytest.mark.parametrize(
    ("rules", "opponent"),
    [
        ("tiny", "nash"),
        ("mini", "greedy"),
        ("mini", Moody()),
        ("bluff", "random"),
        (SHORT, None),
        (SHORT, "random"),
        (SHORT, "pretrained:temperature=1"),
        ("mini", Mixture(["greedy", Mixture(["random", Moody()])], [3, 1])),
    ],
)
def test_it_equals_brute_force_for_both_seats_throughout_a_match(rules, opponent):
    agent = make_agent(opponent) if isinstance(opponent, str) else opponent
    for game in played_by(agent or Moody(), Game(rules, seed=3)):
        if len(game.rounds) > 2:
            break
        for seat in (0, 1):
            view = game.view(seat)
            expected = brute_force(view, agent, every_deal(game, seat))
            assert_equal(posterior(view, opponent), expected, view)


@pytest.mark.parametrize("episode", ["round", "match"])
def test_it_equals_brute_force_for_a_network_that_remembers_a_face_down_game(episode):
    network = tiny_trainer(face_down=True, rules="tiny", episode=episode).result()
    agent = NetworkAgent(sharpened(network), temperature=1)
    for game in islice(played_by(agent, Game("tiny", seed=1)), 12):
        view = game.view(game.turn)
        expected = brute_force(view, agent, every_deal(game, game.turn))
        assert_equal(posterior(view, agent), expected, view)


@pytest.mark.parametrize("opponent", [None, "random", Moody()])
def test_a_build_of_a_set_up_position_counts_even_after_it_is_taken(opponent):
    agent = make_agent(opponent) if isinstance(opponent, str) else opponent
    rules = Rules(deck="AH AS 2H 2S 3H 3S 4H 4S 5H 5S 6H 6S", hand_size=3, table_size=0)
    build = Build(5, "2H 3H", owner=1)
    starts = []
    for hand in combinations(["AS", "2S", "3S", "4H", "4S", "5S", "6H", "6S"], 2):
        with suppress(CasinoError):  # the hand doesn't back the build
            starts.append(Game.setup(["5H AH", hand], (), [build], rules=rules, turn=0))
    game = starts[0].copy()
    for move in ["5H takes 2H 3H", "AS trails"]:
        game.play(move)
        view = game.view(0)
        assert_equal(posterior(view, opponent), brute_force(view, agent, starts), view)
    assert set(posterior(view, opponent)) == {("5S",), ("6H",), ("6S",)}


@pytest.mark.parametrize("name", ["pretrained", "pretrained-v1:temperature=1"])
def test_hands_that_differ_in_idle_suits_are_merged_without_changing_anything(name, monkeypatch):
    agent = make_agent(name)
    for game in played_by(agent, Game(seed=2, episode="round")):
        if game.stock_size == 8:
            view = game.view(game.turn)
            merged = posterior(view, agent)
            with monkeypatch.context() as patch:
                patch.setattr("casino_agents.players.posterior.FEATURE_KINDS", ())
                assert dict(merged) == pytest.approx(dict(posterior(view, agent)), rel=1e-3)
            assert game.hands[1 - game.turn] in merged


def test_hands_are_looked_up_in_any_order_and_listed_likeliest_first():
    game = Game(seed=0)
    game.play(make_agent("pretrained").choose(game.view(game.turn)))
    view, hand = game.view(game.turn), game.hands[1 - game.turn]
    found = posterior(view, "pretrained:temperature=1")
    assert len({found[order] for order in [*permutations(hand), " ".join(hand).lower()]}) == 1
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert sum(found.marginals.values()) == pytest.approx(3)
    assert view.hand[:3] not in found
    assert found.get("no cards", 0) == 0


def test_counting_under_draw_keeps_the_hands_that_back_a_build():
    game = Game.setup(["2C 5C 9C KC", "3D 4D JD QD"], "3H 8S TS KS", rules="draw", turn=0)
    game.play("2C builds 5 on 3H")
    found = posterior(game.view(1))
    assert all(any(card[0] == "5" for card in hand) for hand in found)
    assert len(found) == 123_410 - 82_251  # 4 of the 43 unseen, less 4 of the 39 that aren't fives


def test_a_move_that_the_policy_rules_out_is_named():
    game = Game.setup(["7H 9C", "4S 5S"], "3C 4D", turn=1)
    game.play("4S trails")
    with pytest.raises(CasinoError, match="'greedy' rules out the move '4S trails' of seat 1"):
        posterior(game.view(0), "greedy")


@pytest.mark.parametrize(
    ("view", "opponent", "cause"),
    [
        (Game(seed=0).view(0), "search", "'search' has no probabilities"),
        (Game(seed=0).view(0), Mixture(["greedy", "search"]), "'search' has no probabilities"),
        (Game(players=3, seed=0).view(0), None, "two players, not 3"),
        (Game("draw", seed=0).view(0), "greedy", "under draw"),
        (Game(seed=0), None, "needs a View"),
    ],
)
def test_what_has_no_exact_posterior_is_refused(view, opponent, cause):
    with pytest.raises(CasinoError, match=cause):
        posterior(view, opponent)
