"""Figure 4, and the charts of a sweep."""

from itertools import accumulate
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from novelcap.evaluation.names import TITLES
from novelcap.reports.tables import Line, lambda_setting, trial_lines

# Type 42 fonts are what publishers ask for, and a user's $ is not mathematics.
STYLE: Any = {
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
}
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#888888"


@matplotlib.rc_context(STYLE)
def figure4(results: dict[str, Any], sweep: dict[str, Any]) -> Figure:
    """F1 and METEOR against lambda."""
    setting = lambda_setting(sweep)

    def lambda_of(line: Line) -> float:
        return float(line.runs[0]["params"][setting])

    curves = {
        split: sorted((line for line in trial_lines(results, sweep, split) if line.values), key=lambda_of)
        for split in ("val", "test")
    }
    wanted = ["f1_average", "accuracy" if results["protocol"] == "imagenet" else "meteor"]
    figure = Figure(figsize=(7, 2.9), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), wanted, strict=True):
        axes.set(xlabel="λ", ylabel=f"{TITLES[metric]} (%)", xlim=(-0.03, 1.03))
        axes.grid(axis="y", color="#eeeeee")
        axes.set_axisbelow(True)
        if any(line.values.get(metric) is None for line in curves["val"]):
            axes.text(0.5, 0.5, f"{TITLES[metric]} is unavailable without Java", ha="center", transform=axes.transAxes)
            continue
        for split, label, colour, style in (("val", "validation", _ORANGE, "s--"), ("test", "test", _BLUE, "o-")):
            if lines := curves[split]:
                xs = list(map(lambda_of, lines))
                axes.plot(
                    xs,
                    [line.values[metric] for line in lines],
                    style,
                    color=colour,
                    label=label,
                    markersize=3.5,
                    linewidth=1.2,
                )
                widest = max(curves, key=lambda name: (len(curves[name]), name == "test"))
                if split == widest and (band := _band(lines, metric)):
                    axes.fill_between(xs, *band[1:], color=colour, alpha=0.13, linewidth=0, label=f"{label}, {band[0]}")
        for line in curves["val"]:
            if line.runs[0]["in_table"]:
                axes.axvline(lambda_of(line), color=_GREY, linestyle=":", linewidth=1, label="picked on validation")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    notes = ["quick mode: one model re-decoded at each λ, not trained anew"] * (setting == "decode.lambda")
    notes += curves["val"][0].runs[0]["departures"] if curves["val"] else []
    if notes:
        figure.suptitle("; ".join(notes), fontsize=8, color=_GREY)
    return figure


def _band(lines: list[Line], metric: str) -> tuple[str, list[float], list[float]] | None:
    if all(metric in line.intervals for line in lines):
        bounds = [line.intervals[metric] for line in lines]
        return "95% interval", [low for low, _ in bounds], [high for _, high in bounds]
    if all(metric in line.spreads for line in lines):
        pairs = [(line.values[metric] or 0.0, line.spreads[metric]) for line in lines]
        return "± 1 s.d. over seeds", [mean - by for mean, by in pairs], [mean + by for mean, by in pairs]
    return None


@matplotlib.rc_context(STYLE)
def sweep_charts(results: dict[str, Any], sweep: dict[str, Any]) -> Figure:
    """The history, and what applies of parameter importance and the Pareto front."""
    lines, objectives = [line for line in trial_lines(results, sweep, "val") if line.values], sweep["objectives"]
    names = [
        " + ".join(TITLES[each] for each in results["selection"]) if name == "selection" else TITLES.get(name, name)
        for name in objectives
    ]
    count = 1 + bool(sweep["importances"]) + (len(objectives) > 1)
    figure = Figure(figsize=(3.8 * count, 2.8), layout="constrained")
    panels = iter(figure.subplots(1, count, squeeze=False)[0])
    numbers, values = [line.runs[0]["trial"] for line in lines], [line.values[objectives[0]] or 0.0 for line in lines]
    history = next(panels)
    history.plot(numbers, values, "o", color=_BLUE, markersize=4)
    history.step(numbers, list(accumulate(values, max)), where="post", color=_ORANGE, linewidth=1)
    history.set(title="History, with the best so far", xlabel="trial", ylabel=f"validation {names[0]}")
    history.locator_params(axis="x", integer=True)
    if importances := sweep["importances"]:
        panel = next(panels)
        panel.barh(list(importances)[::-1], list(importances.values())[::-1], color=_BLUE, height=0.6)
        panel.set(title=f"Importance for {names[0]}", xlabel="share (PED-ANOVA)")
    if len(objectives) > 1:
        points = sorted(
            (line.values[objectives[0]], line.values[objectives[1]], line.runs[0]["trial"]) for line in lines
        )
        front = [point for point in points if point[2] in sweep["pareto"]]
        panel = next(panels)
        panel.plot([point[0] for point in points], [point[1] for point in points], "o", color=_GREY, markersize=4)
        panel.plot(
            [point[0] for point in front], [point[1] for point in front], "o-", color=_ORANGE, markersize=5, linewidth=1
        )
        for x, y, number in front:
            panel.annotate(str(number), (x, y), xytext=(4, 4), textcoords="offset points", fontsize=8)
        panel.set(title="Pareto front", xlabel=f"validation {names[0]}", ylabel=f"validation {names[1]}")
    return figure
