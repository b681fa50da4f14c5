"""Where and how torch computes during a run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from casino_agents.distributed.group import WorkerGroup
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError


def device_of(name: str, group: WorkerGroup) -> torch.device:
    """The workers of a machine take a GPU each, counting up from the one that is named."""
    named = re.fullmatch(r"cuda(?::(\d+))?", name)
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
    """A GPU otherwise adds in whatever order its threads arrive, and no two runs are the same."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def uses_bfloat16(settings: TrainSettings) -> bool:
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    # Older releases of torch can't tell.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return settings.device == "cpu" and bool(capabilities.get("avx512_bf16"))
