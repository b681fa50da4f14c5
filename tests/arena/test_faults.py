"""An agent that raises or plays an illegal move stops the tournament, or forfeits its match."""

import json
import pickle

import numpy as np
import pytest

from casino_agents import PolicyAgent, evaluate
from casino_agents.arena.benchmark import benchmark
from casino_env import CasinoError, Game
from tests.support.arena_agents import Fragile, Trailer


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raise", "KeyError: 'big casino'"),
        ("exit", "SystemExit: 3"),
        ("cheat", "illegal"),
        ("nothing", "expected a Move"),
    ],
)
def test_a_fault_stops_the_tournament_with_a_record_that_reproduces_it(how, cause, tmp_path):
    with pytest.raises(CasinoError, match=f"'mine' failed .*{cause}") as caught:
        evaluate({"greedy": "greedy", "mine": Fragile(how)}, matches=8)
    fault = pickle.loads(pickle.dumps(caught.value)).fault
    fault.save(tmp_path)
    game = Game.load(next(tmp_path.iterdir()))
    assert (game.seed, game.turn) == (fault.deal_seed, fault.seat)
    assert "TD" in game.view(fault.seat).hand


@pytest.mark.parametrize("how", ["raise", "cheat"])
@pytest.mark.parametrize("players", [2, 3])
def test_a_forfeit_loses_just_that_match(how, players):
    failed = []

    class Noting(Fragile):
        def choose(self, view):
            failed.extend({"TD"} & set(view.hand))
            return super().choose(view)

    agents = {"greedy": "greedy", "mine": Noting(how)}
    results = evaluate(agents, matches=12, players=players, episode="round", on_error="forfeit")
    assert 0 < sum(pair.forfeits for pair in results.pairs) == len(failed) < 12 * (players - 1)
    assert results.pair("greedy", "mine").wins == 12
    assert results.pair("mine", "greedy").wins == 0
    assert {fault.agent for fault in results.faults} == {"mine"}
    assert f"Forfeits: {len(failed)}." in repr(results)


def test_a_failing_reset_is_a_fault_too():
    class Unready(Trailer):
        def reset(self, seed):
            raise OSError("no\nmodel")

    results = evaluate(Unready(), "random", matches=4, on_error="forfeit")
    assert (results.pairs[0].forfeits, results.pair("random", "Unready").wins) == (4, 4)
    assert results.faults[0].cause == "OSError: no model"
    assert "OSError: no model" in results.to_html()


def test_a_policy_forfeits_only_the_matches_in_which_it_errs():
    trail_ten_of_diamonds = 37

    def policy(_, masks):
        return np.where(masks[:, trail_ten_of_diamonds], 573, masks.argmax(axis=1))

    options = {"matches": 20, "episode": "round", "on_error": "forfeit"}
    batched = evaluate({"a": PolicyAgent(policy), "b": "greedy"}, **options)
    assert batched.pairs == evaluate({"a": Fragile(), "b": "greedy"}, **options).pairs
    dealt_to_a_hand = sum("TD" not in Game(seed=shuffle).loose for shuffle in range(10))
    assert batched.pairs[0].forfeits == dealt_to_a_hand


def test_a_policy_that_fails_only_on_batches_is_still_named():
    with pytest.raises(CasinoError, match=r"'PolicyAgent' .* one for each game") as caught:
        evaluate(PolicyAgent(lambda _, masks: [masks[0].argmax()]), "greedy", matches=8)
    assert caught.value.fault.agent == "PolicyAgent"


def test_matches_without_a_finished_round_have_no_margin_and_no_habits(tmp_path):
    results = evaluate(
        PolicyAgent(lambda *_: 1 / 0), "greedy", matches=10, on_error="forfeit", out=tmp_path
    )
    stored = json.loads((tmp_path / "results.json").read_text())
    (pair,) = stored["pairs"]
    assert (pair["forfeits"], pair["margin"], pair["margin_ci"]) == (10, None, None)
    assert stored["dealer_edge"] is stored["habits"][1]["captures"] is None
    assert stored["seconds_per_move"]["PolicyAgent"] is not None  # failing takes time too
    assert results.to_csv().splitlines()[1].endswith(",,,")
    assert "±" not in repr(results) + results.to_html()


def test_the_benchmark_shows_no_margin_for_an_agent_that_finishes_no_round():
    board = benchmark(PolicyAgent(lambda *_: 1 / 0), matches=2, on_error="forfeit")
    (row,) = (line for line in repr(board).splitlines() if "PolicyAgent" in line)
    assert (row.count("0.0%"), row.count("(")) == (4, 0)


def test_the_moves_of_a_forfeited_round_are_not_counted_into_the_finished_ones():
    options = {"episode": "round", "on_error": "forfeit", "matches": 40}
    _, greedy = evaluate(Fragile(), "greedy", **options).habits
    assert 0 < greedy.captures <= 24  # a seat has 24 moves in a round


def test_a_secret_seed_keeps_an_agent_from_looking_its_shuffle_up():
    public, secret = (
        evaluate("greedy", "random", matches=2, seed=seed).conditions
        for seed in (2718, 0x5EC2E7_0BADC0DE)  # the first is the benchmark's
    )
    shuffles = range(500)
    assert not set(public.agent_seeds(shuffles).flat) & set(secret.agent_seeds(shuffles).flat)
    assert not set(public.shuffle_seeds(shuffles)) & set(secret.shuffle_seeds(shuffles))
