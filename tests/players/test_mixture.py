"""`Mixture`: one sampled member for each episode and side, and its posterior probabilities."""

import random
from collections import Counter

import gymnasium
import pytest

from casino_agents import Mixture, evaluate, exploit, make_agent
from casino_agents.web.match import agents_for
from casino_env import CasinoError, Game, Move, Rules
from tests.support import small_agents
from tests.support.arena_agents import Trailer
from tests.support.training import same_weights, stopped_run, tiny_run, tiny_trainer

SIX_CARDS = Rules(deck="AH AS 2H 2S 3H 3S", hand_size=2, table_size=2)


class Fixed:
    """Always makes the first, or always the last, of its legal moves."""

    def __init__(self, index):
        self.index = index

    def choose(self, view):
        return view.legal_moves()[self.index]

    def probabilities(self, view):
        return {self.choose(view): 1}


class Wrapped:
    """Hides what an agent is, so that it is asked through its methods alone."""

    def __init__(self, agent):
        self.agent = agent

    def reset(self, seed):
        self.agent.reset(seed)

    def choose(self, view):
        return self.agent.choose(view)

    def probabilities(self, view):
        return self.agent.probabilities(view)


def test_one_member_plays_a_whole_episode_and_is_sampled_by_its_weight():
    mixture, sampled = Mixture([Fixed(0), Fixed(-1), "nobody"], [3, 1, 0]), Counter()
    views = [past.view(past.turn) for past in map(Game, ["classic"] * 3, [2] * 3, range(3))]
    for seed in range(1000):
        mixture.reset(seed)
        (index,) = {mixture.choose(view) == view.legal_moves()[0] for view in views}
        sampled[index] += 1
    assert sampled[True] == pytest.approx(750, abs=45)


def test_a_tournament_plays_it_as_its_own_methods_do():
    mixture = Mixture([Mixture({"random": 1, "heuristic": 2}), "greedy", Trailer()])
    batched, asked = (
        evaluate({"m": one}, "greedy", matches=24, episode="round").pairs
        for one in (mixture, Wrapped(mixture))
    )
    assert batched == asked


def test_a_mixture_in_a_mixture_samples_for_itself():
    mixture, moves = Mixture([Mixture([Fixed(0), Fixed(1)]), Fixed(2)]), Counter()
    view = Game(seed=0).view(Game(seed=0).turn)
    for seed in range(800):
        mixture.reset(seed)
        moves[view.legal_moves().index(mixture.choose(view))] += 1
    assert [moves[index] for index in range(3)] == pytest.approx([200, 200, 400], abs=45)


def test_its_probabilities_weigh_the_members_by_the_seats_earlier_moves():
    mixture, uniform = Mixture([Fixed(0), "random"], [1, 3]), make_agent("random")
    game, rng, weights = Game(seed=3), random.Random(0), [0.25, 0.75]
    while len(game.history) < 6:
        view, first = game.view(game.turn), game.legal_moves()[0]
        if game.turn:
            game.play(rng.choice(game.legal_moves()))
            continue
        expected = {move: weights[1] * one for move, one in uniform.probabilities(view).items()}
        expected[first] += weights[0]
        assert mixture.probabilities(view) == pytest.approx(expected)
        weights = [weights[0] / expected[first], 1 - weights[0] / expected[first]]
        game.play(first)
    assert weights[0] > 0.9


def test_moves_of_earlier_rounds_count_and_unexplained_ones_leave_the_weights():
    mixture = Mixture([Fixed(0), Fixed(-1)], [1, 3])
    for index, expected in ((0, 1), (1, 0.25)):
        game = Game("mini", seed=1)
        while not game.rounds_played:
            game.play((moves := game.legal_moves())[index % len(moves)])
        assert mixture.probabilities(game.view(game.turn))[game.legal_moves()[0]] == expected


@pytest.mark.slow
def test_its_exploitability_is_that_of_its_probabilities():
    members = [small_agents.States(small_agents.by_hand), "greedy", Fixed(0)]
    mixture = Mixture(members, [1, 2, 3])
    by_member, by_view, *each = (
        exploit(one, rules=SIX_CARDS, method="exact").exploitability
        for one in (mixture, Wrapped(mixture), *members)
    )
    assert by_member == pytest.approx(by_view)
    assert 0 < by_member < (each[0] + 2 * each[1] + 3 * each[2]) / 6


def test_a_run_against_one_that_is_named_resumes_exactly(tmp_path):
    settings = {"opponent": "casino_agents:Mixture:agents={'random': 1, 'greedy': 2}"}
    stopped_run(tmp_path / "stopped", 2, 4, **settings)
    resumed = tiny_run(tmp_path / "stopped", 4, resume=True, **settings)
    assert same_weights(resumed, tiny_run(tmp_path / "whole", 4, **settings))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "at least one agent"),
        (("greedy",), "a list of agents"),
        ((None,), "a list of agents"),
        ((["greedy"], [1, 2]), "each agent, 1 in all"),
        ((["greedy"], [0]), "not all 0"),
        ((["greedy", "random"], [2, -1]), "from 0 up"),
        ((["greedy"], [float("nan")]), "from 0 up"),
        (({"greedy": 1}, [1]), "give no others"),
        (([print],), "is no agent"),
    ],
)
def test_a_wrong_mixture_is_refused(arguments, cause):
    with pytest.raises(CasinoError, match=cause):
        Mixture(*arguments)


def test_it_states_no_probabilities_that_it_cannot_know():
    with pytest.raises(CasinoError, match="'search' has none"):
        Mixture(["greedy", "search"]).probabilities(Game(seed=0).view(Game(seed=0).turn))
    game = Game("draw", seed=0)
    while not game.rounds_played:
        game.play(game.legal_moves()[-1])
    with pytest.raises(CasinoError, match="only in the first round"):
        Mixture(["greedy", "random"]).probabilities(game.view(game.turn))


PARTNERS = Rules(partnerships=True)


class Trailing:
    """Always trails its lowest card, or always its highest, so that a game shows who played."""

    def __init__(self, index):
        self.index = index

    def choose(self, view):
        return Move.parse(f"{view.hand[self.index]} trails")


class Subclassed(Mixture):
    """It replaces `choose`, so each seat gets a copy of it that is asked one view at a time."""

    def choose(self, view):
        return super().choose(view)


def flat():
    return Mixture([Trailing(0), Trailing(-1)])


def nested():
    return Mixture([flat(), flat()])


def subclassed():
    return Subclassed([flat(), Trailing(-1)])


def plays_lowest(game):
    """By seat, whether its first move was with its lowest card."""
    hands = next(game.replay()).hands
    return {seat: move.card == hands[seat][0] for seat, move in game.history[:4]}


def sides_in_a_tournament(agent, folder):
    settings = {"rules": PARTNERS, "players": 4, "episode": "round", "matches": 24}
    evaluate({"a": agent, "b": agent}, **settings, out=folder, records=True)
    seen = [plays_lowest(Game.load(path)) for path in folder.rglob("*.txt")]
    return {(lowest[side], lowest[side + 2]) for lowest in seen for side in (0, 1)}


BOTH_ALIKE = {(True, True), (False, False)}


@pytest.mark.parametrize("make", [flat, nested, subclassed])
def test_partners_get_one_member_in_a_tournament(make, tmp_path):
    assert sides_in_a_tournament(make(), tmp_path) == BOTH_ALIKE


def test_two_mixtures_in_a_team_sample_each_for_itself(tmp_path):
    team = make_agent(f"{__name__}:flat + {__name__}:flat")
    assert len(sides_in_a_tournament(team, tmp_path)) == 4


@pytest.mark.parametrize("opponent", [f"{__name__}:nested", [f"{__name__}:flat"] * 3], ids=str)
def test_partners_get_one_member_under_gymnasium(opponent):
    env = gymnasium.make("casino_agents:Casino-v0", opponent=opponent, rules=PARTNERS, players=4)
    sides = set()
    for seed in range(16):
        seat = env.reset(seed=seed)[1]["seat"]
        env.step(Trailing(0).choose(env.view()))
        lowest = plays_lowest(env.game)
        sides.add((lowest[(seat + 1) % 4], lowest[(seat + 3) % 4]))
    assert sides == BOTH_ALIKE


def test_partners_get_one_member_in_training():
    opponent = "casino_agents:Mixture:agents=['random', 'greedy']"
    state = tiny_trainer(opponent=opponent, partnerships=True, players=4).env.state_dict()
    ((members,),), is_its_seat = state["opponents_members"], state["seat_owners"] == 0
    pairs = members[is_its_seat].reshape(-1, 2).tolist()
    assert set(map(tuple, pairs)) == {(0, 0), (1, 1)}
    (streams,) = state["opponents_streams"]
    assert len(set(streams[is_its_seat])) == 2 * len(pairs)  # their moves are sampled apart


def test_partners_get_one_member_in_play():
    sides = set()
    for seed in range(16):
        game = Game(PARTNERS, 4, seed)
        agents = agents_for(f"{__name__}:nested", game, 4, seed)
        for _ in range(4):
            game.play(agents[game.turn].choose(game.view(game.turn)))
        lowest = plays_lowest(game)
        sides |= {(lowest[side], lowest[side + 2]) for side in (0, 1)}
    assert sides == BOTH_ALIKE
