"""Fills the templates in dashboards/: the report's page, and the table that a notebook shows."""

import base64
from statistics import fmean
from typing import Any

import jinja2

from novelcap.config import shipped
from novelcap.evaluation import headings
from novelcap.evaluation.significance import Difference, p_text
from novelcap.reports import tables
from novelcap.reports.tables import LEVEL, Line, Table, is_per_object


def report_html(
    results: dict[str, Any],
    split_tables: list[Table],
    gallery: dict[str, Any] | None,
    charts: dict[str, dict[str, bytes]],
    downloads: dict[str, str],
) -> str:
    """`charts` are each swept row's SVGs, and `downloads` the exported tables by file name."""
    main = split_tables[0] if split_tables else None
    return _template("report.html", results).render(
        tables=split_tables,
        charts=charts,
        downloads={name: text.encode() for name, text in downloads.items()},
        comparisons=_comparisons(main) if main else None,
        objects=_objects(main) if main else {},
        gallery=gallery,
        outcome_counts=_outcome_counts(results, gallery) if gallery else None,
    )


def notebook_html(results: dict[str, Any], table: Table) -> str:
    return _template("notebook.html", results).render(table=table)


def _template(name: str, results: dict[str, Any]) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped.folder("dashboards")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["per_object"] = is_per_object
    environment.globals |= {"results": results, "text": tables, "headings": headings, "bar": _bar}
    return environment.get_template(name)


def _bar(table: Table, line: Line, metric: str) -> list[float] | None:
    """The line's lower bound, value and upper bound, as percentages of the span of the whole column."""
    bounds, value = line.interval(metric), line.values.get(metric)
    if not bounds or value is None or len(table.ours) < 2:
        return None
    ends = [value, *(end for each in table.ours for end in each.interval(metric) or [])]
    lowest, span = min(ends), max(ends) - min(ends)
    return [round(100 * (each - lowest) / span, 1) for each in (bounds[0], value, bounds[1])] if span else None


def _comparisons(table: Table) -> dict[str, Any] | None:
    """What the page says of each two lines, by their indices in the table, and the two that it opens with."""
    pairs: dict[str, dict[str, Any]] = {}
    headline = table.headline()
    for metric in table.metrics:
        if is_per_object(metric):
            continue
        for (first, second), test in table.tests(metric).items():
            key = f"{table.lines.index(first)},{table.lines.index(second)}"
            pair = pairs.setdefault(key, {"across_tracks": first.track != second.track, "headline": [], "others": []})
            pair["headline" if metric in headline else "others"].append(_test_cells(table, metric, test))
    if not pairs:
        return None
    # It opens with validation's choice against its strongest rival, from its own track if there is one.
    first = next((line for line in table.ours if any(run["best"] for run in line.runs)), table.ours[0])
    metric = table.metrics[0]
    direction = headings.direction(metric, table.results)
    second = max(
        (line for line in table.ours if line is not first),
        key=lambda line: (line.track == first.track, direction * (line.values.get(metric) or 0.0)),
    )
    return {"pairs": pairs, "first": table.lines.index(first), "second": table.lines.index(second)}


def _test_cells(table: Table, metric: str, test: Difference) -> list[str]:
    direction = headings.direction(metric, table.results)
    if test.p_corrected >= LEVEL:
        verdict = "within noise"
    elif direction:
        verdict = "better" if direction * test.difference > 0 else "worse"
    else:
        verdict = "higher" if test.difference > 0 else "lower"
    difference, low, high = (f"{value:+z.1f}".replace("-", "−") for value in (test.difference, *test.interval))
    return [table.title(metric), difference, f"[{low}, {high}]", p_text(test.p_corrected, test.floor), verdict]


def _objects(table: Table) -> dict[str, dict[Line, dict[str, Any]]]:
    """For each object and line, its figures as means over seeds, and the interval of its F1."""
    found: dict[str, dict[Line, dict[str, Any]]] = {}
    for line in table.ours:
        metrics = filter(is_per_object, line.values)
        for metric, *seeds in zip(metrics, *(run["objects"] for run in line.runs), strict=False):
            means = {key: fmean(each[key] for each in seeds) for key in seeds[0] if key != "object"}
            found.setdefault(seeds[0]["object"], {})[line] = means | {"interval": line.interval_text(metric)}
    return found


def _outcome_counts(results: dict[str, Any], gallery: dict[str, Any]) -> list[dict[str, Any]]:
    """For each model in the gallery, each object's hits, misses and false alarms on the whole split."""
    counts = []
    for name in gallery["models"]:
        seeds = [
            row for row in results["rows"] if row["in_table"] and (row["row"], row["split"]) == (name, gallery["split"])
        ]
        run = next((row for row in seeds if row["best"]), seeds[0])
        objects = {
            each["object"]: {
                "hit": each["hits"],
                "miss": each["positives"] - each["hits"],
                "false alarm": each["false_alarms"],
            }
            for each in run["objects"]
        }
        counts.append({"name": f"{name}, seed {run['seed']}" if len(seeds) > 1 else name, "objects": objects})
    return counts
