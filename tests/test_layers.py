"""What import-linter, in `make lint`, can't see of how imports run."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

import casino_agents
import casino_env
from casino_agents import algorithms, cli
from casino_agents.integrations import registration
from casino_agents.players import catalogue
from casino_agents.training import config as declarations

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts): path
    for folder in (ROOT / "casino_env", ROOT / "agents" / "casino_agents")
    for path in sorted(folder.rglob("*.py"))
}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LAYERS = next(
    contract["layers"]
    for contract in PROJECT["tool"]["importlinter"]["contracts"]
    if contract["type"] == "layers"
)
# Every table of names that are imported only when they are used.
BY_STRING = {
    "casino_agents": casino_agents.EXPORTS.values(),
    "casino_agents.algorithms": algorithms.EXPORTS.values(),
    "casino_agents.cli": [command.reference for command in cli.COMMANDS.values()],
    "casino_agents.integrations.registration": registration.ENTRY_POINTS.values(),
    "casino_agents.players.catalogue": [
        agent.reference
        for agent in (
            *catalogue.BUILT_IN.values(),
            catalogue.FROM_WEIGHTS,
            catalogue.FROM_NETWORK,
            catalogue.TEAM,
        )
    ],
    "casino_agents.training.config": declarations.BUILT_IN.values(),
    "casino_env": casino_env._ENTRY_POINTS.values(),
}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def depth_of(module):
    """0 for a package's own `__init__`, which stands above all its layers."""
    depths = (
        depth
        for depth, names in enumerate(LAYERS, 1)
        for name in re.split(" [|:] ", names)
        if f"{module}.".startswith(f"{name}.")
    )
    return next(depths, 0)


@pytest.mark.parametrize("holder", BY_STRING)
def test_imports_by_string_keep_to_the_layers(holder):
    for reference in BY_STRING[holder]:
        module = reference.partition(":")[0]
        assert module in MODULES or f"{module}.__init__" in MODULES
        assert depth_of(module) >= depth_of(holder), reference


def test_those_tables_hold_every_reference_to_a_module_of_ours():
    listed = {reference for table in BY_STRING.values() for reference in table}
    texts = {
        node.value
        for path in MODULES.values()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    texts.remove("casino_agents.web")  # where Jinja finds that package's own templates
    assert {text for text in texts if re.fullmatch(r"casino_\w+\.[\w.:]+", text)} == listed


def test_the_agents_take_from_the_environment_only_public_names_and_the_low_level_interface():
    agents = [module for module in MODULES if module.startswith("casino_agents")]
    taken = {name for one in agents for name in imported_by(one) if name.startswith("casino_env")}
    offered = {name.rpartition(".")[2] for name in imported_by("casino_env.lowlevel")}
    public = {f"casino_env.{name}" for name in casino_env.__all__}
    assert taken - public - {"casino_env"} == {f"casino_env.lowlevel.{name}" for name in offered}


def test_the_environment_never_imports_torch():
    own = [module for module in MODULES if module.startswith("casino_env")]
    libraries = {name.partition(".")[0] for module in own for name in imported_by(module)}
    assert "numba" in libraries
    assert "torch" not in libraries


def test_every_library_that_the_code_imports_is_declared():
    project = PROJECT["project"]
    listed = [
        *project["dependencies"],
        *(one for extra in project["optional-dependencies"].values() for one in extra),
    ]
    declared = {re.match(r"[\w-]+", one)[0].replace("-", "_") for one in listed}
    imported = {name.partition(".")[0] for module in MODULES for name in imported_by(module)}
    others = imported - declared - sys.stdlib_module_names
    assert others == {"casino_env", "casino_agents", "pyspiel"}  # the last is open_spiel's
