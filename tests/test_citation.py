import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_citation_names_this_version_and_no_person():
    citation = (ROOT / "CITATION.cff").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    fields = dict(re.findall(r"^([\w-]+): (.*)", citation, re.MULTILINE))
    assert (fields["version"], fields["license"]) == (project["version"], project["license"])
    assert re.findall(r"[\w-]*names?: .*", citation) == [f"name: The {project['name']} project"]
