"""A batch plays exactly as the PettingZoo environment and `Game` do."""

import copy
import pickle

import numpy as np
import pytest

from casino_env import BatchEnv, Game, Move, Rules, env
from tests.support.checks import FINISH
from tests.support.games import OTHER_DEALS, TABLES, has_ended, random_actions

SHORT_MATCH = Rules(sweeps=True, target=12, max_rounds=2)
PARTNERS = Rules.preset("royal", partnerships=True, target=9)
SETTINGS = [
    *({"rules": r, "players": n, "episode": "round", "reward": "dense"} for r, n in TABLES),
    *({"rules": r, "players": n, "episode": "round", "reward": "dense"} for r, n in OTHER_DEALS),
    {"rules": SHORT_MATCH, "reward": "win"},
    {"rules": SHORT_MATCH, "players": 3, "reward": "margin", "picks": False},
    {"rules": PARTNERS, "players": 4, "reward": "dense"},
    {"rules": PARTNERS, "players": 4, "reward": "win", "illegal": "forfeit"},
    {"players": 3, "reward": "margin", "illegal": "forfeit"},
]


def same(one, other):
    return all(np.array_equal(*pair) for pair in zip(one, other, strict=True))


def run(batch, step, steps, **keywords):
    """The steps that follow `step` under seeded random play."""
    rng = np.random.default_rng(0)
    for _ in range(steps):
        step = batch.step(random_actions(step.action_mask, rng), **keywords)
        yield step


def observations(table):
    return [table.observe(agent)["observation"] for agent in table.possible_agents]


def check_ending(finished, row, table):
    game = table.game
    assert (finished.seeds[row], tuple(finished.scores[row])) == (game.seed, game.scores)
    replayed = Game(game.rules, game.players, int(finished.seeds[row]), game.episode)
    for _, move in game.history:
        replayed.play(move)
    assert replayed.view(0) == game.view(0)
    forfeit_winners = tuple(np.flatnonzero(np.array([*table.rewards.values()]) > 0))
    winners = game.winners if game.over else forfeit_winners
    assert tuple(np.flatnonzero(finished.winners[row])) == winners
    assert same(finished.observations[row], observations(table))


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda s: " ".join(map(str, s.values())))
def test_a_batch_matches_the_environment_and_the_game(settings):
    batch, rng = BatchEnv(3, seed=1, **settings), np.random.default_rng(0)
    step, tables, endings = batch.reset(), [env(**settings) for _ in range(3)], 0
    for table, seed in zip(tables, batch.seeds, strict=True):
        table.reset(seed=seed)
    while endings < (30 if "illegal" in settings else 4):
        states, by_seat = batch.state(), [batch.observe(s) for s in range(batch.settings.players)]
        assert same([batch.observe(), batch.action_mask()], step[:2])
        for index, table in enumerate(tables):
            assert same(table.last()[0].values(), [rows[index] for rows in step[:2]])
            assert same(observations(table), [rows[index] for rows in by_seat])
            assert np.array_equal(table.state(), states[index])
            assert table.game.turn == step.seat[index]
        actions = random_actions(step.action_mask, rng)
        if "illegal" in settings:
            # Half the time in mid-move, and now and then at the start of a turn.
            actions[rng.random(3) < 0.02 + step.action_mask[:, FINISH] / 2] = -1
        step, ended = batch.step(actions), []
        for index, table in enumerate(tables):
            table.step(actions[index])
            assert np.allclose(step.rewards[index], list(table.rewards.values()))
            assert step.terminated[index] == table.terminations["player_0"]
            assert step.truncated[index] == table.truncations["player_0"]
            if has_ended(table):
                check_ending(batch.finished(), len(ended), table)
                ended.append(index)
                table.reset()
                assert table.game.seed == batch.seeds[index]
        assert batch.finished().games.tolist() == ended
        endings += len(ended)


def test_seeds():
    batch = BatchEnv(100, seed=7)
    batch.reset()
    first = batch.seeds
    batch.reset()
    assert len({*first, *batch.seeds}) == 200
    assert min(*first, *batch.seeds) >= 2**32
    assert same(batch.reset(7), BatchEnv(100, seed=7).reset())
    assert np.array_equal(batch.seeds, first)
    batch.reset(8)
    assert not {*first} & {*batch.seeds}


def test_given_seeds_give_duplicate_deals():
    batch, seeds = BatchEnv(3, seed=0, players=3), [5, 5, 2**63 - 1]
    batch.reset(seeds=seeds)
    assert [batch.game(n).hands for n in range(3)] == [Game(players=3, seed=s).hands for s in seeds]


def test_one_game_comes_out_as_a_copy_with_its_whole_history():
    batch = BatchEnv(4, seed=0, rules=Rules(target=100), picks=False)
    list(run(batch, batch.reset(), 48 * 7 + 5))
    game, before = batch.game(2), batch.state()
    replayed = Game(game.rules, seed=game.seed)
    for _, move in game.history:
        replayed.play(move)
    assert (len(game.history), game.view(1)) == (48 * 7 + 5, replayed.view(1))
    while not game.over:
        game.play(game.legal_moves()[-1])
    assert np.array_equal(batch.state(), before)


def test_games_that_wait_stay_as_they_are():
    batch, eager = (BatchEnv(6, seed=0, episode="round", reward="dense") for _ in range(2))
    step, rng = batch.reset(), np.random.default_rng(1)
    script = [eager.reset()]
    for _ in range(120):
        script.append(eager.step(573 - script[-1].action_mask[:, ::-1].argmax(axis=1)))
    taken = np.zeros(6, int)
    for _ in range(120):
        active = rng.random(6) < 0.7
        highest = 573 - step.action_mask[:, ::-1].argmax(axis=1)
        step = batch.step(np.where(active, highest, -99), active=active)
        taken += active
        for game in range(6):
            expected = [rows[game] for rows in script[taken[game]]]
            expected[3:] = [outcome * active[game] for outcome in expected[3:]]
            assert same([rows[game] for rows in step], expected)
    assert taken.min() > 60


def test_without_restarts_a_game_stays_as_it_ended():
    batch = BatchEnv(8, seed=0, rules=Rules(target=8), restart=False)
    step, seeds = batch.reset(), batch.seeds
    steps = list(run(batch, step, 250))
    assert batch.over.all()
    assert (sum(step.terminated for step in steps) == 1).all()
    assert not steps[-1].action_mask.any()
    assert np.array_equal(batch.seeds, seeds)
    winners = sum(step.rewards for step in steps).argmax(axis=1)
    assert [batch.game(index).winners for index in range(8)] == [(seat,) for seat in winners]


def test_games_that_only_trail_are_truncated_and_restart():
    batch = BatchEnv(2, seed=0, rules=Rules(max_rounds=3))
    step = batch.reset()
    for _ in range(3 * 48):
        assert not step.truncated.any()
        step = batch.step(step.action_mask.argmax(axis=1))
    assert step.truncated.all()
    assert not any(map(np.any, [step.terminated, step.rewards, batch.finished().winners]))
    assert batch.game(0).history == ()


def test_whole_moves_mix_with_ids():
    batch = BatchEnv(2, seed=0)
    step = batch.reset(seeds=[0, 0])
    move = batch.game(0).legal_moves()[-1]
    batch.step([move, step.action_mask[1].argmax()])
    assert batch.game(0).history[0][1] == move
    assert batch.game(1).history[0][1] == Move("trail", Game(seed=0).hands[Game(seed=0).turn][0])


def test_chosen_seats_of_chosen_games():
    batch = BatchEnv(5, seed=0, players=3)
    step = batch.reset()
    expected = [batch.observe(2)[4], batch.observe(0)[1], batch.observe(1)[4]]
    assert same(batch.observe([2, 0, 1], games=[4, 1, 4]), expected)
    assert same(batch.action_mask(games=[3, 0]), step.action_mask[[3, 0]])
    assert batch.observe(games=np.arange(0)).shape == (0, step.observation.shape[1])


def test_arrays_are_fresh_unless_given():
    batch, reusing, blind = (BatchEnv(4, seed=0, episode="round", reward="dense") for _ in range(3))
    fresh = list(run(batch, batch.reset(), 70))
    out = reusing.reset()
    for expected, step in zip(fresh, run(reusing, out, 70, out=out), strict=True):
        assert same(step, expected)
        assert all(map(np.shares_memory, step, out))
    for expected, step in zip(fresh, run(blind, blind.reset(), 70, observe=False), strict=True):
        assert same(step[1:], expected[1:])
        assert step.observation.shape == (4, 0)
    for read in batch.observe, batch.state:
        array = np.full_like(read(), 9)
        assert read(out=array) is array
        assert np.array_equal(array, read())


def test_writing_to_what_a_batch_returns_harms_nothing():
    batch, untouched = (BatchEnv(4, seed=0, episode="round", picks=False) for _ in range(2))
    *_, step = run(batch, batch.reset(), 48)
    *_, last = run(untouched, untouched.reset(), 48)
    for array in *step, *batch.finished(), batch.seeds, batch.over, batch.state():
        array[...] = 1
    assert same(batch.finished(), untouched.finished())
    assert all(map(same, run(batch, last, 20), run(untouched, last, 20)))


@pytest.mark.parametrize(("games", "threads"), [(37, 2), (37, 5), (2, 4)])
def test_threads_change_nothing(games, threads):
    one, many = (
        BatchEnv(games, seed=0, rules=SHORT_MATCH, threads=count) for count in (1, threads)
    )
    assert all(map(same, run(one, one.reset(), 130), run(many, many.reset(), 130)))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("copier", [copy.deepcopy, lambda batch: pickle.loads(pickle.dumps(batch))])
def test_a_copy_made_in_mid_move_plays_on_alike_and_apart(copier, threads):
    batch = BatchEnv(32, seed=0, reward="dense", threads=threads)
    *_, step = run(batch, batch.reset(), 30)
    assert step.action_mask[:, FINISH].any()
    played = list(run(copier(batch), step, 100))
    assert all(map(same, played, run(batch, step, 100)))


def test_some_games_are_reset_while_the_others_go_on():
    batch, restarting = (
        BatchEnv(3, 0, rules="micro", episode="round", picks=False, restart=one)
        for one in (False, True)
    )
    for one in batch, restarting:
        list(run(one, one.reset(), 6))
    assert batch.over.all()
    step = batch.reset_games([2])
    assert batch.over.tolist() == [True, True, False]
    assert step.action_mask.any(axis=1).tolist() == [False, False, True]
    assert batch.seeds[2] == restarting.seeds[2]
    batch.reset_games([1, 0], seeds=[5, 6])
    assert batch.game(1).record() == Game("micro", seed=5, episode="round").record()
    assert batch.seeds.tolist() == [6, 5, restarting.seeds[2]]
