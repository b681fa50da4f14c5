import numpy as np
import pytest

from casino_agents import evaluate, make_agent
from casino_agents.common.settings_files import read_toml
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players import pretrained
from casino_agents.players.champion.inference import weigh_by_moves
from casino_agents.players.champion.rollouts import roll_out
from casino_agents.players.contracts import Moves
from casino_agents.players.search.worlds import afterstates_of, draw_worlds, known_games
from casino_agents.training.stored_settings import stored_settings
from casino_env import Game, Rules, encode
from casino_env.game.move import encode_move
from casino_env.game.retrace import positions_of_round
from tests.support.agents import positions, true_games


def observation(rules, players):
    return encode(Game(rules, players).view(0))["observation"][np.newaxis]


@pytest.mark.parametrize(("rules", "players"), pretrained.GAMES)
def test_each_network_ships_with_its_settings_and_beats_the_heuristic(rules, players, capsys):
    name = f"{rules}-{players}"
    settings = stored_settings(read_toml(pretrained.FOLDER / f"{name}.toml"))
    _, facts = WEIGHTS.load(pretrained.FOLDER / f"{name}.safetensors")
    assert (
        (settings.rules, settings.players) == (facts["rules"], facts["players"]) == (rules, players)
    )
    assert (settings.seed, settings.width) == (facts["seed"], facts["blueprint"]["width"])
    assert (settings.reward, settings.card_bonus) == ("dense", pretrained.POINTS.card_bonus)
    results = evaluate("pretrained", "heuristic", rules=rules, players=players, matches=400)
    assert results.pair("pretrained", "heuristic").margin_ci.low > 0
    assert "nearest" not in capsys.readouterr().err


def test_the_networks_fit_in_five_megabytes():
    assert sum(file.stat().st_size for file in pretrained.FOLDER.iterdir()) < 5_000_000


@pytest.mark.parametrize(
    ("rules", "players", "nearest"),
    [
        ("standard", 2, ("classic", 2)),
        ("tiny", 2, ("classic", 2)),
        ("classic", 3, ("classic", 4)),
        ("little", 4, ("classic", 4)),
        (Rules.preset("little", sweeps=True), 2, ("little", 2)),
    ],
)
def test_other_games_get_the_nearest_network_and_one_notice(rules, players, nearest, capsys):
    pretrained._say_once.cache_clear()
    for _ in range(2):
        assert (
            pretrained.GAMES[pretrained.nearest_networks(observation(rules, players))[0]] == nearest
        )
    (notice,) = capsys.readouterr().err.splitlines()
    assert notice.endswith("using the nearest, for {} with {} players".format(*nearest))


def test_a_batch_of_different_games_gives_each_its_own_network():
    games = [Game(rules, players, seed=3) for rules, players in pretrained.GAMES]
    seen = [encode(game.view(game.turn)) for game in games]
    arrays = [np.array([one[key] for one in seen]) for key in ("observation", "action_mask")]
    policy = make_agent("pretrained-v1")
    logits, _ = policy.outputs(*arrays)
    chosen = logits[np.arange(len(games)), policy(*arrays)]
    assert chosen == pytest.approx(logits.max(axis=1), abs=1e-3)
    for row in range(len(games)):
        alone, _ = pretrained.shipped_network(row).outputs(*(one[row : row + 1] for one in arrays))
        assert np.array_equal(alone[0], logits[row])


@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("little", 3), ("royal", 4)])
def test_a_round_is_retraced_position_for_position(rules, players):
    games = positions(rules, players)
    for moves in (0, 7, 24, 47):
        states, journals, _ = true_games(games[moves])
        retraced, real = (
            positions_of_round(states, journals[:, 0].copy()),
            true_games(*games).states[:moves],
        )
        for field in ("turn", "hands", "loose", "built", "piles", "played", "dealt"):
            assert np.array_equal(retraced[field], real[field])


def belief_in_the_truth(opponent, deals):
    """The mean log of how much likelier inference makes the opponent's true hand than chance."""
    own, gains = make_agent("greedy"), []
    for seed in range(deals):
        game = Game(seed=seed, episode="round")
        for number in range(38):
            if game.turn == 0 and number % 8 in (4, 5):
                truth = true_games(game)
                known, pages = known_games(truth, np.arange(1))
                worlds = draw_worlds(known, pages, 64, np.array([seed]))
                worlds[0, 0] = truth.states[0]
                likelihoods = weigh_by_moves(worlds, pages)[0]
                assert likelihoods.min() > 0
                gains.append(np.log(likelihoods[0] / likelihoods.mean()))
            game.play((opponent if game.turn else own).choose(game.view(game.turn)))
    return np.mean(gains)


def test_inference_reads_good_players_and_is_not_misled_by_a_random_one():
    assert belief_in_the_truth(make_agent("pretrained"), 20) > 0.4
    assert belief_in_the_truth(make_agent("heuristic"), 20) > 0.25
    assert belief_in_the_truth(make_agent("random"), 20) > -0.15


def test_a_rollout_foresees_the_margin_that_the_network_goes_on_to_make():
    agent, foreseen, made = make_agent("pretrained"), [], []
    for seed in range(40):
        game = Game(seed=seed, episode="round")
        for number in range(48):
            if number == 35:
                seat = game.turn
                foreseen += roll_out(true_games(game).states, np.array([seat])).tolist()
            game.play(agent.choose(game.view(game.turn)))
        made.append(game.scores[seat] - game.scores[1 - seat])
    assert np.abs(np.subtract(foreseen, made)).mean() < 0.55 * np.abs(made).mean()


def test_a_rollout_that_reaches_the_end_of_the_round_gives_its_margin():
    for players in (2, 4):
        game = positions("classic", players)[-1]
        move, seat, states = game.legal_moves()[0], game.turn, true_games(game).states
        after = afterstates_of(states, np.arange(1), Moves(*np.array([encode_move(move)]).T.copy()))
        game.play(move)
        margin = game.scores[seat] - (sum(game.scores) - game.scores[seat]) / (players - 1)
        assert roll_out(after, np.array([seat])).tolist() == pytest.approx([margin])


@pytest.mark.parametrize("rules", ["micro", Rules(hand_size=2), Rules(table_size=12)], ids=str)
def test_it_says_that_it_never_learned_another_deal(rules, capsys):
    pretrained._say_once.cache_clear()
    make_agent("pretrained").choose((game := Game(rules)).view(game.turn))
    assert "no pretrained network learned this game" in capsys.readouterr().err
