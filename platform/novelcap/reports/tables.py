"""The results table: a line for each table row, averaged over its seeds."""

from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import numpy as np
import yaml

from novelcap.config import shipped
from novelcap.evaluation.intervals import interval
from novelcap.evaluation.names import TITLES

_PER_OBJECT_UP_TO = 12


@dataclass
class Line:
    name: str
    values: dict[str, float | None]
    spreads: dict[str, float] = field(default_factory=dict)  # standard deviation over seeds
    intervals: dict[str, list[float]] = field(default_factory=dict)
    resampled: dict[str, list[float]] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)  # empty for a line quoted from the paper

    def text(self, metric: str) -> str:
        value = self.values.get(metric)
        return (
            "n/a"
            if value is None
            else f"{value:.1f}" + (f" ± {self.spreads[metric]:.1f}" if metric in self.spreads else "")
        )


@dataclass
class Table:
    split: str
    metrics: list[str]
    lines: list[Line]

    @property
    def titles(self) -> list[str]:
        return [TITLES.get(metric) or metric.removeprefix("f1/") for metric in self.metrics]

    def is_best(self, line: Line, metric: str) -> bool:
        """Among our own lines, at the precision shown."""
        ours = [round(value, 1) for each in self.lines if each.runs and (value := each.values.get(metric)) is not None]
        value, best = line.values.get(metric), (min if metric == "repeats" else max)(ours, default=None)
        return bool(line.runs) and len(set(ours)) > 1 and value is not None and round(value, 1) == best


def averaged(name: str, runs: list[dict[str, Any]], resampled: dict[str, Any] | None = None) -> Line:
    """One model's seeds as one line."""
    line = Line(name, {}, runs=runs)
    for metric in runs[0]["metrics"]:
        values = [run["metrics"][metric] for run in runs]
        line.values[metric] = None if None in values else fmean(values)
        if len(runs) > 1 and None not in values:
            line.spreads[metric] = stdev(values)
    if resampled and all(run["captions"] in resampled for run in runs):
        for metric in resampled[runs[0]["captions"]]:
            line.resampled[metric] = (
                np.mean([resampled[run["captions"]][metric] for run in runs], axis=0).round(3).tolist()
            )
    line.intervals = {metric: interval(values) for metric, values in line.resampled.items()} or (
        runs[0]["intervals"] if len(runs) == 1 else {}
    )
    return line


def main_tables(results: dict[str, Any], resampled: dict[str, Any] | None = None) -> list[Table]:
    """Test first, if it was read."""
    tables = []
    for split in ("test", "val"):
        groups: dict[str, list[dict[str, Any]]] = {}
        for row in results["rows"]:
            if row["in_table"] and row["split"] == split:
                groups.setdefault(row["row"] + _picked(row, results), []).append(row)
        if lines := [averaged(name, runs, resampled) for name, runs in groups.items()]:
            objects = list(
                dict.fromkeys(metric for line in lines for metric in line.values if metric.startswith("f1/"))
            )
            metrics = [
                *objects[: None if len(objects) <= _PER_OBJECT_UP_TO else 0],
                "f1_average",
                "meteor",
                "meteor_novel",
                "cider",
            ]
            if results["protocol"] == "imagenet":
                metrics = ["novel", "f1_average", "accuracy", "repeats"]
            tables.append(Table(split, metrics, lines + (_published(results, lines) if split == "test" else [])))
    return tables


def _picked(row: dict[str, Any], results: dict[str, Any]) -> str:
    swept = [
        path
        for sweep in results["sweeps"]
        if sweep["row"] == row["row"]
        for path in sweep["parameters"]
        if path in row["params"]
    ]
    return f" ({', '.join(setting_text(path, row['params'][path]) for path in swept)})" if swept else ""


def setting_text(path: str, value: Any) -> str:
    shown = (
        "+".join(map(str, value)) if isinstance(value, list) else f"{value:.3g}" if isinstance(value, float) else value
    )
    return f"{'λ' if path == 'model.lambda' else path}={shown}"


def _published(results: dict[str, Any], lines: list[Line]) -> list[Line]:
    """The paper's own figures, only beside runs on its full data."""
    if not all(run["comparable"] for line in lines for run in line.runs):
        return []
    paper = yaml.safe_load((shipped.folder("dashboards") / "published.yaml").read_text(encoding="utf-8")).get(
        results["protocol"]
    )
    if not paper or len(lines[0].runs[0]["objects"]) < paper["objects_at_least"]:
        return []
    return [
        Line(f"{name}, as published by Yao et al.", dict(zip(paper["metrics"], values, strict=True)))
        for name, values in paper["rows"].items()
    ]


def trial_lines(results: dict[str, Any], sweep: dict[str, Any], split: str) -> list[Line]:
    trials: dict[int, list[dict[str, Any]]] = {}
    for row in results["rows"]:
        if row["row"] == sweep["row"] and row["split"] == split:
            trials.setdefault(row["trial"], []).append(row)
    lines = [averaged(runs[0]["name"], runs) for _, runs in sorted(trials.items())]
    for line in lines:
        if all(run["selection"] is not None for run in line.runs):
            line.values["selection"] = fmean(run["selection"] for run in line.runs)
    return lines


def lambda_setting(sweep: dict[str, Any]) -> str | None:
    """The setting, if lambda is all that the sweep varies."""
    return str(sweep["parameters"][0]) if sweep["parameters"] in (["model.lambda"], ["decode.lambda"]) else None
