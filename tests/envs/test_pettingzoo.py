"""PettingZoo's own checks, and what else it asks of an environment."""

import matplotlib
import numpy as np
import pettingzoo.test as checks
import pytest
from pettingzoo.utils import turn_based_aec_to_parallel

import casino_env
from casino_env import Game, Rules, env
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.games import OTHER_DEALS, TABLES, actions_of, arrange, env_at, played_out

matplotlib.use("agg")  # so that the render mode "human" opens no window

# They advise against the dict observations that PettingZoo's own card games use.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_api(rules, players):
    checks.api_test(env(rules, players, "round", "dense"), num_cycles=60)


@pytest.mark.parametrize("picks", [True, False])
def test_api_over_a_match_of_partners(picks):
    checks.api_test(env(Rules(partnerships=True), 4, picks=picks), num_cycles=300)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_seed_render_and_state(players):
    checks.seed_test(lambda: env(players=players), num_cycles=60)
    checks.render_test(lambda render_mode=None: env(players=players, render_mode=render_mode))
    table = env(players=players, illegal="forfeit")
    checks.state_test(table, turn_based_aec_to_parallel(env(players=players, illegal="forfeit")))


@pytest.mark.parametrize("players", [2, 3, 4])
def test_both_render_modes_show_the_final_position(players, capsys):
    shown = {}
    for mode in "ansi", "human":
        table = env(players=players, episode="round", render_mode=mode)
        table.reset(seed=1)
        list(actions_of(table))
        shown[mode] = table.render() if mode == "ansi" else capsys.readouterr().out
    assert shown["human"].rstrip().endswith(shown["ansi"])
    assert "game over" in shown["ansi"]
    assert all(f"score {score}," in shown["ansi"] for score in table.game.scores)


def test_rendering_shows_a_move_under_way_and_a_forfeit():
    table = env_at(arrange(["7H", "KS"], "3C 4D 7S"), illegal="forfeit", render_mode="ansi")
    table.step(table.actions_for("7H takes 7S")[0])
    assert "under way: capture with 7H" in table.render()
    table.step(0)
    assert "seat 0 forfeits" in table.render()


def test_infos_are_flat_and_numeric_with_fixed_keys():
    table = env(reward="dense")
    table.reset(seed=0)
    for _ in actions_of(table):
        for score, info in zip(table.game.scores, table.infos.values(), strict=True):
            assert info == {"score": score, "rounds_played": table.game.rounds_played}


def test_an_environment_goes_on_from_a_copy_of_a_game():
    game = Game("little", 3, seed=4)
    game.play(game.legal_moves()[0])
    before, table = game.view(0), env_at(game)
    assert table.view("player_0") == before
    table.step(game.legal_moves()[0])
    assert game.view(0) == before
    assert len(table.unwrapped.game.history) == 2


def reset_env(**settings):
    table = env(**settings)
    table.reset(seed=0)
    return table


def forfeited_env():
    table = reset_env(illegal="forfeit")
    table.step(None)
    return table


WRONG_USE = {
    "choose from classic, little": lambda: env("poker"),
    "players must be a whole number from 2 to 4": lambda: env(players=1),
    "choose from match, round": lambda: env(episode="game"),
    "choose from win, margin, dense": lambda: env(reward="sparse"),
    "picks must be true or false": lambda: env(picks="no"),
    "choose from raise, forfeit": lambda: env(illegal="ignore"),
    "choose from ansi, human, rgb_array": lambda: env(render_mode="svg"),
    "call reset() before": lambda: env().step(0),
    "call reset() before using": lambda: env().last(),
    "seed must be a whole number": lambda: env().reset(seed=1.5),
    "choose from player_0, player_1": lambda: reset_env().observe("player_2"),
    "options must be a dict": lambda: env().reset(options=Game()),
    "reset() before using the environment": lambda: env().num_agents,
    "unknown agent [0]": lambda: reset_env().observe([0]),
    "the episode is over, so no move": lambda: forfeited_env().actions_for("AH trails"),
    "a record, not this Game": lambda: Game.load(Game()),
    "a list, not this Game": lambda: Game.setup(Game()),
    "must be a Game, not View": lambda: env().reset(options={"game": Game().view(0)}),
    "has players 3, but the environment has 2": lambda: env().reset(
        options={"game": Game(players=3)}
    ),
    "the game is over": lambda: env_at(played_out(Game(episode="round"))),
    "use env.step(move)": lambda: reset_env().game.play("AS trails"),
    "from 0 to 573": lambda: reset_env().describe(574),
    "a whole number from 0 to 573": lambda: reset_env().step(np.zeros(574, np.int8)),
}


@pytest.mark.parametrize("words", WRONG_USE)
def test_wrong_use_gets_one_line(words):
    with refused(words):
        WRONG_USE[words]()


@pytest.mark.parametrize("illegal", ["raise", "forfeit"])
@pytest.mark.parametrize("flags", ["truncations", "terminations"])
def test_an_agent_that_a_wrapper_stops_leaves_and_the_others_follow(flags, illegal):
    (table := casino_env.env(players=3, illegal=illegal, render_mode="ansi")).reset(seed=0)
    getattr(table, flags)[first := table.agent_selection] = True
    table.step(None)
    assert first not in table.agents
    assert "forfeits" not in table.render()
    for _ in table.agent_iter():
        assert table.last()[1:4] == (0, False, True)
        table.step(None)
    assert table.agents == []


def test_a_misspelt_option_is_warned_of():
    with pytest.warns(CasinoWarning, match="unknown option 'Game'") as caught:
        casino_env.env().reset(seed=0, options={"Game": casino_env.Game(seed=0)})
    assert caught[0].filename == __file__
