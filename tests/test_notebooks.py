import os
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from helpers import ROOT


@pytest.mark.notebooks
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_pictures(path, tmp_path, monkeypatch, request):
    if path.stem == "face_swap":
        request.getfixturevalue("face_models")
    monkeypatch.setenv("DFKERAS_NOTEBOOK_STEPS", "2")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert list(tmp_path.glob("runs/*/checkpoints/step-000000002.npz"))
