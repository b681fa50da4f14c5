"""The features of the network `ranks`, in worked positions."""

from math import comb

import numpy as np
import pytest
import torch

from casino_agents import load_network
from casino_agents.networks.rank_features import LOOKAHEAD, RANK, REPLY
from casino_env import BatchEnv, Game, Move, Rules, encode
from casino_env.encoding.packed import pack_views
from casino_env.game.move import encode_move

RANK_OF = {name: rank for rank, name in enumerate("A23456789TJQK")}


@pytest.fixture(scope="module")
def network():
    return load_network("pretrained-v2")


def features_after(network, game, move):
    """Return the mover's RANK records, and the move's REPLY records and LOOKAHEAD."""
    seen = encode(game.view(game.turn))
    inputs = network.inputs(seen["observation"][np.newaxis], seen["action_mask"][np.newaxis])
    place = inputs.ids.tolist().index(encode_move(Move.parse(move))[0])
    features = inputs.rank_features
    return (
        features.ranks[0].numpy().view(RANK)[:, 0],
        features.replies[place].numpy().view(REPLY)[:, 0],
        features.lookaheads[place].numpy().view(LOOKAHEAD)[0],
    )


@pytest.mark.parametrize(
    ("rules", "players"),
    [
        ("royal", 2),
        ("draw", 2),
        ("little", 3),
        (Rules(partnerships=True, sweeps=True), 4),
        ("tiny", 2),
    ],
    ids=str,
)
def test_an_observation_gives_the_features_of_the_game_itself(network, rules, players):
    batch, rng = BatchEnv(16, seed=0, rules=rules, players=players), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(70):
        views = pack_views(batch.core.states, batch.core.turns, np.arange(16))
        direct, read = network.inputs_of_views(views), network.inputs(*step[:2])
        assert all(map(torch.equal, direct.rank_features, read.rank_features))
        assert all(numbers.abs().max() < 100 for numbers in direct.rank_features)
        step = batch.step((rng.random(step.action_mask.shape) * step.action_mask).argmax(axis=1))


def test_a_trail_is_seen_to_feed_a_rank_and_to_set_up_another(network):
    game = Game.setup(["3C 9H KH QS", "2C 4C 6D 6C"], "4H JD", turn=0)
    _, replies, ahead = features_after(network, game, "3C trails")
    assert {name for name, rank in RANK_OF.items() if replies["captures"][rank]} == {*"347J"}
    assert replies["gain"][RANK_OF["7"]] == pytest.approx(2 * replies["gain"][RANK_OF["4"]])
    assert {name for name, rank in RANK_OF.items() if replies["gift"][rank]} == {*"2569QK"}
    assert ahead["next_gain"] == 0
    unseen = game.view(0).unseen
    harmless = sum(card[0] not in "347J" for card in unseen)
    assert ahead["reply_probability"] == pytest.approx(1 - comb(harmless, 4) / comb(len(unseen), 4))


def test_a_build_is_seen_to_be_ours_to_take_or_theirs_to_steal(network):
    game = Game.setup(["3C 7H KH QS", "2C 4C 6D 6C"], "4H JD", turn=0)
    _, replies, ahead = features_after(network, game, "3C builds 7 on 4H")
    assert np.flatnonzero(replies["takes_our_build"]).tolist() == [RANK_OF["7"]]
    assert np.flatnonzero(replies["could_raise"]).tolist() == [RANK_OF[name] for name in "A23"]
    assert replies["answer"][RANK_OF["J"]] == ahead["next_gain"] > 0
    assert replies["answer"][RANK_OF["7"]] == 0


def test_what_a_rival_let_lie_is_noted(network):
    game = Game.setup(["3C 9H KH QS", "2C 5C 6D 8C"], "4H 3D", turn=1)
    game.play("6D trails")
    ranks, _, _ = features_after(network, game, "KH trails")
    assert {name for name, rank in RANK_OF.items() if ranks["declined"][rank]} == {*"347"}
    assert np.flatnonzero(ranks["just_trailed"]).tolist() == [RANK_OF["6"]]
