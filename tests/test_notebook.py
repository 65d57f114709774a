"""The tutorial's notebook is the page, and gives the page's results in a real kernel."""

import doctest
import re
import runpy
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parent.parent / "docs"
PAGE = (DOCS / "tutorial.md").read_text("utf-8")


def read():
    return nbformat.read(DOCS / "tutorial.ipynb", as_version=4)


def test_it_is_in_step_with_the_page():
    made = runpy.run_path(str(DOCS / "make_notebook.py"))["notebook"](PAGE)
    assert read() == made, "run: python docs/make_notebook.py"


def test_it_prints_and_draws_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(DOCS.parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = NotebookClient(read(), timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    results = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    shown = re.findall(r"^```text\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    for outputs, expected in zip(results, shown, strict=True):
        printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed
    pictures = [
        output for outputs in results for output in outputs if "image/svg+xml" in output.get("data", ())
    ]
    assert len(pictures) == PAGE.count("\n![")
