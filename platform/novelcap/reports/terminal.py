"""A job's results as text."""

from typing import Any

from novelcap.evaluation import headings
from novelcap.reports.columns import columns
from novelcap.reports.tables import (
    Table,
    departures_notice,
    draws_text,
    lambda_setting,
    main_tables,
    pareto_trials,
    picked_by,
    selection_text,
    trial_lines,
    trial_metrics,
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
    metrics, front = trial_metrics(results, sweep), pareto_trials(sweep)
    quick = ", quick mode: one model re-decoded" if lambda_setting(sweep) == "decode.lambda" else ""
    row = f"{sweep['row']}: " if len(results["sweeps"]) > 1 else ""
    text = [["trial", f"{row}validation (* picked{quick})", *(headings.title(metric, results) for metric in metrics)]]
    lines = trial_lines(results, sweep, "val")
    for line in lines:
        run = line.runs[0]
        number = f"{run['trial']}{'*' if run['selected'] else ''}{' P' if run['trial'] in front else ''}"
        text.append([number, line.name, *(line.text(each) if line.values else trial_status(line) for each in metrics)])
    note = f"{len(lines)} trials ({draws_text(sweep)}), picked by {selection_text(results, picked_by(sweep))}."
    if front:
        objectives = " and ".join(headings.title(name, results) for name in sweep["objectives"])
        note += f" P marks the Pareto front of {objectives}."
    return f"{columns(text, left=2)}\n{note}"


def _table_text(table: Table, metrics: list[str], intervals: bool) -> str:
    corner = f"{table.split_name} [95% interval]" if intervals else table.split_name
    text = [[corner, *(["track"] if table.tracks else []), *map(table.title, metrics)]]
    for line in table.lines if intervals else table.ours:
        names = [line.name if line.runs else f"{line.name}, as published by Yao et al."]
        if table.tracks:
            names.append(line.track or "")
        text.append(names + [f"{line.text(each)} {line.interval_text(each) if intervals else ''}" for each in metrics])
    return columns(text, left=2 if table.tracks else 1)
