import os
import sys
from pathlib import Path

import pytest

from casino_agents import evaluate
from casino_agents.common.names import split_options
from casino_agents.parallel.bundle import pack, with_relative_paths
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError

FILES = (
    "bots/mine.py bots/other.py bots/tools/__init__.py bots/tools/deep/cards.py bots/secret.txt "
    "runs/a/weights.safetensors runs/a/checkpoint.safetensors model/part/1.bin top.py greedy"
)
CODE = "bots/mine.py bots/other.py bots/tools/__init__.py bots/tools/deep/cards.py"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in FILES.split():
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    monkeypatch.chdir(tmp_path / "project")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("greedy", ""),
        ("json:loads", ""),
        ("runs/a:temperature=1", "runs/a/weights.safetensors"),
        ("runs/a:network=bots/mine.py:Net", f"runs/a/weights.safetensors {CODE}"),
        ("bots/mine.py:Bot:data=model,mood=calm", f"model/part/1.bin {CODE}"),
        ("top:Bot", "top.py"),
    ],
)
def test_what_is_sent(name, expected):
    files = [
        file
        for file in pack(AgentSpec.parse(name).files()).files
        if file.is_relative_to(Path.cwd())
    ]
    assert {os.path.relpath(file) for file in files} == set(expected.split())


def test_names_mean_the_same_where_the_bundle_is_unpacked(tmp_path, monkeypatch):
    top = Path.cwd()
    monkeypatch.chdir("bots")
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = f"{top}/top.py:Bot:data={top}/model,run=../runs/a,mood='7',depth=7"
    packed, (source, options) = (
        pack(AgentSpec.parse(name).files()),
        split_options(with_relative_paths(name)),
    )
    top.rename(tmp_path / "gone")
    monkeypatch.chdir(tmp_path)
    with packed.unpacked(tmp_path / "worker"):
        assert Path(source.removesuffix(":Bot")).read_text() == "top.py"
        assert Path(options["data"], "part", "1.bin").read_text() == "model/part/1.bin"
        assert Path(options["run"], "weights.safetensors").exists()
    assert not (tmp_path / "worker").exists()
    assert (options["mood"], options["depth"]) == ("7", 7)


def test_more_than_a_gibibyte_is_refused():
    os.truncate("runs/a/weights.safetensors", 2**30 + 1)  # which takes no room on disk
    with pytest.raises(CasinoError, match=r"the largest is 'runs/a/weights\.safetensors'"):
        pack(AgentSpec.parse("runs/a").files())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"ray": ray}, "'auto' or the head's HOST:PORT") for ray in ("", "local", "head", True)),
        ({"ray": "auto", "workers": 2}, "either workers or ray"),
        ({"ray": "auto"}, r"pip install '\.\[ray\]'"),
    ],
)
def test_a_wrong_request_for_a_cluster_is_refused(options, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(CasinoError, match=cause):
        evaluate("greedy", "random", **options)
