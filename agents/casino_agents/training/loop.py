"""The training loop: updates from the last checkpoint to the end, with evaluations and saving."""

import json
import math
import platform
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from torch.utils.tensorboard import SummaryWriter

from casino_agents.common import package_version
from casino_agents.common.names import SNAPSHOTS, due_file, kept_in
from casino_agents.common.process import stop_requests
from casino_agents.common.storage import OutputFolder, writing
from casino_agents.common.tables import printable
from casino_agents.config import DEFAULT_SECONDS
from casino_agents.networks.building import seeded
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.networks.weights import INPUT_VERSIONS, encode_network
from casino_agents.networks.wrapped import BeliefNetwork
from casino_agents.players.base import Agent
from casino_agents.training import belief_curve, curve, guards
from casino_agents.training.callback import Callback
from casino_agents.training.checkpoint import Checkpoints, History
from casino_agents.training.dependencies import CHECKPOINT_FILE
from casino_agents.training.run import (
    CURVE_PICTURE,
    METRICS_FILE,
    RUN_VERSION,
    SUMMARY_FILE,
    bits_in_words,
)
from casino_agents.training.trainer import LocalTrainer
from casino_env.envs.stepping import ENVIRONMENT_VERSION
from casino_env.files import write_atomically

_PACKAGES = ("casino-env", "torch", "numpy", "numba")


class Loop:
    """The loop of one run, which alone keeps its clock and writes in its folder."""

    def __init__(self, trainer: LocalTrainer, checkpoints: Checkpoints) -> None:
        self._trainer = trainer
        self._config = trainer.config
        self._checkpoints = checkpoints
        # Taken now, since the agent's files may change while the run goes on with what it loaded.
        agent = self._config.belief_agent
        self._agent_facts = (
            {"agent": agent.name, "agent_fingerprint": agent.fingerprint()} if agent else {}
        )
        self._idle_updates = 0

    def run(
        self,
        output: OutputFolder,
        evaluation_opponents: Mapping[str, Agent],
        callback: Callback,
        show_progress: bool,
    ) -> None:
        """Train until the run's steps or seconds are used up, from its checkpoint if it has one.

        If the callback returns False or fails, the run is saved and the loop ends there.

        Raises:
            KeyboardInterrupt: After saving, if the process was asked to stop.
        """
        self._output, self._folder = output, output.path
        self._evaluation_opponents, self._callback = evaluation_opponents, callback
        file = self._folder / CHECKPOINT_FILE
        self._history = self._checkpoints.load(file) if file.exists() else History()
        self._console = Console(
            stderr=True, quiet=not show_progress, markup=False, highlight=False, emoji=False
        )
        with (
            stop_requests() as stop,  # first, so that a run which has begun its log always saves
            closing(MetricsLog(self._folder, self._trainer.updates, self._trainer.steps)) as log,
        ):
            self._train(log, stop)
        if self._history.curve:
            plot = belief_curve.plot_bits if self._config.belief_agent else curve.plot_curve
            self._output.write(CURVE_PICTURE, plot(self._history.curve, self._config))
        self._trainer.warn_if_untrained()
        if stop.is_set():
            raise KeyboardInterrupt(f"saved {str(self._folder)!r}; go on from there with --resume")

    def _train(self, log: "MetricsLog", stop: threading.Event) -> None:
        with _progress_bar(self._console) as bar:
            task = bar.add_task("", total=1)
            self._print_plan()
            self._drop_later_snapshots()
            self._evaluate_if_due(log)
            saved_at = time.monotonic()
            while not (self._is_finished or stop.is_set()) and self._callback.error is None:
                row = self._update(log, stop)
                self._checkpoints.check()
                status = f"{self._trainer.steps:,} steps, {row['steps_per_second']:,.0f} a second"
                bar.update(task, completed=self._progress, description=status)
                figures = self._evaluate_if_due(log)
                if self._callback_asks_to_finish(row | figures) and not self._is_finished:
                    self._history.finished_early = True
                    if self._config.evaluation.evaluations and not figures:
                        self._add_to_curve(log)
                if time.monotonic() - saved_at >= self._config.checkpoint_seconds:
                    self._save(log)
                    saved_at = time.monotonic()
            self._save(log)

    @property
    def _progress(self) -> float:
        """The share of the run that is done, from 0 to 1."""
        config = self._config
        if config.steps is None:
            return min(self._history.seconds / (config.seconds or DEFAULT_SECONDS), 1)
        return min(self._trainer.steps / config.steps, 1) if config.steps else 1

    @property
    def _is_finished(self) -> bool:
        return self._progress == 1 or self._history.finished_early

    def _callback_asks_to_finish(self, metrics: dict[str, float]) -> bool:
        return self._callback.asks_to_finish(metrics)

    def _update(self, log: "MetricsLog", stop: threading.Event) -> dict[str, float]:
        """Run and log one update, and return its row of metrics."""
        steps_before, start = self._trainer.steps, time.perf_counter()
        metrics = self._trainer.run_update(self._progress)
        seconds = time.perf_counter() - start
        self._history.seconds += seconds
        speed = (self._trainer.steps - steps_before) / seconds
        timing = {"seconds": self._history.seconds, "steps_per_second": speed}
        counts = {"copy_steps": self._trainer.copy_steps}
        row = log.add_update(self._trainer.steps, timing | counts | metrics)
        self._keep_snapshot(steps_before)
        self._idle_updates = self._idle_updates + 1 if self._trainer.steps == steps_before else 0
        guards.check_idle_updates(self._config, self._idle_updates)
        return row

    def _print_plan(self) -> None:
        """Print the plan, so that a forgotten flag or a mistyped folder shows at once."""
        config, steps = self._config, self._trainer.steps
        partner, workers = config.opponents.partner, config.hardware.workers
        stage = f"resumed at step {steps:,}" if self._trainer.updates else "a new run"
        opponents, agent = " and ".join(map(str, config.opponents.opponent)), config.belief_agent
        source = f"from the games of {agent}" if agent else f"against {opponents}"
        parts = [
            f"{config.algorithm.name} on {config.game.rules}",
            f"{config.game.players} players",
            f"beside {partner}" if partner else "",
            f"from {data}" if (data := config.algorithm.data_file) else source,
            f"for {config.seconds:g} s" if config.steps is None else f"for {config.steps:,} steps",
            f"on {workers} workers" if workers > 1 else "",
        ]
        plan = f"{self._folder}: {stage}; {', '.join(filter(None, parts))}"
        self._console.print(printable(plan), soft_wrap=True)
        if config.evaluation.evaluations:
            note = belief_curve.NOTE if agent else curve.policy_note(config.settings)
            self._console.print(note, soft_wrap=True)

    def _keep_snapshot(self, steps_before: int) -> None:
        """Write a snapshot if the last update has passed a multiple of `keep_every` steps."""
        trainer, every = self._trainer, self._config.keep_every
        file = every and due_file(self._folder, every, steps_before, trainer.steps)
        if file:
            content = encode_network(trainer.result(), self._facts())
            self._output.write(f"{SNAPSHOTS}/{file.name}", content)

    def _drop_later_snapshots(self) -> None:
        """Delete the snapshots later than the checkpoint, since the run may now go another way."""
        for kept in kept_in(self._folder):
            if kept.last > self._trainer.steps:
                self._output.remove(f"{SNAPSHOTS}/{kept.file.name}")

    def _evaluate_if_due(self, log: "MetricsLog") -> dict[str, float]:
        """Evaluate once if any points of the curve have come due, and return the new figures."""
        history, before = self._history, self._history.evaluations
        while curve.is_due(self._config.evaluation, history.evaluations, self._progress):
            history.evaluations += 1
        return self._add_to_curve(log) if history.evaluations > before else {}

    def _add_to_curve(self, log: "MetricsLog") -> dict[str, float]:
        """Evaluate the network, and add the results to the curve, the log and the console.

        Returns:
            The figures, by the names under which a callback gets them.
        """
        history, steps, network = self._history, self._trainer.steps, self._trainer.result()
        if isinstance(network, BeliefNetwork):
            return self._add_bits_to_curve(network, log)
        explain = not (history.curve or self._console.quiet)
        with seeded(0):  # a user's agent may use the global generators, and so may a callback
            points = curve.measure_strength(network, self._evaluation_opponents, self._config)
            exploitability = curve.measure_exploitability(network, self._config, explain)
        rates = [f"{one['win_rate']:6.1%} against {printable(one['opponent'])}" for one in points]
        line = f"{history.seconds:5.0f} s {steps:13,} steps: wins {', '.join(rates)}"
        figures = {}
        if exploitability is not None:
            figures["exploitability"] = exploitability
            points = [point | figures for point in points]
            log.add_scalars("exact", steps, figures)
            line += f"; exploitability {exploitability:z.4f}"
        for point in points:
            history.curve.append({"steps": steps, "seconds": history.seconds, **point})
            scalars = {key: point[key] for key in ("win_rate", "margin")}
            log.add_scalars(f"against_{point['opponent']}", steps, scalars)
            figures |= {f"{key}/{point['opponent']}": point[key] for key in scalars}
        self._console.print(line, soft_wrap=True)
        return figures

    def _add_bits_to_curve(self, network: BeliefNetwork, log: "MetricsLog") -> dict[str, float]:
        """Do for a belief network what `_add_to_curve` does for a player's."""
        history, steps = self._history, self._trainer.steps
        with seeded(0):
            figures = self._belief_test.figures(network)
        history.curve.append({"steps": steps, "seconds": history.seconds, **figures})
        log.add_scalars("belief", steps, figures)
        line = f"{history.seconds:5.0f} s {steps:13,} steps: {bits_in_words(**figures)}"
        self._console.print(line, soft_wrap=True)
        return figures

    @cached_property
    def _belief_test(self) -> belief_curve.BeliefTest:
        return belief_curve.BeliefTest(self._config)

    def _save(self, log: "MetricsLog") -> None:
        """Write the checkpoint, and then the weights and the summary."""
        trainer, history, facts = self._trainer, self._history, self._facts()
        log.flush()
        self._checkpoints.save(self._folder / CHECKPOINT_FILE, history)
        write_atomically(self._folder / WEIGHTS_FILE, encode_network(trainer.result(), facts))
        policies = {
            "policy": self._config.evaluation.evaluated_policy,
            "exploitability_policy": self._config.settings.exploited_policy,
        }
        summary = {
            "version": RUN_VERSION,
            **facts,
            **({} if self._config.belief_agent else policies),
            "copy_steps": trainer.copy_steps,
            "updates": trainer.updates,
            "seconds": history.seconds,
            "finished": self._is_finished,
            "finished_early": history.finished_early,
            "precision": "bfloat16" if trainer.network.mixed_precision else "float32",
            "versions": {
                "python": platform.python_version(),
                **{package: package_version(package) for package in _PACKAGES},
                "environment_version": ENVIRONMENT_VERSION,
                **INPUT_VERSIONS,
            },
            "curve": history.curve,
        }
        write_atomically(self._folder / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")

    def _facts(self) -> dict[str, object]:
        """Return what a weights file and the summary say of how the network was trained."""
        config = self._config
        return {
            "algorithm": config.algorithm.name,
            "rules": str(config.game.rules),
            "players": config.game.players,
            "seed": config.seed,
            "steps": self._trainer.steps,
            **self._agent_facts,
        }


class MetricsLog:
    """A run's metrics.csv and its TensorBoard events.

    The log goes on after the checkpoint's `updates` and `steps`, and drops whatever a killed run
    wrote later than those.
    """

    def __init__(self, folder: Path, updates: int, steps: int) -> None:
        self._path = folder / METRICS_FILE
        self._events = folder / "tensorboard"
        earlier = self._lines() if updates else []
        header, *rows = earlier or ["steps"]
        self._rewrite(header.split(","), rows[:updates])
        with writing(self._events):
            self._board = SummaryWriter(str(self._events), purge_step=steps + 1 if updates else 0)

    def add_update(self, steps: int, metrics: Mapping[str, float]) -> dict[str, float]:
        """Write an update's row, and return it as it will be read.

        A metric that is new gets a column, with NaN in earlier rows.
        """
        if new := [name for name in metrics if name not in self._columns]:
            rows = [row + ",nan" * len(new) for row in self._lines()[1:]]
            self._rewrite([*self._columns, *new], rows)
        numbers = (metrics.get(name, math.nan) for name in self._columns[1:])
        cells = [str(one) if isinstance(one, int) else f"{one:.6g}" for one in numbers]
        with writing(self._path), self._path.open("a", encoding="utf-8") as stream:
            print(steps, *cells, sep=",", file=stream)
        self.add_scalars("train", steps, metrics)
        return dict(zip(self._columns, (float(steps), *map(float, cells)), strict=True))

    def _lines(self) -> list[str]:
        exists = self._path.exists()
        return self._path.read_text("utf-8-sig", "replace").splitlines() if exists else []

    def _rewrite(self, columns: list[str], rows: list[str]) -> None:
        self._columns = columns
        write_atomically(self._path, "".join(f"{line}\n" for line in (",".join(columns), *rows)))

    def add_scalars(self, group: str, steps: int, scalars: Mapping[str, float]) -> None:
        """Write numbers to TensorBoard alone, each as `group/name`."""
        with writing(self._events):
            for name, value in scalars.items():
                self._board.add_scalar(f"{group}/{name}", value, steps)

    def flush(self) -> None:
        """Write out the events that TensorBoard still holds."""
        with writing(self._events):
            self._board.flush()

    def close(self) -> None:
        """Write out the events that TensorBoard still holds, and close their file."""
        with writing(self._events):
            self._board.close()


def _progress_bar(console: Console) -> Progress:
    return Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        # The bar's console is standard error, and what a callback prints to a file must get there.
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
        refresh_per_second=2,
        disable=console.quiet or not (console.is_terminal or console.is_jupyter),
    )
