"""Makes the page, figures and exports of a report folder from its results.json and details.json alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from novelcap.reports import exports, figures, page
from novelcap.reports.folder import DETAILS, FORMAT, PAGE, RESULTS
from novelcap.reports.paper import Panel, paper_table
from novelcap.reports.tables import Table, lambda_setting, main_tables, trial_lines
from novelcap.storage.files import read_versioned, write_text


def render(folder: Path) -> None:
    results, details = (read_versioned(folder / name, FORMAT) for name in (RESULTS, DETAILS))
    tables = main_tables(results, details["resampled"])
    table_files = _table_files(tables[0]) if tables else {}
    for name, text in (table_files | {"results.csv": exports.results_csv(results)}).items():
        write_text(folder / name, text)
    sweeps = [each for each in results["sweeps"] if any(line.values for line in trial_lines(results, each, "val"))]
    charts = {sweep["row"]: _page_charts(results, sweep) for sweep in sweeps}
    _write_figure4(results, [sweep for sweep in sweeps if lambda_setting(sweep)], folder)
    write_text(folder / PAGE, page.report_html(results, tables, details["gallery"], charts, table_files))


def _write_figure4(results: dict[str, Any], sweeps: list[dict[str, Any]], folder: Path) -> None:
    drawn = {}
    for number, sweep in enumerate(sweeps, 1):
        stem = "figure4" if number == 1 else f"figure4-{number}"
        drawn[stem] = figures.figure4(results, sweep, figures.figure4_metrics(results), with_notes=True)
    if len(sweeps) > 1:
        drawn["figure4-overlay"] = figures.figure4_overlay(results, sweeps, figures.figure4_metrics(results))
    for stem, figure in drawn.items():
        for kind in ("png", "pdf"):
            (folder / f"{stem}.{kind}").write_bytes(figures.encoded(figure, kind))


def _table_files(table: Table) -> dict[str, str]:
    paper = paper_table(table)
    # A spreadsheet has room for every metric.
    whole = replace(paper, panels=[Panel("", {metric: table.title(metric) for metric in table.metrics})])
    return {f"table.{kind}": write(whole if kind == "csv" else paper) for kind, write in exports.FORMATS.items()}


def _page_charts(results: dict[str, Any], sweep: dict[str, Any]) -> dict[str, bytes]:
    """SVGs by their description, each a single panel, so that they can stand one above another on a phone."""
    charts = {}
    if lambda_setting(sweep):
        for metric in figures.figure4_metrics(results):
            charts[f"{metric} against lambda"] = figures.figure4(results, sweep, [metric], with_notes=False)
    charts |= figures.sweep_charts(results, sweep)
    return {title: figures.encoded(figure, "svg") for title, figure in charts.items()}
