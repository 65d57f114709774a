"""Writes tutorial.ipynb from tutorial.md. Run it whenever that page changes."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

PAGE = Path(__file__).with_name("tutorial.md")
CODE = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
# The page shows what the code prints and draws. A notebook shows that by running it.
RESULT = re.compile(r"^```text\n.*?^```\n|^!\[[^\n]*\n", re.DOTALL | re.MULTILINE)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook(page):
    cells = []
    for i, part in enumerate(CODE.split(RESULT.sub("", page))):
        if part.strip():
            new_cell = new_code_cell if i % 2 else new_markdown_cell
            cells.append(new_cell(part.strip(), id=f"cell-{i}"))
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


if __name__ == "__main__":
    nbformat.write(notebook(PAGE.read_text("utf-8")), PAGE.with_suffix(".ipynb"))
