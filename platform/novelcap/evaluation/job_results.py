"""What a whole job came to: its runs, its sweeps, and what a table needs to know of their metrics.

The report, the terminal and MLflow's views are all made from a `JobResults`. `reports/results_file.py` stores it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from novelcap.evaluation import headings
from novelcap.evaluation.run_result import RunResult


@dataclass(frozen=True)
class SweepResult:
    """How one row was searched. Its trials are among the job's runs."""

    row: str
    study: str
    sampler: str
    drawn: dict[str, int]  # how many trials each sampler really drew
    parameters: list[str]
    objectives: list[str]
    picked_by: list[str]  # the metrics whose sum picked the winner
    pareto: list[int]
    importances: dict[str, float]
    to_repeat: dict[str, Any]  # the settings that make an empty workspace draw these very trials

    @property
    def lambda_setting(self) -> str | None:
        """The swept setting, if lambda is all that the sweep varies."""
        return self.parameters[0] if self.parameters in (["model.lambda"], ["decode.lambda"]) else None

    @property
    def redecodes(self) -> bool:
        """Whether one model is decoded at each lambda, and none is trained anew."""
        return self.lambda_setting == "decode.lambda"

    @property
    def front(self) -> list[int]:
        """The trials to mark as the Pareto front. One objective makes no front."""
        return self.pareto if len(self.objectives) > 1 else []


@dataclass(frozen=True)
class JobResults:
    """The runs of a job, of `novelcap compare`, or of several jobs side by side."""

    job: str
    protocol: str
    runs: list[RunResult]
    description: str = ""
    selection: list[str] = field(default_factory=list)  # the validation metrics whose sum picks epochs and models
    sweeps: list[SweepResult] = field(default_factory=list)
    custom_metrics: headings.Descriptions = field(default_factory=dict)
    intervals_cover_seeds: bool = True
    run_id: str | None = None  # the parent run in MLflow
    identity: str = ""  # of the settings. A report with another one moves this one to earlier/
    state: str | None = None  # of all that the report is made from, which need not be written again while it stays
    counts: dict[str, Any] | None = None  # the data's `Census`
    versions: dict[str, str] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)  # the keys of the cache entries that it rests on

    @property
    def table_runs(self) -> list[RunResult]:
        """Every seed of the fixed rows and of each sweep's winner."""
        return [run for run in self.runs if run.in_table]

    @property
    def failures(self) -> list[RunResult]:
        return [run for run in self.runs if run.status == "failed"]

    @property
    def best(self) -> RunResult | None:
        """The run that is saved as the job's model."""
        return next((run for run in self.runs if run.best), None)

    @cached_property
    def metrics(self) -> list[str]:
        """The name of every metric that any run has."""
        splits = [scores for run in self.runs for scores in run.splits.values()]
        return list(dict.fromkeys(name for scores in splits for name in scores.metrics))

    def trials(self, sweep: SweepResult) -> list[RunResult]:
        """Every seed of every trial of the sweep."""
        return [run for run in self.runs if run.row == sweep.row and run.trial is not None]

    def headline(self, brief: bool = True) -> list[str]:
        """The metrics of the main table. Unless `brief`, also those that a terminal has no room for."""
        return headings.headline_metrics(self.metrics, self.selection, brief)

    def title(self, metric: str) -> str:
        """Such as `CIDEr`, `METEOR novel` or `in-domain CIDEr`."""
        return headings.title(metric, self.custom_metrics)

    def direction(self, metric: str) -> int:
        """1 if higher is better, -1 if lower is, and 0 if neither."""
        return headings.direction(metric, self.custom_metrics)
