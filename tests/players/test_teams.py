import io
import shutil
from pathlib import Path

import numpy as np
import pytest

from casino_agents import Team, evaluate, make_agent
from casino_agents.cli import main
from casino_agents.common.versions import Pins
from casino_agents.players.seating import LEARNER
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError, Game, Rules
from casino_env.errors import CasinoWarning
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
def _among_files_with_plus_signs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("run", "greedy+random", "x+y"):
        Path(folder).symlink_to(SAMPLES / "run-v1")
    for file in ("bot.py", "greedy+bot.py"):
        Path(file).write_text(BOT)


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("random+greedy", ["random", "greedy"]),
        (" run + run ", ["run", "run"]),
        ("'x+y'+greedy", ["'x+y'", "greedy"]),
        ("'greedy+bot.py':Bot + greedy", ["'greedy+bot.py':Bot", "greedy"]),
        ("bot.py:Bot:note=x + greedy", ["bot.py:Bot:note=x", "greedy"]),
        ("bot.py:Bot:note='x+y'+greedy", ["bot.py:Bot:note='x+y'", "greedy"]),
        ("bot.py:Bot+bot.py:Bot", ["bot.py:Bot"] * 2),
        ("bot.py:Bot+greedy", ["bot.py:Bot", "greedy"]),
        ("bot.py:Bot + search:worlds=4", ["bot.py:Bot", "search:worlds=4"]),
        ("bot:Bot+greedy", ["bot:Bot", "greedy"]),
        ("search:worlds=8 + greedy", ["search:worlds=8", "greedy"]),
        (
            "run:policy=declared + run:temperature=1e+0",
            ["run:policy=declared", "run:temperature=1e+0"],
        ),
        ("bot.py:Bot:depth=2 + greedy", ["bot.py:Bot:depth=2", "greedy"]),
        ("bot.py:Bot:note='x' + greedy", ["bot.py:Bot:note='x'", "greedy"]),
        ("bot.py:Bot:note=x + search:worlds=8", ["bot.py:Bot:note=x", "search:worlds=8"]),
        ("bot.py:Bot:note=x + bot.py:Bot:note=y", ["bot.py:Bot:note=x", "bot.py:Bot:note=y"]),
    ],
)
def test_a_plus_sign_joins_two_agents(name, members):
    spec = AgentSpec.parse(name)
    assert [str(spec.first), str(spec.second)] == members
    assert AgentSpec.parse(spec.name) == spec
    assert isinstance(make_agent(name), Team)


@pytest.mark.parametrize(
    "name",
    [
        Path("greedy+random"),
        "'greedy+random'",
        '"greedy+random":temperature=1e+0',
        "'greedy+bot.py:Bot'",
        "bot.py:Bot:note='x + greedy'",
        "bot.py:Bot:note='a,depth=1'",
        "bot.py:Bot:depth=+1",
        "champion:weights='greedy+random'",
    ],
)
def test_a_path_or_a_quoted_name_is_one_agent(name):
    assert not isinstance(make_agent(name), Team)
    assert AgentSpec.parse(AgentSpec.parse(name).name) == AgentSpec.parse(name)


def test_what_lies_on_disk_changes_no_names_meaning():
    with pytest.warns(CasinoWarning, match="the run of that name is"):
        assert isinstance(make_agent("greedy+random"), Team)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gredy+random", "unknown agent 'gredy' \\(did you mean 'greedy'"),
        ("random+random+random", "two agents"),
        ("random+", "unknown agent"),
        ("bot.py:Bot:note=1 + 2", "put that in quotes"),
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
        with pytest.raises(CasinoError, match="add --partnerships --players 4"):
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


def test_both_partners_are_pinned_sent_and_recognised():
    pinned = AgentSpec.parse("greedy+pretrained", Pins(("pretrained-v1",)))
    assert pinned.name == "greedy+pretrained-v1"
    assert AgentSpec.parse("run+bot.py:Bot").files() == ["run/weights.safetensors", "bot.py:Bot"]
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
    owners = trainer.env._opponent_env.seat_owners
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
    assert "Seat 3 is your partner, bot.py:Bot." in capsys.readouterr().out
    game = Game.load("g.txt")
    steps = zip(game.replay(), game.history, strict=False)
    firsts = {(seat, move == past.legal_moves()[0]) for past, (seat, move) in steps}
    assert {(3, True), (0, False)} <= firsts
    assert (3, False) not in firsts
