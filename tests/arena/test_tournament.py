"""`evaluate`: its figures against plain games, its independence of workers, and bad input."""

import json
import threading
from collections import Counter

import numpy as np
import pytest

from casino_agents import PolicyAgent, evaluate, make_agent
from casino_env import CasinoError, Game, Rules
from tests.support.arena_agents import Trailer
from tests.support.tournaments import set_unit_size

PARTNERS = Rules.preset("standard", partnerships=True, sweeps=True)


def repeatable(results):
    return results.to_dict() | {"seconds_per_move": None}


def play_move_by_move(conditions, names):
    """What the arena should count for one pairing, from plain games played move by move."""
    sides, shuffles = conditions.sides, range(conditions.shuffles)
    pair, tallies = Counter(), {name: Counter() for name in names}
    for row, seeds in enumerate(conditions.agent_seeds(shuffles).tolist()):
        shuffle, a_side = divmod(row, sides)
        seated = [names[seat % sides != a_side] for seat in range(conditions.players)]
        agents = list(map(make_agent, seated, seeds))
        seed = conditions.shuffle_seeds(shuffles).item(shuffle)
        game = Game(conditions.rules, conditions.players, seed, conditions.episode)
        while not game.over:
            seat, move = game.turn, agents[game.turn].choose(game.view(game.turn))
            owners = {build.owner % sides for build in game.builds if build.cards <= move.table}
            victims = owners - {seat % sides}
            tallies[seated[seat]].update({move.kind + "s": 1, "steals": bool(victims)})
            for victim in victims:
                tallies[seated[victim]]["robbed"] += 1
            game.play(move)
        pair.update(wins=a_side in game.winners, draws=not game.winners)
        for dealer, _, points in game.rounds:
            totals = [side.total for side in points[:sides]]
            leads = [total - (sum(totals) - total) / (sides - 1) for total in totals]
            pair.update(rounds=1, lead=leads[a_side], edge=leads[dealer % sides])
            for side in range(sides):
                tallies[seated[side]].update(points[side]._asdict(), rounds=1)
    return pair, tallies


@pytest.mark.parametrize(
    ("rules", "players", "episode"),
    [
        ("classic", 2, "match"),
        ("little", 3, "round"),
        ("royal", 4, "round"),
        (PARTNERS, 4, "round"),
        (Rules.preset("draw", max_rounds=2), 2, "match"),
    ],
)
def test_every_figure_equals_a_count_over_plain_games(rules, players, episode):
    names = ("random", "tests.support.arena_agents:Dice")
    results = evaluate(names, matches=12, rules=rules, players=players, episode=episode, seed=5)
    orders = [names] if results.conditions.sides == 2 else [names, names[::-1]]
    assert [(pair.a, pair.b) for pair in results.pairs] == orders
    overall, tallies = Counter(), {name: Counter() for name in names}
    for pair, order in zip(results.pairs, orders, strict=True):
        counts, by_agent = play_move_by_move(results.conditions, order)
        assert (pair.matches, pair.wins, pair.draws) == (12, counts["wins"], counts["draws"])
        assert pair.win_rate == counts["wins"] / 12
        assert pair.margin == pytest.approx(counts["lead"] / counts["rounds"])
        overall.update(counts)
        for name in names:
            tallies[name].update(by_agent[name])
    assert results.dealer_edge[0] == pytest.approx(overall["edge"] / overall["rounds"])
    for habits in results.habits:
        tally, found = tallies[habits.agent], habits._asdict() | habits.points
        del found["agent"], found["points"]
        assert found == pytest.approx({name: tally[name] / tally["rounds"] for name in found})
        assert habits.robbed > 0


def test_a_pair_reads_either_way_round():
    results = evaluate("random", "greedy", matches=200, episode="round")
    there, back = results.pair("random", "greedy"), results.pair("greedy", "random")
    assert results.pairs == [there]
    assert there.wins + back.wins + there.draws == 200
    assert back.win_rate > 0.8
    assert (back.margin, *back.margin_ci) == (-there.margin, *-np.flip(there.margin_ci))
    assert [(rating.agent, np.sign(rating.elo)) for rating in results.ratings] == [
        ("greedy", 0),
        ("random", -1),
    ]


def test_equal_agents_that_are_deterministic_come_out_level():
    first_legal = PolicyAgent(lambda _, masks: masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1))
    results = evaluate(first_legal, first_legal, matches=30, players=3, episode="round")
    assert results.agents == ("PolicyAgent", "PolicyAgent #2")
    assert [pair.margin for pair in results.pairs] == [0, 0]
    assert results.ratings[0].elo == pytest.approx(0, abs=1e-3)


def test_matches_that_nobody_can_win_are_ties():
    results = evaluate(Trailer(), Trailer(), matches=2, rules=Rules(max_rounds=3))
    assert (results.pairs[0].draws, results.pairs[0].win_rate) == (2, 0)


def test_one_against_the_rest_plays_the_same_matches_as_a_round_robin():
    agents = {"me": "random", "greedy": "greedy", "twin": "random"}
    some = evaluate(agents, matches=20, one_against_rest=True)
    assert some.pairs == evaluate(agents, matches=20).pairs[:2]
    with pytest.raises(CasinoError, match=r"'greedy' did not play .*'twin'"):
        some.pair("greedy", "twin")


def test_matches_round_up_to_whole_shuffles():
    assert evaluate("greedy", "random", matches=10, players=3).pairs[0].matches == 12


@pytest.mark.slow
def test_results_depend_on_neither_workers_nor_units(monkeypatch):
    class Local:
        def reset(self, seed):
            self.seed = seed

        def choose(self, view):
            moves = view.legal_moves()
            return moves[self.seed % len(moves)]

    agents = [Local(), "greedy", PolicyAgent(lambda _, masks: masks.argmax(axis=1))]
    options = {"matches": 20, "episode": "round"}
    alone = repeatable(evaluate(agents, **options))
    assert repeatable(evaluate(agents, workers=2, **options)) == alone
    set_unit_size(monkeypatch, 6, of_slow_agents=4)
    assert repeatable(evaluate(agents, **options)) == alone
    assert repeatable(evaluate(agents, seed=1, **options))["pairs"] != alone["pairs"]


def test_a_users_agent_sees_one_match_from_one_seat():
    seen = []

    class Spy(Trailer):
        def reset(self, seed):
            assert not hasattr(self, "views")
            self.views = []
            seen.append((seed, self.views))

        def choose(self, view):
            self.views.append((view.seat, len(view.history)))
            return super().choose(view)

    evaluate(Spy(), "greedy", matches=4, rules=PARTNERS, players=4, episode="round")
    assert len({seed for seed, _ in seen}) == 8
    for _, views in seen:
        seat, first = views[0]
        assert views == [(seat, moves) for moves in range(first, 48, 4)]


@pytest.mark.parametrize("seed", [1, 2**32, 2**63 - 1])
def test_shuffles_are_distinct_evaluation_seeds(seed):
    shuffles = range(50_000)
    usual, own = (
        evaluate("greedy", "random", matches=2, seed=one).conditions.shuffle_seeds(shuffles)
        for one in (0, seed)
    )
    assert usual.tolist() == list(shuffles)
    assert 0 <= own.min() < own.max() < 2**32
    assert len({*usual.tolist(), *own.tolist()}) == 2 * len(shuffles)


def test_json_has_what_the_interface_promises():
    data = json.loads(evaluate("greedy", "random", matches=1, players=3).to_json())
    assert data["version"] == 2
    assert [(pair["a"], pair["matches"]) for pair in data["pairs"]] == [
        ("greedy", 3),
        ("random", 3),
    ]
    for pair in data["pairs"]:
        assert pair["win_rate_ci"][0] <= pair["win_rate"] <= pair["win_rate_ci"][1]
        assert pair["margin_ci"] == [-11, 11]


def locked():
    agent = Trailer()
    agent.lock = threading.Lock()
    return agent


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        (["greedy"], {}, "two agents or more"),
        (["greedy", "gready"], {}, "did you mean 'greedy'"),
        (["greedy", Trailer], {}, r"an instance.*Trailer\(\)"),
        (["greedy", len], {}, "wrap .* PolicyAgent"),
        (["greedy", None], {}, "is no agent"),
        (["greedy", locked()], {}, "__deepcopy__"),
        ({1: "greedy", 2: "random"}, {}, "label .* text"),
        (["greedy", "random"], {"matches": 0}, "matches .* whole number"),
        (["greedy", "random"], {"workers": 0}, "workers .* whole number"),
        (["greedy", "random"], {"seed": -1}, "seed .* whole number"),
        (["greedy", "random"], {"players": 5}, "from 2 to 4"),
        (["greedy", "random"], {"episode": "deal"}, "match, round"),
        (["greedy", "random"], {"on_error": "skip"}, "stop, forfeit"),
        (["greedy", "random"], {"records": True}, "records need a folder"),
    ],
)
def test_bad_input_is_named(agents, options, message):
    with pytest.raises(CasinoError, match=message):
        evaluate(agents, **options)


def test_a_subclass_of_a_built_in_agent_plays_by_its_own_choose():
    class Timid(type(make_agent("greedy"))):
        choose = Trailer.choose

    subclassed, plain = (
        evaluate({"mine": agent, "greedy": "greedy"}, matches=2, episode="round").pairs
        for agent in (Timid(), Trailer())
    )
    assert subclassed == plain


def test_a_subclass_of_a_built_in_agent_has_its_own_reset_called():
    seeds = []

    class Seeded(PolicyAgent):
        def reset(self, seed):
            seeds.append(seed)

    agent = Seeded(lambda observations, masks: masks.argmax(axis=1))
    evaluate(agent, "greedy", matches=2, episode="round")
    assert len(set(seeds)) == 2
