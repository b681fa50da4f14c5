"""Where and how torch computes during a run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from casino_agents.distributed.group import WorkerGroup
from casino_agents.networks.building import OWN_KINDS
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError


def device_of(name: str, group: WorkerGroup) -> torch.device:
    """The workers of a machine take a GPU each, counting up from the one that is named."""
    named = re.fullmatch(r"cuda(?::(\d+))?", name)
    if named:
        # Older releases of torch refuse deterministic products without it, and read it only once.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if not named or group.workers == 1:
        return usable_device(name)
    # Chosen before any is used, or every worker would take memory on the first.
    number = int(named[1] or 0) + group.worker_on_machine
    if number >= torch.cuda.device_count():
        raise CasinoError(f"each worker needs a GPU of its own, and there is no cuda:{number}")
    torch.cuda.set_device(number)
    return usable_device(f"cuda:{number}")


def usable_device(name: str) -> torch.device:
    try:
        torch.ones(1, device=name).cpu()
    except Exception:  # the kind of error differs from backend to backend
        raise CasinoError(
            f"the device {name!r} is not available here; use cpu, or a GPU that torch finds, "
            "such as cuda or mps"
        ) from None
    return torch.device(name)


@contextmanager
def repeatable_sums(device: torch.device) -> Iterator[None]:
    """Make CUDA deterministic for the block, unless the user has chosen a mode already.

    A GPU otherwise adds in whatever order its threads arrive, and no two runs are the same.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # With warn_only, torch would keep the backward pass of attention that doesn't repeat.
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def uses_bfloat16(settings: TrainSettings) -> bool:
    """Return whether the run's networks multiply in bfloat16."""
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    if settings.network not in OWN_KINDS:
        return False  # nothing says which of its layers give the outputs, and must stay in float32
    # Older releases of torch can't tell.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return settings.device == "cpu" and bool(capabilities.get("avx512_bf16"))
