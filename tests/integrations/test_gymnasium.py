"""`Casino-v0`, alone and as a vector."""

import copy
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import casino_env
from casino_agents import make_agent
from casino_env import CasinoError, Game, IllegalMoveError, Rules, encode
from tests.support.checks import refused

ID = "casino_agents:Casino-v0"
PARTNERS = Rules.preset("standard", partnerships=True)


def any_legal(masks, generator):
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=-1)


def play(env, seed):
    """The rewards of an episode of random actions, and its last step."""
    generator, rewards = np.random.default_rng(0), []
    env.reset(seed=seed)
    while True:
        step = env.step(any_legal(env.action_masks(), generator))
        rewards.append(step[1])
        if step[2] or step[3]:
            return rewards, step


class Trailer:
    def choose(self, view):
        return f"{view.hand[0]} trails"


@pytest.mark.parametrize(
    "imports",
    ["import gymnasium, casino_agents", "import casino_agents, gymnasium"],
)
def test_is_registered_whichever_is_imported_first(imports):
    script = f"{imports}; assert gymnasium.spec('Casino-v0').vector_entry_point"
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], check=True)


@pytest.mark.filterwarnings("ignore:.*maximum and minimum values are equal")
def test_passes_gymnasiums_check(capsys):
    check_env(gymnasium.make(ID, opponent="greedy", illegal="forfeit"))
    assert "seat 0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rules", "players"), [("classic", 2), ("little", 3), (PARTNERS, 4), (Rules(deals=1), 3)]
)
@pytest.mark.parametrize("reward", ["win", "dense"])
def test_an_episode_pays_what_pettingzoo_pays_that_seat(rules, players, reward):
    settings = {"rules": rules, "players": players, "reward": reward, "episode": "round"}
    env, referee, seats = gymnasium.make(ID, **settings), casino_env.env(**settings), set()
    for seed in range(12):
        rewards, (observation, _, terminated, _, info) = play(env, seed)
        referee.reset(seed=seed)
        agent, paid = f"player_{info['seat']}", 0
        for _, move in env.game.history:
            referee.step(move)
            paid += referee.rewards[agent]
        assert terminated
        assert sum(rewards) == pytest.approx(paid, abs=1e-4)
        assert (observation == referee.observe(agent)["observation"]).all()
        seats.add(info["seat"])
    assert seats == set(range(players))


def test_shows_its_own_seat_and_takes_whole_moves():
    env, bot = gymnasium.make(ID, episode="round", players=3), make_agent("heuristic")
    (observation, info), over = env.reset(seed=3), False
    while not over:
        seen = encode(env.view())
        assert (observation == seen["observation"]).all()
        assert info["action_mask"].tolist() == seen["action_mask"].tolist()
        assert env.action_masks().tolist() == (seen["action_mask"] == 1).tolist()
        observation, _, over, _, info = env.step(bot.choose(env.view()))
    with pytest.raises(CasinoError, match="episode is over"):
        env.step(0)


@pytest.mark.parametrize(("rules", "direction"), [("standard", 1), ("little", -1)])
def test_a_list_of_opponents_sits_in_the_order_of_play(rules, direction):
    env = gymnasium.make(ID, opponent=[Trailer(), "greedy"], rules=rules, players=3)
    for seed in range(3):
        seat = play(env, seed)[1][4]["seat"]
        capturers = {mover for mover, move in env.game.history if move.kind == "capture"}
        assert capturers == {seat, (seat + 2 * direction) % 3}


def test_a_seed_decides_this_episode_and_the_next():
    env = gymnasium.make(ID, opponent="random", episode="round", reward="dense")
    first, again = ([play(env, seed)[0] for seed in (5, None)] for _ in range(2))
    assert first == again
    assert first[0] != first[1]
    assert env.game.seed >= 2**62
    env.reset(seed=5)
    assert env.game.rounds[0].table == Game(seed=5).loose


def test_a_copy_plays_on_alike():
    env = gymnasium.make(ID, opponent="random")
    env.reset(seed=1)
    twin = copy.deepcopy(env)
    for _ in range(30):
        action = env.action_masks().argmax()
        assert (env.step(action)[0] == twin.step(action)[0]).all()


def test_a_stopped_match_is_a_truncation():
    _, step = play(gymnasium.make(ID, rules=Rules(max_rounds=1)), seed=0)
    assert step[1:4] == (0, False, True)


def test_an_illegal_action_changes_nothing_or_forfeits():
    env = gymnasium.make(ID)
    env.reset(seed=0)
    before = env.game.record()
    with pytest.raises(IllegalMoveError, match=r"^action 573 .*illegal"):
        env.step(573)
    assert env.game.record() == before
    env = gymnasium.make(ID, illegal="forfeit")
    env.reset(seed=0)
    assert env.step(573)[1:4] == (-2, True, False)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
@pytest.mark.parametrize("illegal", ["raise", "forfeit"])
def test_an_opponents_illegal_move_is_an_error_and_no_win(make, illegal):
    class Faulty:
        def choose(self, view):
            return f"{view.unseen[0]} trails"

    def first_turn(env):
        env.reset(seed=0)
        env.step(env.action_masks().argmax(axis=-1))

    with pytest.raises(CasinoError, match="opponent failed"):
        first_turn(make(ID, opponent=Faulty(), illegal=illegal))


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_renders_as_pettingzoo_does(mode):
    settings = {"render_mode": mode, "illegal": "forfeit"}
    env, referee = gymnasium.make(ID, **settings), casino_env.env(**settings)
    for one in env, referee:
        one.reset(seed=0)
    for action in 101, 0:  # begins a capture, and then forfeits
        for one in env, referee:
            one.step(action)
        assert np.array_equal(env.render(), referee.render())
    assert referee.terminations["player_1"]


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"opponent": "gredy"}, "did you mean 'greedy'"),
        ({"opponent": ["greedy", "random"]}, r"each other seat \(1\), not 2"),
        ({"opponent": lambda seen, masks: 0}, "wrap .* PolicyAgent"),
        ({"oponent": "greedy"}, "did you mean 'opponent'"),
        ({"restart": False}, "unknown keyword 'restart'"),
    ],
)
def test_bad_settings_are_explained(make, settings, cause):
    with pytest.raises(CasinoError, match=cause):
        make(ID, **settings)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_asks_for_a_reset_first(make):
    with pytest.raises(CasinoError, match=r"call reset\(\)"):
        make(ID).step([0])


def test_a_vector_pays_each_episode_its_margin_and_can_restart_at_once():
    envs = gymnasium.make_vec(ID, 16, episode="round", reward="dense", autoreset_mode="SameStep")
    observations, info = envs.reset(seed=0)
    generator, returns, seats = np.random.default_rng(0), np.zeros(16), []
    for _ in range(120):
        assert observations in envs.observation_space
        assert observations.view(casino_env.OBSERVATION)["turn"][..., 0].all()
        assert (envs.action_masks() == info["action_mask"]).all()
        before = info["seat"]
        observations, rewards, ended, _, info = envs.step(any_legal(envs.action_masks(), generator))
        returns += rewards
        for game in np.flatnonzero(ended):
            scores = 21 * info["final_obs"][game].view(casino_env.OBSERVATION)["scores"][0]
            assert returns[game] == pytest.approx(scores[0] - scores[1], abs=1e-4)
            returns[game] = 0
            seats.append((before[game], info["seat"][game]))
    assert len(seats) >= 48
    assert len(set(seats)) == 4


def test_a_vector_repeats_under_a_seed():
    def trace(seed):
        envs = gymnasium.make_vec(ID, 4, opponent="random", episode="round")
        envs.reset(seed=seed)
        return [envs.step(envs.action_masks().argmax(axis=1))[0].tobytes() for _ in range(40)]

    assert trace(1) == trace(1) != trace(2)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_a_game_to_go_on_from_is_refused_and_not_ignored(make):
    with pytest.raises(CasinoError, match="always shuffles anew"):
        make(ID).reset(seed=1, options={"game": Game(seed=5)})


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_an_unknown_keyword_is_refused_as_python_would(make):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        make(ID, frameskip=1)


def test_a_vector_takes_the_render_mode_none_and_no_other():
    assert gymnasium.make_vec(ID, 2, render_mode=None).render_mode is None
    with pytest.raises(CasinoError, match="render_mode must be None"):
        gymnasium.make_vec(ID, 2, render_mode="ansi")


def test_gymnasiums_statistics_log_each_episodes_margin_and_length():
    games = gymnasium.make_vec(ID, 16, episode="round", reward="dense")
    games = wrappers.RecordEpisodeStatistics(games)
    (_, info), generator = games.reset(seed=0), np.random.default_rng(0)
    decisions, endings = np.zeros(16), 0
    for _ in range(120):
        decisions += info["action_mask"].any(axis=1)
        seen, _, ended, _, info = games.step(any_legal(info["action_mask"], generator))
        for game in np.flatnonzero(ended):
            scores = 21 * seen[game].view(casino_env.OBSERVATION)["scores"][0]
            assert info["episode"]["r"][game] == pytest.approx(scores[0] - scores[1], abs=1e-4)
            assert info["episode"]["l"][game] == decisions[game]
            decisions[game], endings = 0, endings + 1
    assert endings >= 48


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")  # in Gymnasium's own Box
@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeObservation,
        wrappers.FlattenObservation,
        partial(wrappers.DtypeObservation, dtype=np.float64),
        wrappers.NormalizeReward,
    ],
)
def test_gymnasiums_wrappers_give_what_they_give_on_its_own_vector(wrap):
    settings = {"rules": "tiny", "episode": "round", "reward": "dense"}
    ours, theirs = (wrap(gymnasium.make_vec(ID, 3, mode, **settings)) for mode in (None, "sync"))
    (_, info), _ = ours.reset(seed=[4, 5, 6]), theirs.reset(seed=[4, 5, 6])
    for _ in range(20):
        actions = info["action_mask"].argmax(axis=1)
        (*found, info), expected = ours.step(actions), theirs.step(actions)
        for one, other in zip(found, expected[:4], strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-5)


def assert_same_info(ours, theirs):
    """Gymnasium leaves the entries of unmarked games at 0."""
    for key in (key for key in theirs if not key.startswith("_")):
        marked = theirs[f"_{key}"]
        assert ours[f"_{key}"][marked].all()
        if key == "final_info":
            assert_same_info(ours[key], theirs[key])
        else:
            np.testing.assert_equal(list(ours[key][marked]), list(theirs[key][marked]))
    assert ours.keys() == theirs.keys()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "settings",
    [
        {"rules": "tiny", "episode": "round", "reward": "dense", "history": True},
        {"rules": "tiny", "episode": "round", "face_down": True},
        {"rules": Rules.preset("micro", max_rounds=2), "players": 3, "illegal": "forfeit"},
    ],
)
def test_a_vector_plays_as_gymnasiums_vector_of_single_games(mode, settings):
    ours = gymnasium.make_vec(ID, 4, opponent="random", autoreset_mode=mode, **settings)
    theirs = gymnasium.make_vec(
        ID, 4, "sync", {"autoreset_mode": mode}, opponent="random", **settings
    )
    assert ours.metadata["autoreset_mode"] is mode
    seeds, generator, endings = [7, 8, 7, 2**100], np.random.default_rng(0), 0
    found, expected = ours.reset(seed=seeds), theirs.reset(seed=seeds)
    assert ours.np_random_seed == theirs.np_random_seed
    for _ in range(30):
        np.testing.assert_equal(found[0], expected[0])
        actions = any_legal(found[-1]["action_mask"], generator)
        if "illegal" in settings:
            actions[generator.random(4) < 0.1] = 573
        found, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(found[:4], expected[:4])
        assert_same_info(found[4], expected[4])
        endings += (ended := found[2] | found[3]).sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            found, expected = (one.reset(options={"reset_mask": ended}) for one in (ours, theirs))
            assert_same_info(found[1], expected[1])
    assert endings > 12


def shuffle_seeds_of(games):
    """No public name gives these, since they would tell the learner the hidden cards."""
    return games._learner.batch.seeds


def test_a_games_shuffles_depend_on_neither_the_play_nor_a_neighbouring_seed():
    def shuffles(seed, choose):
        games = gymnasium.make_vec(ID, 4, episode="round")
        games.reset(seed=seed)
        found = [[] for _ in range(4)]
        for _ in range(100):
            _, _, ended, _, _ = games.step(choose(games.action_masks()))
            for game in np.flatnonzero(ended):
                found[game].append(shuffle_seeds_of(games)[game])
        return [seeds[:2] for seeds in found]

    generator = np.random.default_rng(0)
    first = shuffles(0, lambda masks: masks.argmax(axis=1))
    assert first == shuffles(0, lambda masks: any_legal(masks, generator))
    assert len({*np.ravel([first, shuffles(1, lambda masks: masks.argmax(axis=1))])}) == 16


def test_a_list_of_seeds_may_leave_some_games_unseeded():
    games, again = (gymnasium.make_vec(ID, 3) for _ in range(2))
    seen, other = (one.reset(seed=[1, None, None])[0] for one in (games, again))
    assert (seen == other).all(axis=1).tolist() == [True, False, False]
    assert (again.reset(seed=games.np_random_seed)[0] == seen).all()


def test_a_vector_explains_bad_seeds_modes_and_masks():
    with refused("unknown autoreset_mode 'same_step'"):
        gymnasium.make_vec(ID, autoreset_mode="same_step")
    games = gymnasium.make_vec(ID, 2, illegal="forfeit", autoreset_mode=AutoresetMode.DISABLED)
    with refused("call reset() before"):
        games.reset(options={"reset_mask": np.array([True, False])})
    with refused("2 games, not 3"):
        games.reset(seed=[1, 2, 3])
    for seed in (-1, [0, 1.5], True):
        with refused("seed must be a whole number"):
            games.reset(seed=seed)
    games.reset(seed=0)
    with refused("reset_mask must be booleans"):
        games.reset(options={"reset_mask": [0, 1]})
    games.step([573, 573])
    with refused("game 0 is over"):
        games.step([0, 0])


@pytest.mark.filterwarnings("ignore:.*maximum and minimum values are equal")
def test_with_the_history_an_observation_is_a_dict():
    check_env(gymnasium.make(ID, rules="tiny", history=True, illegal="forfeit"))
    env = gymnasium.make(ID, rules="mini", opponent="greedy", episode="round", history=True)
    _, (seen, *_, info) = play(env, seed=1)
    expected = encode(env.unwrapped.game.view(info["seat"]), history=True)
    np.testing.assert_equal(seen, {key: expected[key] for key in ("observation", "history")})
    assert isinstance(gymnasium.make(ID, rules="tiny").observation_space, gymnasium.spaces.Box)


def test_a_vector_gives_the_last_history_of_each_episode():
    settings = {"rules": "tiny", "episode": "round", "autoreset_mode": AutoresetMode.SAME_STEP}
    games = gymnasium.make_vec(ID, 3, history=True, **settings)
    (seen, info), generator, endings = games.reset(seed=0), np.random.default_rng(0), 0
    for _ in range(12):
        assert games.observation_space.contains(seen)
        assert not seen["history"][:, 7].any()
        seen, _, ended, _, info = games.step(any_legal(info["action_mask"], generator))
        for game in np.flatnonzero(ended):
            assert info["final_obs"][game]["history"].any(axis=1).sum() == 8
            endings += 1
    assert endings > 3


@pytest.mark.parametrize("opponent", ["heuristic", "search:worlds=2"])
def test_face_down_changes_what_the_learner_sees_and_nothing_else(opponent):
    settings = {"opponent": opponent, "episode": "round", "players": 3}
    up, down = gymnasium.make(ID, **settings), gymnasium.make(ID, face_down=True, **settings)
    up.reset(seed=0)
    (observation, info), over, generator = down.reset(seed=0), False, np.random.default_rng(0)
    assert (observation == encode(up.view(), face_down=True)["observation"]).all()
    while not over:
        moves = down.view().legal_moves()
        move = moves[generator.integers(len(moves))]
        observation, *outcome, info = down.step(move)
        np.testing.assert_equal((*outcome, info), up.step(move)[1:])
        assert (observation == encode(up.view(), face_down=True)["observation"]).all()
        over = outcome[1]


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_face_down_refuses_the_history(make):
    with refused("can't be had with face_down=True"):
        make(ID, face_down=True, history=True)
