"""One sweep: draws each trial from the study for the job's schedule, and tells the study how it ended.

A trial trains and captions in its own actor, so nothing here holds up another trial.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from novelcap.cache.stage import Stage, upstream
from novelcap.cluster.trial import Trial
from novelcap.errors import UserError
from novelcap.evaluation.headings import title
from novelcap.evaluation.job_results import SweepResult
from novelcap.planning.captioners import model_name
from novelcap.planning.runs import Run, validation_score
from novelcap.progress.monitor import Monitor, duration
from novelcap.storage.workspace import Workspace
from novelcap.sweeps import analysis, asha
from novelcap.sweeps.plan import SweepPlan, main_stage_of
from novelcap.sweeps.storage import study_database
from novelcap.sweeps.study import Study

_STATUS = {TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_WITHOUT_LIMIT = 10_000  # trials


class Trials:
    """A `TrialSource`. `on_begin` and `on_end` hear of each trial's runs, one for each seed."""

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
        self._curves: dict[int, asha.Curve] = {}  # of the trials that have begun in this run of the job, under ASHA
        self._outcomes: dict[int, tuple[str | None, bool]] = {}  # of trials that are over, until the study is told
        self._stops: dict[int, int] = {}
        self._resumed = self.study.unfinished()
        self._started: float | None = None  # when the first trial went to Ray Tune
        self._timed = 0  # how many have ended since
        left = (self.study.planned or _WITHOUT_LIMIT) - self._count_ended()
        self.at_once = max(1, min(left, plan.settings.concurrency or left, self.study.concurrency or left))

    @property
    def first_stages(self) -> list[Stage]:
        return self.plan.common_stages

    def runs(self) -> list[Run]:
        """Of all the study's trials. Those that an earlier run of the job finished are not yet scored."""
        runs = []
        for trial in self.study.trials:
            for run in self._runs_of(trial):
                if trial.state in _STATUS:
                    run.status, run.error = _STATUS[trial.state], trial.user_attrs.get("error")
                runs.append(run)
        return runs

    def next_trial(self) -> Trial | None:
        """The next one that has work to do, or None if there is none for now. Those that are cached end on the way."""
        while drawn := self._draw():
            runs = self._runs_of(drawn)
            self.on_begin(runs)
            if runs[0].status == "failed":
                self._end(drawn.number, runs[0].error, permanent=True)
                continue
            self._read_curve(drawn.number)
            if drawn.number in self._stopped():
                self._end(drawn.number)
                continue
            plans = self.plan.trial(drawn.user_attrs["settings"])
            scores = [plan.scores["val"] for plan in plans]
            if not all(stage.done for stage in scores):
                return Trial(drawn.number, scores, main_stage_of(plans[0]), plans[0].job)
            self._end(drawn.number)
        return None

    def trial_started(self, trial: Trial, at_once: int) -> None:
        if self._started is None:
            self._started = time.monotonic()
            by_tpe = at_once == self.study.concurrency != self.plan.settings.concurrency
            why = ", the sweep.concurrency of this TPE study" if by_tpe else ""
            self.monitor.say(f"Sweeping {', '.join(self.plan.space.parameters)}: up to {at_once} at a time{why}")
        for stage in upstream(trial.scores, only_missing=True):
            self.monitor.watch(stage, f"{self._title(trial.number)}, {stage.label}")

    def should_stop(self, number: int) -> bool:
        """It reads the training's stored history, which also has the epochs from before a resume."""
        self._read_curve(number)
        return number in self._stopped()

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        self._timed += self._started is not None
        self._read_curve(number)
        self._end(number, error, permanent)

    def summary(self) -> SweepResult:
        """What the report needs beyond the runs."""
        trials = self.study.trials
        finished = [trial for trial in trials if all(run.status == "finished" for run in self._runs[trial.number])]
        # Today's scores, since the study keeps those from before a --recompute.
        scores = {
            trial.number: [
                sign * validation_score(self._runs[trial.number], name) for name, sign in self._signs.items()
            ]
            for trial in finished
        }
        points = [trial.user_attrs["settings"] for trial in finished]
        return SweepResult(
            row=self.plan.row,
            study=self.study.name,
            sampler=self.plan.settings.sampler,
            drawn=dict(Counter(trial.user_attrs["sampler"] for trial in trials)),
            parameters=list(self.plan.space.parameters),
            objectives=self.plan.objectives,
            picked_by=self.plan.picked_by,
            # The folds' pooled validation images are test images too, so they recommend no trial.
            pareto=[] if self.plan.planner.folds else analysis.pareto_front(scores),
            importances=analysis.importances(points, [values[0] for values in scores.values()]),
            to_repeat=self._settings_to_repeat(),
        )

    def _settings_to_repeat(self) -> dict[str, Any]:
        """What has to replace the job's own settings for an empty workspace to draw these very trials."""
        settings, changes = self.plan.settings, dict[str, Any]()
        if settings.minutes and self.study.trials:
            changes |= {
                "sweep.minutes": None,
                "sweep.trials": len(self.study.trials),
                "sweep.sampler": settings.sampler,
            }
        if self.study.concurrency != settings.concurrency:
            changes["sweep.concurrency"] = self.study.concurrency
        return changes

    def _title(self, number: int) -> str:
        """With its row, if the job has several, since their sweeps may run side by side."""
        return f"trial {number} of {self.plan.row}" if self.plan.job.rows else f"trial {number}"

    def _draw(self) -> FrozenTrial | None:
        if self._resumed:
            return self._resumed.pop(0)
        minutes = self.plan.settings.minutes
        if minutes and self._started is not None and time.monotonic() - self._started >= 60 * minutes:
            return None
        return self.study.ask()

    def _read_curve(self, number: int) -> None:
        if self.plan.settings.asha:
            model, metric = self._runs[number][0].plan.models[0], self.plan.picked_by[0]
            # After the last epoch there is nothing left to save.
            history = model.captioner.history()[: model.job.train.epochs - 1]
            self._curves[number] = asha.curve_of(history, metric, self.plan.planner.evaluator.sign(metric))

    def _stopped(self) -> dict[int, int]:
        """The epoch at which ASHA stops each trial, as far as that is known."""
        if not self.plan.settings.asha:
            return {}
        curves, ended, sign = {}, set(self._outcomes), self._signs[self.plan.objectives[0]]
        for trial in self.study.trials:
            curves[trial.number] = self._curves.get(trial.number, [])
            if trial.state.is_finished():
                ended.add(trial.number)
                stored = trial.intermediate_values
                epochs = range(1, max(stored, default=0) + 1)
                curves[trial.number] = [sign * stored[epoch] if epoch in stored else None for epoch in epochs]
        # A verdict stands even if a damaged checkpoint sends an earlier trial back to its start.
        self._stops = asha.stopped_trials(curves, ended, self.plan.settings.asha) | self._stops
        return self._stops

    def _end(self, number: int, error: str | None = None, permanent: bool = False) -> None:
        """Under ASHA, a trial that has outrun an earlier one may yet be stopped by it, so its outcome waits."""
        self.monitor.forget_unfinished(run.plan.captions["val"] for run in self._runs[number])
        self._outcomes[number] = error, permanent
        stopped, waits = self._stopped(), False
        for trial in self.study.trials:
            if trial.number in self._outcomes and (trial.number in stopped or not waits):
                self._tell(trial.number, stopped.get(trial.number))
            elif self.plan.settings.asha and not trial.state.is_finished():
                waits = True

    def _tell(self, number: int, stopped_at: int | None) -> None:
        runs, (error, permanent) = self._runs[number], self._outcomes.pop(number)
        # Optuna takes these in the direction of its objective.
        sign, curve = self._signs[self.plan.objectives[0]], self._curves.pop(number, [])[:stopped_at]
        by_epoch = {epoch: sign * score for epoch, score in enumerate(curve, 1) if score is not None}
        if stopped_at or error:
            # What a trial met with after the epoch at which it stops does not count.
            state, error = (TrialState.PRUNED, None) if stopped_at else (TrialState.FAIL, error)
            for run in runs:
                run.status, run.error = _STATUS[state], error
            self.study.tell(number, state, error=error, permanent=permanent, by_epoch=by_epoch)
            outcome = f"failed: {error}" if error else "stopped early"
        else:
            for run in runs:
                run.status, run.scores["val"] = "finished", run.plan.scores["val"]
            values = [validation_score(runs, name) for name in self._signs]
            self.study.tell(number, TrialState.COMPLETE, values, by_epoch=by_epoch)
            shown = self.plan.planner.evaluator.selection if "selection" in self._signs else self._signs
            outcome = "val " + ", ".join(f"{title(name)} {validation_score(runs, name):.1f}" for name in shown)
        self.on_end(runs)
        self.monitor.say(f"  {self._title(number)}, {runs[0].name}: {outcome} ({self._progress()})")

    def _count_ended(self) -> int:
        return sum(trial.state.is_finished() for trial in self.study.trials)

    def _progress(self) -> str:
        done, planned = self._count_ended(), self.study.planned
        if not planned or done >= planned or self._started is None or self._timed < 2:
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
