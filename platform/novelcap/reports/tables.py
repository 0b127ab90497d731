"""A job's results as tables. A `Row` is one of the job's rows or trials on one split, averaged over its seeds."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
import yaml

from novelcap.config import shipped
from novelcap.config.dotted import setting_text
from novelcap.data.protocols import QUALITY
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.evaluation.run_result import Cost, RunResult, Scores
from novelcap.evaluation.significance import Difference, Estimate, p_text, paired_tests

LEVEL = 0.05  # a corrected p-value below this is significant


@dataclass(eq=False)
class Row:
    """`runs` are its seeds, and `scores` theirs on the table's split. A row quoted from the paper has neither."""

    name: str
    values: dict[str, float | None] = field(default_factory=dict)
    runs: list[RunResult] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    spreads: dict[str, float] = field(default_factory=dict)  # standard deviations over seeds
    estimates: dict[str, Estimate] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)

    @property
    def track(self) -> str | None:
        return self.runs[0].track if self.runs else None

    @property
    def group(self) -> str:
        """The heading that it stands under. Only rows of one group are ranked against each other."""
        if not self.runs:
            return "As published by Yao et al."
        if self.runs[0].is_reference:
            return "The references, each against the others"
        return f"{self.track.capitalize()} track" if self.track else "No track recorded"

    @property
    def credit(self) -> str:
        """What follows its name where there are no headings."""
        return "" if self.runs else ", as published by Yao et al."

    @property
    def status(self) -> str:
        """It has finished only if all its seeds have."""
        return next((run.status for run in self.runs if run.status != "finished"), "finished")

    @property
    def shown_run(self) -> RunResult:
        """The seed whose captions stand for the row: the job's saved model, or else the first."""
        return next((run for run in self.runs if run.best), self.runs[0])

    @property
    def cost(self) -> Cost:
        return Cost.mean([run.cost for run in self.runs])

    def text(self, metric: str) -> str:
        """Such as `55.7`, or `55.7 ± 1.2` with several seeds."""
        text = number_text(self.values.get(metric), metric)
        return f"{text} ± {number_text(self.spreads[metric], metric)}" if metric in self.spreads else text

    def interval_text(self, metric: str) -> str:
        bounds = self.intervals.get(metric)
        return f"[{number_text(bounds[0], metric)}, {number_text(bounds[1], metric)}]" if bounds else ""


@dataclass
class Table:
    """The job's rows on one split, those of one track together."""

    results: JobResults
    split: str
    rows: list[Row]
    _tests: dict[str, dict[tuple[Row, Row], Difference]] = field(default_factory=dict, init=False)

    @cached_property
    def ours(self) -> list[Row]:
        """Without those that are quoted from the paper."""
        return [row for row in self.rows if row.runs]

    @property
    def contenders(self) -> list[Row]:
        """Ours without the human row, which is a reference."""
        return [row for row in self.ours if not row.runs[0].is_reference]

    @cached_property
    def metrics(self) -> list[str]:
        """All that its rows have: the headline first, and each object's F1 last."""
        present = dict.fromkeys(metric for row in self.ours for metric in row.values)
        ordered = dict.fromkeys([*self.results.headline(), *self.results.headline(brief=False), *present])
        return sorted((metric for metric in ordered if metric in present), key=is_per_object)

    def headline(self, brief: bool = True) -> list[str]:
        return [metric for metric in self.results.headline(brief) if metric in self.metrics]

    @property
    def quality(self) -> list[str]:
        """The metrics of the text alone, which every table shows too."""
        return [metric for metric in QUALITY if metric in self.metrics and metric not in self.headline()]

    @property
    def tracks(self) -> list[str]:
        return list(dict.fromkeys(row.track for row in self.rows if row.track))

    @property
    def uncertainty(self) -> str:
        """What the intervals and tests are taken over."""
        seeded = any(len(row.runs) > 1 for row in self.ours)
        return "images and seeds" if seeded and self.results.intervals_cover_seeds else "images"

    def heading_above(self, row: Row) -> str:
        """Its group's name, if it is the first of that group and the table has several."""
        groups, index = [other.group for other in self.rows], self.rows.index(row)
        opens_group = index == 0 or groups[index - 1] != row.group
        return row.group if opens_group and len(set(groups)) > 1 else ""

    def best(self, row: Row, metric: str) -> Row | None:
        """The best of the rows in this row's group. There is none where they show no difference."""
        values = {rival: rival.values.get(metric) for rival in self.ours if rival.group == row.group}
        measured = {rival: value for rival, value in values.items() if value is not None}
        direction = self.results.direction(metric)
        if not direction or len({number_text(value, metric) for value in measured.values()}) < 2:
            return None
        return max(measured, key=lambda rival: direction * measured[rival])

    def is_best(self, row: Row, metric: str) -> bool:
        """At the precision shown, so that several can be."""
        best = self.best(row, metric)
        return bool(best and number_text(best.values[metric], metric) == number_text(row.values.get(metric), metric))

    def tests(self, metric: str) -> dict[tuple[Row, Row], Difference]:
        """The first row minus the second, for every two that were scored on the same resamples."""
        if metric not in self._tests:
            families = defaultdict[object, dict[int, Estimate]](dict)
            for index, row in enumerate(self.rows):
                if metric in row.estimates:
                    resamples = row.scores[0].images, len(row.estimates[metric].resampled[0])
                    families[resamples][index] = row.estimates[metric]
            self._tests[metric] = {
                (self.rows[first], self.rows[second]): difference
                for family in families.values()
                for (first, second), difference in paired_tests(family).items()
            }
        return self._tests[metric]


def main_tables(results: JobResults) -> list[Table]:
    """One for each split. Test comes first, unless its references are hidden."""
    tables = []
    for split in dict.fromkeys(split for run in results.table_runs for split in run.splits):
        seeds = defaultdict(list)
        for run in results.table_runs:
            if split in run.splits:
                seeds[row_name(run, results)].append(run)
        rows = [_averaged(name, runs, split, results) for name, runs in seeds.items()]
        groups = [row.group for row in rows]
        rows.sort(key=lambda row: (row.runs[0].is_reference, groups.index(row.group)))
        tables.append(Table(results, split, rows + _published(results, split)))
    return sorted(tables, key=lambda table: (not table.headline(), table.split != "test"))


def trial_rows(results: JobResults, sweep: SweepResult, split: str = "val") -> list[Row]:
    """A row for each trial, which has no values unless all of its seeds were scored on the split."""
    seeds = defaultdict(list)
    for run in results.trials(sweep):
        seeds[run.trial or 0].append(run)
    rows = []
    for _, runs in sorted(seeds.items()):
        # A trial whose settings do not go together has no model to be named after.
        row = _averaged(row_name(runs[0], results) if runs[0].status == "failed" else runs[0].name, runs, split)
        selection = [scores.selection for scores in row.scores if scores.selection is not None]
        if selection:
            row.values["selection"] = fmean(selection)
        rows.append(row)
    return rows


def trial_metrics(results: JobResults, sweep: SweepResult) -> list[str]:
    """The columns of a table of trials: the headline metrics, and what the sweep optimised."""
    objectives = [name for name in sweep.objectives if name != "selection"]
    return list(dict.fromkeys([*results.headline(), *objectives]))


def row_name(run: RunResult, results: JobResults) -> str:
    """The user's name for the row, followed by the settings that its sweep picked, where all folds agree."""
    swept = [path for sweep in results.sweeps if sweep.row == run.row for path in sweep.parameters]
    settings = [setting_text(path, run.params[path]) for path in swept if path in run.params]
    return f"{run.row} ({', '.join(settings)})" if settings else run.row


def number_text(value: float | None, metric: str) -> str:
    if value is None:
        return "n/a"
    return f"{value:.0f}" if metric.endswith("vocabulary_size") else f"{value:.1f}"


def difference_texts(test: Difference) -> list[str]:
    """Such as `+3.1`, `[+0.4, +5.9]` and the corrected p-value."""
    low, high = test.interval
    return [f"{test.difference:+z.1f}", f"[{low:+z.1f}, {high:+z.1f}]", p_text(test.p_corrected, test.floor)]


def split_name(split: str) -> str:
    return "validation" if split == "val" else split


def is_per_object(metric: str) -> bool:
    return metric.startswith("f1/")


def _averaged(name: str, runs: list[RunResult], split: str, results: JobResults | None = None) -> Row:
    """With the `results` that it is a row of, it can be tested against their other rows."""
    if not all(split in run.splits for run in runs):
        return Row(name, runs=runs)
    seeds = [run.splits[split] for run in runs]
    row = Row(name, runs=runs, scores=seeds, intervals=dict(seeds[0].intervals) if len(seeds) == 1 else {})
    for metric in seeds[0].metrics:
        values = [scores.metrics[metric] for scores in seeds if scores.metrics.get(metric) is not None]
        if len(values) < len(seeds):
            row.values[metric] = None
            continue
        row.values[metric] = fmean(values)
        if len(seeds) > 1:
            row.spreads[metric] = stdev(values)
        resampled = [scores.resampled.get(metric, []) for scores in seeds]
        if results and all(resampled):
            if not results.intervals_cover_seeds:
                values, resampled = [fmean(values)], [np.mean(resampled, axis=0).round(3).tolist()]
            row.estimates[metric] = Estimate(values, resampled)
            row.intervals[metric] = row.estimates[metric].interval()
    return row


def _published(results: JobResults, split: str) -> list[Row]:
    """The paper's own figures, only beside test scores on its full data."""
    by_protocol = yaml.safe_load((shipped.folder("dashboards") / "published.yaml").read_text(encoding="utf-8"))
    paper = by_protocol.get(results.protocol)
    departs = any(run.splits[split].departures for run in results.table_runs if split in run.splits)
    if split != "test" or not paper or departs:
        return []
    return [Row(name, dict(zip(paper["metrics"], values, strict=True))) for name, values in paper["rows"].items()]
