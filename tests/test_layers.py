"""What import-linter, in `make lint`, can't see of how imports run."""

import ast
import re
import sys
import tomllib
from pathlib import Path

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
# The one agent that lives with the library that it needs. The catalogue only names it.
UPWARDS = {"casino_agents.integrations.ismcts:ISMCTSAgent"}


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


def references_in(module):
    """The texts of the form `module:Name` by which it imports something when that is first used."""
    nodes = ast.walk(ast.parse(MODULES[module].read_bytes()))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return {text for text in texts if re.fullmatch(r"casino_\w+\.[\w.]+:\w+", str(text))}


def test_imports_by_name_lead_somewhere_and_keep_to_the_layers():
    upwards = set()
    for holder in MODULES:
        for reference in references_in(holder):
            module = reference.partition(":")[0]
            assert module in MODULES or f"{module}.__init__" in MODULES
            if depth_of(module) < depth_of(holder):
                upwards.add(reference)
    assert upwards == UPWARDS


def test_only_one_package_touches_numba():
    users = {one for one in MODULES if any(name.startswith("numba") for name in imported_by(one))}
    assert {module.rpartition(".")[0] for module in users} == {"casino_env._jit"}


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
