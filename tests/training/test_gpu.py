"""Training on a GPU, where there is one."""

import pytest
import torch

from casino_agents import evaluate
from tests.support.training import BUILT_IN, OWN, same_weights, stopped_run, tiny_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "settings",
    [
        *({"algorithm": algorithm} for algorithm in (*BUILT_IN, *OWN)),
        {"critic_sees_hands": True, "averaging": 0.5, "opponent": "pool", "precision": "bfloat16"},
        {"network": "tests.support.own_networks:Small", "evaluations": 1, "curve_matches": 2},
    ],
    ids=lambda settings: str(settings)[-30:],
)
def test_a_run_resumes_exactly_and_plays_on_the_cpu(settings, tmp_path):
    settings = settings | {"device": "cuda", "games": 256, "steps": 256 * 8 * 10}
    whole = tiny_run(tmp_path / "whole", **settings)
    stopped_run(tmp_path / "parts", 5, 10, **settings)
    assert same_weights(whole, tiny_run(tmp_path / "parts", resume=True, **settings))
    assert evaluate(whole.agent_name, "random", matches=20).pairs[0].forfeits == 0


@pytest.mark.parametrize("algorithm", ["ppo", "nfsp"])
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_may_change_its_device_on_resuming(algorithm, first, then, tmp_path):
    stopped_run(tmp_path, 2, 4, algorithm=algorithm, device=first)
    assert tiny_run(tmp_path, 4, resume=True, device=then).summary["finished"]
