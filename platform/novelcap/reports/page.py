"""Fills the templates in dashboards/: the report's page, and the table that a notebook shows."""

import base64
from collections import defaultdict
from statistics import fmean
from typing import Any

import jinja2

from novelcap.config import shipped
from novelcap.evaluation.job_results import JobResults
from novelcap.evaluation.significance import Difference
from novelcap.reports import cost, notes, tables
from novelcap.reports.tables import LEVEL, Row, Table, is_per_object
from novelcap.reports.timeline import timeline_of


def report_html(
    results: JobResults,
    split_tables: list[Table],
    details: dict[str, Any],
    charts: dict[str, dict[str, bytes]],
    downloads: dict[str, str],
) -> str:
    """`charts` are each swept row's SVGs, and `downloads` the exported tables by file name."""
    main = split_tables[0] if split_tables else None
    return _template("report.html", results).render(
        main=main,
        other_tables=split_tables[1:],
        charts=charts,
        downloads={name: text.encode() for name, text in downloads.items()},
        comparisons=_comparisons(main) if main else None,
        objects=_objects(main) if main else {},
        # Of results files nothing but the captions is known.
        has_cost=main and any(row.runs[0].model != "predictions" for row in main.contenders),
        gallery=_gallery(split_tables, details["gallery"]) if details["gallery"] else None,
        timeline=timeline_of(details["timeline"]),
    )


def notebook_html(table: Table) -> str:
    return _template("notebook.html", table.results).render(table=table)


def _template(name: str, results: JobResults) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped.folder("dashboards")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["per_object"] = is_per_object
    environment.globals |= {"results": results, "tables": tables, "notes": notes, "cost": cost, "bar": _bar}
    return environment.get_template(name)


def _bar(table: Table, row: Row, metric: str) -> list[float] | None:
    """The row's lower bound, value and upper bound, as percentages of the span of the whole column."""
    bounds, value = row.intervals.get(metric), row.values.get(metric)
    if not bounds or value is None or len(table.ours) < 2:
        return None
    ends = [value, *(end for other in table.ours for end in other.intervals.get(metric, []))]
    lowest, span = min(ends), max(ends) - min(ends)
    return [round(100 * (mark - lowest) / span, 1) for mark in (bounds[0], value, bounds[1])] if span else None


def _comparisons(table: Table) -> dict[str, Any] | None:
    """What the page says of each two rows, by their indices in the table, and the two that it opens with."""
    pairs: dict[str, dict[str, Any]] = {}
    headline = table.headline()
    for metric in table.metrics:
        if is_per_object(metric):
            continue
        for (first, second), test in table.tests(metric).items():
            key = f"{table.rows.index(first)},{table.rows.index(second)}"
            pair = pairs.setdefault(key, {"across_tracks": first.track != second.track, "headline": [], "others": []})
            texts = [text.replace("-", "−") for text in tables.difference_texts(test)]
            cells = [table.results.title(metric), *texts, _verdict(test, table.results.direction(metric))]
            pair["headline" if metric in headline else "others"].append(cells)
    if not pairs:
        return None
    metric, best = table.metrics[0], next((row for row in table.ours if row.shown_run.best), None)
    direction = table.results.direction(metric)

    def strength(row: Row) -> float:
        return direction * (row.values.get(metric) or 0.0)

    # It opens with validation's choice against its strongest rival, from its own track if there is one.
    first = best or max(table.contenders or table.ours, key=strength)
    rivals = [row for row in table.ours if row is not first]
    second = max(rivals, key=lambda row: (row in table.contenders, row.track == first.track, strength(row)))
    return {"pairs": pairs, "first": table.rows.index(first), "second": table.rows.index(second)}


def _verdict(test: Difference, direction: int) -> str:
    if test.p_corrected >= LEVEL:
        return "within noise"
    if direction:
        return "better" if direction * test.difference > 0 else "worse"
    return "higher" if test.difference > 0 else "lower"


def _objects(table: Table) -> dict[str, dict[Row, dict[str, Any]]]:
    """For each object and row, its figures as means over seeds, and the interval of its F1."""
    cells = defaultdict[str, dict[Row, dict[str, Any]]](dict)
    for row in table.ours:
        metrics = filter(is_per_object, row.values)
        for metric, *seeds in zip(metrics, *(scores.objects for scores in row.scores), strict=False):
            means = {key: fmean(counts[key] for counts in seeds) for key in seeds[0] if key != "object"}
            cells[seeds[0]["object"]][row] = means | {"interval": row.interval_text(metric)}
    return cells


def _gallery(split_tables: list[Table], gallery: dict[str, Any]) -> dict[str, Any]:
    """With what the results say of its rows and metrics: their names, and each object's counts on the whole split."""
    table = next(table for table in split_tables if table.split == gallery["split"])
    by_name = {row.runs[0].row: row for row in table.ours}
    names, counts = [], []
    for name in gallery["models"]:
        run = by_name[name].shown_run
        names.append(f"{name}, seed {run.seed}" if len(by_name[name].runs) > 1 else name)
        counts.append(run.splits[table.split].objects)
    titles = {metric: table.results.title(metric) for metric in gallery["metrics"]}
    directions = {metric: table.results.direction(metric) for metric in gallery["metrics"]}
    return gallery | {"names": names, "counts": counts, "titles": titles, "directions": directions}
