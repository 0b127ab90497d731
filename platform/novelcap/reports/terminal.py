"""Counts and results as text."""

from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from novelcap.data.census import Census
from novelcap.reports.tables import Line, lambda_setting, main_tables, trial_lines
from novelcap.scoring.names import TITLES


def columns(lines: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned, and never cut to the terminal's width: a number must not lose digits."""
    cells = [[" ".join(str(cell).split()) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        space = " " * (widths[at] - cell_len(cell))
        return cell + space if at < left else space + cell

    return "\n".join("  ".join(padded(at, cell) for at, cell in enumerate(line)).rstrip() for line in cells)


def census_line(census: Census) -> str:
    def count(name: str) -> str:
        ours, published = census.totals[name], census.published.get(name)
        return f"{ours:,} {name}" + (f" (published: {published:,})" if published else "")

    return ", ".join(map(count, census.totals))


def census_tables(census: Census) -> str:
    totals = [
        ["", "here", "published"],
        *(
            [name, f"{count:,}", f"{census.published[name]:,}" if name in census.published else ""]
            for name, count in census.totals.items()
        ),
    ]
    objects = [
        ["object", "train", "val", "test"],
        *([name, *(f"{count:,}" for count in counts.values())] for name, counts in census.per_object.items()),
    ]
    return f"{columns([line[: 3 if census.published else 2] for line in totals])}\n\n{columns(objects)}"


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
