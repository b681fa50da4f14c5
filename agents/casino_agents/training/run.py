"""A run's folder: reading one as a `Run`, and finding and claiming one to write in."""

import base64
import copy
import csv
import html
import math
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casino_agents.arena.folder import EXPLOIT_FILE, LOG
from casino_agents.arena.results import RESULTS_FILE, Results
from casino_agents.common.fingerprints import note_on
from casino_agents.common.names import (
    FIRST_DEFAULTS,
    FIRST_NETWORK,
    FIRST_PINS,
    SNAPSHOTS,
    Pins,
    kept_in,
    split_options,
)
from casino_agents.common.settings import SETTINGS_FILE
from casino_agents.common.storage import (
    FolderKind,
    OutputFolder,
    has_mark,
    json_object,
    output_folder,
    passes,
)
from casino_agents.config import RunSettings
from casino_agents.networks.config import PlayedPolicy
from casino_agents.players.base import Agent
from casino_agents.players.spec import AgentSpec, TeamSpec, WeightsSpec, network_agent
from casino_agents.training.algorithm_loading import defaults_of
from casino_agents.training.dependencies import FINGERPRINTS_FILE, has_results, stored_in
from casino_agents.training.flat_config import (
    differences,
    read_settings,
    require_same_run,
    settings_text,
    stored_settings,
)
from casino_env import CasinoError
from casino_env.errors import require_version, warn
from casino_env.files import FilePath, as_path, read_text

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

RUN_VERSION = 1

RUNS = Path("runs")
"""Where a run goes for which no folder is given."""
SUMMARY_FILE = "run.json"
METRICS_FILE = "metrics.csv"
CURVE_PICTURE = "learning_curve.png"

_UNFINISHED_WRITES = f".{'[0-9a-f]' * 32}.partial"


class Run:
    """A training run, read from its folder without torch, and without running the user's code.

    A `Run` may be given wherever an agent's name is asked for.

    Args:
        folder: The run's folder.

    Attributes:
        folder: The folder as a `Path`.
        settings: Every setting as an attribute, the algorithm's too, as in `run.settings.games`.
        results: The closing cross-table if `train` has just played it, and otherwise None.

    Example:
        >>> from casino_agents import Run, train
        >>> quiet = dict(evaluations=0, final_matches=0, progress=False)
        >>> _ = train(out="runs/a", steps=1024, games=16, **quiet)
        >>> run = Run("runs/a")
        >>> run.settings.games, run.summary["finished"], [row["steps"] for row in run.metrics]
        (16, True, [512.0, 1024.0])
    """

    def __init__(self, folder: FilePath) -> None:
        self.folder = as_path(folder, "run folder")
        self.settings = stored_settings(read_settings(self.folder / SETTINGS_FILE))
        self.results: Results | None = None

    @property
    def summary(self) -> dict[str, Any]:
        """The run's steps and seconds, whether it finished, its learning curve and its versions."""
        path = self.folder / SUMMARY_FILE
        summary = json_object(read_text(path, "run summary"))
        version = summary.get("version")
        if isinstance(version, int):
            require_version(repr(str(path)), version, RUN_VERSION)
        if version != RUN_VERSION or not _is_intact(summary):
            raise CasinoError(f"the run summary {str(path)!r} is damaged")
        return summary

    @property
    def metrics(self) -> list[dict[str, float]]:
        """A row for each update up to the last checkpoint, with NaN for a metric that it lacked."""
        updates, path = self.summary["updates"], self.folder / METRICS_FILE
        try:
            with path.open(newline="", encoding="utf-8-sig") as stream:
                rows = zip(range(updates), csv.DictReader(stream), strict=False)
                return [{key: float(text) for key, text in row.items()} for _, row in rows]
        except (OSError, ValueError, TypeError, csv.Error) as error:
            raise CasinoError(f"can't read the metrics {str(path)!r}: {error}") from None

    @property
    def agent_name(self) -> str:
        """The name by which `make_agent` and `casino eval` know the run's network."""
        return self.agent_spec.name

    @property
    def agent_spec(self) -> WeightsSpec:
        """The run's network as an `AgentSpec`, by which a `Run` enters wherever an agent does."""
        return _network_spec(self.folder, self.settings)

    @property
    def snapshots(self) -> list["Snapshot"]:
        """The weights that `keep_every` has kept, earliest first."""
        return [
            Snapshot(_network_spec(self.folder, self.settings, kept.last), kept.last)
            for kept in kept_in(self.folder)
        ]

    @property
    def changes(self) -> tuple[str, ...]:
        """The changes of code or weights across which the run has gone on, in words."""
        stored = stored_in(self.folder)
        return stored.changes if stored else ()

    def agent(self, *, policy: PlayedPolicy | None = None, seed: int | None = None) -> Agent:
        """Return the run's network as an agent.

        Args:
            policy: "declared", the algorithm's own policy and the default, or "likeliest".
            seed: The seed of the agent's random numbers. By default a fresh one.

        Returns:
            An agent, which is also a `Policy`.
        """
        spec = self.agent_spec if policy is None else self.agent_spec.with_options(policy=policy)
        return spec.build(seed)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        summary, changes = self.summary, self.changes
        stage = "trained" if summary["finished"] else "unfinished, after"
        line = f"{self.folder}: {stage} {summary['steps']:,} steps in {summary['seconds']:.0f} s"
        if "agent" in summary and summary["curve"]:
            last = summary["curve"][-1]
            line += f"; it {bits_in_words(last['bits'], last['counting_bits'])}"
        return f"{line}. {note_on(changes)}" if changes else line

    def __repr__(self) -> str:
        return f"{self}\n{self.results!r}" if self.results else str(self)

    def _repr_html_(self) -> str:
        table = self.results._repr_html_() if self.results else ""
        return f"<p>{html.escape(str(self))}</p>{picture_html(self.folder / CURVE_PICTURE)}{table}"


@dataclass(frozen=True)
class Snapshot:
    """A run's weights at one time, which may be given wherever an agent's name is asked for.

    Args:
        agent_spec: The snapshot as an `AgentSpec`.
        steps: The steps after which it was kept.
    """

    agent_spec: WeightsSpec
    steps: int

    @property
    def name(self) -> str:
        """The name by which `make_agent` and `casino eval` know the snapshot."""
        return self.agent_spec.name

    def __fspath__(self) -> str:
        return self.name

    __str__ = __fspath__


def load_network(source: FilePath, network: str | type | None = None) -> "Network":
    """Return a trained network as a torch module of your own, to probe or to change.

    Args:
        source: A `Run`, a run folder, a snapshot, a weights file or `pretrained`.
        network: Your network's class, or its name as `file.py:Class`, if the weights are of one.
            A `Run` needs none, since its settings name the class.

    Returns:
        A copy of the network, on the CPU.

    Example:
        >>> from casino_agents import load_network
        >>> from casino_env import BatchEnv
        >>> step = BatchEnv(3, seed=0).reset()
        >>> network = load_network("pretrained-v2")
        >>> logits, values = network.outputs(step.observation, step.action_mask)
        >>> logits.shape, values.shape
        ((3, 574), (3,))
    """
    own = copy.deepcopy(network_agent(source, network).network)  # the shipped ones are shared
    own.use_compiled = False  # so that all of torch's tools for probing see its operations
    return own


def _network_spec(path: Path, settings: RunSettings, steps: int | None = None) -> WeightsSpec:
    """Return the spec of weights trained under `settings`, with any network class of the user's."""
    kind, _ = split_options(settings.network)
    spec = WeightsSpec.of_path(path, steps)
    return spec.with_options(network=kind) if ":" in kind else spec


def side_spec(path: Path, settings: RunSettings, partner: AgentSpec | None) -> AgentSpec:
    """Return the spec of a run's weights as the run evaluates them, beside its partner if any."""
    spec = _network_spec(path, settings).with_options(policy=settings.evaluated_policy)
    return TeamSpec(spec, partner) if partner else spec


def bits_in_words(bits: float, counting_bits: float) -> str:
    """Return what follows "it" in a sentence about how well a belief network predicts."""
    return f"leaves {bits:.3f} bits unknown, and counting {counting_bits:.3f}"


def settings_of(folders: Iterable[Path]) -> RunSettings | None:
    """Return the settings of the first run among `folders`, or None if none of them holds one."""
    for folder in folders:
        with suppress(CasinoError):
            return Run(folder).settings
    return None


def pins_of(folders: Iterable[Path]) -> Pins | None:
    """Return the pins of the first run among `folders`, or None if none of them holds a run."""
    if (settings := settings_of(folders)) is None:
        return None
    return settings.pins._replace(agents=settings.pins.agents or FIRST_PINS)


def picture_html(path: Path) -> str:
    """Return an HTML tag with a PNG file of learning curves inside, or "" if there is no file."""
    if not path.exists():
        return ""
    source = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
    return f'<img alt="Learning curves" width="720" src="{source}">'


def _is_intact(summary: dict[str, Any]) -> bool:
    """Return whether a run's summary has all that this package reads from it."""
    try:
        curve = summary["curve"]
        figures = [summary["steps"], summary["seconds"], summary["updates"]]
        is_belief = "agent" in summary
        keys = "steps", "seconds", *(("bits", "counting_bits") if is_belief else ("margin",))
        figures += [point[key] for point in curve for key in keys]
        figures += [point["exploitability"] for point in curve if "exploitability" in point]
        are_numbers = all(map(math.isfinite, figures)) and isinstance(summary["updates"], int)
        has_opponents = is_belief or all("opponent" in point for point in curve)
        return are_numbers and "finished" in summary and has_opponents
    except (KeyError, TypeError, OverflowError):
        return False


# Finding a folder for a run, without ever taking another run's.


def _is_a_run(folder: Path) -> bool:
    """Return whether a run has written in a folder. A user's own settings.toml makes it no run."""
    if not (folder / SETTINGS_FILE).is_file():
        return False
    has_begun = (folder / FINGERPRINTS_FILE).is_file() or (folder / "tensorboard").is_dir()
    is_alone = not any(file.name != SETTINGS_FILE for file in folder.glob("[!.]*"))
    lists_everything = passes(folder / SETTINGS_FILE, lambda text: b"checkpoint_seconds" in text)
    return has_results(folder) or (lists_everything and (has_begun or is_alone))


RUN_FOLDER = FolderKind(
    "run",
    _is_a_run,
    {
        RESULTS_FILE: has_mark('"environment_version"'),
        f"{SNAPSHOTS}/*.safetensors": lambda content: b'"casino-weights"' in content,
        CURVE_PICTURE: has_mark("Matplotlib"),
        EXPLOIT_FILE: has_mark('"method": "train"'),
    },
    lock=".lock",  # the name that every release uses for a run
)


def new_folder(settings: RunSettings) -> Path:
    """Make the first free one of runs/ppo-1, runs/ppo-2 and so on, by the algorithm's name."""
    RUNS.mkdir(exist_ok=True)
    for number in count(1):
        folder = RUNS / f"{_folder_stem(settings)}-{number}"
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def latest_folder(settings: RunSettings, given: Container[str]) -> Path | None:
    """Return the folder that `new_folder` last gave to a run with these settings, if any."""
    files = RUNS.glob(f"{_folder_stem(settings)}-*/{SETTINGS_FILE}")
    for file in sorted(files, key=lambda file: -file.stat().st_mtime):
        with suppress(CasinoError):
            stored = Run(file.parent).settings
            if not differences(stored, with_stored_defaults(stored, settings, given)):
                return file.parent
    return None


def _folder_stem(settings: RunSettings) -> str:
    name: str = re.split("[:.]", settings.algorithm)[-1]
    return name.lower()


def with_stored_defaults(
    stored: RunSettings, wanted: RunSettings, given: Container[str]
) -> RunSettings:
    """Return `wanted` with a stored run's defaults for the settings that aren't `given`."""
    changed = [*FIRST_DEFAULTS] if stored.pins.has_first_defaults else []
    if changed and stored.network == FIRST_NETWORK:
        changed.append("network")
    omitted = [name for name in changed if name not in given]
    today = defaults_of(wanted.algorithm, wanted.pins)
    then = defaults_of(wanted.algorithm, stored.pins)
    table = dict(wanted.algorithm_settings)
    for name, default in today.items():
        if default != then[name] and name not in given:
            table[name] = stored.algorithm_settings.get(name, then[name])
    return wanted.replace(
        algorithm_settings=table, **{name: getattr(stored, name) for name in omitted}
    )


def check_folder(folder: Path, settings: RunSettings, resume: bool) -> None:
    """Refuse a folder that is neither new, nor empty, nor that of this same run to resume."""
    OutputFolder(folder, RUN_FOLDER)
    if (folder / SETTINGS_FILE).exists():
        name = repr(str(folder))
        if not resume:
            raise CasinoError(f"{name} already holds a run; resume it, or choose another folder")
        require_same_run(Run(folder).settings, settings, name)


@contextmanager
def claimed(folder: Path, settings: RunSettings, resume: bool) -> Iterator[OutputFolder]:
    """Lock the folder against other processes for the block, with the run's settings in it."""
    with output_folder(folder, RUN_FOLDER) as output:
        check_folder(folder, settings, resume)
        for leftover in folder.rglob(_UNFINISHED_WRITES):
            leftover.unlink()
        if not (folder / SETTINGS_FILE).exists():
            output.write(SETTINGS_FILE, settings_text(settings))
        yield output


def write_closing_table(folder: Path, results: str) -> None:
    """Write results.json, unless an earlier release has let a tournament keep its own there."""
    if (folder / LOG).exists():
        warn(f"{str(folder)!r} holds a tournament too, so its {RESULTS_FILE} is left as it is")
        return
    with output_folder(folder, RUN_FOLDER) as output:
        output.write(RESULTS_FILE, results)
