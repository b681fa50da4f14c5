"""Agents whose networks are recurrent or face down play as a loop that carries the state does."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import casino_env
from casino_agents import AgentPolicy, Mixture, evaluate, exploit, make_agent, posterior, review
from casino_agents.exploitability.search import OpponentPolicy
from casino_agents.networks.legal import first_best
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.recall import Recall
from casino_agents.web.replay import opinion_of
from casino_env import OBSERVATION, BatchEnv, CasinoError, Game, Rules, encode
from casino_env.encoding.draft import Draft
from casino_env.game.move import decode_move
from tests.support.agents import assert_foretold, play_batch, positions, true_games
from tests.support.recurrent import ByHand, sharpened
from tests.support.training import LSTM_NETWORK, tiny_run, tiny_trainer

SHORT = Rules(target=12)


def agent_with(temperature=0, **settings):
    return NetworkAgent(sharpened(tiny_trainer(**settings).result()), temperature)


def played_by_hand(network, seed, **settings):
    """The game of the likeliest actions in PettingZoo's environment, each seat with its state."""
    env = casino_env.env(face_down=network.face_down, **settings)
    env.reset(seed=seed)
    seats = {}
    while not env.unwrapped.game.over:
        name, seen = env.agent_selection, env.last()[0]
        episode = 0 if network.spec.sees_score else env.unwrapped.game.rounds_played
        seat = seats.setdefault((name, episode), ByHand(network))
        logits, _ = seat.outputs(seen["observation"], seen["action_mask"])
        env.step(first_best(logits[None]).item())
    return env.unwrapped.game


@pytest.mark.parametrize(
    ("settings", "game"),
    [
        ({"face_down": True}, {"rules": SHORT}),
        ({"network": "gru", "episode": "match"}, {"rules": SHORT}),
        ({"network": LSTM_NETWORK, "face_down": True}, {"rules": Rules(draw=True, target=12)}),
        (
            {"network": LSTM_NETWORK, "face_down": True, "episode": "match"},
            {"rules": Rules(counterclockwise=True, deals=2, target=8), "players": 3},
        ),
    ],
    ids=["rounds", "matches", "draw", "three"],
)
def test_batched_play_equals_a_loop_that_carries_the_state(settings, game):
    agent, seeds = agent_with(**settings), [0, 1, 2, 1]
    played = play_batch([agent] * game.get("players", 2), seeds, rules=game["rules"])
    for seed, in_batch in zip(seeds, played, strict=True):
        assert in_batch.history == played_by_hand(agent.network, seed, **game).history
    assert len(played[0].rounds) > 1
    # Asked about one view, with no earlier call, it makes the same move.
    steps = list(zip(played[0].replay(), played[0].history, strict=False))
    for before, (seat, move) in steps[::-9]:
        assert agent.choose(before.view(seat)) == move


def values_by_hand(network, game):
    """The value at each turn of a game's moves, whoever chose them."""
    seats = [ByHand(network) for _ in range(game.players)]
    for before, (seat, _) in zip(game.replay(), game.history, strict=False):
        view = before.view(seat)
        yield view, seats[seat].outputs(*encode(view, face_down=network.face_down).values())[1]


@pytest.mark.parametrize("rules", ["standard", "draw"])
@pytest.mark.parametrize("face_down", [False, True])
def test_a_game_that_was_set_up_is_remembered_from_its_first_position(rules, face_down):
    agent = agent_with(network="gru", face_down=face_down)
    start = next(game for game in positions(rules)[9:] if game.builds)
    game = Game.from_position(start.position())
    for _ in range(14):
        game.play(game.legal_moves()[-1])
    for view, value in values_by_hand(agent.network, game):
        assert agent.outputs_at(view)[1] == pytest.approx(value, abs=1e-4)


class WithHistory(nn.Module):
    reads = ("history",)

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(48 * 177))

    def initial_state(self):
        return torch.zeros(())

    def forward(self, history, state):
        state = state + history.flatten(1) @ self.weights
        return torch.zeros(len(state), 574), state, state


def test_earlier_turns_come_with_their_own_history():
    agent, game = agent_with(network=WithHistory), positions("draw")[44]
    views = [before.view(game.turn) for before in game.replay() if before.turn == game.turn]
    histories = sum(encode(view, history=True)["history"].astype(float) for view in views)
    expected = histories.ravel() @ agent.network.module.weights.numpy(force=True)
    assert agent.outputs_at(views[-1])[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("rules", ["classic", "draw"])
def test_imagined_positions_have_the_memory_of_the_imagined_hand(rules):
    agent, game = agent_with(1, face_down=True, picks=False), positions(rules)[21]
    model, rows = OpponentPolicy("a", agent), np.zeros(1, np.int64)
    imagined = [game.view(1 - game.turn).sample_game(seed) for seed in range(3)]
    assert len({one.hands[game.turn] for one in imagined}) == 3
    for one in imagined:
        found = model.move_probabilities(true_games(one), rows)
        moves = map(decode_move, found.openings.tolist(), found.tables.tolist())
        expected = SamplingByHand(agent.network).probabilities(one.view(one.turn))
        assert dict(zip(moves, found.probabilities, strict=True)) == pytest.approx(
            expected, abs=1e-5
        )


def test_it_samples_as_it_says():
    agent = agent_with(3, face_down=True)
    game = next(one for one in positions()[2:] if len(one.legal_moves()) > len(Draft(one).offered))
    assert assert_foretold(agent, game)


class SamplingByHand:
    """An agent of a user's that runs the loop by hand over each view's history."""

    def __init__(self, network):
        self.network = network

    def reset(self, seed):
        self.generator = np.random.default_rng(seed)

    def probabilities(self, view):
        seat = ByHand(self.network)
        for before in view.sample_game(0).replay():
            if before.turn == view.seat:
                seen = encode(before.view(view.seat), face_down=True)
                logits, _ = seat.outputs(*seen.values())
        weights = np.exp(logits.astype(float))
        game = view.sample_game(0)
        richest = {
            Draft(game, picks=False).take(one): weights[one] for one in np.flatnonzero(weights)
        }
        return {move: weight / weights.sum() for move, weight in richest.items()}

    def choose(self, view):
        policy = self.probabilities(view)
        return list(policy)[self.generator.choice(len(policy), p=list(policy.values()))]


def test_exact_exploitability_is_that_of_the_policy_with_its_memory():
    rules = Rules(deck="AS 2S 2H 3S 3H", hand_size=2, table_size=0, deals=1)
    agent = agent_with(1, face_down=True, picks=False)
    exactly = partial(exploit, rules=rules, method="exact", progress=False)
    by_hand = exactly(SamplingByHand(agent.network)).exploitability
    assert exactly(agent).exploitability == pytest.approx(by_hand, abs=1e-5)


def test_the_cache_changes_no_state(monkeypatch):
    network, games = agent_with(face_down=True).network, positions()[::5]
    batch, rows = true_games(*games), np.arange(len(games))
    fresh = [Recall(network).states(batch, rows[row : row + 1])[0] for row in rows]
    monkeypatch.setattr("casino_agents.players.recall._MOST_NUMBERS", 64 * 7)
    recall = Recall(network)
    for asked in (rows[:2], rows[::-1].copy(), rows):
        np.testing.assert_allclose(recall.states(batch, asked), np.array(fresh)[asked], atol=1e-5)


class Spy(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Linear(790, 574)

    def forward(self, observations, masks):
        seen = observations.numpy().view(OBSERVATION)[:, 0]
        assert not seen["unseen"].any()
        assert (seen["played_by"] > 0).sum(axis=1).max() <= 2
        assert (seen["piles"].any(axis=2).sum(axis=1) <= (seen["played_by"] > 0).sum(axis=1)).all()
        return self.logits(observations), observations[:, 0]


def test_a_face_down_run_sees_no_more_wherever_it_plays(tmp_path):
    run = tiny_run(tmp_path, network=Spy, face_down=True, opponent="pool")
    agent = make_agent(run.agent_name)
    assert evaluate(Mixture([run]), "greedy", matches=4).pairs[0].forfeits == 0
    game = positions()[30]
    assert opinion_of(agent, "spy", game).in_points
    assert agent.probabilities(game.view(game.turn))
    step = BatchEnv(2, seed=0).reset()
    with pytest.raises(CasinoError, match="make the environment with face_down=True"):
        agent(step.observation, step.action_mask)


@pytest.fixture(scope="module")
def gru_run(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("gru"), rules="micro", face_down=True)


def test_a_recurrent_run_serves_wherever_another_does(gru_run):
    assert gru_run.settings.network == "gru"
    quickly = {"method": "search", "search_worlds": 2, "matches": 2, "progress": False}
    assert json.loads(exploit(gru_run, **quickly).to_json())["matches"] == 2
    assert review({"gru": gru_run}, rounds=2).moves
    champion = make_agent(f"champion:worlds=2,passes=1,weights={gru_run.folder}", seed=0)
    game = Game("micro", seed=0)
    assert champion.choose(game.view(game.turn)) in game.legal_moves()
    game.play(game.legal_moves()[0])
    assert sum(posterior(game.view(game.turn), gru_run).values()) == pytest.approx(1)


def test_a_replay_shows_the_preferences_that_it_has_with_its_memory():
    agent, game = agent_with(face_down=True), positions()[31]
    agent.network.points = None
    view, value = list(values_by_hand(agent.network, game))[-1]
    before = list(game.replay())[-2]
    assert before.view(before.turn).history == view.history
    assert opinion_of(agent, "gru", before).value == pytest.approx(value, abs=1e-4)


def test_it_is_never_asked_without_its_memory(gru_run):
    agent, step = agent_with(network="gru"), BatchEnv(2, seed=0).reset()
    for call in (agent, agent.outputs, agent.network.margins):
        with pytest.raises(CasinoError, match="is recurrent, and these inputs lack its state"):
            call(step.observation, step.action_mask)
    champion = make_agent(f"champion:weights={gru_run.folder}")
    for one in (agent, Mixture(["greedy", agent]), champion):
        with pytest.raises(CasinoError, match="history"):
            AgentPolicy(one)
    with pytest.raises(CasinoError, match="remembers a whole match"):
        evaluate(agent_with(network="gru", episode="match"), "greedy", rules="draw", matches=2)
