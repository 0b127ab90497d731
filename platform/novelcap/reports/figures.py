"""Figure 4, and the charts of a sweep."""

import io
from itertools import accumulate, cycle, groupby
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from novelcap.errors import examples
from novelcap.evaluation import headings
from novelcap.reports.tables import (
    Line,
    departures,
    lambda_setting,
    pareto_trials,
    selection_text,
    split_name,
    trial_lines,
)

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


@matplotlib.rc_context(_STYLE)
def encoded(figure: Figure, kind: str) -> bytes:
    """As a png, pdf or svg. The svg is for the page, whose background shows through."""
    buffer = io.BytesIO()
    if kind == "svg":
        figure.savefig(buffer, format=kind, transparent=True, metadata={"Date": None})
    else:
        figure.savefig(buffer, format=kind, dpi=200)
    return buffer.getvalue()


def figure4_metrics(results: dict[str, Any]) -> list[str]:
    """F1 and the headline metric after it, as in the paper. Without F1, the first two."""
    headline = headings.headline_metrics(results, brief=True)
    start = headline.index("f1_average") if "f1_average" in headline else 0
    return headline[start : start + 2]


@matplotlib.rc_context(_STYLE)
def figure4(results: dict[str, Any], sweep: dict[str, Any], metrics: list[str], with_notes: bool) -> Figure:
    """A panel for each metric against lambda."""
    setting = str(lambda_setting(sweep))
    curves = {}
    for split in ("val", "test"):
        lines = [line for line in trial_lines(results, sweep, split) if line.values]
        curves[split] = sorted(lines, key=lambda line: line.runs[0]["params"][setting])
    figure = Figure(figsize=(_PANEL[0] * len(metrics), _PANEL[1]), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        _draw_curves(axes, curves, setting, metric, headings.title(metric, results))
    handles, labels = figure.axes[0].get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))  # several folds may each pick a lambda
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=2 * len(metrics), frameon=False, fontsize=8
    )
    notes = list(curves["val"][0].runs[0]["departures"])
    if setting == "decode.lambda":
        notes.insert(0, "quick mode: one model re-decoded at each λ, not trained anew")
    if notes and with_notes:
        figure.suptitle("; ".join(notes), fontsize=8, color=_GREY, wrap=True)
    return figure


@matplotlib.rc_context(_STYLE)
def figure4_overlay(results: dict[str, Any], sweeps: list[dict[str, Any]], metrics: list[str]) -> Figure:
    """Several rows' sweeps over lambda on the same panels. They show validation, which every trial has."""
    figure = Figure(figsize=(_PANEL[0] * len(metrics), _PANEL[1] + 0.1 * len(sweeps)), layout="constrained")
    curves, bands = {}, set()
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        _lambda_axes(axes, headings.title(metric, results))
        for sweep, colour, marker in zip(sweeps, cycle(_ROW_COLOURS), cycle("os^DvPX"), strict=False):
            setting = str(lambda_setting(sweep))
            lines = [line for line in trial_lines(results, sweep, "val") if line.values.get(metric) is not None]
            lines.sort(key=lambda line: line.runs[0]["params"][setting])
            lambdas = [line.runs[0]["params"][setting] for line in lines]
            values = [line.values[metric] or 0.0 for line in lines]
            label = sweep["row"] + (" (re-decoded)" if setting == "decode.lambda" else "")
            (curves[label],) = axes.plot(lambdas, values, marker=marker, color=colour, markersize=3.5, linewidth=1.2)
            if lines and (band := _band(lines, metric)):
                axes.fill_between(lambdas, *band[1:], color=colour, alpha=0.1, lw=0)
                bands.add(band[0])
    figure.legend(curves.values(), curves, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    notes = [f"validation, {' or '.join(sorted(bands))}" if bands else "validation", *departures(results)]
    figure.suptitle("; ".join(notes), fontsize=8, color=_GREY, wrap=True)
    return figure


def _lambda_axes(axes: Axes, title: str) -> None:
    axes.set(xlabel="λ", ylabel=f"{title} (%)", xlim=(-0.03, 1.03))
    axes.grid(axis="y", color=_GREY, alpha=0.15)
    axes.set_axisbelow(True)


def _draw_curves(axes: Axes, curves: dict[str, list[Line]], setting: str, metric: str, title: str) -> None:
    _lambda_axes(axes, title)
    curves = {split: [line for line in lines if line.values.get(metric) is not None] for split, lines in curves.items()}
    if not curves["val"]:
        axes.text(0.5, 0.5, f"{title} was not measured", ha="center", transform=axes.transAxes)
    banded = "test" if len(curves["test"]) >= len(curves["val"]) else "val"
    for split, colour, style in (("val", _ORANGE, "s--"), ("test", _BLUE, "o-")):
        if lines := curves[split]:
            label, lambdas = split_name(split), [line.runs[0]["params"][setting] for line in lines]
            values = [line.values[metric] or 0.0 for line in lines]
            axes.plot(lambdas, values, style, color=colour, label=label, markersize=3.5, linewidth=1.2)
            if split == banded and (band := _band(lines, metric)):
                axes.fill_between(lambdas, *band[1:], color=colour, alpha=0.15, lw=0, label=f"{label}, {band[0]}")
    for line in curves["val"]:
        if line.runs[0]["selected"]:
            picked = line.runs[0]["params"][setting]
            axes.axvline(picked, color=_GREY, linestyle=":", linewidth=1, label="picked on validation")


def _band(lines: list[Line], metric: str) -> tuple[str, list[float], list[float]] | None:
    bounds = [each for line in lines if (each := line.interval(metric))]
    if len(bounds) == len(lines):
        return "95% interval", [low for low, _ in bounds], [high for _, high in bounds]
    if all(metric in line.spreads for line in lines):
        pairs = [(line.values[metric] or 0.0, line.spreads[metric]) for line in lines]
        return "± 1 s.d. over seeds", [mean - by for mean, by in pairs], [mean + by for mean, by in pairs]
    return None


@matplotlib.rc_context(_STYLE)
def sweep_charts(results: dict[str, Any], sweep: dict[str, Any]) -> dict[str, Figure]:
    """By title: the history, and what applies of parameter importance and the Pareto front."""
    objectives, charts = sweep["objectives"], {}
    names = [selection_text(results) if name == "selection" else headings.title(name, results) for name in objectives]
    points = {
        line.runs[0]["trial"]: [line.values.get(name) or 0.0 for name in objectives]
        for line in trial_lines(results, sweep, "val")
        if line.values
    }

    def chart(title: str, **labels: str) -> Axes:
        charts[title] = Figure(figsize=_PANEL, layout="constrained")
        return charts[title].add_subplot(title=title, **labels)

    values = [point[0] for point in points.values()]
    best_so_far = accumulate(values, min if headings.direction(objectives[0], results) < 0 else max)
    axes = chart("History, with the best so far", xlabel="trial", ylabel=f"validation {names[0]}")
    axes.plot(list(points), values, "o", color=_BLUE, markersize=4)
    axes.step(list(points), list(best_so_far), where="post", color=_ORANGE, linewidth=1)
    axes.locator_params(axis="x", integer=True)
    if importances := sweep["importances"]:
        axes = chart("Importance of each setting", xlabel=f"share in {names[0]}, over finished trials")
        axes.barh(list(importances)[::-1], list(importances.values())[::-1], color=_BLUE, height=0.6)
    if pareto_trials(sweep):
        front = sorted((point[0], point[1], trial) for trial, point in points.items() if trial in sweep["pareto"])
        axes = chart("Pareto front", xlabel=f"validation {names[0]}", ylabel=f"validation {names[1]}")
        axes.plot(values, [point[1] for point in points.values()], "o", color=_GREY, markersize=4)
        axes.plot([x for x, _, _ in front], [y for _, y, _ in front], "o-", color=_ORANGE, markersize=5, linewidth=1)
        for place, tied in groupby(front, key=lambda each: each[:2]):
            label = examples(trial for _, _, trial in tied)
            axes.annotate(label, place, xytext=(4, 4), textcoords="offset points", fontsize=8)
    return charts
