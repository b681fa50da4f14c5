"""Where and how torch computes during a run."""

import torch

from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError


def usable_device(name: str) -> torch.device:
    try:
        torch.ones(1, device=name).cpu()
    except Exception:  # the kind of error differs from backend to backend
        raise CasinoError(
            f"the device {name!r} is not available here; use cpu, or a GPU that torch finds, "
            "such as cuda or mps"
        ) from None
    return torch.device(name)


def uses_bfloat16(settings: TrainSettings) -> bool:
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    # Older releases of torch can't tell.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return settings.device == "cpu" and bool(capabilities.get("avx512_bf16"))
