"""Casino as an OpenSpiel game, and OpenSpiel's ISMCTS as an agent."""

import numpy as np
import pyspiel
import pytest
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import ismcts, mcts

from casino_agents import evaluate, make_agent
from casino_agents.integrations.ismcts import play_out
from casino_env import CasinoError, Game, IllegalMoveError, Rules, encode
from tests.support.agents import after_trails, positions
from tests.support.checks import check_cards
from tests.support.games import round_length

TABLES = [("classic", 2), ("little", 3), ("draw", 2), ("royal partnerships=true sweeps=true", 4)]
SMALL = [("micro", 3), ("mini", 2), ("tiny draw=true", 2)]
SHORT = [("classic deals=2", 3), ("mini deals=1", 2), ("micro deals=2", 2)]


def load(rules="classic", players=2):
    return pyspiel.load_game("python_casino", {"rules": rules, "players": players})


def states_of(game, seed):
    """One changing state, at each decision of a random round and at its end."""
    generator, state = np.random.default_rng(seed), game.new_initial_state()
    while True:
        if not state.is_chance_node():
            yield state
        if state.is_terminal():
            return
        state.apply_action(generator.choice(state.legal_actions()))


@pytest.mark.parametrize(("rules", "players"), TABLES + SMALL + SHORT)
def test_passes_openspiels_random_simulation(rules, players):
    pyspiel.random_sim_test(load(rules, players), num_sims=2, serialize=True, verbose=False)


def test_chance_deals_the_cards_and_the_returns_are_margins():
    *_, state = states_of(load(), seed=0)
    dealer, *deck = state.history()[:53]
    game = state.round.game()
    played = [(seat, move.card) for seat, move in game.history]
    names = [state.action_to_string(-1, card).removeprefix("stack ") for card in deck]
    assert set(played[:8:2]) == {(1 - dealer, card) for card in names[:4]}
    assert set(game.rounds[0].table) == set(names[8:12])
    assert set(played[41::2]) == {(dealer, card) for card in names[48:]}
    lead = game.scores[0] - game.scores[1]
    assert state.returns() == [lead, -lead]


def test_every_legal_move_has_exactly_one_path():
    def moves_from(state):
        for action in state.legal_actions():
            child = state.child(action)
            if child.round.move_in_progress(child.round.mover):
                yield from moves_from(child)
            else:
                yield child.round.game().history[-1][1]

    with_picks = 0
    for state in states_of(load(), seed=1):
        if not state.is_terminal() and not state.round.move_in_progress(state.current_player()):
            game, moves = state.round.game(), list(moves_from(state))
            assert sorted(map(str, moves)) == sorted(map(str, game.legal_moves()))
            assert (
                state.observation_tensor() == encode(game.view(game.turn))["observation"].tolist()
            )
            with_picks += len(moves) > len(state.legal_actions())
    assert with_picks


@pytest.mark.parametrize(("rules", "players"), TABLES)
def test_resampling_changes_only_what_a_seat_cannot_see(rules, players):
    sampler, changed, known = np.random.default_rng(0).random, 0, set()
    for state in states_of(load(rules, players), seed=2):
        twin = state.resample_from_infostate(0, sampler)
        for read in ("information_state_string", "observation_string", "observation_tensor"):
            assert getattr(twin, read)(0) == getattr(state, read)(0)
        assert twin.legal_actions(0) == state.legal_actions(0)
        if twin.current_player() == 1:
            game = twin.round.game()
            assert twin.legal_actions() == encode(game.view(1))["action_mask"].nonzero()[0].tolist()
        assert twin.history() == []
        changed += twin.information_state_string(1) != state.information_state_string(1)
        if state.current_player() == 0:
            assert state.information_state_string() not in known
            known.add(state.information_state_string())
    assert changed > 30


def test_the_top_of_a_stacked_deck_is_dealt_and_the_rest_is_not():
    state = load("classic deals=1").new_initial_state()
    for action in 1, *range(51, 39, -1):  # the dealer, and then the kings, queens and jacks
        state.apply_action(action)
    game = state.round.game()
    assert [cards[0] for cards in (*game.hands, game.loose)] == ["KC", "QC", "JC"]
    check_cards(game)


@pytest.mark.parametrize("rules", ["micro deck=ACAD2C2D3C3D", "micro deck=ACAD2C2D3C3D4C deals=3"])
def test_chance_can_deal_any_unseen_card_after_resampling(rules):
    for seed in range(10):
        root = next(states_of(load(rules), seed))
        state = root.resample_from_infostate(0, np.random.default_rng(seed).random)
        while not state.is_terminal():
            if state.is_chance_node() and state.round.unnamed == (1, 1):
                seen = state.round.game().history
                assert len(state.chance_outcomes()) == len(state.round.rules.deck.split()) - len(
                    seen
                )
            elif not state.is_chance_node():
                check_cards(state.round.game())
            state.apply_action(state.legal_actions()[0])


def test_a_seat_recalls_its_own_draws():
    states = states_of(load("draw"), seed=3)
    state = next(states)
    mover, card = state.current_player(), state.action_to_string(-1, state.history()[13])[-2:]
    while state.current_player() == mover:
        next(states)
    assert f"drew {card}" in state.information_state_string(mover)
    assert card not in state.information_state_string(1 - mover)


def test_bad_input_is_explained():
    with pytest.raises(CasinoError, match="did you mean 'classic'"):
        load("clasic")
    with pytest.raises(IllegalMoveError, match="chance can't give 2"):
        load().new_initial_state().apply_action(2)
    with pytest.raises(IllegalMoveError, match="no capture or build is under way"):
        next(states_of(load(), seed=0)).apply_action(572)
    with pytest.raises(CasinoError, match=r"player .* 0 to 1"):
        next(states_of(load(), seed=0)).resample_from_infostate(2, lambda: 0.5)
    with pytest.raises(CasinoError, match=r"simulations .* from 2"):
        make_agent("ismcts:simulations=1")


def test_openspiels_own_tools_run_on_it():
    game = load()
    bot = ismcts.ISMCTSBot(game, mcts.RandomRolloutEvaluator(), 4.0, 10)
    state = next(states_of(game, seed=0))
    assert bot.step(state) in state.legal_actions()
    step = rl_environment.Environment(game).reset()
    assert len(step.observations["info_state"][0]) == 790


def test_playouts_have_the_mean_of_openspiels_own():
    state = next(state for state in states_of(load(), seed=4) if len(state.history()) > 95)
    theirs = mcts.RandomRolloutEvaluator(400, np.random.RandomState(0)).evaluate(state)
    margins = np.empty((4000, 2))
    play_out(
        state.round.states.repeat(4000), state.round.turns.repeat(4000), np.array([1]), margins
    )
    assert margins.mean(axis=0) == pytest.approx(theirs, abs=4 * margins[:, 0].std() / 20)


def test_ismcts_repeats_under_a_seed_and_ignores_hidden_cards():
    def moves(seed, games):
        agent = make_agent("ismcts:simulations=8", seed)
        return [agent.choose(game.view(game.turn)) for game in games]

    games = positions() + positions(Rules(deals=1))
    twins = [game.view(game.turn).sample_game(seed=5) for game in games]
    assert moves(2**63 - 1, games) == moves(2**63 - 1, twins) != moves(2, games)


@pytest.mark.parametrize(
    "game",
    [
        Game(Rules.preset("draw", partnerships=True, max_rounds=2), 4, seed=0),
        Game("little", 3, seed=0, episode="round"),
        after_trails(36, seed=1),
        Game("mini", seed=0),
        Game(Rules(deals=1, max_rounds=2), seed=0),
    ],
    ids=["match", "little", "crowded", "small", "short"],
)
def test_ismcts_plays_to_the_end(game):
    agent = make_agent("ismcts:simulations=4", seed=0)
    while not game.over:
        game.play(agent.choose(game.view(game.turn)))
    assert len(game.history) == round_length(game) * game.rounds_played


def test_ismcts_beats_random_in_the_arena():
    results = evaluate("ismcts:simulations=20", "random", matches=12, episode="round")
    assert results.pairs[0].margin_ci[0] > 2


def test_the_information_state_tensor_is_the_observation_and_the_history():
    for rules, rows in ("classic", 48), ("tiny draw=true", 8):
        game = load(rules)
        assert game.information_state_tensor_size() == 790 + rows * 177
        for state in states_of(game, seed=5):
            seen = encode(state.round.game().view(1), history=True)
            tensor = np.array(state.information_state_tensor(1), np.float32)
            assert np.array_equal(tensor[790:], seen["history"][:rows].ravel())
            assert tensor[:790].tolist() == state.observation_tensor(1)


@pytest.mark.parametrize(
    ("rules", "layout", "cards"),
    [
        ("classic", "auto", 52),
        ("classic", "dealt", 12),
        ("mini", "auto", 6),
        ("mini", "stacked", 10),
        ("classic deals=2", "auto", 20),
        ("classic deals=2", "dealt", 12),
        ("mini deals=1", "stacked", 6),
    ],
)
def test_a_small_deck_is_dealt_and_the_whole_one_stacked_unless_told(rules, layout, cards):
    game = pyspiel.load_game("python_casino", {"rules": rules, "layout": layout})
    assert len(next(states_of(game, seed=0)).history()) == 1 + cards
    pyspiel.random_sim_test(game, num_sims=2, serialize=True, verbose=False)


@pytest.mark.parametrize("options", ["table_size=3", "table_size=2 deals=1"])
def test_every_deal_has_one_path_and_the_same_probability(options):
    def deals(state, probability):
        if not state.is_chance_node():
            return [((game := state.round.game()).dealer, game.hands, game.loose, probability)]
        outcomes = state.chance_outcomes()
        return [
            one for card, share in outcomes for one in deals(state.child(card), probability * share)
        ]

    found = deals(load(f"tiny deck=AHAS2H2S3H3S4H {options}").new_initial_state(), 1)
    assert (
        len({one[:3] for one in found})
        == len(found)
        == 2 * 21 * 10 * (3 if "deals" in options else 1)
    )
    assert [one[3] for one in found] == pytest.approx([1 / len(found)] * len(found))
