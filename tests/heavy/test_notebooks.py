"""Each notebook runs from its first cell to its last."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.commands import PATIENCE

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
# No assertion reads how strong a notebook's networks get.
STEPS = re.compile(r"""\b(steps"? ?[=:] ?)[\d_]+""")


def shorten_training(notebook):
    for cell in notebook.cells:
        cell.source = STEPS.sub(lambda found: f"{found[1]}16_384", cell.source)


def pictures_in(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return sum(any("image/" in kind for kind in output.get("data", {})) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs_and_shows_the_pictures_that_it_is_stored_with(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    stored = pictures_in(notebook)
    shorten_training(notebook)
    NotebookClient(notebook, timeout=PATIENCE, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures_in(notebook) == stored > 0


def test_the_human_mode_keeps_one_picture_up_to_date_in_each_cell():
    start = "import casino_env\nenv = casino_env.env(render_mode='human')\nenv.reset(seed=0)\n"
    cells = [start + "env.step(env.actions_for('AH trails')[0])", "env.render()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=PATIENCE).execute()
    for cell in notebook.cells:
        (picture,) = (output for output in cell.outputs if "data" in output)
        assert "Seat 0 to move" in picture.data["image/svg+xml"]
