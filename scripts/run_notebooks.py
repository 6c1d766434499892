"""Execute the notebooks, or those that are named, and store their outputs in them."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"


def run(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as directory:
        NotebookClient(
            notebook, timeout=300, record_timing=False, resources={"metadata": {"path": directory}}
        ).execute()
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb")):
        print(path)
        run(path)
