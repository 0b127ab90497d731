"""Makes the page, figures and exports of a report folder from its results.json and details.json alone."""

from pathlib import Path

from novelcap.earlier.reports import upgrade_details
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.reports import exports, figures, page
from novelcap.reports.folder import DETAILS, PAGE, RESULTS
from novelcap.reports.paper import cost_columns, paper_table
from novelcap.reports.results_file import FORMAT, read_results
from novelcap.reports.tables import Table, main_tables, trial_rows
from novelcap.storage.files import read_versioned, write_text


def render(folder: Path) -> None:
    details = upgrade_details(read_versioned(folder / DETAILS, FORMAT))
    results = read_results(folder / RESULTS, details["resampled"])
    tables = main_tables(results)
    table_files = _table_files(tables[0]) if tables else {}
    for name, text in (table_files | {"results.csv": exports.as_csv(exports.flat_records(results))}).items():
        write_text(folder / name, text)
    sweeps = [sweep for sweep in results.sweeps if any(row.values for row in trial_rows(results, sweep))]
    charts = {sweep.row: _page_charts(results, sweep) for sweep in sweeps}
    _write_figure4(results, [sweep for sweep in sweeps if sweep.lambda_setting], folder)
    write_text(folder / PAGE, page.report_html(results, tables, details, charts, table_files))


def _write_figure4(results: JobResults, sweeps: list[SweepResult], folder: Path) -> None:
    drawn, metrics = {}, figures.figure4_metrics(results)
    for number, sweep in enumerate(sweeps, 1):
        stem = "figure4" if number == 1 else f"figure4-{number}"
        drawn[stem] = figures.figure4(results, sweep, metrics, with_notes=True)
    if len(sweeps) > 1:
        drawn["figure4-overlay"] = figures.figure4_overlay(results, sweeps, metrics)
    for stem, figure in drawn.items():
        for kind in ("png", "pdf"):
            (folder / f"{stem}.{kind}").write_bytes(figures.encoded(figure, kind))


def _table_files(table: Table) -> dict[str, str]:
    paper = paper_table(table)
    whole = paper_table(table, [*table.metrics, *cost_columns(table)])  # a spreadsheet has room for all
    return {
        "table.tex": exports.table_latex(paper),
        "table.md": exports.table_markdown(paper),
        "table.csv": exports.table_csv(whole),
    }


def _page_charts(results: JobResults, sweep: SweepResult) -> dict[str, bytes]:
    """SVGs by their description, each a single panel, so that they can stand one above another on a phone."""
    charts = {}
    if sweep.lambda_setting:
        for metric in figures.figure4_metrics(results):
            charts[f"{metric} against lambda"] = figures.figure4(results, sweep, [metric], with_notes=False)
    charts |= figures.sweep_charts(results, sweep)
    return {title: figures.encoded(figure, "svg") for title, figure in charts.items()}
