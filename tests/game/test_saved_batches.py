"""`BatchEnv.save` and `restore`."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, load_file, save

from casino_env import BatchEnv, Game, Rules
from casino_env.envs import saved_batches
from tests.support.checks import FINISH, refused
from tests.support.games import PRESETS, random_actions

SAMPLE = Path(__file__).parents[1] / "samples" / "batch-v1.safetensors"


def stepped(batch, steps):
    step, rng = batch.reset(), np.random.default_rng(0)
    for _ in range(steps):
        step = batch.step(random_actions(step.action_mask, rng))
    return step


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        assert np.array_equal(one[name], other[name]), name


@pytest.mark.parametrize("preset", PRESETS)
def test_a_restored_batch_goes_on_identically(preset):
    settings = {"rules": Rules.preset(preset, max_rounds=3), "players": 3, "reward": "dense"}
    batch, other = BatchEnv(64, 1, **settings), BatchEnv(64, 2, **settings)
    step, rng = stepped(batch, 230), np.random.default_rng(1)
    while not step.action_mask[:, FINISH].any():  # some game must be in mid-move
        step = batch.step(random_actions(step.action_mask, rng))
    again = other.restore(load(save(batch.save())))
    assert all(map(np.array_equal, again[:3], step[:3]))
    assert other.game(5).record() == batch.game(5).record()
    for _ in range(150):
        actions = random_actions(step.action_mask, rng)
        step = batch.step(actions)
        assert all(map(np.array_equal, other.step(actions), step))
    assert_same(other.save(), batch.save())


def test_ended_and_forfeited_games_stay_so():
    settings = {"episode": "round", "restart": False, "illegal": "forfeit"}
    batch, other = BatchEnv(2, seed=0, **settings), BatchEnv(2, seed=0, **settings)
    step = batch.reset()
    while not batch.over.all():
        step = batch.step([int(step.action_mask[0].argmax()), FINISH])
    assert not other.restore(batch.save()).action_mask.any()
    assert other.over.all()
    assert other.game(0).rounds == batch.game(0).rounds


def test_saved_arrays_share_no_memory_with_a_batch():
    batch = BatchEnv(4, seed=0)
    step = stepped(batch, 10)
    saved, copy = batch.save(), load(save(batch.save()))
    batch.step(step.action_mask.argmax(axis=1))
    batch.step(batch.action_mask().argmax(axis=1))
    assert_same(saved, copy)
    batch.step(batch.restore(saved).action_mask.argmax(axis=1))
    assert_same(saved, copy)


def test_the_stored_sample():
    batch = BatchEnv(2, seed=0, rules="standard")
    step = batch.restore(load_file(SAMPLE))
    assert step.action_mask[:, FINISH].any()
    assert_same(batch.save(), load_file(SAMPLE))
    for index in range(2):
        game = batch.game(index)
        again = Game("standard", seed=game.seed)
        for _, move in game.history:
            again.play(move)
        assert (again.position(), again.rounds_played) == (game.position(), 1)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"games": 3}, "has games 2, but this one has 3"),
        ({"rules": "classic"}, "has duty keep, but this one has resolve"),
        ({"players": 3}, "has players 2"),
        ({"episode": "round"}, "has episode match"),
        ({"reward": "dense"}, "has reward win"),
        ({"picks": False}, "has picks True"),
    ],
)
def test_other_settings_are_refused(given, words):
    with refused(words):
        BatchEnv(**{"games": 2, "rules": "standard"} | given).restore(load_file(SAMPLE))


def test_any_damage_is_refused_and_changes_nothing():
    batch = BatchEnv(2, seed=0, rules="standard")
    stepped(batch, 3)
    before, saved = batch.save(), load_file(SAMPLE)
    for name, array in saved.items():
        flipped = np.frombuffer(bytearray(array.tobytes()), np.uint8)
        flipped[-1:] ^= 1
        wrongs = [flipped.view(array.dtype).reshape(array.shape), array[1:], array[None]]
        for wrong in wrongs if array.size else wrongs[2:]:
            with refused("version" if name == "version" else "damaged"):
                batch.restore(saved | {name: wrong})
        with refused(f"has no array {name!r}"):
            batch.restore({other: saved[other] for other in saved if other != name})
    with refused("damaged"):
        batch.restore(saved | {"states.turn": saved["states.turn"].view(np.float64)})
    with refused("expected the arrays that save() gave"):
        batch.restore("batch.npz")
    assert_same(batch.save(), before)


def test_a_newer_version_is_refused():
    with refused("upgrade casino-env"):
        BatchEnv(2, seed=0).restore({"version": np.array([2])})


def test_npz_files_whole_and_damaged(tmp_path):
    batch, path, saved = (
        BatchEnv(2, seed=0, rules="standard"),
        tmp_path / "batch.npz",
        load_file(SAMPLE),
    )
    np.savez(path, **saved)
    with np.load(path) as arrays:
        batch.restore(arrays)
    assert_same(batch.save(), saved)
    deck = saved["states.deck"].tobytes()
    path.write_bytes(path.read_bytes().replace(deck, deck[::-1]))
    with np.load(path) as arrays, refused("can't read its array 'states.deck'"):
        batch.restore(arrays)


def test_a_batch_with_a_later_releases_rule_option_is_refused(monkeypatch):
    (batch := BatchEnv(2, seed=0)).reset()
    with monkeypatch.context() as later:
        later.setattr(saved_batches, "stored_options", lambda rules: vars(rules) | {"jokers": True})
        saved = batch.save()
    with refused("has the option jokers; upgrade casino-env"):
        batch.restore(saved)
