"""`novelcap report`, and results in a notebook."""

import shutil

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import novelcap
from helpers import TABLE_ROWS, Project
from reports.examples import TABLE1_ROWS, finish


@pytest.fixture
def copy(swept, tmp_path):
    shutil.copytree(swept.root, tmp_path / "copy")
    return Project(tmp_path / "copy")


def contents(folder):
    files = [path for path in folder.rglob("*.*") if "earlier" not in path.parts and path.suffix != ".pdf"]
    return {path: path.read_bytes() for path in files}


def test_a_damaged_folder_is_rebuilt_and_a_job_named_twice_counts_once(copy, cli):
    good = contents(copy.report())
    for path in good:
        path.write_bytes(b'\xff{"format')
    shutil.rmtree(copy.report() / "captions")
    assert cli(copy, "report", "tiny", "tiny")[:2] == (0, f"{copy.report() / 'index.html'}\n")
    assert contents(copy.report()) == good


def test_jobs_side_by_side_keep_their_rows_names(copy, cli):
    finish(copy, copy.job(name="other", rows={"Mine": {"model.kind": "noc"}}))
    assert cli(copy, "report", "tiny", "other")[0] == 0
    names = pd.read_csv(copy.report("tiny-vs-other") / "table.csv")["model"].tolist()
    own = pd.read_csv(copy.report() / "table.csv")["model"].tolist()
    assert names == [*(f"tiny: {name}" for name in own), "other: Mine"]
    assert own[-1].startswith(f"{TABLE1_ROWS[-1]} (")
    merged = copy.report("tiny-vs-other") / "per-image/other-mine-test.csv"
    assert merged.read_bytes() == (copy.report("other") / "per-image/mine-test.csv").read_bytes()


def test_a_notebook_shows_the_table_and_anything_derived_as_a_plain_frame(table):
    results = novelcap.load_results("table", workspace=table.workspace)
    shown = BeautifulSoup(results._repr_html_(), "html.parser").table
    assert [cell.text for cell in shown.select("tbody th")] == list(TABLE_ROWS)
    f1 = [cell.text for cell in shown.select("thead th")].index("F1") - 1
    on_test = results[results["split"] == "test"]
    values = [line.select("td")[f1].text.partition("[")[0] for line in shown.select("tbody tr")]
    assert values == [f"{value:.1f}" for value in on_test["f1_average"]]
    assert type(on_test) is pd.DataFrame


def test_dir_lists_the_api():
    assert {"run", "load_model", "load_results", "score", "compare", "Captioner"} <= set(dir(novelcap))
    assert all(hasattr(novelcap, name) for name in dir(novelcap))
