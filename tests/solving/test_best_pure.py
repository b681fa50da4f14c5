"""`casino solve --best-pure`, and the removal of dominated moves that makes it quick."""

import json
from itertools import product

import numpy as np
import pytest

from casino_agents import exploit, solve
from casino_agents.cli import main
from casino_agents.solving import sequence_form
from casino_agents.solving.dominance import undominated_choices
from casino_agents.solving.equilibrium import solve_tree
from casino_agents.solving.pure import best_pure_bounds
from casino_agents.solving.tree import tree_of
from casino_agents.solving.values import best_response_margin
from casino_env import Rules
from tests.support.checks import refused

BLUFF = 23 / 70
GAMES = [
    Rules.preset("duel"),
    Rules.preset("duel", deck="AC 4D 4H 5S 6D"),
    Rules.preset("duel", deck="AH AS 2S 3H 4H 5H", table_size=1, sweeps=True),
    Rules.preset("micro", deck="AH AS 2H 2S 3H", deals=2),
]


def test_the_command_gives_both_bounds_only_when_asked(capsys):
    assert main(["solve", "--rules", "duel", "--best-pure", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["best_pure"], found["best_pure_upper"]) == pytest.approx((0.2, 0.2))
    assert main(["solve", "--rules", "duel", "--best-pure"]) == 0
    assert "0.200000" in (table := capsys.readouterr().out)
    assert "time limit" not in table
    assert main(["solve", "--rules", "duel", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["best_pure"] is None


def test_the_best_pure_strategy_is_that_of_trying_every_one():
    """Each seat tries every combination of undominated choices in the sets that have several."""
    tree = tree_of(Rules.preset("duel"))
    kept = undominated_choices(tree.levels, tree.margins.astype(float))
    losses = []
    for player in (0, 1):
        profile, options = [level.uniform() for level in tree.levels], []
        for depth, level in enumerate(tree.levels):
            if level.is_turn_of(player):
                profile[depth] = kept[depth].astype(float)
                for owner in np.flatnonzero(np.bincount(level.owners, kept[depth]) > 1):
                    choices = np.flatnonzero(kept[depth] & (level.owners == owner))
                    options.append([(depth, choice) for choice in choices])
                    profile[depth][choices] = 0
        margins = []
        for chosen in product(*options):
            pure = [policy.copy() for policy in profile]
            for depth, choice in chosen:
                pure[depth][choice] = 1
            margins.append(best_response_margin(tree, pure, 1 - player))
        losses.append(min(margins))
    assert solve("duel", best_pure=True).best_pure == pytest.approx(sum(losses) / 2)


@pytest.mark.parametrize("rules", GAMES, ids=str)
def test_removing_dominated_moves_changes_no_figure(rules, monkeypatch):
    def figures():
        tree = tree_of(rules)
        found = solve_tree(tree)
        responses = [best_response_margin(tree, found.profile, player) for player in (0, 1)]
        return [found.value, *responses, *best_pure_bounds(tree, 60)]

    value, *others = quick = figures()
    assert others[:2] == pytest.approx([value, -value])
    monkeypatch.setattr(
        sequence_form,
        "undominated_choices",
        lambda levels, _: [np.ones(len(level.steps), bool) for level in levels],
    )
    assert figures() == pytest.approx(quick, abs=1e-6)


@pytest.mark.parametrize(("rules", "floor"), [("micro", 0), ("tiny", 0.044246)])
def test_a_game_that_deals_every_card_hardly_punishes_a_pure_strategy(rules, floor):
    found = solve(rules, best_pure=True)
    assert (found.best_pure, found.best_pure_upper) == pytest.approx((floor, floor), abs=1e-6)


def test_no_deterministic_agent_gets_below_the_bound():
    floor = solve("duel", best_pure=True).best_pure
    assert (
        min(exploit(name, rules="duel").exploitability for name in ("greedy", "heuristic")) > floor
    )


@pytest.mark.parametrize("seconds", [1e-9, 0.3])
def test_a_search_that_runs_out_of_time_still_gives_true_bounds(seconds):
    found = solve("bluff", best_pure=True, time_limit=seconds)
    assert 0 <= found.best_pure < BLUFF < found.best_pure_upper + 1e-6
    assert found.best_pure_upper < 0.58  # which rounding the equilibrium gives
    assert "time limit" in " ".join(str(found).split())


@pytest.mark.slow
def test_every_pure_strategy_of_bluff_loses_a_third_of_a_point():
    found = solve("bluff", best_pure=True, time_limit=3600)
    assert (found.best_pure, found.best_pure_upper) == pytest.approx((BLUFF, BLUFF), abs=1e-6)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"time_limit": 5}, "no effect without best_pure"),
        ({"best_pure": True, "time_limit": 0}, "time_limit"),
        ({"best_pure": True, "time_limit": float("nan")}, "time_limit"),
        ({"best_pure": "yes"}, "best_pure"),
    ],
)
def test_bad_arguments_are_refused(keywords, cause):
    with refused(cause):
        solve("duel", **keywords)
