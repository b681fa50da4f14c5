"""What a run asks of torch for CUDA, tried without a GPU."""

import os

import pytest
import torch

from casino_agents.training.trainer import deterministic_cuda
from casino_env import CasinoError
from tests.support.training import tiny_run


@pytest.mark.parametrize("user_allows_warnings", [False, True])
def test_cuda_is_strictly_deterministic_unless_the_user_has_chosen(user_allows_warnings):
    torch.use_deterministic_algorithms(user_allows_warnings, warn_only=user_allows_warnings)
    try:
        with deterministic_cuda(torch.device("cuda")):
            assert torch.are_deterministic_algorithms_enabled()
            assert torch.is_deterministic_algorithms_warn_only_enabled() == user_allows_warnings
            assert torch.utils.deterministic.fill_uninitialized_memory == user_allows_warnings
        assert torch.are_deterministic_algorithms_enabled() == user_allows_warnings
        assert torch.utils.deterministic.fill_uninitialized_memory
    finally:
        torch.use_deterministic_algorithms(False)


def test_cublas_is_told_to_be_deterministic_before_the_gpu_is_first_used(tmp_path, monkeypatch):
    at_first_use, ones = [], torch.ones

    def ones_without_a_gpu(*size, device=None, **keywords):
        if device == "cuda":
            at_first_use.append(os.environ.get("CUBLAS_WORKSPACE_CONFIG"))
            raise RuntimeError("no GPU")
        return ones(*size, device=device, **keywords)

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")  # so that it is put back afterwards
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG")
    monkeypatch.setattr(torch, "ones", ones_without_a_gpu)
    with pytest.raises(CasinoError, match="not available"):
        tiny_run(tmp_path, device="cuda")
    assert at_first_use == [":4096:8"]
