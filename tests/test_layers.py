"""Imports run one way."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts): path
    for folder in (ROOT / "casino_env", ROOT / "agents" / "casino_agents")
    for path in sorted(folder.rglob("*.py"))
}
# "*" stands for a package's loose modules, which serve all its layers.
LAYERS = [
    *(f"casino_env.{name}" for name in ("*", "rules", "game", "picture", "encoding")),
    *(f"casino_env.{name}" for name in ("envs", "casino_v0", "__init__")),
    *(f"casino_agents.{name}" for name in ("*", "networks", "players", "arena", "ppo")),
    "casino_agents.integrations",
    *(f"casino_agents.{name}" for name in ("experiments", "web", "cli", "__init__", "__main__")),
]


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    package, _, rest = name.partition(".")
    part = f"{package}.{rest.partition('.')[0]}"
    if part in LAYERS:
        return LAYERS.index(part)
    assert f"{part}.__init__" not in MODULES, f"give {part} a place in LAYERS"
    return LAYERS.index(f"{package}.*" if part in MODULES else f"{package}.__init__")


@pytest.mark.parametrize("package", ["casino_env", "casino_agents"])
def test_no_module_imports_from_a_later_layer(package):
    imports = [
        (module, name)
        for module in MODULES
        for name in imported_by(module)
        if module.startswith(package) and name.startswith("casino_")
    ]
    assert imports
    assert [(module, name) for module, name in imports if layer_of(name) > layer_of(module)] == []


def test_the_environment_never_imports_torch():
    own = [module for module in MODULES if module.startswith("casino_env")]
    libraries = {name.partition(".")[0] for module in own for name in imported_by(module)}
    assert "numba" in libraries
    assert "torch" not in libraries


def test_every_library_that_the_code_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = [
        *project["dependencies"],
        *(one for extra in project["optional-dependencies"].values() for one in extra),
    ]
    declared = {re.match(r"[\w-]+", one)[0].replace("-", "_") for one in listed}
    imported = {name.partition(".")[0] for module in MODULES for name in imported_by(module)}
    others = imported - declared - sys.stdlib_module_names
    assert others == {"casino_env", "casino_agents", "pyspiel"}  # the last is open_spiel's
