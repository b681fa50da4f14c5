"""With `face_down=True`, a seat sees each move once, and a perfect memory loses nothing."""

import copy
import pickle
import re
from collections import defaultdict
from itertools import islice

import numpy as np
import pytest

from casino_env import OBSERVATION, BatchEnv, Game, Rules, casino_v0, encode, env
from tests.support.brute_force import DECK
from tests.support.checks import FINISH, refused
from tests.support.games import (
    OTHER_DEALS,
    actions_of,
    env_at,
    played_out,
    random_actions,
    round_length,
)

FULL_DECK = [
    ("classic", 2),
    ("standard", 3),
    ("draw", 2),
    ("draw", 3),
    (Rules.preset("royal", partnerships=True, counterclockwise=True), 4),
]


def two_rounds(rules):
    options = vars(Rules.preset(rules) if isinstance(rules, str) else rules)
    return Rules(**options | {"max_rounds": 2})


def covered(face_up, game, seat):
    """Return a face-up observation as the manual says that it is face down."""
    vector = face_up.copy()
    seen = vector.view(OBSERVATION)[0]
    seen["unseen"] = seen["piles"] = seen["played_by"] = seen["played_last"] = 0
    moves = game.history[(len(game.rounds) - 1) * round_length(game) :]
    own = [index for index, (mover, _) in enumerate(moves) if mover == seat]
    for mover, move in moves[max(own, default=0) :]:
        place = (seat - mover if game.rules.counterclockwise else mover - seat) % game.players
        seen["played_by"][DECK.index(move.card)] = (place + 1) / 4
        seen["played_last"][DECK.index(move.card)] = 1
        if move.kind == "capture":
            seen["piles"][place, [DECK.index(card) for card in (move.card, *move.table)]] = 1
    return vector


class Memory:
    """A seat that counts cards, knowing only the rules and its own face-down observations."""

    def __init__(self, rules):
        self.rules, self.deck, self.round = rules, np.isin(DECK, rules.deck.split()), None

    def face_up(self, face_down):
        """Take in the seat's next observation, and return what it would have been face up."""
        vector = face_down.copy()
        seen = vector.view(OBSERVATION)[0]
        is_over = not seen["turn"].any()
        if seen["rounds_played"] != self.round and not is_over:
            self.round, self.played = seen["rounds_played"], [[] for _ in range(4)]
            self.piles, self.shown = np.zeros((4, 52), bool), np.zeros(52, bool)
        for card in np.flatnonzero(seen["played_by"]):
            cards = self.played[int(4 * seen["played_by"][card]) - 1]
            cards += [] if card in cards else [card]
        self.piles |= seen["piles"] > 0
        self.shown |= seen["loose"] + seen["build_value"] + seen["played_by"] > 0
        self.shown |= self.piles.any(axis=0)
        if is_over:  # the leftovers
            self.piles[seen["last_capturer"] > 0] |= self.shown & ~self.piles.any(axis=0)
        seen["piles"], seen["played_by"], seen["played_last"] = self.piles, 0, 0
        seen["unseen"] = self.deck & ~self.shown & (seen["hand"] == 0)
        for place, cards in enumerate(self.played):
            in_this_deal = self.rules.hand_size - int(4 * seen["hand_sizes"][place])
            cards = cards if self.rules.draw else cards[len(cards) - in_this_deal :]
            seen["played_by"][cards], seen["played_last"][cards[-1:]] = (place + 1) / 4, 1
        return vector


def every_shuffle_of_micro():
    """Return a seed for each order of the six cards and each dealer."""
    batch = BatchEnv(20_000, seed=0, rules="micro", episode="round")
    batch.reset(observe=False)
    states = batch.core.states
    _, firsts = np.unique(np.c_[states["deck"], states["dealer"]], axis=0, return_index=True)
    assert len(firsts) == 2 * 720
    return batch.seeds[firsts]


@pytest.mark.slow
def test_in_all_of_micro_a_sequence_of_observations_gives_the_piles_and_one_does_not():
    seeds = every_shuffle_of_micro()
    up, down = (
        BatchEnv(len(seeds), rules="micro", episode="round", face_down=face_down)
        for face_down in (False, True)
    )
    up.reset(seeds=seeds), down.reset(seeds=seeds)
    face_up_after, decisions = defaultdict(set), 0
    sequences = [((), ())] * len(seeds)  # for each game, what each of its seats has observed
    while (masks := up.action_mask()).any():
        assert np.array_equal(masks, down.action_mask())
        face_up, face_down, movers = up.observe(), down.observe(), up.core.states["turn"]
        for game in np.flatnonzero(masks.any(axis=1)):
            both = sequences[game] = list(sequences[game])
            both[movers[game]] += (face_down[game].tobytes(),)
            face_up_after[both[movers[game]]].add(face_up[game].tobytes())
            decisions += 1
        games, actions = np.nonzero(masks)
        up, down, sequences = up.copy(games), down.copy(games), [sequences[game] for game in games]
        up.step(actions, observe=False), down.step(actions, observe=False)
    face_up_with = defaultdict(set)
    for sequence, face_ups in face_up_after.items():
        memory = Memory(up.settings.rules)
        *_, recalled = (memory.face_up(np.frombuffer(seen, np.float32)) for seen in sequence)
        assert face_ups == {recalled.tobytes()}
        face_up_with[sequence[-1]] |= face_ups
    ambiguous = sum(len(face_ups) > 1 for face_ups in face_up_with.values())
    assert (decisions, len(face_up_after), len(face_up_with), ambiguous) == (33232, 12128, 4072, 76)


@pytest.mark.parametrize(("rules", "players"), FULL_DECK + OTHER_DEALS, ids=str)
def test_a_seat_that_remembers_its_observations_knows_the_face_up_one(rules, players):
    rules, rng = two_rounds(rules), np.random.default_rng(0)
    up, down = (
        BatchEnv(4, seed=0, rules=rules, players=players, face_down=face_down)
        for face_down in (False, True)
    )
    memories, ended = defaultdict(lambda: Memory(rules)), 0
    face_up, step = up.reset(), down.reset()
    for _ in range(130):
        assert all(map(np.array_equal, face_up[1:], step[1:]))
        for game, seat in enumerate(step.seat):
            recalled = memories[game, seat].face_up(step.observation[game])
            assert np.array_equal(recalled, face_up.observation[game])
        actions = random_actions(step.action_mask, rng)
        face_up, step = up.step(actions), down.step(actions)
        last, last_face_up = down.finished(), up.finished().observations
        for row, seat in np.ndindex(last.scores.shape):
            recalled = memories.pop((last.games[row], seat)).face_up(last.observations[row, seat])
            assert np.array_equal(recalled, last_face_up[row, seat])
        ended += len(last.games)
    assert ended


@pytest.mark.parametrize(("rules", "players"), FULL_DECK, ids=str)
def test_in_the_full_game_one_observation_does_not_give_the_piles(rules, players):
    game = played_out(Game(rules, players, seed=0, episode="round"))

    def seen_late(game):
        position = next(islice(game.replay(), 40, None))
        view = position.view(position.turn)
        return [encode(view, face_down=down)["observation"].tobytes() for down in (False, True)]

    def with_suits_swapped(rank):
        """Return the same round, but that the club and the heart of a rank have changed places."""
        other = {f"{rank}C": f"{rank}H", f"{rank}H": f"{rank}C"}
        return Game.from_record(re.sub(f"{rank}[CH]", lambda card: other[card[0]], game.record()))

    face_up, face_down = seen_late(game)
    twins = map(seen_late, map(with_suits_swapped, "3456789"))
    assert any(up != face_up and down == face_down for up, down in twins)


@pytest.mark.parametrize(("rules", "players"), FULL_DECK, ids=str)
def test_every_seat_sees_the_moves_from_its_own_last_one_on(rules, players):
    settings = {"rules": two_rounds(rules), "players": players}
    up, down = env(**settings), env(**settings, face_down=True)
    batch = BatchEnv(1, **settings, face_down=True, restart=False)
    up.reset(seed=1), down.reset(seed=1), batch.reset(seeds=[1])
    picks = 0

    def check():
        assert np.array_equal(down.state(), up.state())
        assert np.array_equal(batch.state()[0], up.state())
        assert down.infos == up.infos
        for seat, agent in enumerate(up.possible_agents):
            face_up, seen = up.observe(agent), down.observe(agent)
            expected = covered(face_up["observation"], up.game, seat)
            assert np.array_equal(seen["observation"], expected)
            assert np.array_equal(seen["action_mask"], face_up["action_mask"])
            assert np.array_equal(batch.observe(seat)[0], expected)
            if not seen["action_mask"][FINISH]:
                encoded = encode(up.view(agent), face_down=True)
                assert np.array_equal(encoded["observation"], expected)

    for action in actions_of(up):
        check()
        picks += action >= 520
        down.step(action), batch.step([action])
    check()
    assert picks
    assert up.game.rounds_played == 2


def test_the_piles_of_a_position_that_was_set_up_are_never_shown():
    game = Game.setup(
        ["7H 9C 3D", "2D 5S KH"], "3C 4D", piles=["8C 8D", "6C 6D"], played=["8C", "6C"], turn=0
    )
    table = env_at(game, face_down=True)
    for move, played, captured in [(None, 0, 0), ("7H takes 3C 4D", 1, 3), ("KH trails", 2, 3)]:
        if move:
            table.step(table.actions_for(move)[0])
        seen = table.observe("player_0")["observation"].view(OBSERVATION)[0]
        assert (np.count_nonzero(seen["played_by"]), seen["piles"].sum()) == (played, captured)
        assert not seen["unseen"].any()


def test_a_forfeit_ends_with_the_last_moves_though_the_game_restarts():
    batch = BatchEnv(1, seed=0, face_down=True, illegal="forfeit")
    step = batch.reset()
    for _ in range(9):
        step = batch.step([batch.game(0).legal_moves()[-1]])
    before = [batch.observe(seat)[0] for seat in range(2)]
    assert all(seen.view(OBSERVATION)["played_by"].any() for seen in before)
    step = batch.step([FINISH])
    assert np.array_equal(batch.finished().observations[0], before)
    assert not step.observation.view(OBSERVATION)["played_by"].any()


def test_copies_saves_and_threads_keep_the_piles_face_down():
    batch, rng = BatchEnv(600, seed=0, face_down=True, threads=2), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(70):
        step = batch.step(random_actions(step.action_mask, rng), out=step)
    assert not step.observation.view(OBSERVATION)["unseen"].any()
    for other in (batch, batch.copy(), pickle.loads(pickle.dumps(batch)), copy.deepcopy(batch)):
        assert np.array_equal(other.observe(), step.observation)
    restored = BatchEnv(600, face_down=True).restore(batch.save())
    assert np.array_equal(restored.observation, step.observation)
    assert np.array_equal(batch.reset_games([0]).observation[1:], step.observation[1:])


@pytest.mark.parametrize("face_down", [False, True])
def test_a_saved_batch_is_restored_only_with_its_own_setting(face_down):
    (batch := BatchEnv(2, seed=0, face_down=face_down)).reset()
    with refused(f"has face_down {face_down}, but this one has {not face_down}"):
        BatchEnv(2, face_down=not face_down).restore(batch.save())


def test_a_pickled_and_a_parallel_environment_keep_the_piles_face_down():
    table = casino_v0.parallel_env(face_down=True)
    observations, _ = table.reset(seed=0)
    again = pickle.loads(pickle.dumps(table.unwrapped))
    for agent, seen in observations.items():
        assert not seen["observation"].view(OBSERVATION)["unseen"].any()
        assert np.array_equal(again.observe(agent)["observation"], seen["observation"])


def test_the_history_is_refused():
    (batch := BatchEnv(1, seed=0, face_down=True)).reset()
    for ask in (
        lambda: env(face_down=True, history=True),
        lambda: encode(Game(seed=0).view(0), history=True, face_down=True),
        batch.history,
    ):
        with refused("the history shows every card of the piles"):
            ask()


def test_face_down_is_true_or_false():
    for make in (
        env,
        lambda **one: BatchEnv(1, **one),
        lambda **one: encode(Game().view(0), **one),
    ):
        with refused("face_down must be true or false"):
            make(face_down="yes")
