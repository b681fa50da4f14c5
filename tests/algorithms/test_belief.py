"""Training a belief network, and loading one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from casino_agents import (
    Run,
    algorithms,
    evaluate,
    experiment,
    exploit,
    load_belief,
    load_network,
    make_agent,
    posterior,
    score_beliefs,
    train,
)
from casino_agents.cli import main
from casino_agents.players.learned_belief import is_belief
from casino_agents.training.belief_curve import _mean_bits
from casino_agents.training.dependencies import names_in
from casino_env import OBSERVATION, CasinoError, Game, Rules
from tests.support.forking import forked_workers  # noqa: F401 (a fixture)
from tests.support.training import (
    EXAMPLES,
    SAMPLES,
    config_with,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
)

BELIEF = {"algorithm": "belief", "agent": "greedy", "rules": "mini"}
UPDATE = 16 * 4  # games, and moves before the last deal of mini
OWN_AGENT = """
import random

class Bot:
    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        return self.random.choice(view.legal_moves())
"""
THINKER = """
class Thinker:
    def choose(self, view):
        return view.legal_moves()[0]

    def probabilities(self, view):
        return {self.choose(view): 1.0}

    def marginals(self, view):
        return dict.fromkeys(view.unseen, 0.5)
"""


class FromObservations(nn.Module):
    def __init__(self, outputs=52):
        super().__init__()
        self.layer = nn.Linear(790, outputs)

    def forward(self, observations, masks):
        return self.layer(observations)


class FromHistory(nn.Module):
    reads = ("history", "counting")

    def __init__(self):
        super().__init__()
        self.layer = nn.LazyLinear(52)

    def forward(self, history, counting):
        return self.layer(history.sum(1)) * counting


def belief_run(out, updates=2, **settings):
    return tiny_run(out, **BELIEF | {"steps": updates * UPDATE} | settings)


def after_a_move(rules="mini"):
    game = Game(rules, seed=0)
    game.play(game.legal_moves()[0])
    return game.view(game.turn)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("belief") / "b"
    return belief_run(folder, rules="classic", steps=1, evaluations=1, curve_matches=4)


def test_the_examples_are_the_hands_that_the_movers_could_not_see():
    trainer = tiny_trainer(**BELIEF | {"rules": "classic"})
    views, held = trainer.algorithm.games.play()
    assert (trainer.steps, len(views)) == (16 * 40, 16 * 5 * 6)
    inputs = trainer.env.inputs(views)
    seen = inputs.observations.numpy().view(OBSERVATION)[:, 0]
    assert (held <= seen["unseen"]).all()
    assert held.sum(axis=1).tolist() == (4 * seen["hand_sizes"][:, 1]).tolist()
    assert inputs.moves[:, 0, 0].all()
    # Two moves later the same seat is to move, and the hand has lost the card that was played.
    first, third = slice(0, 16), slice(32, 48)
    played = (seen["played_last"][third] > 0) & (seen["played_by"][third] == 0.5)
    assert np.array_equal(held[first], held[third] | played)


def test_the_command_speaks_of_bits(tmp_path, capsys):
    flags = "--algorithm belief --agent greedy --rules mini --games 16 --steps 1 --curve-matches 4"
    assert main(["train", *flags.split(), "--out", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    first, last = Run(tmp_path).summary["curve"]
    assert first["bits"] == pytest.approx(first["counting_bits"])
    assert last["bits"] != pytest.approx(last["counting_bits"])
    assert f"leaves {last['bits']:.3f} bits unknown" in out
    assert "from the games of greedy" in err
    assert "wins" not in out + err
    assert (tmp_path / "learning_curve.png").exists()
    assert not (tmp_path / "results.json").exists()


def test_a_belief_knows_its_agent_and_its_game(run):
    belief = load_belief(run)
    assert (belief.agent, belief.learned) == ("greedy", (Rules(), 2))
    assert [is_belief(path) for path in (run.folder, SAMPLES / "run-v2", SAMPLES)] == [1, 0, 0]


def test_the_marginals_serve_either_seat_at_any_point(run):
    belief, game, agent = load_belief(run), Game(seed=1, episode="round"), make_agent("heuristic")
    before = {}
    while not game.over:
        seat, is_last_deal = game.turn, game.stock_size == 0
        mover, waiter = (belief.marginals(game.view(one)) for one in (seat, 1 - seat))
        counting = posterior(game.view(seat)).marginals
        assert list(mover) == list(counting)
        assert sum(mover.values()) == pytest.approx(len(game.hands[1 - seat]), abs=1e-3)
        move = game.view(seat).moves_this_round % 8
        assert (mover == pytest.approx(counting, abs=1e-6)) == (is_last_deal or move in (0, 7))
        assert waiter == (before if move else posterior(game.view(1 - seat)).marginals)
        before = mover
        game.play(agent.choose(game.view(seat)))
    assert belief.marginals(game.view(0)) == {}


def test_stored_weights_keep_their_beliefs():
    game, agent = Game(seed=3), make_agent("heuristic")
    for _ in range(13):
        game.play(agent.choose(game.view(game.turn)))
    marginals = load_belief(SAMPLES / "weights-v3-belief.safetensors").marginals(
        game.view(game.turn)
    )
    expected = [0.13286, 1e-05, 0.00863, 0.01173, 0.01108, 0.00042, 1e-05]
    assert list(marginals.values())[::5] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    "settings",
    [{"agent": "bot.py:Bot"}, {"episode": "match", "target": 2, "agent": "random", "epochs": 2}],
    ids=["a user's agent", "matches"],
)
def test_a_stopped_run_ends_as_one_never_stopped(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(OWN_AGENT)
    settings = BELIEF | settings | {"steps": 1000 if "episode" in settings else 3 * UPDATE}
    whole = tiny_run("whole", **settings)
    assert not stopped_run("parts", 1, 3, **settings).summary["finished"]
    assert same_weights(whole, tiny_run("parts", resume=True, **settings))
    assert not same_weights(whole, tiny_run("other", seed=1, **settings))


@pytest.mark.slow
@pytest.mark.usefixtures("forked_workers")
def test_two_workers_resume_exactly(tmp_path):
    settings = BELIEF | {"workers": 2, "episode": "match", "batch_size": 50, "steps": 4000}
    whole = tiny_run(tmp_path / "whole", **settings)
    assert not stopped_run(tmp_path / "parts", 1, 3, **settings).summary["finished"]
    assert same_weights(whole, tiny_run(tmp_path / "parts", resume=True, **settings))


def test_the_agent_is_among_the_runs_dependencies(tmp_path):
    player = tiny_run(tmp_path / "player", 0, rules="mini")
    settings = BELIEF | {"agent": player, "steps": 2 * UPDATE}
    stopped = stopped_run(tmp_path / "b", 1, 2, **settings)
    assert str(player.folder) in names_in(stopped.settings)
    shutil.rmtree(player.folder)
    tiny_run(player.folder, 0, rules="mini", seed=1)
    with pytest.raises(CasinoError, match=r"the agent .*player.*changed"):
        tiny_run(tmp_path / "b", resume=True, **settings)


def test_the_weights_cannot_choose_the_code_that_scoring_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(OWN_AGENT)
    run = belief_run("b", 0, agent="bot.py:Bot")
    with pytest.raises(CasinoError, match=r"'bot\.py:Bot'; if you trust"):
        score_beliefs(str(run.folder), rounds=2)


def test_an_agent_with_a_belief_of_its_own_can_be_learned_and_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("thinker.py").write_text(THINKER)
    name = "thinker.py:Thinker"
    settings = score_beliefs(belief_run("b", 0, agent=name), name, rounds=2).settings
    assert (settings["agent"], settings["beliefs"]) == (name, ["b", name])
    assert settings["of_other_agents"] == []


def test_the_scores_say_when_the_agent_is_not_the_one_that_was_learned(tmp_path):
    def is_told(*subjects):
        (table,) = score_beliefs(*subjects, rules="tiny", rounds=2).tables()
        return "is another, or has changed since" in table.note

    player = tiny_run(tmp_path / "a", 0, rules="tiny")
    run = belief_run(tmp_path / "b", 0, agent=player, rules="tiny")
    assert not is_told(run)
    assert not is_told(run, player.agent())
    assert is_told(run, "greedy")
    shutil.rmtree(player.folder)
    tiny_run(player.folder, 0, rules="tiny", seed=1)
    assert is_told(run)
    assert not is_told(SAMPLES / "weights-v3-belief.safetensors", "greedy")  # no fingerprint


def test_the_rules_are_by_default_those_that_the_agent_learned(tmp_path):
    player = tiny_run(tmp_path / "a", 0, rules="tiny", sweeps=True)

    def rules(**settings):
        return config_with(algorithm="belief", agent=player, **settings).game.rules

    assert rules() == Rules.preset("tiny", sweeps=True)
    assert rules(sweeps=False) == Rules.preset("tiny")
    assert rules(rules="classic") == Rules()
    run = belief_run(tmp_path / "b", 0, agent=player)
    assert rules(out=run.folder, resume=True) == Rules.preset("mini")


def test_the_help_says_which_network_is_the_default(capsys):
    assert main(["train", "--algorithm", "belief", "--help"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "The default is belief for the algorithm belief" in printed
    assert "(default: endgame)" not in printed


def test_the_curve_charges_30_bits_for_being_certain_and_wrong():
    assert _mean_bits(np.array([[0, 0.5], [0, 1]]), np.array([[True, True], [False, True]])) == 15.5


def test_a_runs_settings_repeat_it(run, tmp_path):
    assert same_weights(
        run, train(config=run.folder / "settings.toml", out=tmp_path, progress=False)
    )


def test_pretrained_is_pinned(tmp_path):
    with pytest.warns(match="is pinned to"):
        run = belief_run(tmp_path, 0, agent="pretrained", pinned_agents=["pretrained-v1"])
    assert load_belief(run).agent == "pretrained-v1"


def test_a_copy_of_the_file_is_the_same_algorithm(tmp_path):
    copy = shutil.copy(Path(algorithms.__file__).with_name("belief.py"), tmp_path / "copied.py")
    quiet = {"games": 16, "steps": 1, "evaluations": 0, "progress": False}
    names = "belief", f"{copy}:Belief"
    runs = [
        train(**BELIEF | quiet | {"algorithm": name}, out=tmp_path / name[-6]) for name in names
    ]
    assert same_weights(*runs)


@pytest.mark.parametrize(
    "network", [FromObservations, FromHistory, f"{EXAMPLES}/belief_network.py:RankTransformer"]
)
def test_a_users_network_trains_and_loads(network, tmp_path):
    run, view = belief_run(tmp_path / "b", network=network), after_a_move()
    assert not same_weights(run, belief_run(tmp_path / "untrained", 0, network=network))
    marginals = load_belief(run).marginals(view)
    assert marginals != pytest.approx(posterior(view).marginals)
    assert load_belief(str(run.folder), network).marginals(view) == marginals
    with pytest.raises(CasinoError, match="if you trust that code"):
        load_belief(str(run.folder))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"players": 3, "rules": "classic"}, "two players"),
        ({"rules": "draw"}, "under draw"),
        ({"rules": "classic", "hand_size": 1}, "hands of one card"),
        ({"deck": "AS 2S 3S 4S", "hand_size": 2, "table_size": 0}, "one deal uses up the deck"),
        ({"face_down": True}, "face_down"),
        ({"agent": "nobody"}, "unknown agent"),
        ({"agent": "nash", "rules": "classic"}, "can't solve classic"),
        ({"network": "scoring"}, "plays moves"),
        ({"network": f"{__name__}:FromObservations:outputs=574"}, r"shape \(16, 52\)"),
        ({"start_from": "pretrained"}, "is a player, so a belief network can't start"),
        ({"algorithm": "ppo"}, "agent is a setting of belief"),
        *(
            ({name: value}, f"{name} has no effect here")
            for name, value in {
                "opponent": "greedy",
                "against": "random",
                "final_matches": 10,
                "reward": "win",
                "rollout": 8,
                "scorer_width": 8,
            }.items()
        ),
    ],
)
def test_what_makes_no_sense_is_refused_before_there_is_a_folder(settings, cause, tmp_path):
    with pytest.raises(CasinoError, match=cause):
        train(**BELIEF | settings, games=16, steps=1, out=tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_belief_is_no_player(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.toml").write_text('seeds = [0]\n[settings]\nalgorithm = "belief"\nsteps = 1\n')
    for use, cause in [
        (lambda: make_agent(str(run.folder)), "is a belief network"),
        (lambda: load_network(run), "is a belief network"),
        (lambda: evaluate(load_belief(run).network, "random"), "is a belief network"),
        (lambda: tiny_run(None, network="belief"), "train it with the algorithm belief"),
        (lambda: tiny_run(None, start_from=run), "a player can't start from it"),
        (lambda: exploit("greedy", method="train", algorithm="belief"), "finds no best response"),
        (lambda: experiment("plan.toml"), "compares players"),
        (lambda: load_belief(SAMPLES / "run-v2"), "is a player"),
        (lambda: load_belief("pretrained"), "is a built-in agent"),
    ]:
        with pytest.raises(CasinoError, match=cause):
            use()
