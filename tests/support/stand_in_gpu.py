"""A stand-in for a CUDA device, which computes on the CPU and counts the waits for it.

A tensor is on the device if its storage is marked so. It then says that its device is `cuda`, and
whatever is computed from it is marked too. As CUDA does, the stand-in refuses to mix such tensors
with others, or to give them to NumPy. It sees calls from Python in one thread, and not what torch
does within a call or a backward pass. tests/training/test_gpu.py counts those on a real GPU.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
PROPERTIES = {"device": CUDA, "is_cpu": False, "is_cuda": True}
# These give Python a tensor's numbers, or a tensor whose shape depends on them.
READS = {"item", "tolist", "equal", "allclose", "nonzero", "masked_select", "unique", "bincount"}
READS |= {"__bool__", "__int__", "__float__", "__index__", "__contains__", "repeat_interleave"}
MIXING = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


def is_marked(tensor, mark="on_device"):
    return getattr(tensor.untyped_storage(), mark, False)


def marked(result, mark="on_device"):
    for tensor in tensors_in(result):
        setattr(tensor.untyped_storage(), mark, True)
    return result


def tensors_in(values):
    return [one for one in tree_leaves(values) if isinstance(one, Tensor)]


class StandInGpu(TorchFunctionMode):
    waits = 0

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        if name == "__get__" and function.__self__.__name__ in PROPERTIES:
            on_device = is_marked(arguments[0])
            return PROPERTIES[function.__self__.__name__] if on_device else function(*arguments)
        if name in ("to", "cpu"):
            return self.moved(*arguments, *["cpu"] * (name == "cpu"), **keywords)
        if keywords.pop("pin_memory", False):
            return marked(function(*arguments, **keywords), "pinned")
        if keywords.get("device") is not None and torch.device(keywords["device"]).type == "cuda":
            self.waits += name in ("tensor", "as_tensor")  # they copy from ordinary memory
            return marked(function(*arguments, **keywords | {"device": "cpu"}).clone())
        tensors = tensors_in((arguments, keywords))
        if name in MIXING or not any(map(is_marked, tensors)):
            return function(*arguments, **keywords)
        if name == "copy_":
            self.waits += is_marked(arguments[0]) != is_marked(arguments[1])
            return function(*arguments, **keywords)
        if name == "numpy" and keywords.get("force"):
            return self.moved(arguments[0].detach(), "cpu").numpy()
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to NumPy")
        if name in ("__getitem__", "__setitem__") and is_marked(arguments[0]):
            self.waits += sum(map(index_waits, tree_leaves(arguments[1])))
            tensors = tensors_in(arguments[2:])
        if not all(is_marked(one) or one.ndim == 0 for one in tensors):
            raise RuntimeError(f"{name} got tensors on two devices")
        self.waits += name in READS
        return marked(function(*arguments, **keywords))

    def moved(self, tensor, *arguments, **keywords):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **keywords)
        was_on_device = is_marked(tensor)
        on_device = was_on_device if device is None else device.type == "cuda"
        moves = on_device != was_on_device
        self.waits += moves and not (non_blocking and is_marked(tensor, "pinned"))
        result = tensor.to(dtype or tensor.dtype, copy=moves)
        return marked(result) if on_device else result


def index_waits(index):
    """A mask must be counted first, and an index on the CPU must be copied."""
    if isinstance(index, Tensor):
        return index.dtype == torch.bool or not is_marked(index)
    return isinstance(index, np.ndarray)


@contextmanager
def stand_in_gpu():
    """In the block, `device="cuda"` is the stand-in, whose `waits` count up."""
    generator, clip = torch.Generator, torch.nn.utils.clip_grad_norm_

    def clip_unseen(*arguments):  # it asks C++ for the device, and would move its norm to the CPU
        with torch._C.DisableTorchFunction():
            return clip(*arguments)

    class CpuGenerator(generator):
        def __new__(cls, _device=None):
            return generator()

    with (
        patch.dict("os.environ"),
        patch("torch.Generator", CpuGenerator),
        patch("torch.cuda.get_rng_state"),
        patch("torch.cuda.set_rng_state"),
        patch("torch.nn.utils.clip_grad_norm_", clip_unseen),
        StandInGpu() as gpu,
    ):
        yield gpu
