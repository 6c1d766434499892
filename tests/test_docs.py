"""Every example in the manual and every notebook runs."""

import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import polyjit

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """The examples of a page are one script, with the line numbers of the page."""
    parts = EXAMPLE.split(page.read_text())
    script = tmp_path / f"{page.stem}_examples.py"
    script.write_text("".join(f"\n{part}" if k % 2 else "\n" * part.count("\n") for k, part in enumerate(parts)))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)


def test_reference_covers_the_public_names():
    reference = (ROOT / "docs/api.md").read_text()
    program = polyjit.jit(lambda: None).inspect()
    names = [*polyjit.__all__, *(name for name in dir(program) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", reference)] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_has_outputs_and_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs
    assert not any("FallbackWarning" in output.get("text", "") for output in outputs)


def test_the_readme_shows_the_c_of_its_example(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (script := tmp_path / "model.py").write_text(EXAMPLE.search(readme)[1])
    plain = polyjit.jit(runpy.run_path(script)["softmax"].__wrapped__, opt=1)
    shown = re.search(r"^```c\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[1]
    assert shown in plain.inspect(np.ones((3, 9), np.float32)).c
