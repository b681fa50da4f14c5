"""Teams of two different partners: in tournaments, in training and in play."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from casino_agents import Team, evaluate, make_agent
from casino_agents.cli import main
from casino_agents.players.seating import LEARNER
from casino_env import CasinoError, Game, Rules
from tests.support import own_networks
from tests.support.arena_agents import Dice, Trailer
from tests.support.training import SAMPLES, same_weights, stopped_run, tiny_run, tiny_trainer

PARTNERS = {"rules": Rules(partnerships=True), "players": 4}
BOT = """
class Bot:
    def __init__(self, depth=0, note=""):
        self.depth, self.note = depth, note

    def choose(self, view):
        return view.legal_moves()[0]
"""


@pytest.fixture(autouse=True)
def _beside_a_run_and_a_bot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").symlink_to(SAMPLES / "run-v1")
    Path("bot.py").write_text(BOT)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gredy+random", "'gredy' .*did you mean 'greedy'"),
        ("random+random+random", "two agents"),
        ("random+", "an agent on each side"),
        ("bot.py:Bot:note=1 + 2", "in quotes"),
        ("search:worlds=0 + greedy", "worlds must be"),
    ],
)
def test_a_wrong_team_is_refused_with_its_cause(name, cause):
    with pytest.raises(CasinoError, match=cause):
        evaluate(name, "greedy", matches=2, **PARTNERS)


def test_a_team_needs_partnerships():
    for attempt in (
        lambda: evaluate("random+greedy", "greedy", players=4),
        lambda: make_agent("random+greedy").choose(Game(seed=0).view(Game(seed=0).turn)),
        lambda: tiny_run("a", partner="greedy"),
        lambda: tiny_run("a", opponent="random+greedy"),
    ):
        with pytest.raises(CasinoError, match="--partnerships --players 4"):
            attempt()
    assert not Path("a").exists()


def test_each_partner_makes_the_moves_of_its_own_seat():
    evaluate(
        {"t": Team(Trailer(), "heuristic")}, "greedy", matches=2, out="x", records=True, **PARTNERS
    )
    heuristic = make_agent("heuristic")
    for side in (0, 1):
        game = Game.load(f"x/records/1_t-v-2_greedy-deal0-seat{side}.txt")
        for past, (seat, move) in zip(game.replay(), game.history, strict=False):
            if seat % 2 == side:
                assert move == (heuristic if seat > 1 else Trailer()).choose(past.view(seat))


@pytest.mark.parametrize("agent", ["random", Dice()], ids=["batched", "copied"])
def test_two_of_a_kind_play_as_that_agent_does(agent):
    pair, alone = (
        evaluate({"a": one}, "greedy", matches=8, episode="round", **PARTNERS).pairs
        for one in (Team(agent, agent), agent)
    )
    assert pair == alone


def test_a_folder_notices_a_change_of_one_partner():
    shutil.copytree(SAMPLES / "run-v1", "own")
    play = {"matches": 2, "episode": "round", "out": "x", **PARTNERS}
    first = evaluate("greedy+own", "random", **play).pairs
    assert evaluate("greedy+own", "random", **play).pairs == first
    shutil.copy(tiny_run("other").folder / "weights.safetensors", "own")
    with pytest.raises(CasinoError, match=r"'greedy\+own' has changed"):
        evaluate("greedy+own", "random", **play)


def test_a_partner_sits_opposite_the_learner_and_its_past_selves_and_nowhere_else():
    opponents = ["self", "greedy", "pool"]
    trainer = tiny_trainer(
        partner="heuristic", opponent=opponents, pool_size=1, games=256, **PARTNERS
    )
    greedy, pool, partner = range(3)
    owners = trainer.env.state_dict()["seat_owners"]
    sides = {tuple(side) for side in np.vstack([owners[:, 0::2], owners[:, 1::2]]).tolist()}
    mixed = {(LEARNER, partner), (partner, LEARNER), (pool, partner), (partner, pool)}
    assert sides == {(greedy, greedy), *mixed}
    assert (owners[np.arange(256), trainer.env.seats] == LEARNER).all()


def test_a_run_beside_a_partner_resumes_exactly_and_is_evaluated_beside_it():
    settings = {"partner": "random", "evaluations": 1, "curve_matches": 2, **PARTNERS}
    whole = tiny_run("whole", 4, final_matches=4, **settings)
    stopped_run("stopped", 2, 4, **settings)
    assert same_weights(whole, tiny_run("stopped", 4, resume=True, **settings))
    again = evaluate("whole+random", "greedy", matches=4, **PARTNERS)
    assert whole.results.pairs[0] == again.pairs[0]
    curve = evaluate("whole+random", "greedy", matches=2, seed=1, **PARTNERS)
    assert whole.summary["curve"][-2]["margin"] == curve.pairs[0].margin


def test_a_users_network_is_evaluated_beside_its_partner():
    network = f"{own_networks.__file__}:Small"
    run = tiny_run("own", 1, network=network, partner="greedy", final_matches=2, **PARTNERS)
    assert run.results.agents[0] == "own+greedy"


def test_a_person_plays_beside_a_partner(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n" * 4))
    flags = "--coach greedy --terminal --partnerships --players 4 --seat 1 --seed 0 --out g.txt"
    assert main(["play", "greedy", "--partner", "bot.py:Bot", *flags.split()]) == 0
    assert re.search("Seat 3 .*partner.* bot.py:Bot", capsys.readouterr().out)
    game = Game.load("g.txt")
    steps = zip(game.replay(), game.history, strict=False)
    firsts = {(seat, move == past.legal_moves()[0]) for past, (seat, move) in steps}
    assert {(3, True), (0, False)} <= firsts
    assert (3, False) not in firsts
