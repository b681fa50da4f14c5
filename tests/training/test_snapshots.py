import json
import shutil
from pathlib import Path

import pytest

from casino_agents import Mixture, Run, evaluate, load_network, make_agent
from casino_agents.cli import main
from casino_agents.parallel.bundle import pack, with_relative_paths
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError
from casino_env.errors import CasinoWarning
from tests.support import own_networks
from tests.support.training import SAMPLES, UPDATE, same_weights, stopped_run, tiny_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("runs") / "a", 5, keep_every=200).folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Run(shutil.copytree(trained, "runs/a"))


def weights(source):
    return {name: tensor.tolist() for name, tensor in load_network(source).state_dict().items()}


def test_a_snapshot_is_the_network_after_the_update_that_reaches_its_steps(run):
    assert [(one.name, one.steps) for one in run.snapshots] == [
        (f"runs/a@{steps}", steps) for steps in (200, 400, 600)
    ]
    then = stopped_run("stopped", 2, 5)
    assert weights("runs/a@200") == weights("runs/a@2e+2") == weights(then) != weights(run)
    assert weights(run.snapshots[-1]) == weights(run)
    assert same_weights(run, tiny_run("without", 5))


def test_one_file_serves_for_all_the_multiples_that_an_update_passes(tmp_path):
    run = tiny_run(tmp_path, 2, keep_every=50)
    assert [one.steps for one in run.snapshots] == [100, 250]
    assert weights(f"{tmp_path}@50") == weights(f"{tmp_path}@100") != weights(f"{tmp_path}@150")
    with pytest.raises(CasinoError, match="each multiple of 50 steps, from 50 to 250"):
        make_agent(f"{tmp_path}@75")


def test_they_outlast_a_stop_and_those_past_a_checkpoint_are_made_again(run):
    stopped = stopped_run("stopped", 2, 5, keep_every=200)
    checkpoint = Path("stopped/checkpoint.safetensors").read_bytes()
    tiny_run("stopped", 5, keep_every=200, resume=True)
    Path("stopped/checkpoint.safetensors").write_bytes(checkpoint)  # as if it had been killed
    stopped_run("stopped", 3, 5, keep_every=200, resume=True)
    assert [snapshot.steps for snapshot in stopped.snapshots] == [200]
    tiny_run("stopped", 5, keep_every=200, resume=True)
    assert list(map(weights, stopped.snapshots)) == list(map(weights, run.snapshots))


@pytest.mark.parametrize("tag", ["0", "300", "800", "400", "last", "", "9" * 400, "2e99"])
def test_a_snapshot_that_is_not_there_is_refused(run, tag):
    Path("runs/a/snapshots/400.safetensors").unlink()
    with pytest.raises(
        CasinoError, match=r"'runs/a' has no snapshot .*(multiple of 200|its) steps"
    ):
        make_agent(f"runs/a@{tag}")


def test_all_is_refused_where_one_is_needed_or_there_are_none(run):
    with pytest.raises(CasinoError, match="several agents; name one here, such as runs/a@600"):
        make_agent("runs/a@all")
    with pytest.raises(CasinoError, match="no snapshots; train with --keep-every"):
        evaluate(f"{SAMPLES}/run-v1@all", "greedy")


def test_a_path_with_an_at_sign_is_given_as_a_path_or_in_quotes(run):
    shutil.copytree(SAMPLES / "run-v1", "runs/a@200")
    shutil.copytree(SAMPLES / "run-v1", "runs/a@all")
    assert weights(Path("runs/a@200")) == weights("'runs/a@200'") == weights(SAMPLES / "run-v1")
    with pytest.warns(CasinoWarning, match="the run of that name is"):
        assert weights("runs/a@200") == weights(run.snapshots[0])
    assert evaluate("'runs/a@all'", "greedy", matches=2).agents == ("runs/a@all", "greedy")
    Path("runs/a@1.py").write_text("from casino_agents import make_agent\nA = make_agent('greedy')")
    assert type(make_agent("runs/a@1.py:A")) is type(make_agent("greedy"))


def test_one_command_shows_a_whole_run(run, capsys):
    words = ["eval", "runs/a@all:temperature=1", "greedy", "--matches", "2", "--out", "x", "--json"]
    assert main(words) == 0
    names = [f"runs/a@{steps}:temperature=1" for steps in (200, 400, 600)]
    assert json.loads(capsys.readouterr().out)["agents"] == [*names, "greedy"]
    assert "runs/a:temperature=1" in Path("x/progress.svg").read_text()
    shutil.copy("runs/a/snapshots/200.safetensors", "runs/a/snapshots/400.safetensors")
    assert main(words) == 2
    assert "'runs/a@400:temperature=1' has changed" in capsys.readouterr().err
    labelled = evaluate({"mine": "runs/a@all"}, matches=2)
    assert labelled.agents == ("mine@200", "mine@400", "mine@600")
    assert [pair[2:] for pair in labelled.pairs] == [
        pair[2:] for pair in evaluate(run.snapshots, matches=2).pairs
    ]


def test_a_snapshot_goes_wherever_weights_do(run):
    heir = tiny_run("heir", 0, start_from="runs/a@400", opponent="runs/a@200")
    assert weights(heir) == weights("runs/a@400")
    guide = make_agent("champion:weights=runs/a@400").guide.agent.network
    assert {name: one.tolist() for name, one in guide.state_dict().items()} == weights(heir)


def test_a_snapshot_can_be_either_partner(run):
    assert [one.name for one in AgentSpec.parse("runs/a@all+greedy").expanded()] == [
        f"runs/a@{steps}+greedy" for steps in (200, 400, 600)
    ]
    assert (
        len(
            [
                one.name
                for one in AgentSpec.parse("runs/a@all + runs/a@all:temperature=1").expanded()
            ]
        )
        == 9
    )
    for name in ("runs/a@200+greedy", "runs/a@200 + runs/a", "greedy+runs/a@2e+2"):
        assert len(make_agent(name).members) == 2
    assert Mixture(["runs/a@all"]).labels == tuple(one.name for one in run.snapshots)


def test_those_of_a_users_network_name_its_class(tmp_path):
    run = tiny_run(tmp_path, 1, keep_every=UPDATE, network=f"{own_networks.__file__}:Small")
    assert weights(run.snapshots[0]) == weights(run)


def test_only_the_one_that_is_named_travels(run, tmp_path):
    name, expected = f"{tmp_path}/runs/a@400:temperature=1", weights("runs/a@400")
    bundle, sent = (
        pack(AgentSpec.parse(name).files()),
        str(AgentSpec.parse(name).with_paths(with_relative_paths)),
    )
    assert {file.name for file in bundle.files} == {"400.safetensors", "settings.toml"}
    shutil.rmtree("runs")
    with bundle.unpacked(tmp_path / "elsewhere"):
        assert weights(sent) == expected


def test_stored_snapshots_open():
    folder = SAMPLES / "run-v2-snapshots"
    assert [one.steps for one in Run(folder).snapshots] == [48, 96, 192]
    assert weights(f"{folder}@96") != weights(f"{folder}@144") == weights(f"{folder}@192")
