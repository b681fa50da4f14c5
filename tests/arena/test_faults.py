import pickle

import numpy as np
import pytest

from casino_agents import PolicyAgent
from casino_agents.arena.faults import AgentError
from casino_agents.arena.tournament import evaluate
from casino_env import Game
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
    with pytest.raises(AgentError, match=f"agent 'mine' failed .*{cause}") as caught:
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
    dealt_to_a_hand = sum("TD" not in Game(seed=deal).loose for deal in range(10))
    assert batched.pairs[0].forfeits == dealt_to_a_hand


def test_a_policy_that_fails_only_on_batches_is_still_named():
    with pytest.raises(AgentError, match=r"'PolicyAgent' .* one for each game"):
        evaluate(PolicyAgent(lambda _, masks: [masks[0].argmax()]), "greedy", matches=8)
