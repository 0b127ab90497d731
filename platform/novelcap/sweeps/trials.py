"""Runs one sweep: draws each trial from the study, hands its stages to Ray Tune, and tells the study how it ended.

A trial trains, captions and scores in its own actor, so nothing here holds up another trial.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from novelcap.cache.stage import upstream
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.trial import Trial
from novelcap.errors import UserError
from novelcap.evaluation.headings import title
from novelcap.stages.monitor import Monitor, duration
from novelcap.stages.runner import Runner
from novelcap.stages.runs import Run, model_name, validation_score
from novelcap.storage.workspace import Workspace
from novelcap.sweeps.plan import SweepPlan
from novelcap.sweeps.storage import study_database
from novelcap.sweeps.study import Study

_STATUS = {TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class Trials:
    """`on_begin` and `on_end` hear of each trial's runs, one for each seed."""

    def __init__(
        self,
        plan: SweepPlan,
        workspace: Workspace,
        monitor: Monitor,
        on_begin: Callable[[Sequence[Run]], None],
        on_end: Callable[[Sequence[Run]], None],
    ) -> None:
        self.plan, self.monitor, self.on_begin, self.on_end = plan, monitor, on_begin, on_end
        name = f"{plan.job.name}/{plan.row}/{plan.key}"
        url, on_change = study_database(name, plan.settings, workspace)
        self._signs = {objective: plan.planner.evaluator.sign(objective) for objective in plan.objectives}
        with workspace.lock("optuna"):
            self.study = Study(name, url, plan.settings, plan.space, self._signs, on_change)
        self._runs: dict[int, list[Run]] = {}
        self._pruned: set[int] = set()
        self._resumed: list[FrozenTrial] = []
        self._in_tune = False
        self._started, self._timed = time.monotonic(), 0  # since when trials have run, and how many have ended

    def draw_all(self) -> list[Run]:
        """The runs of every trial that is still to end, for a sampler that reads no scores. `run` then ends them."""
        while self.study.ask():
            pass
        runs = [run for trial in self.study.unfinished() for run in self._runs_of(trial) if run.status == "running"]
        self.on_begin(runs)
        return runs

    def run(self, cluster: Cluster) -> list[Run]:
        """The runs of all the study's trials. Those that an earlier run of the job finished are not yet scored."""
        self._started, self._resumed = time.monotonic(), self.study.unfinished()
        if first := self.next_trial():
            from novelcap.cluster.tune import run_trials

            plan, self._in_tune = self.plan, True
            left = (self.study.planned or 10_000) - self._count_ended()
            together = max(1, min(left, plan.settings.concurrency or left))
            allocation = cluster.allocate_trial(plan.captioner, plan.trial_stages(), plan.job.resources, together)
            concurrency = min(together, cluster.nodes().room(allocation.cpus, allocation.gpus) // allocation.workers)
            self.monitor.say(f"Sweeping {', '.join(plan.space.parameters)}: {concurrency} at a time")
            shared = [*plan.planner.shared_objects(), *plan.shared_stages()]
            run_trials(self, first, shared, allocation, concurrency)
        runs = []
        for trial in sorted(self.study.trials, key=lambda trial: trial.number):
            for run in self._runs_of(trial):
                if trial.state in _STATUS:
                    run.status, run.error = _STATUS[trial.state], trial.user_attrs.get("error")
                runs.append(run)
        return runs

    def next_trial(self) -> Trial | None:
        """The next one that has work to do. Those that the cache already holds end on the way."""
        while drawn := self._draw():
            runs = self._runs_of(drawn)
            self.on_begin(runs)
            if runs[0].status == "failed":
                self._end(drawn.number, runs[0].error, permanent=True)
                continue
            plans = self.plan.trial(drawn.user_attrs["settings"])
            scores = [plan.scores["val"] for plan in plans]
            missing = upstream(scores, only_missing=True)
            # Scoring alone is not worth starting Ray for.
            if missing and (self._in_tune or any(stage.name != "scores" for stage in missing)):
                for stage in missing:
                    self.monitor.watch(stage, f"trial {drawn.number}, {stage.label}")
                return Trial(drawn.number, scores, plans[0].models[0].captioner, plans[0].job)
            Runner().ensure(scores)
            self._end(drawn.number)
        return None

    def should_stop(self, number: int, epoch: int, best: float) -> bool:
        if self.study.should_stop(number, epoch, best):
            self._pruned.add(number)
        return number in self._pruned

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        self._timed += 1
        self._end(number, error, permanent)

    def summary(self) -> dict[str, Any]:
        """What the report needs beyond the runs."""
        return {
            "row": self.plan.row,
            "study": self.study.name,
            "sampler": self.study.sampler,
            "parameters": list(self.plan.space.parameters),
            "objectives": self.plan.objectives,
            "pareto": self._pareto_front(),
            "importances": self.study.importances(),
        }

    def _draw(self) -> FrozenTrial | None:
        if self._resumed:
            return self._resumed.pop(0)
        minutes = self.plan.settings.minutes
        return None if minutes and time.monotonic() - self._started >= 60 * minutes else self.study.ask()

    def _end(self, number: int, error: str | None = None, permanent: bool = False) -> None:
        runs = self._runs[number]
        self.monitor.forget_unfinished(run.plan.captions["val"] for run in runs)
        if error or number in self._pruned:
            state = TrialState.FAIL if error else TrialState.PRUNED
            for run in runs:
                run.status, run.error = _STATUS[state], error
            self.study.tell(number, state, error=error, permanent=permanent)
            outcome = f"failed: {error}" if error else "stopped early"
        else:
            for run in runs:
                run.status, run.scores["val"] = "finished", run.plan.scores["val"]
            self.study.tell(number, TrialState.COMPLETE, [validation_score(runs, name) for name in self._signs])
            selection = self.plan.planner.evaluator.selection
            outcome = "val " + ", ".join(f"{title(name)} {validation_score(runs, name):.1f}" for name in selection)
        self.on_end(runs)
        self.monitor.say(f"  trial {number}, {runs[0].name}: {outcome} ({self._progress()})")

    def _pareto_front(self) -> list[int]:
        """By today's scores, since the study keeps those from before a --recompute."""
        points = {
            number: [sign * validation_score(runs, name) for name, sign in self._signs.items()]
            for number, runs in self._runs.items()
            if all(run.status == "finished" for run in runs)
        }

        def beats(one: list[float], other: list[float]) -> bool:
            return one != other and all(mine >= theirs for mine, theirs in zip(one, other, strict=True))

        return sorted(number for number in points if not any(beats(each, points[number]) for each in points.values()))

    def _count_ended(self) -> int:
        return sum(trial.state.is_finished() for trial in self.study.trials)

    def _progress(self) -> str:
        done, planned = self._count_ended(), self.study.planned
        if not planned or done >= planned or self._timed < 2:
            return f"{done} of {planned}" if planned else f"{done} done"
        left = (planned - done) * (time.monotonic() - self._started) / self._timed
        return f"{done} of {planned}, about {duration(left)} left"

    def _runs_of(self, trial: FrozenTrial) -> list[Run]:
        if trial.number not in self._runs:
            settings, status, problem = trial.user_attrs["settings"], "running", None
            try:
                plans = self.plan.trial(settings)
            except UserError as error:
                # Each value is valid alone, but not this combination.
                plans, status, problem = self.plan.probes[0], "failed", str(error)
            name = model_name(self.plan.job if problem else plans[0].job, settings)
            self._runs[trial.number] = [
                Run(self.plan.row, name, plan, trial.number, settings, status, problem) for plan in plans
            ]
        return self._runs[trial.number]
