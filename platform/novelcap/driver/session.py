"""The parts that a running job's rows and sweeps share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from novelcap.cluster.scheduler import Cluster
from novelcap.driver.runs import Run
from novelcap.errors import cause_of
from novelcap.stages.monitor import Monitor
from novelcap.stages.plan import Planner
from novelcap.stages.runner import Runner
from novelcap.stages.scores import ScorerCache, ScoresStage
from novelcap.storage.workspace import Workspace
from novelcap.tracking.tracker import Tracker


@dataclass
class JobSession:
    workspace: Workspace
    planner: Planner
    cluster: Cluster
    monitor: Monitor
    judge: ScorerCache
    tracker: Tracker

    def begin(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.tracker.begin(run)

    def record(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.tracker.record(run)

    def evaluate(self, runs: Sequence[Run], split: str, errors: Mapping[str, Exception] | None = None) -> None:
        """Scores a split and marks the runs that failed. Trains what is missing, unless `errors` tell how it went."""
        stages = [
            ScoresStage(run.plan.captions[split], self.judge, run.plan.job.evaluate.resamples, run.plan.job.selection)
            for run in runs
        ]
        needed = [
            (need, run.plan.job.resources) for run, stage in zip(runs, stages, strict=True) for need in stage.needs
        ]
        errors = errors or self.cluster.ensure(needed)
        for run, stage in zip(runs, stages, strict=True):
            if failures := [errors[need.key] for need in stage.needs if need.key in errors]:
                self.monitor.forget(run.plan.captioner)
                run.status, run.error = "failed", cause_of(failures[0])
            else:
                Runner().ensure([stage])
                run.status, run.scores[split] = "finished", stage
