"""A run folder, as its readers see it."""

import base64
import csv
import html
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casino_agents.players.contracts import Agent
from casino_agents.players.registry import make_agent
from casino_agents.ppo.settings import SETTINGS_FILE, TrainSettings
from casino_agents.rule_settings import rule_flags
from casino_agents.settings_file import with_changes, with_file
from casino_agents.storage import json_object
from casino_agents.versions import FIRST_PINS, newest_pins
from casino_env.errors import CasinoError
from casino_env.files import FilePath, as_path, read_text

if TYPE_CHECKING:
    from casino_agents.arena.results import Results

RUN_VERSION = 1

RUNS = Path("runs")
SUMMARY_FILE = "run.json"
METRICS_FILE = "metrics.csv"
CURVE_PICTURE = "learning_curve.png"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULTS_FILE = "results.json"

# What may change when a run is resumed, perhaps on another machine. A folder keeps its own pins.
_INCIDENTAL = (
    "device",
    "threads",
    "precision",
    "checkpoint_seconds",
    "final_matches",
    "pinned_agents",
)


class Run:
    """A training run. It stands for its folder wherever an agent's name is asked for."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = as_path(folder, "run folder")
        self.settings = with_file(TrainSettings(), self.folder / SETTINGS_FILE)
        self.results: Results | None = None
        """The closing cross-table, if `train` has just played it."""

    @property
    def summary(self) -> dict[str, Any]:
        """Steps, seconds, whether it finished, its learning curve and the versions in use."""
        path = self.folder / SUMMARY_FILE
        summary = json_object(read_text(path, "run summary"))
        version = summary.get("version")
        if isinstance(version, int) and version > RUN_VERSION:
            raise CasinoError(
                f"{str(path)!r} has version {version}, and this release reads up to "
                f"{RUN_VERSION}; upgrade casino-env"
            )
        if version != RUN_VERSION or not _is_intact(summary):
            raise CasinoError(f"the run summary {str(path)!r} is damaged")
        return summary

    @property
    def metrics(self) -> list[dict[str, float]]:
        """A row for each update, up to the last checkpoint."""
        updates, path = self.summary["updates"], self.folder / METRICS_FILE
        try:
            with path.open(newline="", encoding="utf-8-sig") as stream:
                rows = zip(range(updates), csv.DictReader(stream), strict=False)
                return [{key: float(text) for key, text in row.items()} for _, row in rows]
        except (OSError, ValueError, TypeError, csv.Error) as error:
            raise CasinoError(f"can't read the metrics {str(path)!r}: {error}") from None

    @property
    def agent_name(self) -> str:
        """What `make_agent` and `casino eval` know this run's network by."""
        folder = str(self.folder) if len(self.folder.parts) > 1 else f"./{self.folder}"
        return name_for_weights(folder, self.settings)

    def agent(self) -> Agent:
        return make_agent(self.agent_name)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        summary = self.summary
        stage = "trained" if summary["finished"] else "unfinished, after"
        return f"{self.folder}: {stage} {summary['steps']:,} steps in {summary['seconds']:.0f} s"

    def __repr__(self) -> str:
        return f"{self}\n{self.results!r}" if self.results else str(self)

    def _repr_html_(self) -> str:
        table = self.results._repr_html_() if self.results else ""
        return f"<p>{html.escape(str(self))}</p>{picture_html(self.folder / CURVE_PICTURE)}{table}"


def _is_intact(summary: dict[str, Any]) -> bool:
    """Whether it has all that this package reads from it."""
    try:
        curve = summary["curve"]
        figures = [summary["steps"], summary["seconds"], summary["updates"]]
        figures += [point[key] for point in curve for key in ("steps", "margin")]
        are_numbers = all(map(math.isfinite, figures)) and isinstance(summary["updates"], int)
        return are_numbers and "finished" in summary and all("opponent" in one for one in curve)
    except (KeyError, TypeError, OverflowError):
        return False


def name_for_weights(path: str, settings: TrainSettings) -> str:
    """The agent's name for weights trained under `settings`. A user's class must be named."""
    return f"{path}:network={settings.network}" if ":" in settings.network else path


def picture_html(path: Path) -> str:
    if not path.exists():
        return ""
    source = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
    return f'<img alt="Learning curves" width="720" src="{source}">'


def pins_of(folders: Iterable[Path], settings: TrainSettings) -> tuple[str, ...]:
    """The pins of the first run among `folders`, or else those wanted, or else the newest."""
    for folder in folders:
        with suppress(CasinoError):
            return Run(folder).settings.pinned_agents or FIRST_PINS
    return settings.pinned_agents or newest_pins()


def differences(saved: TrainSettings, wanted: TrainSettings) -> list[str]:
    """The settings that make two runs different runs, in words."""
    same_rules = ["rules", *rule_flags()] if saved.game_rules() == wanted.game_rules() else []
    return [
        f"{name} {value!r}, not {getattr(wanted, name)!r}"
        for name, value in asdict(saved).items()
        if name not in (*_INCIDENTAL, *same_rules) and value != getattr(wanted, name)
    ]


def require_same_run(saved: Mapping[str, Any], wanted: TrainSettings, source: str) -> None:
    if found := differences(with_changes(TrainSettings(), saved), wanted):
        raise CasinoError(
            f"{source} is of a run with {'; '.join(found)}. To train on under other settings, "
            "begin a new run with start_from"
        )
