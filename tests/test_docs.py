"""The manual's code runs, and its links lead somewhere."""

import pkgutil
import re
from pathlib import Path

import pytest

from casino_agents.cli import COMMANDS
from tests.releases.interface import imports_of_the_manual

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


def test_the_page_of_the_interface_has_every_export_and_command():
    missing = [f"casino {name}" for name in COMMANDS if f"`casino {name}`" not in INTERFACE]
    for module in PUBLIC_MODULES:
        if "integrations" not in module:  # those need other libraries
            names = getattr(pkgutil.resolve_name(module), "__all__", ())
            missing += [name for name in names if f"`{name}`" not in INTERFACE]
    assert missing == []


def test_the_manual_uses_only_public_modules():
    paths = imports_of_the_manual(ROOT) - {"casino_env.lowlevel", *PUBLIC_MODULES}
    assert [path for path in paths if path.rpartition(".")[0] not in PUBLIC_MODULES] == []


@pytest.mark.parametrize("module", [one for one in PUBLIC_MODULES if "." in one])
def test_the_docstrings_and_the_architecture_agree_with_that_page(module):
    package, _, inner = module.partition(".")
    architecture = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    for text in pkgutil.resolve_name(package).__doc__, architecture.split("## What is public")[1]:
        assert re.search(rf"`{inner}(\.main)?`", text)
