"""A job's results as text."""

from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.reports import notes
from novelcap.reports.columns import columns
from novelcap.reports.tables import Table, main_tables, split_name, trial_metrics, trial_rows


def results_text(results: JobResults) -> str:
    """The trials, then the table of each split. The main one comes last, where the eye is."""
    blocks = [_trials_text(results, sweep) for sweep in results.sweeps]
    tables = main_tables(results)
    blocks += [_table_text(table, table.headline(), intervals=True) for table in reversed(tables) if table.headline()]
    if tables and tables[0].quality:
        blocks.append(_table_text(tables[0], tables[0].quality, intervals=False))
    remarks = [notes.departures_notice(results), *(f"warning: {text}" for text in notes.warnings(results))]
    blocks.append("\n".join(filter(None, remarks)))
    return "\n\n".join(filter(None, blocks))


def _trials_text(results: JobResults, sweep: SweepResult) -> str:
    metrics, rows = trial_metrics(results, sweep), trial_rows(results, sweep)
    quick = ", quick mode: one model re-decoded" if sweep.redecodes else ""
    name = f"{sweep.row}: " if len(results.sweeps) > 1 else ""
    lines = [["trial", f"{name}validation (* picked{quick})", *map(results.title, metrics)]]
    for row in rows:
        run = row.runs[0]
        number = f"{run.trial}{'*' if run.selected else ''}{' P' if run.trial in sweep.front else ''}"
        lines.append([number, row.name, *(row.text(metric) if row.values else row.status for metric in metrics)])
    note = f"{len(rows)} trials ({notes.draws_text(sweep)}), picked by {notes.sum_text(results, sweep.picked_by)}."
    if sweep.front:
        note += f" P marks the Pareto front of {' and '.join(map(results.title, sweep.objectives))}."
    return f"{columns(lines, left=2)}\n{note}"


def _table_text(table: Table, metrics: list[str], intervals: bool) -> str:
    corner = split_name(table.split) + (" [95% interval]" if intervals else "")
    names = [corner, "track"] if table.tracks else [corner]
    lines = [[*names, *map(table.results.title, metrics)]]
    for row in table.rows if intervals else table.ours:
        cells = [f"{row.text(metric)} {row.interval_text(metric) if intervals else ''}" for metric in metrics]
        lines.append([row.name + row.credit, row.track or ""][: len(names)] + cells)
    return columns(lines, left=len(names))
