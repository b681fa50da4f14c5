"""Moving numbers between NumPy, where the games are, and the device of a network."""

from typing import Any

import torch
from torch import Tensor


def upload(values: Any, device: torch.device) -> Tensor:
    """An array or a tensor, as a tensor on `device`. It doesn't wait for a GPU's earlier work."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        # A copy from ordinary memory waits. One from pinned memory is only queued.
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
        return pinned.to(device, non_blocking=True)
    return tensor.to(device)


def as_array(values: Any) -> Any:
    """A tensor as an array, which waits for its device. Anything else stays as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values
