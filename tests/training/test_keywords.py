"""The keywords of `train` and `exploit` are the config's fields, and reach it as real objects."""

import inspect
import re
from dataclasses import fields
from functools import partial
from pathlib import Path

import docstring_parser
import pytest

from casino_agents import exploit, train
from casino_agents.algorithms import DMC
from casino_agents.exploitability.exploit import EXPLOIT_SETTINGS
from casino_agents.training.flat_config import PIN_SETTINGS, TRAIN_SETTINGS
from casino_env import Rules
from tests.support.own_networks import Small
from tests.support.training import config_with, stopped_run, tiny_run

# A best response has one opponent, and `json` is only for the command.
NOT_OF_EXPLOIT = {"opponent", "opponent_weights", "pool_size", "pool_every", "pool_weighting"}
NOT_OF_EXPLOIT |= {"final_matches", "json"}
FUNCTIONS = pytest.mark.parametrize(
    ("function", "schema", "left_out"),
    [(train, TRAIN_SETTINGS, set()), (exploit, EXPLOIT_SETTINGS, NOT_OF_EXPLOIT)],
    ids=["train", "exploit"],
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@FUNCTIONS
def test_every_setting_but_the_rule_options_is_a_keyword_with_a_type(function, schema, left_out):
    parameters = inspect.signature(function).parameters
    expected = schema.keys() - {one.name for one in fields(Rules)} - PIN_SETTINGS.keys() - left_out
    assert parameters.keys() - {"config", "progress", "callback", "more"} == expected
    assert all(one.annotation is not one.empty for one in parameters.values())


@FUNCTIONS
def test_a_default_that_the_docstring_gives_is_the_real_one(function, schema, left_out):
    for argument in docstring_parser.parse(function.__doc__).params:
        if found := re.search(r"\(`?([\w.]+)`?\)\.$", argument.description):
            default = schema[argument.arg_name].default
            assert found[1] == (f"{default:g}" if isinstance(default, float) else str(default))


def test_a_keyword_at_its_default_still_takes_precedence_and_one_left_out_does_not():
    Path("a.toml").write_text("seed = 3\nkeep_every = 64\nwin_bonus = 1")
    settings = tiny_run("a", 0, config="a.toml", seed=0, keep_every=None).settings
    assert (settings.seed, settings.keep_every, settings.win_bonus) == (0, None, 1)
    stopped_run("b", 1, 2, seed=3)
    with pytest.raises(ValueError, match="seed 3, not 0"):
        train(out="b", resume=True, seed=0)


def test_the_config_holds_real_objects():
    rules = Rules.preset("standard", partnerships=True)
    agents = {"opponent": ["self", "pretrained"], "partner": "Greedy"}
    config = config_with(
        algorithm=DMC, epsilon=0.5, network=partial(Small), rules=rules, players=4, **agents
    )
    assert (config.game.rules, config.network.architecture.factory) == (rules, Small)
    assert (config.algorithm.cls, config.algorithm.settings.epsilon) == (DMC, 0.5)
    assert type(config.algorithm.settings) is DMC.Settings
    assert [spec.name for spec in config.opponents.fixed_opponents] == ["pretrained-v3"]
    assert config.opponents.partner.name == "greedy"


@pytest.mark.parametrize("folder", ["a", "a+greedy", "pool", "greedy", "a@all"])
def test_a_path_or_a_run_is_one_agent_whatever_its_name(folder):
    run = tiny_run(folder, 0, network=Small)
    heir = tiny_run("heir", 1, network=Small, start_from=run, opponent=run, against=[run])
    assert tiny_run("heir", 1, network=Small, start_from=run, opponent=run, resume=True)
    (opponent,) = config_with(opponent=heir.settings.opponent).opponents.fixed_opponents
    assert opponent.weights_path().samefile(folder)
