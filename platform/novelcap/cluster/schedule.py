"""Decides which stages and trials start next. It knows neither Ray nor the clock, so a simulation can drive it.

Every ready stage that fits starts, in the pipeline's order, and then every ready trial of any sweep. One that does not
fit holds up none behind it. Ray places the workers, so only the cluster's totals are counted here.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from novelcap.cache.stage import Stage, upstream
from novelcap.cluster.resources import Allocation, Nodes, needs_ray
from novelcap.cluster.trial import Trial, TrialSource
from novelcap.config.schema import Resources

Allocate = Callable[[Stage, Resources], Allocation]
Started = tuple[Stage | Trial, Allocation | None]  # None stands for the driver

# While this many of a sweep's trials wait for other stages, it draws no more.
_MOST_WAITING = 8


@dataclass
class _Sweep:
    source: TrialSource
    waiting: list[Trial] = field(default_factory=list)  # drawn, and not started
    in_tune: list[Trial] = field(default_factory=list)
    scoring: list[Trial] = field(default_factory=list)  # with nothing left but what the driver computes
    allocation: Allocation | None = None  # of each trial. It is unknown until one needs Ray


class Schedule:
    """The stages that some targets still need, and the trials of some sweeps: waiting, running or failed."""

    def __init__(
        self,
        targets: Iterable[tuple[Stage, Resources]],
        allocate: Allocate,
        nodes: Callable[[], Nodes],
        sweeps: Sequence[TrialSource] = (),
        allocate_trial: Callable[[TrialSource], Allocation] | None = None,
    ) -> None:
        """The `targets` must include the sweeps' first stages."""
        self._allocate, self._allocate_trial, self._nodes = allocate, allocate_trial, nodes
        self._sweeps = [_Sweep(source) for source in sweeps]
        self._resources: dict[str, Resources] = {}
        self.waiting: list[Stage] = []
        self.running: dict[str | Trial, Allocation | None] = {}  # a stage by its key. None stands for the driver
        self.errors: dict[str, Exception] = {}
        self._add(list(targets))

    def resources(self, stage: Stage) -> Resources:
        return self._resources[stage.key]

    def allocation(self, stage: Stage) -> Allocation | None:
        if not needs_ray(stage):
            return None
        return self._allocate(stage, self.resources(stage))

    def source_of(self, trial: Trial) -> TrialSource:
        return self._sweep_of(trial).source

    def ready(self) -> list[Stage]:
        unfinished = self._unfinished()
        return [stage for stage in self.waiting if not any(need.key in unfinished for need in stage.needs)]

    def start(self) -> list[Started]:
        """What to start now, which counts as running from here on. If nothing is running then, all is done."""
        started = list(self._start_stages())
        for sweep in self._sweeps:
            started += self._start_trials(sweep)
        return [*started, *self._start_stages()]  # with the scoring of trials that had nothing else to do

    def end(self, stage: Stage, error: Exception | None = None) -> None:
        """An error also fails every stage that needs this one. It is raised if a whole sweep needs it."""
        del self.running[stage.key]
        if error:
            self.errors[stage.key] = error
            for later in list(self.waiting):
                if any(need.key in self.errors for need in later.needs):
                    self.errors[later.key] = error
                    self.waiting.remove(later)
            if any(first.key in self.errors for sweep in self._sweeps for first in sweep.source.first_stages):
                raise error

    def end_trial(self, trial: Trial, error: str | None = None, permanent: bool = False) -> None:
        """Its actor is done with it: it has computed its targets, failed, or been stopped early."""
        sweep = self._sweep_of(trial)
        sweep.in_tune.remove(trial)
        del self.running[trial]
        if error or not all(target.done for target in trial.targets):
            sweep.source.trial_ended(trial.number, error, permanent)
        else:
            self._score(sweep, trial)

    def _add(self, targets: Sequence[tuple[Stage, Resources]]) -> None:
        for target, wanted in targets:
            self._resources |= {stage.key: wanted for stage in upstream([target], only_missing=True)}
        known = self._unfinished()
        missing = upstream([target for target, _ in targets], only_missing=True)
        self.waiting += [stage for stage in missing if stage.key not in known]

    def _unfinished(self) -> set[str | Trial]:
        return self.running.keys() | {stage.key for stage in self.waiting}

    def _sweep_of(self, trial: Trial) -> _Sweep:
        return next(sweep for sweep in self._sweeps if trial in sweep.in_tune)

    def _start_stages(self) -> Iterator[Started]:
        for stage in self.ready():
            allocation = self.allocation(stage)
            # One worker is enough for shards to begin. Ray starts the others as room comes free.
            if self._fits(allocation if stage.trains or not allocation else replace(allocation, workers=1)):
                self.waiting.remove(stage)
                self.running[stage.key] = allocation
                yield stage, allocation

    def _start_trials(self, sweep: _Sweep) -> Iterator[Started]:
        if self._waits_for(sweep.source.first_stages):
            return
        while True:
            for trial in [trial for trial in sweep.waiting if not self._waits_for(trial.scores)]:
                # Scoring alone is not worth an actor, nor starting Ray.
                if not any(map(needs_ray, upstream(trial.scores, only_missing=True))):
                    sweep.waiting.remove(trial)
                    self._score(sweep, trial)
                    continue
                assert self._allocate_trial
                sweep.allocation = sweep.allocation or self._allocate_trial(sweep.source)
                if self._has_room(sweep):
                    yield self._start_trial(sweep, trial, sweep.allocation), sweep.allocation
            for trial in [trial for trial in sweep.scoring if not self._waits_for(trial.scores)]:
                sweep.scoring.remove(trial)
                sweep.source.trial_ended(trial.number, None, False)
            # A trial is drawn only when it could start, so that a time limit holds.
            may_draw = self._has_room(sweep) and len(sweep.waiting) + len(sweep.scoring) < _MOST_WAITING
            drawn = sweep.source.next_trial() if may_draw else None
            if not drawn:
                return
            sweep.waiting.append(drawn)

    def _start_trial(self, sweep: _Sweep, trial: Trial, allocation: Allocation) -> Trial:
        # Scoring uses only a CPU, so a trial that holds a GPU leaves it to the driver.
        on_ray = [stage for stage in upstream(trial.scores, only_missing=True) if needs_ray(stage)]
        trial.targets = on_ray if allocation.gpus else trial.scores
        sweep.waiting.remove(trial)
        sweep.in_tune.append(trial)
        self.running[trial] = allocation
        sweep.source.trial_started(trial, self._at_once(sweep))
        return trial

    def _score(self, sweep: _Sweep, trial: Trial) -> None:
        self._add([(stage, trial.job.resources) for stage in trial.scores])
        sweep.scoring.append(trial)

    def _waits_for(self, targets: Sequence[Stage]) -> bool:
        """Whether they need a stage that is waiting or running here. A trial would hold its GPU while it waited."""
        unfinished = self._unfinished()
        # Without asking what is done, which reads every manifest.
        return any(stage.key in unfinished for stage in upstream(targets))

    def _at_once(self, sweep: _Sweep) -> int:
        if not sweep.allocation:
            return sweep.source.at_once
        room = self._nodes().room(sweep.allocation.cpus, sweep.allocation.gpus) // sweep.allocation.workers
        return max(1, min(sweep.source.at_once, room))

    def _has_room(self, sweep: _Sweep) -> bool:
        return len(sweep.in_tune) < self._at_once(sweep) and (not sweep.allocation or self._fits(sweep.allocation))

    def _fits(self, allocation: Allocation | None) -> bool:
        if allocation is None:
            # One at a time, since the driver's threads share PyTorch's random state.
            return None not in self.running.values()
        held = [taken for taken in self.running.values() if taken]
        if not held:
            return True
        nodes = self._nodes()
        cpus = allocation.total_cpus + sum(taken.total_cpus for taken in held)
        gpus = allocation.total_gpus + sum(taken.total_gpus for taken in held)
        return cpus <= nodes.cpus and (not allocation.gpus or gpus <= nodes.gpus + 1e-9)
