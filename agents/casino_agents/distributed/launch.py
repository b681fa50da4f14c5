"""Whether torchrun started this process, and as which worker. It takes no torch to tell."""

import os
from typing import NamedTuple


class Launch(NamedTuple):
    worker: int
    workers: int
    worker_on_machine: int
    workers_on_machine: int
    restarts: int


_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT")


def torchrun_launch() -> Launch | None:
    """None also if it started just one process, which may then start workers of its own."""
    if not all(os.environ.get(name, "").isdecimal() for name in _VARIABLES):
        return None
    launch = Launch(*(int(os.environ[name]) for name in _VARIABLES))
    return launch if launch.workers > 1 else None
