"""`cot notebooks` writes notebooks that run in Jupyter."""

import nbformat
import pytest
from nbclient import NotebookClient

from cot.places import NOTEBOOKS

NOTEBOOK_NAMES = sorted(path.stem for path in NOTEBOOKS.glob("*.py"))
HEADINGS = [
    "Train",
    "Ask",
    "Plant a thought",
    "Vote",
    "Look at attention",
    "Change this and predict",
]


def test_notebooks_share_headings_and_setup_cell(cot, tmp_path):
    assert cot("notebooks", "--out", tmp_path, "--source", "https://example.org/it's.whl")[0] == 0
    first_cells = set()
    for number in (1, 2, 3):
        cells = nbformat.read(tmp_path / f"lecture_{number}.ipynb", 4).cells
        headings = [cell.source.splitlines()[0].removeprefix("## ") for cell in cells]
        assert [heading for heading in headings if heading in HEADINGS] == HEADINGS
        first_cells.add(cells[1].source)
    (cell,) = first_cells
    exec(cell, namespace := {})
    assert namespace["SOURCE"] == "https://example.org/it's.whl"


def test_edited_notebook_is_not_overwritten(cot, tmp_path):
    assert cot("notebooks", "--out", tmp_path)[0] == cot("notebooks", "--out", tmp_path)[0] == 0
    (tmp_path / "lecture_2.ipynb").write_text("my answers")
    assert cot("notebooks", "--out", tmp_path)[0] == 2


@pytest.mark.installed
@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_notebook_executes_and_plots_attention(cot, tmp_path, name):
    cot("notebooks", "--out", tmp_path)
    notebook = nbformat.read(tmp_path / f"{name}.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
