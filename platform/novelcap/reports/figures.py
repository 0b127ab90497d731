"""Figure 4, and the charts of a sweep."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, groupby
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from novelcap.errors import examples
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.reports import notes
from novelcap.reports.tables import Row, trial_rows

# Type 42 fonts are what publishers ask for, a user's $ is not mathematics, and the salt makes an SVG repeatable.
_STYLE: Any = {
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "svg.hashsalt": "novelcap",
}
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#888888"
_ROW_COLOURS = (_BLUE, _ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's palette
_PANEL = (3.6, 2.9)  # inches


@dataclass(frozen=True)
class _Curve:
    label: str
    trials: list[tuple[float, Row]]  # by rising lambda
    colour: str
    style: str
    banded: bool = True


@matplotlib.rc_context(_STYLE)
def encoded(figure: Figure, kind: str) -> bytes:
    """As a png, pdf or svg. The svg is for the page, whose background shows through."""
    buffer = io.BytesIO()
    if kind == "svg":
        figure.savefig(buffer, format=kind, transparent=True, metadata={"Date": None})
    else:
        figure.savefig(buffer, format=kind, dpi=200)
    return buffer.getvalue()


def figure4_metrics(results: JobResults) -> list[str]:
    """F1 and the headline metric after it, as in the paper. Without F1, the first two."""
    headline = results.headline()
    start = headline.index("f1_average") if "f1_average" in headline else 0
    return headline[start : start + 2]


def figure4(results: JobResults, sweep: SweepResult, metrics: list[str], with_notes: bool) -> Figure:
    """A panel for each metric against lambda. The band is test's if every trial was tested."""
    val, test = _by_lambda(results, sweep, "val"), _by_lambda(results, sweep, "test")
    all_tested = len(test) >= len(val)
    curves = [_Curve("validation", val, _ORANGE, "s--", not all_tested), _Curve("test", test, _BLUE, "o-", all_tested)]
    remarks = ["quick mode: one model re-decoded at each λ, not trained anew"] if sweep.redecodes else []
    remarks += val[0][1].scores[0].departures
    picked = [value for value, row in val if row.runs[0].selected]  # several folds may each pick one
    return _against_lambda(results, curves, metrics, remarks if with_notes else [], picked)


def figure4_overlay(results: JobResults, sweeps: list[SweepResult], metrics: list[str]) -> Figure:
    """Several rows' sweeps over lambda on the same panels. They show validation, which every trial has."""
    curves = []
    for sweep, colour, marker in zip(sweeps, cycle(_ROW_COLOURS), cycle("os^DvPX"), strict=False):
        label = sweep.row + (" (re-decoded)" if sweep.redecodes else "")
        curves.append(_Curve(label, _by_lambda(results, sweep, "val"), colour, f"{marker}-"))
    return _against_lambda(results, curves, metrics, ["validation", *notes.departures(results)])


def _by_lambda(results: JobResults, sweep: SweepResult, split: str) -> list[tuple[float, Row]]:
    trials = [(row.runs[0].params[sweep.parameters[0]], row) for row in trial_rows(results, sweep, split) if row.values]
    return sorted(trials, key=lambda trial: trial[0])


@matplotlib.rc_context(_STYLE)
def _against_lambda(
    results: JobResults, curves: list[_Curve], metrics: list[str], remarks: list[str], picked: Sequence[float] = ()
) -> Figure:
    figure = Figure(figsize=(_PANEL[0] * len(metrics), _PANEL[1] + 0.1 * (len(curves) - 2)), layout="constrained")
    curve_keys, other_keys = dict[str, Any](), dict[str, Any]()
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        axes.set(xlabel="λ", ylabel=f"{results.title(metric)} (%)", xlim=(-0.03, 1.03), axisbelow=True)
        axes.grid(axis="y", color=_GREY, alpha=0.15)
        for curve in curves:
            measured = [(value, row) for value, row in curve.trials if row.values.get(metric) is not None]
            if not measured:
                continue
            lambdas, rows = zip(*measured, strict=True)
            values = [row.values[metric] for row in rows]
            (curve_keys[curve.label],) = axes.plot(lambdas, values, curve.style, color=curve.colour, ms=3.5, lw=1.2)
            band_name, bounds = _band(rows, metric)
            if curve.banded and bounds:
                lows, highs = zip(*bounds, strict=True)
                other_keys[band_name] = axes.fill_between(lambdas, lows, highs, color=curve.colour, alpha=0.13, lw=0)
        if not axes.lines:
            axes.text(0.5, 0.5, f"{results.title(metric)} was not measured", ha="center", transform=axes.transAxes)
        for value in picked:
            other_keys["picked on validation"] = axes.axvline(value, color=_GREY, linestyle=":", linewidth=1)
    keys = curve_keys | other_keys
    columns = 2 * len(metrics) if picked else 2
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, frameon=False, fontsize=8)
    if remarks:
        figure.suptitle("; ".join(remarks), fontsize=8, color=_GREY, wrap=True)
    return figure


def _band(rows: Sequence[Row], metric: str) -> tuple[str, list[list[float]]]:
    """What the band around a curve shows, and its two bounds at each point."""
    if all(metric in row.intervals for row in rows):
        return "95% interval", [row.intervals[metric] for row in rows]
    if all(metric in row.spreads for row in rows):
        points = [(row.values[metric] or 0.0, row.spreads[metric]) for row in rows]
        return "± 1 s.d. over seeds", [[mean - spread, mean + spread] for mean, spread in points]
    return "", []


@matplotlib.rc_context(_STYLE)
def sweep_charts(results: JobResults, sweep: SweepResult) -> dict[str, Figure]:
    """By title: the history, and what applies of parameter importance and the Pareto front."""
    names = [notes.sum_text(results) if name == "selection" else results.title(name) for name in sweep.objectives]
    scored = [row for row in trial_rows(results, sweep) if row.values]
    points = {row.runs[0].trial or 0: [row.values.get(name) or 0.0 for name in sweep.objectives] for row in scored}
    charts = {}

    def chart(title: str, **labels: str) -> Axes:
        charts[title] = Figure(figsize=_PANEL, layout="constrained")
        return charts[title].add_subplot(title=title, **labels)

    values = [point[0] for point in points.values()]
    best_so_far = accumulate(values, min if results.direction(sweep.objectives[0]) < 0 else max)
    axes = chart("History, with the best so far", xlabel="trial", ylabel=f"validation {names[0]}")
    axes.plot(list(points), values, "o", color=_BLUE, markersize=4)
    axes.step(list(points), list(best_so_far), where="post", color=_ORANGE, linewidth=1)
    axes.locator_params(axis="x", integer=True)
    if sweep.importances:
        axes = chart("Importance of each setting", xlabel=f"share in {names[0]}, over finished trials")
        axes.barh(list(sweep.importances)[::-1], list(sweep.importances.values())[::-1], color=_BLUE, height=0.6)
    if sweep.front:
        front = sorted((point[0], point[1], trial) for trial, point in points.items() if trial in sweep.front)
        axes = chart("Pareto front", xlabel=f"validation {names[0]}", ylabel=f"validation {names[1]}")
        axes.plot(values, [point[1] for point in points.values()], "o", color=_GREY, markersize=4)
        axes.plot([x for x, _, _ in front], [y for _, y, _ in front], "o-", color=_ORANGE, markersize=5, linewidth=1)
        for place, tied in groupby(front, key=lambda point: point[:2]):
            label = examples(trial for _, _, trial in tied)
            axes.annotate(label, place, xytext=(4, 4), textcoords="offset points", fontsize=8)
    return charts
