import importlib
import sys

import pytest

from casino_agents import make_agent
from casino_env import CasinoError

LIBRARIES = ("pyspiel", "open_spiel", "stable_baselines3", "textarena", "datasets", "pyarrow")


@pytest.fixture
def without_libraries(monkeypatch):
    own = [
        f"casino_agents.integrations.{name}"
        for name in ("sb3", "openspiel", "ismcts", "textarena", "trl")
    ]
    own.append("casino_agents.datasets")
    for name in [name for name in sys.modules if name.startswith((*own, *LIBRARIES))]:
        monkeypatch.delitem(sys.modules, name)
    for library in LIBRARIES:
        monkeypatch.setitem(sys.modules, library, None)


@pytest.mark.parametrize("extra", ["sb3", "openspiel", "textarena", "trl"])
def test_an_import_names_the_install_command(without_libraries, extra):
    with pytest.raises(CasinoError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(f"casino_agents.integrations.{extra}")


def test_ismcts_names_the_install_command(without_libraries):
    with pytest.raises(CasinoError, match=r"pyspiel.*pip install '\.\[openspiel\]'"):
        make_agent("ismcts")


def test_a_data_set_names_the_install_command(without_libraries):
    with pytest.raises(CasinoError, match=r"pyarrow.*pip install '\.\[data\]'"):
        importlib.import_module("casino_agents.datasets.writing")
