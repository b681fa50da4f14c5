"""Attributes that checkpoints leave out."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from casino_agents.algorithms import PPO
from tests.support.checks import refused
from tests.support.training import same_weights, stopped_run, tiny_run


class Logging(PPO):
    transient = ("log",)

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.log = io.StringIO()

    def update(self):
        super().update()
        self.trainer.record(logged=self.log.write("x") and self.log.tell())


class Reading(Logging):
    transient = ("data",)  # besides its base's

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.data = trainer.rng.random(10)

    def entropy_weight(self):
        return self.data[self.trainer.updates]


def test_they_are_not_saved_and_resuming_makes_them_again(tmp_path):
    whole = tiny_run(tmp_path / "whole", 4, algorithm=Reading)
    stopped_run(tmp_path / "parts", 2, 4, algorithm=Reading)
    assert "self.data" not in load_file(tmp_path / "parts" / "checkpoint.safetensors")
    resumed = tiny_run(tmp_path / "parts", 4, resume=True)
    assert same_weights(whole, resumed)
    assert [row["logged"] for row in resumed.metrics] == [1, 2, 1, 2]


SOURCE = """from casino_agents.algorithms import PPO

class Mine(PPO):
    transient = ()

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.seen = len

    def update(self):
        super().update()
        self.trainer.record(is_made=self.seen is len)
        if self.trainer.updates == 1:
            self.seen = {1}
"""


def test_a_refusal_names_this_way_out_and_the_mended_run_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)
    with refused('by the class attribute transient = ("seen",)'):
        tiny_run("run", algorithm="mine.py:Mine", checkpoint_seconds=0)
    Path("mine.py").write_text(SOURCE.replace("transient = ()", 'transient = ("seen",)'))
    assert [row["is_made"] for row in tiny_run("run", resume=True).metrics] == [1, 1]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("lgo",), "Wrong.transient has 'lgo', and __init__ sets no such attribute"),
        (("network",), "can't have network"),
        ("log", "is a tuple of names, as in (\"logger\",), not 'log'"),
        ((np,), "is a tuple of names"),
    ],
)
def test_wrong_names_are_refused_before_there_is_a_folder(names, cause, tmp_path):
    class Wrong(Logging):
        transient = names

    with refused(cause):
        tiny_run(tmp_path / "run", algorithm=Wrong)
    assert not (tmp_path / "run").exists()


def test_the_names_are_the_classs(tmp_path):
    class Late(PPO):
        def __init__(self, settings, trainer):
            super().__init__(settings, trainer)
            self.transient = ("optimizer",)

    with refused("set Late.transient in the class"):
        tiny_run(tmp_path, algorithm=Late)


def test_what_a_saved_optimizer_trains_is_not_left_out(tmp_path):
    class Leaky(PPO):
        transient = ("head",)

        def __init__(self, settings, trainer):
            super().__init__(settings, trainer)
            self.head = torch.nn.Linear(1, 1)
            self.second = torch.optim.SGD(self.head.parameters())

    with refused("parameters of self.second, so make those in __init__, in an attribute that is"):
        tiny_run(tmp_path, algorithm=Leaky)
