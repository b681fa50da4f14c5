"""What is fuzzed: how each target reads some bytes, and good examples to start from.

A target writes its files in the working folder.
"""

import io
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file

from casino_agents import Run, evaluate, make_agent, parse_reply
from casino_agents.arena.entrants import Conditions, enter
from casino_agents.arena.folder import LOG, TOURNAMENT_FOLDER, Folder, Storage, header_of, pins_in
from casino_agents.common.names import FIRST_PINS, Pins
from casino_agents.common.storage import output_folder
from casino_agents.experiments.plan import read_plan
from casino_agents.networks.tensor_files import TensorFormat
from casino_agents.parallel.bundle import with_relative_paths
from casino_agents.players import spec
from casino_agents.players.spec import AgentSpec
from casino_agents.training.flat_config import layers_of, settings_text
from casino_agents.training.train import resolve_run
from casino_env import BatchEnv, CasinoError, Game, Move, Rules
from tests.fuzz import arrays
from tests.releases import FOLDER

SAMPLES = Path(__file__).parents[1] / "samples"
STORED = FOLDER / "593cb3d" / "stored"


class Target(NamedTuple):
    read: Callable[[bytes], object]
    examples: Callable[[], list[bytes]]


def attempt(target, data):
    try:
        target.read(data)
    except CasinoError as error:
        message = str(error)
    else:
        return
    assert "\n" not in message, message


def _text(data):
    return data.decode(errors="surrogateescape")


def _file(name, data):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def _contents(*paths):
    return lambda: [path.read_bytes() for path in paths]


def _spelt(*texts):
    return lambda: [text.encode() for text in texts]


def _move(data):
    move = Move.parse(_text(data))
    assert Move.parse(str(move)) == move
    with suppress(CasinoError):
        _game_in_position().play(move)


_POSITION = (
    "casino-position 1; rules standard sweeps=true; hands 7H 9C / 2D 5S; loose 3C 4D 10\u2666; "
    "builds 9 [3D 6C] of seat 0; scores 12 / 10"
)


def _game_in_position():
    return Game.from_position(_POSITION)


def _position(data):
    game = Game.from_position(_text(data))
    assert Game.from_position(game.position()).position() == game.position()
    arrays.play_on(game)


def _record(data):
    game = Game.load(_file("record.txt", data))
    assert Game.from_record(game.record()).history == game.history


class _Stub:
    """Stands for whatever a name would load, since that may be any function."""

    def __init__(self, path=None, *, worlds=1, temperature=0, network=None):
        pass

    def choose(self, view):
        pass


def _name(data):
    parsed = AgentSpec.parse(_text(data), Pins(FIRST_PINS))
    loaders = dict.fromkeys(("load_object", "resolve_name"), lambda _reference: _Stub)
    with patch.multiple(spec, **loaders, load_agent=_Stub):
        for name in map(str, parsed.expanded()):
            make_agent(name)
            str(AgentSpec.parse(name).with_paths(with_relative_paths))


def _name_examples():
    """The working folder becomes a run with one snapshot."""
    _file("settings.toml", b"keep_every = 1000"), _file("snapshots/1000.safetensors", b"")
    return [
        b"greedy",
        b"champion:worlds=1e2",
        b".:temperature=0.5,network=a.py:N",
        b"~/b.py:A:worlds=[{1:'a'}]",
        b"b:A:worlds=x + .@1e3",
        b"'a+b''s.py':A:worlds='c@1,d=2'+.@all",
    ]


def _reply(data):
    game = _game_in_position()
    parse_reply(_text(data), game.view(game.turn))


def _settings(data):
    file = _file("settings.toml", data)
    # Resuming would read whichever path the fuzzer has made up, and an algorithm import it.
    settings, _ = resolve_run(layers_of(file, {"resume": False, "algorithm": "mmd"}))
    file.write_text(settings_text(settings), encoding="utf-8")
    assert Run(".").settings == settings


def _experiment(data):
    read_plan(_file("experiment.toml", data)).jobs(Path("out"))


def _weights(data):
    TensorFormat("casino-weights", 2).load(_file("weights.safetensors", data))


def _run(data):
    """The summary, and after a null byte the metrics."""
    summary, _, metrics = data.partition(b"\0")
    _file("run/run.json", summary), _file("run/metrics.csv", metrics)
    shutil.copy(STORED / "run" / "settings.toml", "run")
    run = Run("run")
    return (
        str(run),
        run.metrics,
        [point["margin"] + point["steps"] for point in run.summary["curve"]],
    )


def _run_examples():
    run = STORED / "experiment" / "alone" / "seed-0"
    return [(run / "run.json").read_bytes() + b"\0" + (run / "metrics.csv").read_bytes()]


_CONDITIONS = Conditions(Rules(), 2, "round", 0, 2)


def _log(data):
    folder = _file(f"tournament/{LOG}", data).parent
    pins = pins_in(folder)
    entrants = enter(["greedy", "random"], pins=pins)
    header = header_of(_CONDITIONS, False, pins, {one.label: one.fingerprint() for one in entrants})
    with output_folder(folder, TOURNAMENT_FOLDER) as output:
        Folder(output, header, _CONDITIONS, entrants, Storage(folder))


def _log_examples():
    evaluate("greedy", "random", matches=2, episode="round", out="example")
    header, line = Path("example", LOG).read_bytes().splitlines()
    older = json.loads(header) | {"version": 1, "agents": {"greedy": "0", "random": "1"}}
    return [header + b"\n" + line, json.dumps(older).encode() + b"\n" + line]


def _batch(data):
    """NumPy opens the archive, and its arrays are read only as `restore` asks for them."""
    try:
        archive = np.load(io.BytesIO(data))
    except Exception:
        return
    BatchEnv(2, seed=0, rules="standard").restore(archive)


def _batch_examples():
    np.savez(archive := io.BytesIO(), **load_file(SAMPLES / "batch-v1.safetensors"))
    return [archive.getvalue()]


TARGETS = {
    "move": Target(_move, _spelt("7H trails", "7H takes 3C 4D", "7h builds 9 on 2\u2666 10s")),
    "position": Target(
        _position,
        lambda: [
            _POSITION.encode(),
            b"casino-position 1; rules tiny deck=AHAS2H2S3H3S5D5C; hands AH 2S / 3H 5D",
            *_contents(SAMPLES / "position-v1.txt", STORED / "position.txt")(),
        ],
    ),
    "record": Target(_record, _contents(*sorted(SAMPLES.glob("record-*")), STORED / "record.txt")),
    "name": Target(_name, _name_examples),
    "reply": Target(
        _reply, _spelt("<think></think>Answer: 1", "7h takes 3♣ and 4D.", r"So \boxed{1}")
    ),
    "settings": Target(
        _settings,
        lambda: [
            (STORED / "stopped" / "settings.toml").read_bytes(),
            "Rules = \u201clittle\u201d\nsteps = 1e3 # x\nout = 'a\\b'\nsweeps = TRUE".encode(),
        ],
    ),
    "experiment": Target(
        _experiment, _contents(SAMPLES / "experiment-v1.toml", STORED / "experiment.toml")
    ),
    "weights": Target(_weights, _contents(STORED / "run" / "weights.safetensors")),
    "run": Target(_run, _run_examples),
    "log": Target(_log, _log_examples),
    "batch": Target(_batch, _batch_examples),
    "observation": Target(arrays.observation, lambda: [bytes([number, 7]) for number in range(40)]),
    "steps": Target(arrays.steps, lambda: [bytes(range(number, 200)) for number in range(8)]),
}
