"""Runs one sweep: hands the study's trials to Tune, scores each as it ends, and tells the study."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from novelcap.cache.keys import digest
from novelcap.cache.stage import upstream
from novelcap.config.loader import with_settings
from novelcap.driver.runs import Run, model_name, validation_score
from novelcap.driver.session import JobSession
from novelcap.errors import UserError
from novelcap.evaluation.names import TITLES
from novelcap.stages.monitor import duration
from novelcap.storage.transfer import copy
from novelcap.storage.workspace import Workspace
from novelcap.sweeps.plan import Search
from novelcap.sweeps.study import Study

_STATUS = {TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


def _own_database(study: str, workspace: Workspace) -> tuple[str, Callable[[], None]]:
    """Its URL, and what to call after each change. In a bucket each study is a file, guarded by its job's lock."""
    if not workspace.remote:
        return workspace.database("optuna"), lambda: None
    name = f"studies/{study.partition('/')[0]}-{digest(study)[:10]}"
    (file := workspace.local / f"{name}.db").parent.mkdir(exist_ok=True)
    for stale in file.parent.glob(f"{file.name}*"):
        stale.unlink()
    with suppress(FileNotFoundError):
        copy(workspace.stored(file), file)
    return workspace.database(name), lambda: workspace.keep(file)


class SweepRun:
    def __init__(self, search: Search, session: JobSession) -> None:
        self.search, self.session, settings = search, session, search.settings
        name = f"{search.job.name}/{search.row}/{search.key}"
        url, on_change = (
            (settings.storage, lambda: None) if settings.storage else _own_database(name, session.workspace)
        )
        with session.workspace.lock("optuna"):
            self.study = Study(name, url, settings, search.space, search.objectives, on_change)
        self._runs: dict[int, list[Run]] = {}
        self._pruned: set[int] = set()
        self._resumed: list[FrozenTrial] = []
        self._started, self._ended = time.monotonic(), 0

    def run(self) -> list[Run]:
        self._started, self._resumed = time.monotonic(), self.study.unfinished()
        if first := self.next_trial():
            from novelcap.cluster.tune import run_trials

            search, cluster = self.search, self.session.cluster
            self.session.judge.warm_up(self.session.planner.dataset)
            left = (self.study.planned or 10_000) - sum(trial.state.is_finished() for trial in self.study.trials)
            together = max(1, min(left, search.settings.concurrency or left))
            allocation = cluster.allocate(search.probes[0][0].captioner, search.job.resources, together)
            concurrency = min(together, cluster.nodes().room(allocation.cpus, allocation.gpus) // allocation.workers)
            self.session.monitor.say(f"Sweeping {', '.join(search.space.parameters)}: {concurrency} at a time")
            run_trials(self, first, self.session.planner, search.job, allocation, concurrency)
        runs = []
        for trial in sorted(self.study.trials, key=lambda trial: trial.number):
            for run in self._runs_of(trial.number, trial.user_attrs["settings"]):
                if trial.state in _STATUS:
                    run.status, run.error = _STATUS[trial.state], trial.user_attrs.get("error")
                runs.append(run)
        return runs

    def next_trial(self) -> tuple[int, dict[str, Any]] | None:
        """The next one that has work to do. Those that the cache already holds end on the way."""
        minutes = self.search.settings.minutes
        while self._resumed or not minutes or time.monotonic() - self._started < 60 * minutes:
            if not (trial := self._resumed.pop(0) if self._resumed else self.study.ask()):
                break
            runs = self._runs_of(trial.number, settings := trial.user_attrs["settings"])
            self.session.begin(runs)
            if runs[0].status == "failed":
                self.trial_ended(trial.number, runs[0].error, permanent=True)
            elif missing := upstream((run.plan.captions["val"] for run in runs), only_missing=True):
                for stage in missing:
                    self.session.monitor.watch(stage, f"trial {trial.number}, {stage.label}")
                return trial.number, settings
            else:
                self._ended -= 1  # it took no time, so it says nothing of the time left
                self.trial_ended(trial.number, None, permanent=False)
        return None

    def should_stop(self, number: int, epoch: int, best: float) -> bool:
        if self.study.should_stop(number, epoch, best):
            self._pruned.add(number)
        return number in self._pruned

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        runs = self._runs[number]
        for run in runs:
            self.session.monitor.forget(run.plan.captioner)
        if error or number in self._pruned:
            state = TrialState.FAIL if error else TrialState.PRUNED
            for run in runs:
                run.status, run.error = _STATUS[state], error
            self.study.tell(number, state, error=error, lasting=permanent)
            outcome = f"failed: {error}" if error else "stopped early"
        else:
            self.session.evaluate(runs, "val")
            values = [validation_score(runs, objective) for objective in self.search.objectives]
            self.study.tell(number, TrialState.COMPLETE, values)
            known = [
                name
                for name in self.search.job.selection
                if runs[0].scores["val"].metadata["metrics"][name] is not None
            ]
            outcome = "val " + ", ".join(f"{TITLES[name]} {validation_score(runs, name):.1f}" for name in known)
        self.session.record(runs)
        self._ended += 1
        self.session.monitor.say(f"  trial {number}, {runs[0].name}: {outcome} ({self._progress()})")

    def summary(self) -> dict[str, Any]:
        """What the report needs beyond the runs."""
        return {
            "row": self.search.row,
            "study": self.study.name,
            "sampler": self.study.sampler,
            "parameters": list(self.search.space.parameters),
            "objectives": self.search.objectives,
            "pareto": self.study.pareto_front(),
            "importances": self.study.importances(),
        }

    def _progress(self) -> str:
        done, planned = sum(trial.state.is_finished() for trial in self.study.trials), self.study.planned
        if not planned or done >= planned or self._ended < 2:
            return f"{done} of {planned}" if planned else f"{done} done"
        left = (planned - done) * (time.monotonic() - self._started) / self._ended
        return f"{done} of {planned}, about {duration(left)} left"

    def _runs_of(self, number: int, settings: dict[str, Any]) -> list[Run]:
        if number not in self._runs:
            search, status, problem = self.search, "running", None
            try:
                job = with_settings(search.job, settings)
                plans = [self.session.planner.plan(job, seed) for seed in job.seeds]
            except UserError as error:
                # Each value is valid alone, but not this combination.
                job, plans, status, problem = search.job, search.probes[0], "failed", str(error)
            self._runs[number] = [
                Run(search.row, model_name(job, settings), plan, number, settings, status, problem) for plan in plans
            ]
        return self._runs[number]
