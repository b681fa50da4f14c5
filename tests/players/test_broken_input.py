"""What no game gives, and what a part of the search gets wrong, is an error and never a move."""

import numpy as np
import pytest
import torch

from casino_agents import AgentPolicy, evaluate, make_agent
from casino_agents.players.search import SearchAgent
from casino_env import OBSERVATION, BatchEnv, Build, Game, Rules, View, encode
from casino_env.encoding.decoding import CHOOSING, VALUING, require_readable
from casino_env.game.move import decode_move
from tests.support.checks import refused
from tests.support.games import OTHER_DEALS, TABLES, random_actions
from tests.support.training import SAMPLES

RUN = SAMPLES / "run-v1"
shortlist = SearchAgent().proposer


def observed(game, **fields):
    seen = encode(game.view(game.turn))
    observations = seen["observation"][np.newaxis]
    for name, value in fields.items():
        observations.view(OBSERVATION)[name] = value
    return observations, seen["action_mask"][np.newaxis]


@pytest.fixture(params=["heuristic", "pretrained", "pretrained outputs", RUN], ids=str)
def policy(request):
    if request.param == "heuristic":
        return AgentPolicy(make_agent("heuristic"))
    return (
        make_agent("pretrained").outputs
        if " outputs" in str(request.param)
        else make_agent(request.param, seed=0)
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"scores": np.nan}, "nan in column 767 (scores)"),
        ({"stock_size": 40}, "40 in column 771 (stock_size)"),
        ({"hand": 1}, "at most 4 cards"),
        ({"loose": 1}, "in two places"),
        ({"duty": 0}, "rule options"),
        ({"partnerships": 1}, "rule options"),
        ({"move_cards": 1}, "move under way"),
    ],
)
def test_an_observation_that_no_game_gives_is_refused(policy, fields, words):
    with refused(words):
        policy(*observed(Game(seed=0), **fields))


@pytest.mark.parametrize("fields", [{"hand": 0}, {"turn": [0, 1, 0, 0]}, {"loose": 0}])
def test_a_mask_from_another_position_gives_a_value_and_no_action(fields):
    arrays, network = observed(Game(seed=0), **fields), make_agent("pretrained")
    assert network.outputs(*arrays)[1] == network.outputs(arrays[0], 0 * arrays[1])[1]
    for policy in (network, AgentPolicy(make_agent("greedy", seed=0))):
        with refused("mask allows an action"):
            policy(*arrays)


def test_an_empty_mask_does_not_get_nonsense_a_value():
    observations, masks = observed(Game(seed=0), hand=1)
    with refused("at most 4 cards"):
        make_agent("pretrained").outputs(observations, 0 * masks)


def test_a_narrowed_mask_is_obeyed_or_else_refused():
    observations, masks = observed(Game(seed=0))
    masks[:, 52:] = 0
    assert make_agent("pretrained")(observations, masks) < 52
    with refused("KD, which mask 0 forbids"):
        AgentPolicy(make_agent("greedy", seed=0))(observations, masks)


def test_infinities_may_force_one_move_and_forbid_the_others():
    def evaluator(afterstates, seats):
        return np.where(np.arange(len(seats)) == 2, np.inf, -np.inf)

    view = Game(seed=0).view(1)
    third = decode_move(*(array[0, 2].item() for array in shortlist(view.core.states)))
    assert SearchAgent(1, evaluator=evaluator).choose(view) == third


def test_an_additive_mask_is_refused(policy):
    observations, masks = observed(Game(seed=0))
    with refused("1 for each legal action"):
        policy(observations, np.where(masks, 0, -np.inf))


@pytest.mark.parametrize("fields", [{"stock_size": 1}, {"stock_size": 0.5}, {"hand_sizes": 0}])
def test_an_agent_needs_a_whole_position_where_a_network_does_not(fields):
    arrays = observed(Game(seed=0), **fields)
    assert np.isfinite(make_agent("pretrained").outputs(*arrays)[1]).all()
    with refused("sizes of the hands"):
        AgentPolicy(make_agent("search", seed=0))(*arrays)


def test_a_build_that_no_hidden_hand_could_back_is_refused_and_never_sampled_for_ever():
    rules = Rules.preset("standard", duty="none")
    game = Game.setup(["9C 9D", "2D 5S"], "9H 9S", [Build(9, "6C 3D", 1)], rules=rules, turn=0)
    with refused("no hands fit the builds"):
        AgentPolicy(make_agent("search", seed=0))(*observed(game, duty=[0, 1, 0]))


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_every_real_observation_passes_even_as_half_floats(rules, players):
    batch, generator = BatchEnv(6, seed=0, rules=rules, players=players), np.random.default_rng(0)
    step, policy = batch.reset(), AgentPolicy(make_agent("random", seed=0), rules)
    for _ in range(70):
        actions = policy(step.observation.astype(np.float16), step.action_mask)
        assert step.action_mask[np.arange(6), actions].all()
        step = batch.step(random_actions(step.action_mask, generator))


def test_a_row_of_padding_gets_action_0(policy):
    answer = policy(np.zeros((1, 790)), np.zeros((1, 574)))
    assert np.isneginf(answer[0]).all() if isinstance(answer, tuple) else answer.tolist() == [0]


def test_a_network_that_gives_nan_makes_no_move():
    agent = make_agent(RUN, seed=0)
    with torch.no_grad():
        agent.network.logit.bias.fill_(np.nan)  # its name is stored in weights files
    with refused("gave NaN"):
        evaluate(agent, "greedy", matches=2)


def test_a_view_is_taken_only_of_a_game():
    with refused("Game, not of a View"):
        View(Game(seed=0).view(0), 1)


def shifted(openings=0, tables=0):
    def proposer(known):
        moves = shortlist(known)
        return moves.openings + openings, moves.tables + tables

    return proposer


@pytest.mark.parametrize(
    ("role", "part"),
    [
        ("evaluator", lambda states, seats: seats * np.nan),
        ("evaluator", lambda states, seats: None),
        ("evaluator", lambda states, seats: seats[:, None]),
        ("evaluator", lambda states, seats: np.resize([np.inf, -np.inf], len(seats))),
        ("evaluator", lambda states, seats: 0.5),
        ("proposer", lambda known: None),
        ("weighting", lambda samples, histories: np.full(samples.shape, np.nan)),
        ("weighting", lambda samples, histories: -np.ones(samples.shape)),
        ("proposer", shifted(openings=10**9)),
        ("proposer", shifted(tables=-1)),
        ("proposer", shifted(openings=0.5)),
        ("proposer", lambda known: np.full((2, len(known), 3), -1)),
    ],
)
def test_a_part_of_the_search_that_answers_nonsense_is_named(role, part):
    with refused(f"{role} {part.__name__!r} must return"):
        evaluate(SearchAgent(2, **{role: part}), "greedy", matches=2)


def test_a_face_down_observation_is_refused_by_all_that_counts_cards(policy):
    step = BatchEnv(1, seed=0, face_down=True).reset()
    with refused("as it does with face_down=True"):
        policy(step.observation, step.action_mask)


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_a_face_down_observation_is_known_as_one_up_to_the_last_move(rules, players):
    settings = {"rules": rules, "players": players, "episode": "round", "restart": False}
    up, down = BatchEnv(6, seed=0, **settings), BatchEnv(6, seed=0, face_down=True, **settings)
    face_up, step, generator = up.reset(), down.reset(), np.random.default_rng(0)
    while not up.over.all():
        for seat in range(players):
            require_readable(up.observe(seat), 0 * step.action_mask, VALUING)
        for game in np.flatnonzero(~up.over):
            if not np.array_equal(step.observation[game], face_up.observation[game]):
                with refused("face_down=True"):
                    require_readable(step.observation[[game]], step.action_mask[[game]], CHOOSING)
        actions = random_actions(step.action_mask, generator)
        face_up, step = up.step(actions), down.step(actions)
    require_readable(up.observe(), step.action_mask, VALUING)
