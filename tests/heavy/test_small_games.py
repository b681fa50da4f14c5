"""OpenSpiel's algorithms on the small games, as a second opinion on our exact figures."""

from functools import cache

import numpy as np
import pyspiel
import pytest
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import best_response, exploitability
from open_spiel.python.pytorch import deep_cfr, nfsp

from casino_agents import exploit, make_agent, solve
from casino_agents.integrations.openspiel import CasinoGame, CasinoState, OpenSpielPolicy
from tests.support import small_agents
from tests.support.best_response import Public, last_deal_value
from tests.support.checks import plain, refused

MICRO = pyspiel.load_game("python_casino", {"rules": "micro"})
ACE_OF_HEARTS, ACE_OF_SPADES = 2, 3


@pytest.fixture(scope="module")
def cached():
    """The same game with its tree kept in C++, where a walk is twenty times as quick."""
    return pyspiel.load_game("cached_tree(game=python_casino(rules=micro))")


@cache
def information_states():
    found, waiting = {}, [MICRO.new_initial_state()]
    while waiting:
        state = waiting.pop()
        waiting += map(state.child, state.legal_actions())
        if state.is_player_node():
            found[state.information_state_string()] = state
    return found


@pytest.mark.parametrize("name", ["random", "nash"])
def test_its_best_response_finds_our_exploitability(name, cached):
    policy = OpenSpielPolicy(MICRO, make_agent(name))
    table = {key: list(policy(state).items()) for key, state in information_states().items()}
    ours = exploit(name, rules="micro", method="exact").exploitability
    assert ours == pytest.approx(pyspiel.exploitability(cached, table), abs=1e-6)
    assert (ours > 3) == (name == "random")


def test_its_cfr_converges_to_our_value(cached):
    errors = []
    solver, seat_1_deals = pyspiel.CFRPlusSolver(cached), cached.new_initial_state().child(1)
    for iterations in (5, 20, 75):
        for _ in range(iterations):
            solver.evaluate_and_update_policy()
        value, _ = pyspiel.expected_returns(seat_1_deals, solver.average_policy(), -1, True)
        errors.append(abs(value - solve("micro").value))
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[2] < 0.001


@pytest.mark.parametrize("layout", ["dealt", "stacked"])
@pytest.mark.parametrize("name", ["random", "heuristic", "pretrained:temperature=1", "nash"])
def test_its_best_response_finds_our_exploitability_on_duel(name, layout):
    game = pyspiel.load_game("python_casino", {"rules": "duel", "layout": layout})
    theirs = exploitability.exploitability(game, OpenSpielPolicy(game, make_agent(name)))
    ours = exploit(name, rules="duel", method="exact").exploitability
    assert ours == pytest.approx(theirs, abs=1e-6)
    assert (ours > 0.1) == (name != "nash")


def test_its_cfr_converges_to_our_value_of_duel():
    cached = pyspiel.load_game("cached_tree(game=python_casino(rules=duel))")
    solver = pyspiel.CFRPlusSolver(cached)
    for _ in range(300):
        solver.evaluate_and_update_policy()
    seat_1_deals = cached.new_initial_state().child(1)
    value, _ = pyspiel.expected_returns(seat_1_deals, solver.average_policy(), -1, True)
    assert value == pytest.approx(solve("duel").value, abs=3e-4)


class FirstDeal(CasinoState):
    """Ends with the first deal, and pays what the brute-force rules make of the last."""

    def chance_outcomes(self):
        """Seat 0 moves first."""
        return super().chance_outcomes() if self.history() else [(1, 1.0)]

    def is_terminal(self):
        return self.round is not None and self.round.journal["move_count"].item() == 4

    def current_player(self):
        return pyspiel.PlayerId.TERMINAL if self.is_terminal() else super().current_player()

    def returns(self):
        game, public = self.round.game(), Public(frozenset())
        for _, move in game.history:
            public = public.after(plain(move))
        value = last_deal_value(public, game.rules)
        return [value, -value]


class FirstDealOfTiny(CasinoGame):
    def new_initial_state(self):
        return FirstDeal(self)


def test_its_best_responses_pin_the_value_of_tiny():
    """The first mover can get no more against nash, and the dealer can hold it to no less."""
    game = FirstDealOfTiny({"rules": "tiny"})
    nash, value = OpenSpielPolicy(game, make_agent("nash")), solve("tiny").value
    root = game.new_initial_state()
    found = [best_response.BestResponsePolicy(game, seat, nash).value(root) for seat in (0, 1)]
    assert found == pytest.approx([value, -value], abs=1e-6)


def test_its_deep_cfr_learns_to_capture():
    np.random.seed(0)  # noqa: NPY002 (it samples from there)
    solver = deep_cfr.DeepCFRSolver(
        MICRO,
        policy_network_layers=(32,),
        advantage_network_layers=(32,),
        num_iterations=3,
        num_traversals=100,
        learning_rate=3e-3,
        batch_size_advantage=64,
        batch_size_strategy=64,
        memory_capacity=5000,
        policy_network_train_steps=200,
        advantage_network_train_steps=100,
    )
    solver.solve()
    state = MICRO.new_initial_state()
    for action in (1, ACE_OF_HEARTS, ACE_OF_SPADES, ACE_OF_HEARTS):  # the last is its trail
        state.apply_action(action)
    _trail, capture = state.legal_actions()
    assert solver.action_probabilities(state)[capture] > 0.7


def test_its_nfsp_runs():
    env = rl_environment.Environment(MICRO)
    env.seed(0)
    (size,), actions = env.observation_spec()["info_state"], env.action_spec()["num_actions"]
    sizes = {"batch_size": 16, "min_buffer_size_to_learn": 16, "replay_buffer_capacity": 500}
    agents = [nfsp.NFSP(seat, size, actions, [16], 500, 0.5, **sizes) for seat in (0, 1)]
    for _ in range(100):
        step = env.reset()
        while not step.last():
            step = env.step([agents[step.observations["current_player"]].step(step).action])
        for agent in agents:
            agent.step(step)
    assert size == 790 + 6 * 177
    assert np.isfinite([float(loss) for agent in agents for loss in agent.loss]).all()


def test_a_policy_needs_an_agent_that_states_its_probabilities(cached):
    with refused("an agent that has probabilities(view)"):
        OpenSpielPolicy(MICRO, make_agent("search"))
    with refused("an agent that has probabilities(view) for its choose"):
        OpenSpielPolicy(MICRO, small_agents.Trails())
    with refused("with no wrapper"):
        OpenSpielPolicy(cached, make_agent("random"))
    wrong = OpenSpielPolicy(MICRO, small_agents.Says(lambda _: {"KD trails": 1}))
    with refused("would make an illegal move"):
        list(map(wrong, information_states().values()))
