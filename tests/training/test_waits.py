"""No minibatch reads a tensor's numbers, for which it would wait on a GPU."""

import pytest
from torch.overrides import TorchFunctionMode

from casino_agents.algorithms import PPO
from tests.support.training import SEVERAL_MINIBATCHES, waits_between_gradient_steps

READS = {"item", "tolist", "numpy", "cpu", "nonzero", "equal", "masked_select", "unique"}
READS |= {"__bool__", "__int__", "__float__", "__index__", "__array__"}


class Reads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        self.count += function.__name__ in READS
        return function(*arguments, **keywords or {})


def reads_in(**settings):
    with Reads() as reads:
        return waits_between_gradient_steps(lambda: reads.count, **settings)


@pytest.mark.parametrize("settings", SEVERAL_MINIBATCHES, ids=lambda one: one["algorithm"])
def test_the_built_in_algorithms_never_do(settings):
    assert reads_in(**settings) == 0


def test_one_that_does_is_noticed():
    class Reading(PPO):
        def loss(self, output, batch):
            output.values.sum().item()
            return super().loss(output, batch)

    assert reads_in(algorithm=Reading) == 63
