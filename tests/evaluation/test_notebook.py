"""Runs the cells of examples/scoring.ipynb in one `__main__` namespace, as a kernel does."""

import json
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "scoring.ipynb"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_example_notebook_runs(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["scores"]["f1_average"] == 100
    assert names["images"].articles.to_dict() == {1: 2, 2: 0, 3: 1, 4: 2}
    assert names["tests"].difference["f1_average"] == pytest.approx(100 / 3)
    assert set(names["results"].status) == {"finished"}
    assert "Human" in names["results"]._repr_html_()
