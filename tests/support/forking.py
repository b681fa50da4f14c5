"""Processes that start quickly, since they are forked from one that has torch loaded.

Only other people's libraries are loaded beforehand. A process still imports our code for itself,
and gets all else by pickle, as a spawned one does. Tests of how workers start don't use these.
"""

import multiprocessing
import os
from multiprocessing.context import ForkServerContext, ForkServerProcess

import numpy as np
import pytest
import torch

# The first optimizer that is made imports `torch._dynamo`.
_LIBRARIES = ["gymnasium", "numba", "pettingzoo", "pytest", "scipy.linalg", "torch._dynamo"]


class _Worker(ForkServerProcess):
    """A process that, like a spawned one, has its parent's variables and seeds of its own."""

    def start(self):
        self._variables = dict(os.environ)
        super().start()

    def run(self):
        os.environ.clear()
        os.environ.update(self._variables)
        np.random.seed()  # noqa: NPY002
        torch.seed()
        super().run()


class _Context(ForkServerContext):
    Process = _Worker


FORKING = _Context()
FORKING.set_forkserver_preload(_LIBRARIES)


@pytest.fixture
def forked_workers(monkeypatch):
    """Fork the workers of the runs in this process. Those of a command are still spawned."""
    monkeypatch.setattr(multiprocessing, "get_context", lambda _method=None: FORKING)
