"""`score_beliefs` and `casino beliefs`."""

import csv
import json
from math import log2

import pytest

from casino_agents import posterior, score_beliefs
from casino_agents.cli import main
from casino_env import CasinoError


class Knowing:
    """A user's belief, which is the exact posterior for some opponent, or counting."""

    def __init__(self, opponent=None):
        self.opponent = opponent

    def marginals(self, view):
        return posterior(view, self.opponent).marginals


class Constant:
    def __init__(self, probability):
        self.probability = probability

    def marginals(self, view):
        return dict.fromkeys(view.unseen, self.probability)


class Thinker(Knowing):
    """A user's agent that has a belief too."""

    def choose(self, view):
        return view.legal_moves()[0]

    def probabilities(self, view):
        return {self.choose(view): 1.0}


class Blank:
    def marginals(self, view):
        return {}


def test_the_first_move_of_tiny_has_the_bits_of_two_cards_among_six():
    first = score_beliefs("greedy", Constant(0.5), Constant(0), rules="tiny", rounds=2).rows[0]
    assert (first.deal, first.move) == (1, 1)
    assert first.counting.mean == first.exact.mean == pytest.approx(2 * log2(3) + 4 * log2(1.5))
    assert first.hand_counting.mean == first.hand_exact.mean == pytest.approx(log2(15))
    assert [one.mean for one in first.beliefs.values()] == pytest.approx([6, 2 * 30])
    assert first.recovered == {"Constant": None, "Constant (2)": None}


def test_counting_recovers_nothing_and_the_exact_marginals_everything():
    scores = score_beliefs("greedy", Knowing(), Knowing("greedy"), rules="mini", rounds=12)
    assert [(row.deal, row.move) for row in scores.rows] == [(1, 1), (1, 2), (1, 3)]
    total = scores.total
    assert [share.mean for share in total.recovered.values()] == pytest.approx([0, 1])
    assert total.exact.mean == pytest.approx(sum(row.exact.mean for row in scores.rows) / 3)
    assert 0 < total.given_away.ci.low < total.given_away.mean < total.given_away.ci.high
    assert total.given_away.mean == pytest.approx(total.hand_counting.mean - total.hand_exact.mean)


@pytest.mark.parametrize(("others", "player"), [([], "Thinker"), (["greedy"], "greedy")])
def test_an_agent_with_a_belief_plays_unless_another_is_named(others, player):
    settings = score_beliefs(Thinker(), *others, rules="tiny", rounds=2).settings
    assert (settings["agent"], settings["beliefs"]) == (player, ["Thinker"])


def test_a_class_that_is_only_a_belief_may_be_named():
    name = f"{__name__}:Constant:probability=0.5"
    first = score_beliefs(name, "greedy", rules="tiny", rounds=2).rows[0]
    assert first.beliefs[name].mean == pytest.approx(6)


def test_the_command_prints_and_writes_what_the_function_returns(tmp_path, capsys):
    words = ["beliefs", "greedy", "--rules", "tiny", "--rounds", "5", "--seed", "3"]
    assert main([*words, "--json", "--out", str(tmp_path)]) == 0
    printed = json.loads(capsys.readouterr().out)
    scores = score_beliefs("greedy", rules="tiny", rounds=5, seed=3)
    assert printed == json.loads(scores.to_json())
    assert printed == json.loads((tmp_path / "beliefs.json").read_text())
    assert (printed["version"], printed["agent"], printed["rules"]) == (1, "greedy", "tiny")
    *_, last = csv.DictReader((tmp_path / "beliefs.csv").read_text().splitlines())
    assert (last["score"], float(last["mean"])) == ("given_away", scores.total.given_away.mean)
    assert main(words) == 0
    assert "about the hand of greedy: tiny, 2 players, 5 rounds" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("subjects", "settings", "cause"),
    [
        (["search"], {}, "'search' has no probabilities"),
        (["greedy", "random"], {}, "one agent plays itself"),
        (["greedy"], {"rules": "draw"}, "under draw"),
        (["greedy"], {"rounds": 1}, "rounds must be"),
        (["greedy"], {"rules": {"deck": "AH AS 2H 2S", "hand_size": 2, "table_size": 0}}, "ever"),
        (["greedy", Constant(float("nan"))], {}, "'Constant' failed.*the probability nan"),
        ([f"{__name__}:Constant"], {}, "can't make the belief"),
        (["greedy", Blank()], {}, "each unseen card"),
    ],
)
def test_what_cannot_be_scored_is_refused(subjects, settings, cause):
    with pytest.raises(CasinoError, match=cause):
        score_beliefs(*subjects, **settings)
