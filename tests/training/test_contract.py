"""What a user's algorithm gets for keeping the contract, and is told when it doesn't."""

import copy
import functools
import itertools
import math
import random
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn

from casino_agents import Run, evaluate, exploit, make_agent
from casino_agents.algorithms import PPO
from casino_agents.cli import main
from casino_agents.learning import Algorithm, LegalCategorical
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import (
    TINY,
    TINY_FLAGS,
    UPDATE,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
    tiny_trainer,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*has not changed self.network")


class Idle(Algorithm):
    def update(self):
        env = self.trainer.env
        for _ in range(self.trainer.settings.rollout):
            inputs = env.inputs()
            env.step(LegalCategorical(self.network(inputs).logits, inputs).sample(env)[0])


class Hoarder(Idle):
    """Its weights come to depend on every kind of state, and on copies of its games."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.env, self.square, self.device = trainer.env, torch.square, trainer.device
        self.scale, self.heads = nn.Parameter(torch.ones(1)), [nn.Dropout(0.5), nn.Linear(1, 1)]
        parameters = [self.scale, *self.network.parameters(), *self.heads[1].parameters()]
        self.optimizer = torch.optim.SGD(parameters, 0.01, momentum=0.9)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 3)
        self.target, self.own_rng = trainer.new_network(), np.random.default_rng(1)
        self.recent, self.seen, self._count = deque(maxlen=2), Counter(), np.int64(0)

    def update(self):
        super().update()
        copies = self.env.copy(resample=True)
        self._count += copies.batch.core.states["hands"].sum() % 5
        self.recent.append((torch.rand(1), self.trainer.rng.random(2), self.own_rng.random()))
        self.seen[self.trainer.updates % 2] += 1
        self.best = min(getattr(self, "best", math.inf), self.recent[0][2])
        self.heads[0].train(not self.heads[0].training)
        mix = self.recent[0][0] + self.recent[0][1][0] + self.seen[0] + self.best + self._count
        inputs = self.env.inputs()
        error = self.network(inputs).values * self.scale - self.target(inputs).values.detach()
        loss = self.square(self.heads[0](error) - self.heads[1](mix / 9)).mean()
        self.trainer.gradient_step(self.optimizer, loss, max_grad_norm=1)
        self.schedule.step()
        if self.trainer.updates % 2:
            self.target = copy.deepcopy(self.network)
            self.trainer.record(**{"odd/loss": loss})


class Entangled(Idle):
    """Its attributes share objects, and it keeps a growing league of past networks."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.optimizer = torch.optim.SGD(self.network.parameters(), 0.01)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.pairs = list(zip(self.target.parameters(), self.network.parameters(), strict=True))
        self.counts, self.league = np.zeros(2), []
        self.first, self.tables = self.counts[:1], {"league": self.league}
        self.size = lambda league=self.league: len(league)
        self.odd, self.even = [1.0], [2.0]
        self.last = self.also_last = None

    def update(self):
        super().update()
        env = self.trainer.env
        self.counts += 1
        self.odd, self.even = self.even, self.odd
        self.tables["league"].append(self.network.frozen_copy())
        if self.trainer.updates == 2:
            self.network.value.bias.requires_grad_(False)
        inputs = env.inputs(None if self.last is None else self.also_last[0].views)
        if self.last is None:
            self.last = self.also_last = [None]
        self.last[0] = env.step(env.batch.action_mask().argmax(axis=1))
        past = self.league[len(self.league) // 2](inputs).values + self.target(inputs).values
        goal = past.detach() + self.first[0] + self.size() * self.odd[0]
        loss = (self.network(inputs).values - goal).square().mean()
        self.trainer.gradient_step(self.optimizer, loss, max_grad_norm=1)
        for slow, fast in self.pairs:
            slow.lerp_(fast.detach(), 0.5)


def test_what_attributes_share_is_still_shared_after_resuming_twice(tmp_path):
    whole = tiny_run(tmp_path / "whole", 10, algorithm=Entangled)
    for after in (3, 6):
        stopped_run(tmp_path / "parts", after, 10, algorithm=Entangled, resume=True)
    assert same_weights(whole, tiny_run(tmp_path / "parts", 10, resume=True))


def test_state_of_every_kind_resumes_exactly_with_no_saving_code(tmp_path):
    whole = tiny_run(tmp_path / "whole", 10, algorithm=Hoarder, evaluations=2, curve_matches=2)
    settings = {"algorithm": Hoarder, "evaluations": 2, "curve_matches": 2}
    stopped_run(tmp_path / "parts", 5, 10, **settings)
    resumed = tiny_run(tmp_path / "parts", 10, resume=True, **settings)
    assert same_weights(whole, resumed)
    assert timeless(resumed.metrics) == timeless(whole.metrics)
    assert [math.isnan(row["odd/loss"]) for row in whole.metrics] == [True, False] * 5


@pytest.mark.parametrize(
    ("limit", "expected"), [(1, [-0.6, -0.8]), (6, [-3, -4]), (None, [-3, -4])]
)
def test_a_gradient_is_shortened_only_past_its_limit(limit, expected):
    first, second, unused = weights = [nn.Parameter(torch.zeros(())) for _ in range(3)]
    loss, optimizer = 3 * first + 4 * second, torch.optim.SGD(weights, lr=1)
    tiny_trainer().gradient_step(optimizer, loss, max_grad_norm=limit)
    assert [first.item(), second.item()] == pytest.approx(expected, abs=1e-5)
    assert unused.grad is None


def test_the_trainer_counts_steps_and_progress_and_averages_metrics(tmp_path):
    class Counting(Idle):
        def update(self):
            trainer = self.trainer
            trainer.record(progress=trainer.progress, updates=trainer.updates, before=trainer.steps)
            super().update()
            super().update()
            for number in (1, torch.tensor(2.0), np.float32(6)):
                trainer.record(mean=number)

    rows = timeless(tiny_run(tmp_path, 4, algorithm=Counting).metrics)
    assert [row.pop("copy_steps") for row in rows] == [0, 0]
    assert rows == [
        {"steps": 2 * UPDATE, "progress": 0, "updates": 0, "before": 0, "mean": 3},
        {"steps": 4 * UPDATE, "progress": 0.5, "updates": 1, "before": 2 * UPDATE, "mean": 3},
    ]


def faulty(init=lambda self: None, update=lambda self: None):
    class Faulty(Idle):
        def __init__(self, settings, trainer):
            super().__init__(settings, trainer)
            init(self)

        def update(self):
            super().update()
            return update(self)

    return Faulty


def descend(algorithm, loss):
    algorithm.trainer.gradient_step(torch.optim.SGD(algorithm.network.parameters(), 1), loss)


class Silent(PPO):
    def policy_loss(self, ratio, policy, batch):
        pass


class Lazy(Algorithm):
    def update(self):
        pass


class Forgetful(Idle):
    def __init__(self, settings, trainer):
        pass


class Orphan(PPO):
    class Settings:
        rate: float = 0.1


class Undecided(Idle):
    policy = "average"


@pytest.mark.parametrize(
    ("algorithm", "cause"),
    [
        ("pop", "unknown algorithm 'pop' (did you mean 'ppo'?)"),
        ("mine.py", "name the algorithm's class too"),
        ("json:JSONDecoder", "is no subclass of casino_agents.learning.Algorithm"),
        (Algorithm, "has no method update"),
        (Orphan, "write class Settings(PPO.Settings)"),
        (faulty(lambda self: setattr(self, "policy", "greedy")), "in the class, not in __init__"),
        (Undecided, "'average'; choose from draw, greedy"),
        (Forgetful, "begin its __init__ with super().__init__(settings, trainer)"),
        (faulty(lambda self: setattr(self.settings, "x", 1)), "copy x to an attribute"),
        (faulty(lambda self: setattr(self, "value_estimate", "q")), "unknown value_estimate 'q'"),
        (faulty(lambda self: setattr(self, "x", [object()])), "can't hold self.x[0], a object"),
        (faulty(lambda self: setattr(self, "x", np.array([None]))), "self.x, whose type is object"),
    ],
)
def test_a_wrong_algorithm_is_refused_before_there_is_a_folder(algorithm, cause, tmp_path):
    with refused(cause):
        tiny_run(tmp_path / "run", algorithm=algorithm)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("algorithm", "cause"),
    [
        (Lazy, "Lazy made no step in 101 updates in a row"),
        (faulty(update=lambda self: {"loss": 1}), "give metrics to trainer.record"),
        (faulty(update=lambda self: self.trainer.record(steps=1)), "can't be called 'steps'"),
        (faulty(update=lambda self: self.trainer.record(**{"=a,b": 1})), "can't be called '=a,b'"),
        (faulty(update=lambda self: self.trainer.record(x=torch.ones(2))), "must be one number"),
        (
            faulty(update=lambda self: setattr(self, "x", nn.ReLU())),
            "can't rebuild self.x, so make",
        ),
        (faulty(update=lambda self: setattr(self, "x", defaultdict(lambda: 1))), "rebuild self.x"),
        (faulty(update=lambda self: setattr(self.settings, "x", 1)), "copy x to an attribute"),
        (
            faulty(update=lambda self: self.settings.rollout),
            "the run's is trainer.settings.rollout",
        ),
        (faulty(update=lambda self: setattr(self, "x", self.trainer.updates > 2 and {1})), "a set"),
        (faulty(update=lambda self: descend(self, torch.ones(2))), "not of shape (2,)"),
        (faulty(update=lambda self: descend(self, torch.ones(1))), "the loss has no gradient"),
        (faulty(update=lambda self: descend(self, nn.Linear(1, 1).bias)), "depends on none of"),
        (Silent, "must be one number, not None (tests.training.test_contract:Silent)"),
        (faulty(update=lambda self: self.trainer.env.step([573] * 16)), "test_contract.py, line"),
    ],
)
def test_a_wrong_update_is_refused_at_once(algorithm, cause, tmp_path):
    with refused(cause):
        tiny_run(tmp_path, 10**6, algorithm=algorithm, checkpoint_seconds=1000)


def test_settings_may_have_methods_and_derived_values(tmp_path):
    class Derived(PPO):
        class Settings(PPO.Settings):
            def __post_init__(self):
                self.double = 2 * self.clip

            @functools.cached_property
            def half(self):
                return self.clip / 2

        def update(self):
            super().update()
            self.trainer.record(total=self.settings.double + self.settings.half)

    assert tiny_run(tmp_path, algorithm=Derived, clip=1).metrics[-1]["total"] == 2.5


def test_a_network_that_never_changed_is_warned_of(tmp_path):
    with pytest.warns(CasinoWarning, match="has not changed self.network"):
        tiny_run(tmp_path, algorithm=Idle)


class Gambling(PPO):
    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.base = random.random()

    def entropy_weight(self):
        python, numpy = random.random(), np.random.random()  # noqa: NPY002
        self.trainer.record(python=python, numpy=numpy)
        return self.base + python + numpy


def test_numbers_from_global_generators_repeat_and_resume_and_leave_those_as_they_were(tmp_path):
    def next_numbers():
        return random.random(), np.random.random()  # noqa: NPY002

    def seed_both():
        random.seed(3), np.random.seed(3)  # noqa: NPY002

    seed_both()
    expected = next_numbers()
    seed_both()
    whole = tiny_run(tmp_path / "whole", 4, algorithm=Gambling)
    assert next_numbers() == expected
    stopped_run(tmp_path / "parts", 2, 4, algorithm=Gambling)
    assert same_weights(whole, tiny_run(tmp_path / "parts", 4, resume=True))
    rows = whole.metrics + tiny_run(tmp_path / "other", 1, algorithm=Gambling, seed=1).metrics
    assert len({row[name] for row in rows for name in ("python", "numpy")}) == 10


class Scheduled(PPO):
    """It has dicts of special kinds: inside a scheduler's state, and made in an update."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        schedulers, self.dial = (
            torch.optim.lr_scheduler,
            torch.optim.SGD([self.network.value.bias], 0.5),
        )
        stages = [schedulers.ConstantLR(self.dial), schedulers.MultiStepLR(self.dial, [1])]
        self.schedule = schedulers.SequentialLR(self.dial, stages, [3])

    def update(self):
        super().update()
        if not self.trainer.updates:
            self.counts, self.lists, self.order = Counter(), defaultdict(list), OrderedDict(a=1)
        self.counts[self.trainer.updates] += 1
        self.lists[self.trainer.updates].append(1)
        self.order.move_to_end("a")
        self.dial.step()
        self.schedule.step()

    def entropy_weight(self):
        return self.dial.param_groups[0]["lr"]


def test_a_dict_comes_back_as_the_kind_that_it_was(tmp_path):
    whole = tiny_run(tmp_path / "whole", 6, algorithm=Scheduled)
    stopped_run(tmp_path / "parts", 2, 6, algorithm=Scheduled)
    assert same_weights(whole, tiny_run(tmp_path / "parts", 6, resume=True))


@pytest.mark.parametrize(
    ("value", "change"),
    [
        (0, lambda self: setattr(type(self), "kept", self.kept + 1)),
        ({"seen": []}, lambda self: self.kept["seen"].append(1)),
        (np.zeros(2), lambda self: self.kept.fill(1)),
        (nn.Linear(1, 1), lambda self: self.kept.bias.data.add_(1)),
        (itertools.count(), lambda self: next(self.kept)),
        (np.random.default_rng(0), lambda self: self.kept.random()),
    ],
    ids=["number", "nested", "array", "module", "count", "generator"],
)
def test_a_class_attribute_may_be_read_and_is_refused_at_its_first_change(value, change):
    reading, changing = faulty(), faulty(update=change)
    reading.kept = changing.kept = value
    tiny_trainer(algorithm=reading).run_update(0)
    with refused("the class attribute Faulty.kept changed during an update"):
        tiny_trainer(algorithm=changing).run_update(0)


CALLS = 0


def test_so_is_a_global_number():
    with refused("the global variable CALLS beside"):
        tiny_trainer(
            algorithm=faulty(update=lambda _: globals().update(CALLS=CALLS + 1))
        ).run_update(0)


SOURCE = """from casino_agents.algorithms import PPO

class Mine(PPO):
    def update(self):
        super().update()
        self.trainer.record(x=1 / (FAILS_AT - self.trainer.updates))

FAILS_AT = 3
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := Path("mine.py")).write_text(SOURCE)
    return file


def test_an_error_shows_its_line_and_the_mended_run_goes_on_from_its_checkpoint(mine, capsys):
    words = ["train", "--algorithm", "mine.py:Mine", *TINY_FLAGS, "--steps", str(6 * UPDATE)]
    assert main([*words, "--checkpoint-seconds", "0", "--out", "run"]) == 2
    where = f"({mine.resolve()}, line 6, in update)"
    assert f"Mine failed: ZeroDivisionError: division by zero {where}" in capsys.readouterr().err
    assert Run("run").summary["updates"] == 3
    mine.write_text(SOURCE.replace("= 3", "= 9"))
    assert main(["train", "--out", "run", "--resume"]) == 0
    assert same_weights("run", tiny_run("ppo", 6))


@pytest.mark.parametrize(
    ("line", "cause"), [("x = y", "NameError.*mine.py, line 9"), ("x y", r"mine\.py, line 9")]
)
def test_so_does_one_in_importing_the_file(mine, line, cause):
    mine.write_text(f"{SOURCE}{line}\n")
    with pytest.raises(ValueError, match=cause):
        tiny_run("run", algorithm="mine.py:Mine")


@pytest.mark.slow
def test_opening_a_run_and_playing_it_import_no_algorithm(mine):
    tiny_run("mine", algorithm="mine.py:Mine", clip=0.3)
    tiny_run("ppo")
    mine.write_text("raise SystemExit('imported')")
    script = """
import sys
from casino_agents import Run, evaluate, load_network
runs = Run("mine"), Run("ppo")
assert [run.settings.clip for run in runs] == [0.3, 0.2] and "torch" not in sys.modules
evaluate(*runs, matches=2, episode="round"), load_network(runs[0]), runs[0].metrics
assert not [name for name in sys.modules if "casino_agents.algorithms." in name]
assert not [name for name in sys.modules if "casino_plugin_" in name]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_checkpoint_of_another_algorithm_is_refused_without_running_that(mine):
    tiny_run("mine", algorithm="mine.py:Mine")
    tiny_run("ppo")
    mine.write_text("open('ran', 'w')")
    Path("mine/checkpoint.safetensors").replace("ppo/checkpoint.safetensors")
    with refused("is of a run with algorithm 'mine.py:Mine', not 'ppo'"):
        tiny_run("ppo", resume=True)
    assert not Path("ran").exists()


def test_a_built_in_class_is_stored_by_its_name(tmp_path):
    assert tiny_run(tmp_path, 0, algorithm=PPO).settings.algorithm == "ppo"


def test_a_best_response_can_use_any_algorithm(tmp_path):
    found = exploit("random", algorithm=Idle, out=tmp_path, steps=UPDATE, matches=2, **TINY)
    assert found.run.settings.algorithm.endswith(":Idle")


@pytest.mark.parametrize(
    ("algorithm", "policy", "temperature"),
    [("ppo", "draw", 1), ("mmd", "draw", 1), ("dmc", "greedy", 0), ("nfsp", "draw", 1)],
)
def test_a_name_plays_as_declared_or_the_likeliest_action(algorithm, policy, temperature, tmp_path):
    tiny_run(tmp_path, 0, algorithm=algorithm)
    with safe_open(tmp_path / "weights.safetensors", "np") as file:
        assert file.metadata()["policy"] == f'"{policy}"'
    assert make_agent(f"{tmp_path}:policy=likeliest").temperature == 0
    assert make_agent(tmp_path).temperature == temperature
    assert make_agent(f"{tmp_path}:policy=declared").temperature == temperature


@pytest.mark.parametrize(
    ("policy", "option"), [("likeliest", ":temperature=0"), ("declared", ":temperature=1")]
)
def test_the_curve_and_the_cross_table_are_of_the_evaluated_policy(policy, option, tmp_path):
    run = tiny_run(
        tmp_path, 0, evaluated_policy=policy, evaluations=1, curve_matches=8, final_matches=8
    )
    margins = [
        evaluate(f"{tmp_path}{option}", "greedy", matches=8, seed=seed).pairs[0].margin
        for seed in (0, 1)
    ]
    assert [run.results.pairs[0].margin, run.summary["curve"][0]["margin"]] == margins
