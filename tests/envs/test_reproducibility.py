"""Seeds, copies, stored arrays and stored playthroughs."""

import copy
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from casino_env import Game, Rules, env
from tests.support import playthroughs
from tests.support.checks import FINISH, refused
from tests.support.games import PRESETS, actions_of, on_offer, played_out

COPIERS = [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


def transcript(table):
    steps = [(a, table.state().tobytes(), *table.last(observe=False)) for a in actions_of(table)]
    return steps, table.rewards, table.game.history


def started(seed, **settings):
    table = env(Rules(sweeps=True, target=7), 3, reward="dense", **settings)
    table.reset(seed=seed)
    return table


def step_into_a_move(table):
    assert any(FINISH in on_offer(table) for _ in actions_of(table))


@pytest.mark.parametrize("preset", PRESETS)
def test_the_stored_playthrough_of_this_version(preset):
    """If the change is meant, raise ENVIRONMENT_VERSION and run tests.support.playthroughs."""
    stored = playthroughs.path_of(preset).read_text(encoding="utf-8")
    assert playthroughs.lines_of(preset) == stored.splitlines()


def test_a_stored_playthrough_is_never_overwritten(tmp_path):
    playthroughs.write("little", tmp_path)
    path = playthroughs.path_of("little", tmp_path)
    assert path.read_bytes() == playthroughs.path_of("little").read_bytes()
    path.write_text("older")
    with pytest.raises(SystemExit, match="raise ENVIRONMENT_VERSION"):
        playthroughs.write("little", tmp_path)
    assert path.read_text() == "older"


@pytest.mark.slow
def test_another_process_plays_the_same_and_loads_neither_torch_nor_the_agents(pytestconfig):
    script = (
        "import sys; from tests.support.playthroughs import lines_of\n"
        "print(*lines_of('classic'), sep='\\n')\n"
        "assert not {'torch', 'casino_agents'} & set(sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    assert printed == playthroughs.path_of("classic").read_text(encoding="utf-8")


def test_a_used_environment_plays_like_a_new_one():
    used = started(1, illegal="forfeit")
    transcript(used)
    used.reset()
    used.step(None)
    used.reset(seed=2)
    step_into_a_move(used)
    used.reset(seed=5)
    assert used.game.hands == Game(used.game.rules, 3, seed=5).hands
    assert transcript(used) == transcript(started(5))


def test_later_resets_go_on_to_new_deals_that_the_seed_decides():
    def deals(table):
        found = []
        for _ in range(4):
            found.append(table.game.hands)
            table.reset()
            assert (table.game.rules, table.game.players) == (Rules(sweeps=True, target=7), 3)
        return found

    played = started(5)
    transcript(played)
    assert deals(played)[1:] == deals(started(5))[1:]
    assert len({*deals(started(5)), *deals(started(6))}) == 8


def test_no_global_generator_is_touched():
    def generators():
        return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before = generators()
    transcript(started(None))
    assert generators() == before


@pytest.mark.parametrize("copier", COPIERS, ids=["deepcopy", "pickle"])
def test_a_copy_made_in_mid_move_plays_on_alike_and_apart(copier):
    table = started(2)
    step_into_a_move(table)
    twin, before = copier(table), table.state()
    played = transcript(twin)
    assert np.array_equal(table.state(), before)
    assert transcript(table) == played


@pytest.mark.parametrize("copier", COPIERS, ids=["deepcopy", "pickle"])
def test_a_copy_of_an_environments_game_is_free_to_play(copier):
    table = started(2)
    assert played_out(copier(table.game)).over
    assert table.game.history == ()
    with refused("belongs to an environment"):
        copier(table).game.play(table.game.legal_moves()[0])


@pytest.mark.parametrize("copier", [*COPIERS, copy.copy, Game.copy])
def test_a_copy_of_a_game_plays_on_alike_and_apart(copier):
    game = Game("royal", 3, seed=9)
    view, twin = game.view(0), played_out(copier(game))
    assert game.view(0) == view
    assert played_out(game).history == twin.history
    assert view.history == ()


def test_stored_observations_never_change_and_writing_to_them_harms_nothing():
    table, stored = started(4), []
    for _ in actions_of(table):
        arrays = [*table.last()[0].values(), table.state()]
        stored += [(array, array.copy()) for array in arrays]
        for array in [*table.last()[0].values(), table.state()]:
            array[:] = 1
    assert all(np.array_equal(*pair) for pair in stored)
    assert table.game.history == transcript(started(4))[-1]
