"""The tables of a results.json: a line for each of the job's rows or trials, averaged over its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

import numpy as np
import yaml

from novelcap.config import shipped
from novelcap.config.dotted import setting_text
from novelcap.evaluation import headings
from novelcap.evaluation.significance import Difference, Estimate, paired_tests

LEVEL = 0.05  # a corrected p-value below this is significant
PUBLISHED = "As published by Yao et al."


@dataclass(eq=False)
class Line:
    """One model on one split. `runs` are its rows of results.json, one a seed. A published line has none."""

    name: str
    values: dict[str, float | None]
    spreads: dict[str, float] = field(default_factory=dict)  # standard deviations over seeds
    estimates: dict[str, Estimate] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)
    _intervals: dict[str, list[float]] = field(default_factory=dict, init=False)

    @property
    def track(self) -> str | None:
        return self.runs[0].get("track") if self.runs else None

    @property
    def group(self) -> str:
        """The heading that it stands under. Only lines of one group are ranked against each other."""
        if not self.runs:
            return PUBLISHED
        if self.runs[0]["model"] == "human":
            return "The references, each against the others"
        return f"{self.track.capitalize()} track" if self.track else "No track recorded"

    def interval(self, metric: str) -> list[float] | None:
        if metric in self.estimates and metric not in self._intervals:
            self._intervals[metric] = self.estimates[metric].interval()
        return self._intervals.get(metric) or (self.runs[0]["intervals"].get(metric) if len(self.runs) == 1 else None)

    def text(self, metric: str) -> str:
        """Such as `55.7`, or `55.7 ± 1.2` with several seeds."""
        text = number_text(self.values.get(metric), metric)
        return f"{text} ± {number_text(self.spreads[metric], metric)}" if metric in self.spreads else text

    def interval_text(self, metric: str) -> str:
        bounds = self.interval(metric)
        return f"[{number_text(bounds[0], metric)}, {number_text(bounds[1], metric)}]" if bounds else ""


@dataclass
class Table:
    """The job's rows on one split, those of one track together."""

    results: dict[str, Any]
    split: str
    lines: list[Line]
    _tests: dict[str, dict[tuple[Line, Line], Difference]] = field(default_factory=dict, init=False)

    @cached_property
    def ours(self) -> list[Line]:
        return [line for line in self.lines if line.runs]

    @cached_property
    def metrics(self) -> list[str]:
        """All that its lines have: the headline first, and each object's F1 last."""
        present = dict.fromkeys(metric for line in self.ours for metric in line.values)
        first = [*headings.headline_metrics(self.results, brief=True), *headings.headline_metrics(self.results)]
        ordered = dict.fromkeys([*(metric for metric in first if metric in present), *present])
        return sorted(ordered, key=is_per_object)

    def headline(self, brief: bool = True) -> list[str]:
        return [metric for metric in headings.headline_metrics(self.results, brief) if metric in self.metrics]

    @property
    def quality(self) -> list[str]:
        return [metric for metric in headings.quality_metrics(self.results) if metric not in self.headline()]

    @property
    def tracks(self) -> list[str]:
        return list(dict.fromkeys(line.track for line in self.lines if line.track))

    def heading_above(self, line: Line) -> str:
        """Its group's name, if it is the first of that group and the table has several."""
        groups, index = [each.group for each in self.lines], self.lines.index(line)
        opens = index == 0 or groups[index - 1] != line.group
        return line.group if opens and len(set(groups)) > 1 else ""

    @property
    def split_name(self) -> str:
        return split_name(self.split)

    def title(self, metric: str) -> str:
        return headings.title(metric, self.results)

    def best(self, line: Line, metric: str) -> Line | None:
        """The best of the lines in this line's group. There is none where they show no difference."""
        rivals = [each for each in self.ours if each.group == line.group and each.values.get(metric) is not None]
        direction = headings.direction(metric, self.results)
        if not direction or len({number_text(each.values[metric], metric) for each in rivals}) < 2:
            return None
        return max(rivals, key=lambda each: direction * (each.values[metric] or 0.0))

    def is_best(self, line: Line, metric: str) -> bool:
        """At the precision shown, so that several can be."""
        best = self.best(line, metric)
        return bool(best and number_text(best.values[metric], metric) == number_text(line.values.get(metric), metric))

    def tests(self, metric: str) -> dict[tuple[Line, Line], Difference]:
        """The first line minus the second, for every two that were scored on the same resamples."""
        if metric not in self._tests:
            families: dict[tuple[str, int], dict[int, Estimate]] = {}
            for index, line in enumerate(self.lines):
                if estimate := line.estimates.get(metric):
                    families.setdefault((line.runs[0]["images"], len(estimate.resampled[0])), {})[index] = estimate
            self._tests[metric] = {
                (self.lines[first], self.lines[second]): difference
                for family in families.values()
                for (first, second), difference in paired_tests(family).items()
            }
        return self._tests[metric]

    def uncertainty(self) -> str:
        """What the intervals and tests are taken over."""
        seeded = [line for line in self.ours if len(line.runs) > 1]
        covered = all(len(estimate.seeds) > 1 for line in seeded for estimate in line.estimates.values())
        return "images and seeds" if seeded and covered else "images"


def number_text(value: float | None, metric: str) -> str:
    if value is None:
        return "n/a"
    return f"{value:.0f}" if metric.endswith("vocabulary_size") else f"{value:.1f}"


def split_name(split: str) -> str:
    return "validation" if split == "val" else split


def is_per_object(metric: str) -> bool:
    return metric.startswith("f1/")


def departures(results: dict[str, Any]) -> list[str]:
    """Why the results cannot stand beside published ones. A reason that holds for some rows only names them."""
    rows: dict[str, dict[str, None]] = {}
    for row in results["rows"]:
        for reason in row["departures"]:
            rows.setdefault(reason, {})[row["row"]] = None
    everything = {row["row"] for row in results["rows"]}
    return [
        reason if names.keys() == everything else f"{reason} ({', '.join(names)})" for reason, names in rows.items()
    ]


def departures_notice(results: dict[str, Any]) -> str:
    reasons = departures(results)
    return f"Not comparable with published results: {'; '.join(reasons)}." if reasons else ""


def warnings(results: dict[str, Any]) -> list[str]:
    """Those of the table's rows."""
    rows = [row for row in results["rows"] if row["in_table"]]
    found = (f"{row['row']}, {split_name(row['split'])}: {text}" for row in rows for text in row.get("warnings", []))
    return list(dict.fromkeys(found))


def selection_text(results: dict[str, Any], metrics: Sequence[str] = ("selection",)) -> str:
    """The sum of these metrics, by default the selection score. Such as `F1 + CIDEr`."""
    names = [name for metric in metrics for name in (results["selection"] if metric == "selection" else [metric])]
    terms = (
        f"{'−' if headings.direction(name, results) < 0 else '+'} {headings.title(name, results)}" for name in names
    )
    return " ".join(terms).removeprefix("+ ")


def picked_by(sweep: Mapping[str, Any]) -> list[str]:
    """The metrics whose sum picked the sweep's winner. Where results do not say, the selection score did."""
    return list(sweep.get("picked_by", ["selection"]))


def choices_text(results: dict[str, Any]) -> str:
    """How validation chose the epochs, the trials and the saved model."""
    if not results["selection"] or not any(row["best"] for row in results["rows"]):
        return ""
    own = [sweep for sweep in results["sweeps"] if picked_by(sweep) != ["selection"]]
    if has_folds(results):
        sentences = [
            f"Each fold picked on its own validation images, by {selection_text(results)}.",
            "No row is marked as the best, since those are other folds' test images.",
        ]
    else:
        chosen = "Epochs" if own else "Epochs, trials"
        sentences = [f"{chosen} and the best model were picked on validation, by {selection_text(results)}."]
    sentences += [
        f"The trial of {sweep['row']} was picked by {selection_text(results, picked_by(sweep))}." for sweep in own
    ]
    return " ".join(sentences)


def has_folds(results: dict[str, Any]) -> bool:
    return any("folds" in row for row in results["rows"])


def draws_text(sweep: dict[str, Any]) -> str:
    """How the trials were really drawn, such as `grid` or `5 random, 7 tpe`."""
    drawn = sweep.get("drawn") or {sweep["sampler"]: None}
    return ", ".join(f"{count} {sampler}" if len(drawn) > 1 else sampler for sampler, count in drawn.items())


def trial_metrics(results: dict[str, Any], sweep: dict[str, Any]) -> list[str]:
    """The columns of a table of trials: the headline metrics, and what the sweep optimised."""
    objectives = [name for name in sweep["objectives"] if name != "selection"]
    return list(dict.fromkeys([*headings.headline_metrics(results, brief=True), *objectives]))


def pareto_trials(sweep: dict[str, Any]) -> list[int]:
    """Those to mark. One objective makes no front."""
    return list(sweep["pareto"]) if len(sweep["objectives"]) > 1 else []


def tuning_text(results: dict[str, Any]) -> str:
    """How many settings the job tried for each trained row, if it searched for any of several."""
    trials: dict[str, set[int | None]] = {}
    for row in results["rows"]:
        if row["model"] not in ("human", "predictions", "pretrained"):
            trials.setdefault(row["row"], set()).add(row["trial"])
    counts = {name: len(each - {None}) or 1 for name, each in trials.items()}
    if not results["sweeps"] or len(counts) < 2:
        return ""
    if len(set(counts.values())) == 1:
        return f"Every trained row had the same search budget: {max(counts.values())} trials."
    listed = "; ".join(f"{name}: {count}" for name, count in counts.items())
    return f"The rows were not equally tuned. Trials for {listed}."


def main_tables(results: dict[str, Any], resampled: dict[str, Any] | None = None) -> list[Table]:
    """One for each split. Test comes first, unless its references are hidden."""
    splits: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for row in results["rows"]:
        if row["in_table"]:
            splits.setdefault(row["split"], {}).setdefault(line_name(row, results), []).append(row)
    tables = []
    for split, seeds in splits.items():
        lines = [_averaged(name, runs, resampled or {}) for name, runs in seeds.items()]
        groups = [line.group for line in lines]
        lines.sort(key=lambda line: groups.index(line.group))
        tables.append(Table(results, split, lines + (_published(results, lines) if split == "test" else [])))
    return sorted(tables, key=lambda table: (not table.headline(), table.split != "test"))


def line_name(row: dict[str, Any], results: dict[str, Any]) -> str:
    """The user's name for the row, followed by the settings that its sweep picked, where all folds agree."""
    swept = [
        setting_text(path, row["params"][path])
        for sweep in results["sweeps"]
        if sweep["row"] == row["row"]
        for path in sweep["parameters"]
        if path in row["params"]
    ]
    return f"{row['row']} ({', '.join(swept)})" if swept else str(row["row"])


def trial_lines(results: dict[str, Any], sweep: dict[str, Any], split: str) -> list[Line]:
    trials: dict[int, list[dict[str, Any]]] = {}
    for row in results["rows"]:
        if row["row"] == sweep["row"] and row["split"] == split and row["trial"] is not None:
            trials.setdefault(row["trial"], []).append(row)
    # A trial whose settings do not go together has no model to be named after.
    lines = [
        _averaged(line_name(runs[0], results) if runs[0]["status"] == "failed" else runs[0]["name"], runs, {})
        for _, runs in sorted(trials.items())
    ]
    for line in lines:
        if all(run["selection"] is not None for run in line.runs):
            line.values["selection"] = fmean(run["selection"] for run in line.runs)
    return lines


def trial_status(line: Line) -> str:
    """A trial has finished only if all its seeds have."""
    return next((str(run["status"]) for run in line.runs if run["status"] != "finished"), "finished")


def lambda_setting(sweep: dict[str, Any]) -> str | None:
    """The setting, if lambda is all that the sweep varies."""
    return str(sweep["parameters"][0]) if sweep["parameters"] in (["model.lambda"], ["decode.lambda"]) else None


def _averaged(name: str, runs: list[dict[str, Any]], resampled: dict[str, Any]) -> Line:
    line = Line(name, {}, runs=runs)
    if not all(run["metrics"] for run in runs):
        return line
    for metric in runs[0]["metrics"]:
        values = [run["metrics"].get(metric) for run in runs]
        if None in values:
            line.values[metric] = None
            continue
        line.values[metric] = fmean(values)
        if len(runs) > 1:
            line.spreads[metric] = stdev(values)
        draws = [resampled.get(run["captions"], {}).get(metric) for run in runs]
        if all(draws):
            if "track" not in runs[0]:
                # A report of novelcap 0.1 keeps the intervals that it was published with, which leave the seeds out.
                values, draws = [fmean(values)], [np.mean(draws, axis=0).round(3).tolist()]
            line.estimates[metric] = Estimate(values, draws)
    return line


def _published(results: dict[str, Any], lines: list[Line]) -> list[Line]:
    """The paper's own figures, only beside runs on its full data."""
    tables = yaml.safe_load((shipped.folder("dashboards") / "published.yaml").read_text(encoding="utf-8"))
    paper, runs = tables.get(results["protocol"]), [run for line in lines for run in line.runs]
    if not paper or not all(run["comparable"] for run in runs):
        return []
    return [Line(name, dict(zip(paper["metrics"], values, strict=True))) for name, values in paper["rows"].items()]
