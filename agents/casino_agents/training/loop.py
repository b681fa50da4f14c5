"""A run from its last checkpoint to its end: updates, evaluations and saving."""

import json
import platform
import threading
import time
from collections.abc import Mapping
from contextlib import closing

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from casino_agents.common import snapshots
from casino_agents.common.process import stop_requests
from casino_agents.common.storage import OutputFolder
from casino_agents.common.tables import printable
from casino_agents.common.versions import package_version
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.networks.weights import INPUT_VERSIONS, encode_network, save_network
from casino_agents.players.base import Agent
from casino_agents.training import curve
from casino_agents.training.checkpoint import Checkpoints, History
from casino_agents.training.config import DEFAULT_SECONDS
from casino_agents.training.dependencies import CHECKPOINT_FILE
from casino_agents.training.metrics import MetricsLog
from casino_agents.training.run import CURVE_PICTURE, RUN_VERSION, SUMMARY_FILE
from casino_agents.training.trainer import LocalTrainer
from casino_env.envs.stepping import ENVIRONMENT_VERSION
from casino_env.files import write_atomically

_PACKAGES = ("casino-env", "torch", "numpy", "numba")


class Loop:
    def __init__(self, trainer: LocalTrainer, checkpoints: Checkpoints) -> None:
        self._trainer, self._settings = trainer, trainer.settings
        self._checkpoints = checkpoints

    @property
    def _progress(self) -> float:
        if self._settings.steps is None:
            return min(self._history.seconds / (self._settings.seconds or DEFAULT_SECONDS), 1)
        return min(self._trainer.steps / self._settings.steps, 1) if self._settings.steps else 1

    def run(
        self, output: OutputFolder, yardsticks: Mapping[str, Agent], show_progress: bool
    ) -> None:
        """Raises KeyboardInterrupt, after saving, if asked to stop."""
        self._output, self._folder, self._yardsticks = output, output.path, yardsticks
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
            self._output.write(CURVE_PICTURE, curve.draw_curve(self._history.curve, self._settings))
        self._trainer.warn_if_untrained()
        if stop.is_set():
            raise KeyboardInterrupt(f"saved {str(self._folder)!r}; go on from there with --resume")

    def _train(self, log: MetricsLog, stop: threading.Event) -> None:
        with _progress_bar(self._console) as bar:
            task = bar.add_task("", total=1)
            self._announce()
            self._drop_later_snapshots()
            self._evaluate(log)
            saved_at = time.monotonic()
            while self._progress < 1 and not stop.is_set():
                speed = self._update(log, stop)
                self._checkpoints.check()
                status = f"{self._trainer.steps:,} steps, {speed:,.0f} a second"
                bar.update(task, completed=self._progress, description=status)
                self._evaluate(log)
                if time.monotonic() - saved_at >= self._settings.checkpoint_seconds:
                    self._save(log)
                    saved_at = time.monotonic()
            self._save(log)

    def _announce(self) -> None:
        """So that a forgotten flag, or a mistyped folder to resume, shows at once."""
        settings, steps = self._settings, self._trainer.steps
        length = (
            f"{settings.seconds:g} s" if settings.steps is None else f"{settings.steps:,} steps"
        )
        workers = f", on {settings.workers} workers" if settings.workers > 1 else ""
        beside = f"beside {settings.partner}, " if settings.partner else ""
        plan = (
            f"{self._folder}: {f'resumed at step {steps:,}' if steps else 'a new run'}; "
            f"{settings.algorithm} on {settings.game_rules()}, {settings.players} players, "
            f"{beside}against {' and '.join(settings.opponent)}, for {length}{workers}"
        )
        self._console.print(printable(plan), soft_wrap=True)
        if settings.evaluations:
            self._console.print(curve.policy_note(settings), soft_wrap=True)

    def _update(self, log: MetricsLog, stop: threading.Event) -> float:
        steps, start = self._trainer.steps, time.perf_counter()
        metrics = self._trainer.run_update(self._progress)
        seconds = time.perf_counter() - start
        self._history.seconds += seconds
        speed = (self._trainer.steps - steps) / seconds
        timing = {"seconds": self._history.seconds, "steps_per_second": speed}
        log.add_update(self._trainer.steps, timing | metrics)
        self._keep_snapshot(steps)
        return speed

    def _keep_snapshot(self, steps_before: int) -> None:
        trainer, every = self._trainer, self._settings.keep_every
        if every and (file := snapshots.due_file(self._folder, every, steps_before, trainer.steps)):
            content = encode_network(trainer.result(), self._facts())
            self._output.write(f"{snapshots.SNAPSHOTS}/{file.name}", content)

    def _drop_later_snapshots(self) -> None:
        """A run that was killed goes on from its checkpoint, and may now take another course."""
        for kept in snapshots.kept_in(self._folder):
            if kept.last > self._trainer.steps:
                self._output.remove(f"{snapshots.SNAPSHOTS}/{kept.file.name}")

    def _evaluate(self, log: MetricsLog) -> None:
        history, passed = self._history, self._history.evaluations
        while curve.is_due(self._settings, history.evaluations, self._progress):
            history.evaluations += 1
        if history.evaluations > passed:
            self._add_to_curve(log)

    def _add_to_curve(self, log: MetricsLog) -> None:
        history, steps = self._history, self._trainer.steps
        network, settings = self._trainer.result(), self._settings
        points = curve.measure(network, self._yardsticks, settings)
        exact, explain = "", not (history.curve or self._console.quiet)
        if (exploitability := curve.measure_exploitability(network, settings, explain)) is not None:
            points = [point | {"exploitability": exploitability} for point in points]
            log.add_scalars("exact", steps, {"exploitability": exploitability})
            exact = f"; exploitability {exploitability:z.4f}"
        history.curve += [{"steps": steps, "seconds": history.seconds, **one} for one in points]
        for point in points:
            scalars = {key: point[key] for key in ("win_rate", "margin")}
            log.add_scalars(f"against_{point['opponent']}", steps, scalars)
        rates = ", ".join(
            f"{point['win_rate']:6.1%} against {printable(point['opponent'])}" for point in points
        )
        self._console.print(
            f"{history.seconds:5.0f} s {steps:13,} steps: wins {rates}{exact}", soft_wrap=True
        )

    def _save(self, log: MetricsLog) -> None:
        log.flush()
        self._checkpoints.save(self._folder / CHECKPOINT_FILE, self._history)
        self._write_results()

    def _facts(self) -> dict[str, object]:
        settings = self._settings
        return {
            "algorithm": settings.algorithm,
            "rules": str(settings.game_rules()),
            "players": settings.players,
            "seed": settings.seed,
            "steps": self._trainer.steps,
        }

    def _write_results(self) -> None:
        trainer, history, facts = self._trainer, self._history, self._facts()
        save_network(self._folder / WEIGHTS_FILE, trainer.result(), facts)
        summary = {
            "version": RUN_VERSION,
            **facts,
            "policy": self._settings.evaluated_policy,
            "exploitability_policy": self._settings.exploited_policy,
            "updates": trainer.updates,
            "seconds": history.seconds,
            "finished": self._progress == 1,
            "precision": "bfloat16" if trainer.network.mixed_precision else "float32",
            "versions": _versions(),
            "curve": history.curve,
        }
        write_atomically(self._folder / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")


def _progress_bar(console: Console) -> Progress:
    return Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=console.quiet or not (console.is_terminal or console.is_jupyter),
    )


def _versions() -> dict[str, object]:
    versions: dict[str, object] = {"python": platform.python_version()}
    versions |= {package: package_version(package) for package in _PACKAGES}
    return versions | {"environment_version": ENVIRONMENT_VERSION} | INPUT_VERSIONS
