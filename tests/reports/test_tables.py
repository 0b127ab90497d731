import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from novelcap.data.protocols import BENCHMARKS
from novelcap.errors import UserError
from novelcap.evaluation.run_result import Cost, RunResult, Scores
from novelcap.reports import exports
from novelcap.reports.figures import figure4_overlay
from novelcap.reports.folder import open_results
from novelcap.reports.paper import paper_table
from novelcap.reports.render import render
from novelcap.reports.results_file import as_json, with_caption_files
from novelcap.reports.tables import main_tables
from reports.examples import TABLE1_OBJECTS, TABLE1_ROWS, like_table1, made_up

NASTY = dict.fromkeys(["=1+1", "<script>alert(1)</script>", r"\input{x} 50% a_b | &", "[1pt] #~^$"], 10.0)
COCO_OBJECTS = [novel.name for novel in BENCHMARKS.find("heldout-coco").objects]
# The text width of a CVPR paper, in the fonts that are widest.
DOCUMENT = r"\documentclass[10pt]{article}\setlength{\textwidth}{6.875in}\begin{document}\input{table}\end{document}"


def paper(content, **choices):
    return paper_table(main_tables(content)[0], **choices)


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def too_wide(latex, folder):
    """Compiles the table, and returns LaTeX's complaints about what sticks out."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (folder / "table.tex").write_text(latex, encoding="utf-8")
    (folder / "paper.tex").write_text(DOCUMENT)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stdout
    return re.findall(r"Overfull \\hbox.*", done.stdout)


@pytest.mark.parametrize(
    "changes",
    [{}, {"seeds": (0, 1, 2), "departures": ["a few images"]}, {"protocol": "heldout-coco", "objects": COCO_OBJECTS}],
    ids=["flickr8k", "seeds", "coco"],
)
def test_the_default_table1_fits_a_papers_text_width(changes, tmp_path):
    latex = exports.table_latex(paper(like_table1(**changes)))
    assert all(name in latex for name in [*TABLE1_ROWS, *changes.get("objects", TABLE1_OBJECTS)])
    assert too_wide(latex, tmp_path) == []


def test_the_cost_fits_a_papers_text_width(tmp_path):
    results, cost = like_table1(), Cost(123_000_000, 456_000_000, 7200.0, 12.3, None, "8 x NVIDIA H100 80GB HBM3")
    latex = exports.table_latex(paper(replace(results, runs=[replace(run, cost=cost) for run in results.runs])))
    assert "123 M & 456 M & 2 h & 12.3 ms & unknown" in latex
    assert too_wide(latex, tmp_path) == []


def test_too_many_chosen_columns_are_seen_to_stick_out(tmp_path):
    columns = ["f1_average", "meteor", "cider", *(f"f1/{name}" for name in TABLE1_OBJECTS)]
    assert too_wide(exports.table_latex(paper(like_table1(), columns=columns)), tmp_path)


def test_users_text_stays_text(tmp_path):
    table = paper(content := made_up(NASTY))
    for text in (exports.table_csv(table), exports.as_csv(exports.flat_records(content))):
        lines = list(csv.reader(io.StringIO(text)))
        assert [line[0] for line in lines[1:]] == ["'=1+1", *list(NASTY)[1:]]
        assert not any(cell.startswith("=") for line in lines for cell in line)
    latex, markdown = exports.table_latex(table), exports.table_markdown(table)
    assert r"\textbackslash{}input\{x\} 50\% a\_b \textbar{} \&" in latex
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\<script\>" in markdown
    assert r"a\_b \| " in markdown
    assert too_wide(latex, tmp_path) == []


def test_seeds_are_averaged_and_the_best_is_marked():
    table = paper(made_up({"A": 10.0, "B": 30.0}, seeds=(0, 2)), columns=["f1_average"])
    assert [row.text("f1_average") for row in table.names] == ["11.0 ± 1.4", "31.0 ± 1.4"]
    assert exports.table_markdown(table).count("**") == 2
    assert r"\textbf{31.0 $\pm$ 1.4}" in exports.table_latex(table)
    assert "intervals over images and seeds" in exports.table_markdown(table)


def test_rows_are_ranked_only_within_their_track():
    results = made_up({"A": 10.0, "open": 90.0, "B": 20.0})
    results.runs[1] = replace(results.runs[1], track="open")
    (table,) = main_tables(results)
    assert [(table.heading_above(row), row.name, table.is_best(row, "cider")) for row in table.rows] == [
        ("Paper track", "A", False),
        ("", "B", True),
        ("Open track", "open", False),
    ]


def test_every_export_keeps_the_intervals_and_the_notice():
    table = paper(content := made_up({"A": 10.0}, departures=["a few images"]))
    low, high = content.runs[0].splits["test"].intervals["cider"]
    for text in (exports.table_latex(table), exports.table_markdown(table)):
        assert f"[{low:.1f}, {high:.1f}]" in text
        assert "Not comparable with published results: a few images." in text
    (record,) = records(exports.table_csv(table))
    assert [float(record["cider_low"]), float(record["cider_high"])] == [low, high]
    assert (record["comparable"], record["departures"]) == ("False", "a few images")


def test_marks_say_what_differs_from_a_baseline_or_not_from_the_best():
    content = made_up({"far": 10.0, "near": 49.0, "best": 50.0})

    def marks(**choices):
        table = paper(content, columns=["f1_average"], **choices)
        return [table.mark(row, "f1_average") for row in table.names]

    assert marks() == ["", "†", ""]
    assert marks(baseline="far") == ["", "*", "*"]
    assert marks(baseline="near", rows=["far", "best"]) == ["*", ""]


def test_the_command_chooses_and_names_rows_and_columns(swept, cli):
    lrcn, winner = TABLE1_ROWS[0], TABLE1_ROWS[-1]
    rows = {row["row"]: row for row in swept.results()["rows"] if row["in_table"] and row["split"] == "val"}
    choices = ["--column", "cider=C", "--column", "f1/star", "--row", f"{winner}=Ours", "--row", lrcn]

    status, output, _ = cli(swept, "table", "tiny", *choices, "--baseline", lrcn, "--split", "val", "--format", "csv")

    assert status == 0
    assert [(each["model"], float(each["C"]), float(each["f1/star"])) for each in records(output)] == [
        (name, rows[row]["metrics"]["cider"], rows[row]["metrics"]["f1/star"])
        for name, row in (("Ours", winner), (lrcn, lrcn))
    ]
    assert [bool(each["C_p"]) for each in records(output)] == [True, False]
    assert cli(swept, "table", swept.report())[1] == (swept.report() / "table.tex").read_text(encoding="utf-8")
    assert "[" not in cli(swept, "table", "tiny", "--no-intervals", "--format", "md")[1]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"columns": ["cidr=C"]}, "no metric 'cidr=C'. Did you mean 'cider'"),
        ({"rows": ["LRNC"]}, "no row 'LRNC'. Did you mean 'LRCN'"),
        ({"baseline": "published: DCC"}, "no resampled scores"),
    ],
)
def test_a_wrong_choice_is_refused(choices, message):
    with pytest.raises(UserError, match=message):
        paper(like_table1(protocol="heldout-coco"), **choices)


@pytest.mark.parametrize("departures", [[], ["a few images"]])
def test_the_papers_figures_stand_only_beside_full_coco(departures):
    (table,) = main_tables(made_up({"A": 1.0, "B": 9.0}, protocol="heldout-coco", departures=departures))
    quoted = {row.name: row.values["f1_average"] for row in table.rows[2:]}
    assert len(quoted) == (0 if departures else 6)
    assert departures or quoted["LSTM-C (one-hot+GloVe)"] == 55.66
    assert [row.name for row in table.rows if table.is_best(row, "f1_average")] == ["B"]
    assert ("As published by Yao et al." in exports.table_latex(paper_table(table))) == (not departures)


def test_results_are_stored_and_read_without_loss(swept):
    results = open_results(swept.report() / "results.json")
    assert as_json(results) == swept.results()
    scores = results.best.splits["test"]
    assert scores.predictions().records() == json.loads((swept.report() / scores.captions).read_text())
    assert scores.resampled.keys() == scores.metrics.keys()


def test_caption_files_are_named_by_their_row():
    runs = [
        ("NOC (one-hot)", None, 0),
        ("noc one hot", None, 0),
        ("../λ=0.2", 3, 0),
        ("../λ=0.2", 3, 1),
        ("?", None, 0),
    ]
    results = [
        RunResult(row, row, "noc", None, {}, seed, trial, splits={"test": Scores({})}) for row, trial, seed in runs
    ]
    stems = ["noc-one-hot", "noc-one-hot-2", "λ-0.2-trial3-seed0", "λ-0.2-trial3-seed1", "row"]
    files = [run.splits["test"].captions for run in with_caption_files(results)]
    assert files == [f"captions/{stem}-test.json" for stem in stems]


def test_two_sweeps_over_lambda_are_overlaid_and_their_budgets_stated(swept, tmp_path):
    shutil.copytree(swept.report(), folder := tmp_path / "report")
    results = swept.results()
    (sweep,) = results["sweeps"]
    assert "not equally tuned. Trials for LRCN: 1; DCC: 1;" in (folder / "index.html").read_text()
    assert not (folder / "figure4-overlay.png").exists()

    trials = [row for row in results["rows"] if row["row"] == sweep["row"]]
    results["rows"] = [*trials, *(row | {"row": "_$again$"} for row in trials)]
    results["sweeps"].append(sweep | {"row": "_$again$"})
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "details.json").write_text(json.dumps({"format": 1, "resampled": {}, "gallery": None}))
    render(folder)
    assert "the same search budget: 11 trials" in (folder / "index.html").read_text()
    assert (folder / "figure4-overlay.pdf").read_bytes().startswith(b"%PDF")
    doubled = open_results(folder / "results.json")
    figure = figure4_overlay(doubled, doubled.sweeps, ["f1_average", "meteor"])
    assert [text.get_text() for text in figure.legends[0].texts][1] == "_$again$ (re-decoded)"
    assert [(len(axes.lines), len(axes.collections)) for axes in figure.axes] == [(2, 2), (2, 2)]
