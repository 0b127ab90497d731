import csv
import io

import pytest

from novelcap.reports import exports
from novelcap.reports.tables import main_tables

NASTY = ["=1+1", "<script>alert(1)</script>", r"\input{x} 50% a_b | &"]


def results(names=("A",), protocol="heldout-custom", comparable=True, seeds=(0,)):
    rows = [
        dict.fromkeys(["trial", "run_id", "selected", "model"])
        | {
            "name": name,
            "row": name,
            "seed": seed,
            "split": "test",
            "status": "finished",
            "in_table": True,
            "comparable": comparable,
        }
        | {"captions": f"{name}{seed}", "params": {"data.held_out": name}, "intervals": {}, "objects": [{}] * 8}
        | {"metrics": {"f1_average": 10.0 * (number + seed), "meteor": None, "cider": 5.0}}
        for number, name in enumerate(names)
        for seed in seeds
    ]
    return {"protocol": protocol, "sweeps": [], "rows": rows}


def test_users_text_stays_text():
    (table,) = main_tables(content := results(NASTY))
    for text in (exports.table_csv(table), exports.results_csv(content)):
        lines = list(csv.reader(io.StringIO(text)))
        assert [line[0] for line in lines[1:]] == ["'=1+1", *NASTY[1:]]
        assert not any(cell.startswith("=") for line in lines for cell in line)
    latex, markdown = exports.table_latex(table), exports.table_markdown(table)
    assert r"\textbackslash{}input\{x\} 50\% a\_b \textbar{} \&" in latex
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\<script\>" in markdown
    assert r"a\_b \| " in markdown


def test_seeds_are_averaged_and_the_best_is_marked():
    resampled = {f"{name}{seed}": {"f1_average": [seed, seed + 100]} for name in "AB" for seed in (0, 2)}
    (table,) = main_tables(results("AB", seeds=(0, 2)), resampled)
    assert [line.text("f1_average") for line in table.lines] == ["10.0 ± 14.1", "20.0 ± 14.1"]
    assert table.lines[0].intervals["f1_average"] == [3.5, 98.5]
    assert exports.table_markdown(table).count("**") == 2
    assert r"\textbf{20.0 $\pm$ 14.1}" in exports.table_latex(table)


@pytest.mark.parametrize("comparable", [True, False])
def test_the_papers_figures_stand_only_beside_full_coco(comparable):
    (table,) = main_tables(results(protocol="heldout-coco", comparable=comparable))
    quoted = {line.name: line.values["f1_average"] for line in table.lines[1:]}
    assert len(quoted) == 6 * comparable
    assert not comparable or quoted["LSTM-C (one-hot+GloVe), as published by Yao et al."] == 55.66
    assert not any(table.is_best(line, "f1_average") for line in table.lines[1:])
