"""Makes the page, figures and exports of a report folder from its results.json and details.json alone."""

import base64
import io
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from novelcap.config import shipped
from novelcap.evaluation.intervals import paired_test
from novelcap.evaluation.names import TITLES
from novelcap.reports import exports, figures
from novelcap.reports.folder import FORMAT, RESULTS
from novelcap.reports.tables import Table, lambda_setting, main_tables, trial_lines
from novelcap.storage.files import read_versioned, write_text


def render(folder: Path) -> None:
    results, details = (read_versioned(folder / name, FORMAT) for name in (RESULTS, "details.json"))
    tables = main_tables(results, details["resampled"])
    write_text(folder / "results.csv", exports.results_csv(results))
    downloads = {}
    for suffix, export in (("csv", exports.table_csv), ("md", exports.table_markdown), ("tex", exports.table_latex)):
        if tables:
            write_text(folder / f"table.{suffix}", text := export(tables[0]))
            downloads[suffix] = base64.b64encode(text.encode()).decode()
    sweeps, curves = [], 0
    for sweep in results["sweeps"]:
        lines = trial_lines(results, sweep, "val")
        view = sweep | {"lines": lines, "figure4": None, "charts": None}
        if any(line.values for line in lines):
            view["charts"] = _png(figures.sweep_charts(results, sweep), 130)
            if lambda_setting(sweep):
                figure, curves = figures.figure4(results, sweep), curves + 1
                with matplotlib.rc_context(figures.STYLE):
                    for suffix in ("png", "pdf"):
                        figure.savefig(folder / f"figure4{'' if curves == 1 else f'-{curves}'}.{suffix}", dpi=200)
                view["figure4"] = _png(figure, 150)
        sweeps.append(view)
    templates = jinja2.FileSystemLoader(shipped.folder("dashboards"))
    page = jinja2.Environment(
        loader=templates, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page.filters["title_of"] = TITLES.get
    html = page.get_template("report.html").render(
        results=results,
        tables=tables,
        downloads=downloads,
        sweeps=sweeps,
        titles=TITLES,
        comparisons=_comparisons(tables[0]) if tables else {},
        objects=_object_table(tables[0]) if tables else {},
        gallery=details["gallery"],
        departures=list(dict.fromkeys(reason for row in results["rows"] for reason in row["departures"])),
    )
    write_text(folder / "index.html", html)


def _png(figure: Figure, dpi: int) -> str:
    buffer = io.BytesIO()
    with matplotlib.rc_context(figures.STYLE):
        figure.savefig(buffer, format="png", dpi=dpi)
    return base64.b64encode(buffer.getvalue()).decode()


def _comparisons(table: Table) -> dict[str, list[dict[str, Any]]]:
    """Paired tests for every two lines that were scored on the same images, keyed by their places."""
    found = {}
    for (i, first), (j, second) in permutations(enumerate(line for line in table.lines if line.runs), 2):
        if first.runs[0]["images"] == second.runs[0]["images"]:
            found[f"{i},{j}"] = [
                {"metric": TITLES[metric], "difference": (first.values[metric] or 0) - (second.values[metric] or 0)}
                | dict(zip(("interval", "p"), paired_test(values, second.resampled[metric]), strict=True))
                for metric, values in first.resampled.items()
                if len(second.resampled.get(metric, [])) == len(values)
            ]
    return found


def _object_table(table: Table) -> dict[str, dict[int, dict[str, float]]]:
    """For each object and each line's place, its figures as means over seeds."""
    found: dict[str, dict[int, dict[str, float]]] = {}
    for place, line in enumerate(table.lines):
        for seeds in zip(*(run["objects"] for run in line.runs), strict=True):
            found.setdefault(seeds[0]["object"], {})[place] = {
                key: fmean(each[key] for each in seeds) for key in seeds[0] if key != "object"
            }
    return found
