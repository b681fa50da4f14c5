from pathlib import Path

import numpy as np
import pytest

from casino_agents import evaluate, load_network, make_agent, train
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players import pretrained
from casino_agents.players.pretrained import NEWEST_FIRST, V1, V2, V3
from casino_agents.training.flat_config import layers_of
from casino_agents.training.start import with_starting_network
from casino_agents.training.train import resolve_run
from casino_env import Game, Rules, encode

NETWORKS = {
    f"{version.agent} {game.name}": (version, index)
    for version in NEWEST_FIRST
    for index, game in enumerate(version.games)
}


@pytest.fixture(autouse=True)
def no_notice_given_yet():
    """A process says only once that a network plays a game which it never learned."""
    pretrained._report_substitute.cache_clear()


def observation(rules, players):
    return encode(Game(rules, players, seed=0).view(0))["observation"][np.newaxis]


@pytest.mark.slow
@pytest.mark.parametrize(("version", "index"), NETWORKS.values(), ids=NETWORKS)
def test_each_network_ships_with_its_settings_and_beats_the_heuristic(
    version, index, capsys, monkeypatch, pytestconfig, tmp_path
):
    monkeypatch.chdir(pytestconfig.rootpath)  # where the paths of start_from begin
    (_, rules, players), file = version.games[index], version.file(index)
    settings, _ = resolve_run(layers_of(file.with_suffix(".toml"), {}))
    if (first_stage := file.with_name(f"{file.stem}-first-stage.toml")).exists():
        assert resolve_run(layers_of(first_stage, {}))[1].out == Path(settings.start_from)
        train(config=first_stage, out=tmp_path, steps=0, final_matches=0, progress=False)
        settings = settings.replace(start_from=str(tmp_path))
    settings = with_starting_network(settings)
    capsys.readouterr()  # it may have started from the network of another game
    pretrained._report_substitute.cache_clear()
    network, (_, facts) = version.network(index), WEIGHTS.load(file)
    assert (settings.game_rules(), settings.players) == (rules, players)
    assert (str(rules), players, settings.seed) == (facts["rules"], facts["players"], facts["seed"])
    assert (settings.network, settings.width) == (network.spec.kind, network.spec.width)
    assert (settings.reward, settings.card_bonus) == ("dense", network.points.card_bonus)
    game = {"rules": rules, "players": players, "episode": "round"}
    results = evaluate(version.agent, "heuristic", matches=1200, **game)
    assert results.pair(version.agent, "heuristic").margin_ci.low > 0
    assert "nearest" not in capsys.readouterr().err


@pytest.mark.parametrize("version", NEWEST_FIRST, ids=lambda version: version.agent)
def test_the_networks_of_a_version_fit_in_eight_megabytes(version):
    files = version.file(0).parent.iterdir()
    assert 1_000_000 < sum(file.stat().st_size for file in files) < 8_000_000


def test_the_settings_of_the_clone_train_a_network_of_its_shape(
    tmp_path, monkeypatch, pytestconfig
):
    monkeypatch.chdir(pytestconfig.rootpath)
    file = V3.file(0).with_stem("search-clone")
    settings = {"steps": 512, "games": 16, "rollout": 8, "teacher": "greedy", "final_matches": 0}
    run = train(config=file.with_suffix(".toml"), out=tmp_path, progress=False, **settings)
    assert load_network(run).spec == load_network(file).spec
    assert run.metrics[-1]["loss"] < run.metrics[0]["loss"]


@pytest.mark.parametrize(
    ("rules", "players", "nearest"),
    [("little", 2, "little-2"), ("little", 3, "classic-3"), ("standard", 2, "classic-2")],
)
def test_little_has_a_network_of_its_own(rules, players, nearest):
    assert V3.file_for(Rules.preset(rules), players).stem == nearest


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
    for _ in range(2):
        (index,) = V1.nearest(observation(rules, players)).indices
        assert V1.games[index].name == "{}-{}".format(*nearest)
    (notice,) = capsys.readouterr().err.splitlines()
    assert "for {} with {} players".format(*nearest) in notice


@pytest.mark.parametrize(
    ("rules", "players", "nearest"),
    [
        ("little", 2, "classic-2"),
        (Rules.preset("royal", sweeps=True), 2, "royal-2"),
        ("royal", 3, "classic-3"),
        ("draw", 4, "classic-4"),
        (Rules.preset("royal", partnerships=True), 4, "partnerships"),
    ],
)
def test_the_table_counts_before_the_rules(rules, players, nearest):
    assert V2.file_for(Game(rules, players, seed=0).rules, players).stem == nearest


def test_a_batch_of_different_games_gives_each_its_own_network():
    games = [Game(rules, players, seed=3) for _, rules, players in V1.games]
    seen = [encode(game.view(game.turn)) for game in games]
    arrays = [np.array([one[key] for one in seen]) for key in ("observation", "action_mask")]
    policy = make_agent("pretrained-v1")
    logits, _ = policy.outputs(*arrays)
    chosen = logits[np.arange(len(games)), policy(*arrays)]
    assert chosen == pytest.approx(logits.max(axis=1), abs=1e-3)
    for row in range(len(games)):
        alone, _ = V1.network(row).outputs(*(one[row : row + 1] for one in arrays))
        assert np.array_equal(alone[0], logits[row])


@pytest.mark.parametrize(
    "rules", ["micro", Rules(hand_size=2), Rules(table_size=12), Rules(deals=5)], ids=str
)
def test_it_says_that_it_never_learned_another_deal(rules, capsys):
    make_agent("pretrained").choose((game := Game(rules, seed=0)).view(game.turn))
    assert "no network of pretrained-v3 learned" in capsys.readouterr().err
