"""Counts and results as text."""

from typing import Any

from novelcap.evaluation.names import TITLES
from novelcap.reports.columns import columns
from novelcap.reports.tables import Line, lambda_setting, main_tables, trial_lines


def _cell(line: Line, metric: str) -> str:
    bounds = line.intervals.get(metric)
    return line.text(metric) + (f" [{bounds[0]:.1f}, {bounds[1]:.1f}]" if bounds else "")


def results_text(results: dict[str, Any], resampled: dict[str, Any]) -> str:
    blocks = []
    metrics = (
        ["novel", "f1_average", "accuracy"] if results["protocol"] == "imagenet" else ["f1_average", "meteor", "cider"]
    )
    for sweep in results["sweeps"]:
        lines = trial_lines(results, sweep, "val")
        rows = [
            [f"{line.runs[0]['trial']}{'*' * line.runs[0]['in_table']}", line.name]
            + [line.text(metric) if line.values else line.runs[0]["status"] for metric in metrics]
            for line in lines
        ]
        quick = ", quick mode: one model re-decoded" if lambda_setting(sweep) == "decode.lambda" else ""
        blocks.append(
            columns([["trial", f"validation (* picked{quick})", *(TITLES[name] for name in metrics)], *rows], left=2)
        )
    for table in reversed(main_tables(results, resampled)):
        title = {"val": "validation", "test": "test"}[table.split]
        body = [[line.name, *(_cell(line, metric) for metric in metrics)] for line in table.lines]
        blocks.append(columns([[f"{title} [95% interval]", *(TITLES[name] for name in metrics)], *body]))
    if departures := list(dict.fromkeys(reason for row in results["rows"] for reason in row["departures"])):
        blocks.append(f"Not comparable with published results: {'; '.join(departures)}.")
    return "\n\n".join(blocks)
