"""What the first worker tells the others to do. It alone has the clock and the run's folder."""

from enum import Enum, auto

from casino_agents.distributed.group import WorkerGroup

_PURPOSE = "the next order"


class Order(Enum):
    LOAD = auto()
    UPDATE = auto()
    SAVE = auto()
    END = auto()


def give_order(group: WorkerGroup, order: Order, progress: float = 0.0) -> bool:
    """Returns whether any of the others has been asked to stop."""
    return any(group.share(_PURPOSE, (order, progress))[1:])


def next_order(group: WorkerGroup, asks_to_stop: bool) -> tuple[Order, float]:
    order, progress = group.share(_PURPOSE, asks_to_stop)[0]
    return order, progress
