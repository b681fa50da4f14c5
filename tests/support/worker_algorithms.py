"""Algorithms whose workers differ, misbehave, or tell what they see."""

import io
import os
import signal
import time
from pathlib import Path

import numba
import numpy as np
import psutil
import torch

from casino_agents.algorithms import PPO
from casino_agents.learning import Algorithm, LegalCategorical, ReplayBuffer


class Aside(Algorithm):
    """It plays only new games, more of them in each further worker, and every third update none."""

    self_play_only = True
    transient = ("log",)

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.optimizer = torch.optim.SGD(self.network.parameters(), 0.01)
        self.log = io.StringIO() if trainer.worker == 0 else None

    def update(self):
        trainer = self.trainer
        games = trainer.env.new_games(2 + trainer.worker)
        if trainer.updates % 3:
            for _ in range(3):
                inputs = games.inputs()
                games.step(LegalCategorical(self.network(inputs).logits, inputs).sample(games)[0])
            trainer.add_steps(len(games))
        trainer.gradient_step(self.optimizer, self.network(games.inputs()).values.mean())
        trainer.record(**{f"shuffle_{trainer.worker}": games.batch.seeds[0] % 10**6})
        if self.log:
            print(trainer.steps, file=self.log)


class Faulty(PPO):
    """PPO, until one worker commits the fault that the variable FAULT names, in update 2."""

    def update(self):
        fault, _, worker = os.environ.get("FAULT", "").partition(" ")
        if self.trainer.updates == 2 and worker == str(self.trainer.worker):
            getattr(self, fault)()
        super().update()

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def freeze(self):
        os.kill(os.getpid(), signal.SIGSTOP)

    def hang(self):
        time.sleep(1000)

    def fail(self):
        raise KeyError("oops")

    def stop(self):
        signal.raise_signal(signal.SIGTERM)

    def step_once_more(self):
        self.trainer.gradient_step(self.optimizer, self.network.logit.bias.sum())

    def drift(self):
        self.network.value.bias.data += 1

    def mirror(self):
        self.network.context.weight.data *= -1

    def drift_in_the_critic(self):
        next(self.critic.parameters()).data += 1

    def compile_slowly(self):
        def slow():
            pass

        numba.extending.overload(slow)(lambda: time.sleep(8) or (lambda: None))
        numba.njit(lambda: slow())()


class Late(PPO):
    """The second worker is slow to set up."""

    SECONDS = 12

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        time.sleep(self.SECONDS * trainer.worker)


class Known(Algorithm):
    """Worker k has the numbers 0 to k, and so gradients and means that can be worked out."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        names = ("by_trainer", "by_itself", "through_mean", "in_the_last", "unused")
        self.weights = torch.nn.ParameterDict({name: torch.zeros(()) for name in names})
        self.optimizer = torch.optim.SGD(self.weights.values(), lr=1)
        self.large = torch.nn.Parameter(torch.zeros(200_000))
        self.optimizer_of_large = torch.optim.SGD([self.large], lr=1)

    def update(self):
        trainer, weights, worker = self.trainer, self.weights, self.trainer.worker
        numbers = np.arange(worker + 1)
        for _ in numbers:
            trainer.env.step(trainer.env.batch.action_mask().argmax(axis=1))
        loss = weights["by_trainer"] * worker
        loss = loss + trainer.mean(weights["through_mean"] * trainer.tensor(numbers))
        if worker == trainer.workers - 1:
            loss = loss + weights["in_the_last"]
        trainer.gradient_step(self.optimizer, loss)
        trainer.record(unused_has_a_gradient=weights["unused"].grad is not None)
        self.optimizer.zero_grad()
        (weights["by_itself"] * worker * 2).backward()
        self.optimizer.step()
        trainer.gradient_step(self.optimizer_of_large, self.large.sum() * worker * 3)
        trainer.record(mean=trainer.mean(numbers), worker=worker)
        trainer.record(**weights, large=self.large.mean())
        own = {"deal": trainer.env.views().sum(), "sample": trainer.rng.random()}
        trainer.record(**{f"{name}_{worker}": float(number) for name, number in own.items()})


class Counting(Algorithm):
    """In update u, worker k adds u + k rows. The workers call len unequally often."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.buffer = ReplayBuffer(trainer, 9)

    def update(self):
        trainer, worker = self.trainer, self.trainer.worker
        trainer.env.step(trainer.env.batch.action_mask().argmax(axis=1))
        self.buffer.add(numbers=np.arange(trainer.updates + worker))
        if worker == trainer.updates % 2:
            trainer.record(asked_alone=len(self.buffer))
        trainer.record(**{f"len_{worker}": len(self.buffer), f"own_{worker}": self.buffer.own_rows})


class Unusual(Algorithm):
    """Every way to take a step. Each weight's mean gradient is known, and no worker's own."""

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.early = torch.nn.Parameter(torch.zeros(()))
        (self.early * trainer.worker).backward()
        torch.optim.SGD([self.early], lr=1).step()

    def update(self):
        trainer, worker = self.trainer, self.trainer.worker
        trainer.env.step(trainer.env.batch.action_mask().argmax(axis=1))
        turned = torch.nn.Parameter(torch.zeros(3, 2).T)
        trainer.gradient_step(torch.optim.SGD([turned], lr=1, fused=True), turned[0].sum() * worker)
        table = torch.nn.Embedding.from_pretrained(torch.zeros(3, 2), freeze=False, sparse=True)
        row = table(torch.tensor(worker)).sum()
        trainer.gradient_step(torch.optim.SparseAdam(table.parameters(), lr=1), row)
        trainer.record(early=self.early, turned=turned[0].sum(), sparse=table.weight.sum())
        trainer.record(
            by_place=self.minimum(lambda optimizer, closure: optimizer.step(closure)),
            by_name=self.minimum(lambda optimizer, closure: optimizer.step(closure=closure)),
        )

    def minimum(self, step):
        weight = torch.nn.Parameter(torch.zeros(()))
        optimizer = torch.optim.LBFGS([weight], line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            (loss := (weight - 4 * self.trainer.worker) ** 2).backward()
            return loss

        step(optimizer, closure)
        assert weight.item() == self.trainer.mean(weight.item())
        return weight


class Slow(PPO):
    """All workers take longer over an update than `worker_timeout`, so that none waits."""

    def update(self):
        time.sleep(self.trainer.settings.worker_timeout + 1)
        super().update()


class Listening(PPO):
    """Notes the addresses that its process listens on."""

    class Settings(PPO.Settings):
        notes: str = ""

    def update(self):
        super().update()
        sockets = psutil.Process().net_connections()
        addresses = [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN]
        Path(self.settings.notes, str(self.trainer.worker)).write_text(" ".join(addresses))
