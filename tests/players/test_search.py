import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.players.base import Moves
from casino_agents.players.search import SearchAgent
from casino_agents.players.search.agent import roll_out, shortlist
from casino_agents.players.search.playouts import games_after, resampling_counts
from casino_env import CasinoError, Game, Move, Rules
from casino_env.game.move import encode_move
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.cards import card_set
from tests.support.agents import decoded, mean_margin, positions, true_games


@pytest.fixture
def view():
    return Game.setup(["5C 7D KH QS", "3C 4C 6D 6C"], "5H 9S 2H JD", turn=0).view(0)


def proposing(*moves):
    encoded = [encode_move(Move.parse(move)) for move in moves] + [(NO_OPENING, 0)]
    return lambda known: Moves(*np.array([encoded]).transpose(2, 0, 1))


class Spy:
    """An evaluator that keeps what it is shown, and likes to have played `card`."""

    def __init__(self, card="KH"):
        self.card, self.calls = card_set(card), []

    def __call__(self, afterstates, seats):
        self.calls.append((afterstates.copy(), seats))
        return (afterstates["played"][:, 0] == self.card).astype(float)


def test_beats_heuristic():
    assert mean_margin(SearchAgent(16), make_agent("heuristic"), 100) > 0.3


def test_plays_what_its_evaluator_likes_best(view):
    proposer = proposing(*(f"{card} trails" for card in view.hand))
    for card in view.hand:
        assert SearchAgent(4, proposer=proposer, evaluator=Spy(card)).choose(view).card == card


def test_tries_every_candidate_in_the_same_determinizations(view):
    spy, proposer = Spy(), proposing("QS trails", "KH trails", "5C takes 5H")
    agent = SearchAgent(10, proposer=proposer, evaluator=spy)
    agent.reset(0)  # or two determinizations might happen to have the same hand
    assert str(agent.choose(view)) == "KH trails"
    ((afterstates, seats),) = spy.calls
    assert seats.tolist() == [0] * 30
    for hidden in (afterstates["hands"][:, 1].reshape(3, 10), afterstates["seed"].reshape(3, 10)):
        assert (hidden == hidden[0]).all()
        assert len(set(hidden[0])) == 10


def test_samples_anew_for_each_move_and_the_same_after_a_reset(view):
    spy = Spy()
    agent = SearchAgent(4, evaluator=spy)
    agent.reset(0)
    agent.choose(view)
    agent.choose(view)
    agent.reset(0)
    agent.choose(view)
    first, second, again = (afterstates["hands"].tolist() for afterstates, _ in spy.calls)
    assert first == again != second


def test_determinizations_fit_what_a_build_has_shown():
    game = Game.setup(["5C 7D KH QS", "3C 8C 6D 6C"], "5H 9S 2H JD", rules="standard", turn=1)
    game.play("3C builds 8 on 5H")
    spy = Spy()
    SearchAgent(50, evaluator=spy).choose(game.view(0))
    assert (spy.calls[0][0]["hands"][:, 1] & card_set("8C 8D 8H 8S")).all()


def test_a_single_candidate_is_played_unsearched(view):
    spy = Spy()
    agent = SearchAgent(proposer=proposing("QS trails"), evaluator=spy)
    assert str(agent.choose(view)) == "QS trails"
    assert spy.calls == []


def test_evaluates_only_the_determinizations_that_the_weighting_believes_in(view):
    def holds_big_casino(states, histories):
        assert (states.shape, histories.shape) == ((1, 500), (1,))
        return states["hands"][..., 1] & card_set("TD") != 0

    spy, proposer = Spy(), proposing("QS trails", "KH trails")
    agent = SearchAgent(8, proposer=proposer, evaluator=spy, weighting=holds_big_casino, draws=500)
    agent.reset(0)
    agent.choose(view)
    hands = spy.calls[0][0]["hands"][:, 1]
    assert len(hands) == 2 * 8
    assert (hands & card_set("TD")).all()


@pytest.mark.parametrize(("likelihoods", "card"), [([3, 1], "QS"), ([1, 3], "KH")])
def test_a_likelier_determinization_counts_for_more(view, likelihoods, card):
    agent = SearchAgent(
        4,
        proposer=proposing("QS trails", "KH trails"),
        evaluator=lambda afterstates, seats: np.array([1.0, 0.0, 0.0, 1.0]),
        weighting=lambda states, histories: np.array([[*likelihoods, 0, 0]]),
    )
    assert agent.choose(view).card == card


def test_resampling_follows_the_likelihoods_and_survives_having_none():
    likelihoods = np.array([[0.5, 0, 0.25, 0.25], [0, 0, 0, 1e-30], [0, 0, 0, 0]])
    assert resampling_counts(likelihoods, 8).tolist() == [[4, 0, 2, 2], [0, 0, 0, 8], [2, 2, 2, 2]]


def test_no_part_is_shown_the_true_hidden_cards():
    shown = []

    def noting(part):
        def noted(states, *more):
            shown.append([states[field].tolist() for field in ("hands", "deck", "seed")])
            return part(states, *more)

        return noted

    weighting = noting(lambda states, histories: np.ones(states.shape))
    agent = SearchAgent(
        3, proposer=noting(shortlist), evaluator=noting(roll_out), weighting=weighting
    )
    game = Game(seed=4)
    for twin in (game, game.view(game.turn).sample_game(9)):
        agent.moves(true_games(twin), np.array([0]), np.array([1]))
    assert len(shown) == 6
    assert shown[:3] == shown[3:]


def test_a_large_batch_is_searched_in_parts_with_the_same_moves():
    spy, games = Spy(), true_games(*positions()[:12])

    def evaluator(afterstates, seats):
        spy(afterstates[:1], seats)
        return afterstates["hands"].sum(axis=1) % 101

    agent, streams = SearchAgent(2000, evaluator=evaluator), np.arange(12)
    together = decoded(agent.moves(games, np.arange(12), streams))
    assert len(spy.calls) == 3
    for row in range(12):
        stream = np.array([row])
        assert decoded(agent.moves(games, np.array([row]), stream)) == [together[row]]
        assert stream.item() == streams[row]


def test_the_shortlist_holds_distinct_legal_moves():
    for game in positions("royal"):
        openings, tables = shortlist(game.core.states)
        offered = openings != NO_OPENING
        moves, legal = set(decoded(Moves(openings[offered], tables[offered]))), game.legal_moves()
        assert moves <= set(legal)
        assert len(moves) == offered.sum() == min(4, len(legal))


@pytest.mark.parametrize(
    ("rules", "players"),
    [("little", 2), ("spade", 3), (Rules(partnerships=True, sweeps=True), 4)],
    ids=str,
)
def test_a_rollout_that_ends_the_round_gives_its_true_margin(rules, players):
    for seed in range(4):
        game = positions(rules, players, seed)[-1]
        move = game.legal_moves()[-1]
        moves = Moves(*np.array([encode_move(move)] * players).T.copy())
        afterstates = games_after(game.core.states, None, np.zeros(players, np.int64), moves).states
        game.play(move)
        sides = game.scores[:2] if game.rules.partnerships else game.scores
        margins = [score - (sum(sides) - score) / (len(sides) - 1) for score in game.scores]
        assert roll_out(afterstates, np.arange(players)) == pytest.approx(margins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"worlds": 0}, "worlds .* 1 to 16,384, not 0"),
        ({"worlds": 2.5}, "worlds .* whole number"),
        ({"evaluator": "network"}, "evaluator .* function, not 'network'"),
        ({"worlds": 8, "draws": 4}, "draws .* from 8"),
    ],
)
def test_refuses_bad_options(options, message):
    with pytest.raises(CasinoError, match=message):
        SearchAgent(**options)
