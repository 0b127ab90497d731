"""A job's results as text."""

from typing import Any

from novelcap.evaluation import headings
from novelcap.reports.columns import columns
from novelcap.reports.tables import (
    Table,
    departures_notice,
    lambda_setting,
    main_tables,
    trial_lines,
    trial_status,
    warnings,
)


def results_text(results: dict[str, Any], resampled: dict[str, Any]) -> str:
    """The trials, then the table of each split. The main one comes last, where the eye is."""
    blocks = [_trials_text(results, sweep) for sweep in results["sweeps"]]
    tables = main_tables(results, resampled)
    blocks += [_table_text(table, table.headline(), intervals=True) for table in reversed(tables) if table.headline()]
    if tables and tables[0].quality:
        blocks.append(_table_text(tables[0], tables[0].quality, intervals=False))
    notes = [departures_notice(results), *(f"warning: {text}" for text in warnings(results))]
    blocks.append("\n".join(filter(None, notes)))
    return "\n\n".join(filter(None, blocks))


def _trials_text(results: dict[str, Any], sweep: dict[str, Any]) -> str:
    metrics = headings.headline_metrics(results, brief=True)
    quick = ", quick mode: one model re-decoded" if lambda_setting(sweep) == "decode.lambda" else ""
    row = f"{sweep['row']}: " if len(results["sweeps"]) > 1 else ""
    text = [["trial", f"{row}validation (* picked{quick})", *(headings.title(metric, results) for metric in metrics)]]
    for line in trial_lines(results, sweep, "val"):
        number = f"{line.runs[0]['trial']}{'*' if line.runs[0]['selected'] else ''}"
        text.append([number, line.name, *(line.text(each) if line.values else trial_status(line) for each in metrics)])
    return columns(text, left=2)


def _table_text(table: Table, metrics: list[str], intervals: bool) -> str:
    corner = f"{table.split_name} [95% interval]" if intervals else table.split_name
    text = [[corner, *(["track"] if table.tracks else []), *map(table.title, metrics)]]
    for line in table.lines if intervals else table.ours:
        names = [line.name if line.runs else f"{line.name}, as published by Yao et al."]
        if table.tracks:
            names.append(line.track or "")
        text.append(names + [f"{line.text(each)} {line.interval_text(each) if intervals else ''}" for each in metrics])
    return columns(text, left=2 if table.tracks else 1)
