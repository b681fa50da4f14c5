"""The manual's code runs, and its links lead somewhere."""

import pkgutil
import re
from pathlib import Path

import pytest

from casino_agents.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def name_of(path):
    return path.name


def code_of(page):
    """A block marked `py` is a fragment, and is not run."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=name_of)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in code_of(page):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text("utf-8")] == []


INTERFACE = (ROOT / "docs" / "interface.md").read_text("utf-8")
PUBLIC_MODULES = re.findall(r"^(?:##|\|) `(casino_[\w.]+)`", INTERFACE, re.MULTILINE)


def test_the_page_of_the_interface_has_every_command_and_export_and_no_other():
    assert set(re.findall(r"`casino (\w+)`", INTERFACE)) == set(COMMANDS)
    for module in PUBLIC_MODULES:
        section = re.search(rf"^## `{module}`\n(.*?)^#", INTERFACE, re.MULTILINE | re.DOTALL)
        row = rf"^\| `{module}` \|(.*)"
        cells = re.findall(
            r"^\| (`.*?)\|" if section else row, section[1] if section else INTERFACE, re.MULTILINE
        )
        assert set(re.findall(r"`(\w+)`", " ".join(cells))) == exports_of(module)


def exports_of(module):
    """Read, since some of these can't be imported without other libraries."""
    folder = ROOT / ("agents" if module.startswith("casino_agents") else "")
    path = folder.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    return set(re.findall(r"\w+", "".join(re.findall(r"__all__ = \[(.*?)\]", source, re.DOTALL))))


def imports_of_the_manual():
    """Every dotted path that the manual, the examples and the notebooks import or name."""
    files = [*PAGES, *ROOT.glob("examples/*.py"), *ROOT.glob("notebooks/*.ipynb")]
    text = "\n".join(file.read_text("utf-8") for file in files)
    paths = set(re.findall(r"\bcasino_(?:env|agents)(?:\.\w+)+", text))
    for module, names in re.findall(r"from (casino_[\w.]+) import ([\w, ]+)", text):
        paths |= {f"{module}.{name.strip()}" for name in names.split(",")}
    return paths


def test_the_manual_uses_only_public_modules():
    paths = imports_of_the_manual() - set(PUBLIC_MODULES)
    assert [path for path in paths if path.rpartition(".")[0] not in PUBLIC_MODULES] == []


@pytest.mark.parametrize("module", [one for one in PUBLIC_MODULES if "." in one])
def test_the_docstrings_and_the_architecture_agree_with_that_page(module):
    package, _, inner = module.partition(".")
    architecture = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    for text in pkgutil.resolve_name(package).__doc__, architecture.split("## What is public")[1]:
        assert re.search(rf"`{inner}(\.main)?`", text)
