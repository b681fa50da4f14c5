"""Weights files: old ones give the same outputs, and damaged or foreign ones are refused."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from casino_agents import make_agent
from casino_agents.networks.weights import WEIGHTS
from casino_env import BatchEnv, CasinoError
from tests.support.agents import positions
from tests.support.training import SAMPLES, tiny_run

SAMPLE = SAMPLES / "run-v1" / "weights.safetensors"


def test_version_1_weights_give_the_outputs_that_they_always_did():
    """This pins the features too: changing them needs a new FEATURES_VERSION."""
    expected = json.loads((SAMPLES / "run-v1-outputs.json").read_text())
    np.testing.assert_allclose(summed_outputs(SAMPLE), expected, rtol=1e-4, atol=1e-4)


def test_version_3_weights_keep_their_memory_and_their_piles_face_down():
    agent = make_agent(SAMPLES / "weights-v3-gru.safetensors")
    values = [agent.outputs_at(game.view(game.turn))[1] for game in positions()[3::11]]
    assert values == pytest.approx([0.84753, 0.94502, 0.9692, 0.91564, 0.87534], abs=1e-4)


def summed_outputs(weights):
    agent, sums = make_agent(weights), []
    for rules, players in (("classic", 2), ("little", 3), ("royal", 4)):
        batch = BatchEnv(16, seed=0, rules=rules, players=players)
        step, total = batch.reset(), np.zeros(2)
        for number in range(70):
            logits, values = agent.outputs(step.observation, step.action_mask)
            total += np.abs(logits[np.isfinite(logits)]).sum(), np.abs(values).sum()
            legal = map(np.flatnonzero, step.action_mask)
            step = batch.step([int(ids[(7 * number + 3) % len(ids)]) for ids in legal])
        sums.append(total.tolist())
    return sums


def test_weights_record_their_versions():
    with safe_open(SAMPLE, "np") as file:
        labels = file.metadata()
    assert labels["format"] == "casino-weights"
    assert labels["format_version"] == labels["observation_version"] == "1"


@pytest.mark.parametrize("kept", [0, 5, 300, -1000, -1])
def test_a_cut_off_file_is_refused(tmp_path, kept):
    (tmp_path / "cut.safetensors").write_bytes(SAMPLE.read_bytes()[:kept])
    with pytest.raises(CasinoError, match=r"cut\.safetensors' is damaged"):
        make_agent(tmp_path / "cut.safetensors")


def test_one_changed_bit_is_noticed(tmp_path):
    content = bytearray(SAMPLE.read_bytes())
    content[-9] ^= 1
    (tmp_path / "w").write_bytes(content)
    with pytest.raises(CasinoError, match="checksum"):
        make_agent(tmp_path / "w")


def test_files_of_other_kinds_and_versions_are_named(tmp_path):
    arrays, facts = WEIGHTS.load(SAMPLE)
    WEIGHTS._replace(version=4).save(tmp_path / "newer", arrays, facts)
    WEIGHTS.save(tmp_path / "other", arrays, facts | {"observation_version": 9})
    save_file(arrays, tmp_path / "foreign")
    causes = {
        tmp_path / "newer": "version 4.*upgrade",
        tmp_path / "other": "observation version 9.* 1$",
        tmp_path / "foreign": "is no casino-weights file",
        SAMPLE.with_name("checkpoint.safetensors"): "'casino-checkpoint'",
        tmp_path: "is no run folder",
    }
    for path, cause in causes.items():
        with pytest.raises(CasinoError, match=cause):
            make_agent(path)


def test_a_weights_file_cannot_choose_code_to_run(tmp_path):
    run = tiny_run(tmp_path, network="tests.support.own_networks:Small")
    with pytest.raises(CasinoError, match=r"trust that code.*:network=tests\.support"):
        make_agent(tmp_path)
    assert type(make_agent(run.agent_name).network.module).__name__ == "Small"


def test_a_wrong_temperature_is_refused():
    with pytest.raises(CasinoError, match=r"temperature.*not -1"):
        make_agent(f"{SAMPLE}:temperature=-1")
