"""`novelcap check --estimate`: the time, disk and memory of what a job has yet to compute.

Each stage is rehearsed (checks/rehearsal.py). The job's own schedule is then played through with those times, the
sweeps' trials included.
"""

import heapq
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, cycle, islice
from typing import cast

from novelcap.cache.stage import Stage, upstream
from novelcap.checks.cuda import cuda_problem
from novelcap.checks.measure import Cost
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.cluster.preflight import rehearse_on_a_worker, this_machine, turn_of
from novelcap.cluster.resources import Allocation, Nodes, needs_ray
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.cluster.trial import Trial
from novelcap.config.schema import Resources
from novelcap.driver.prepare import Prepared
from novelcap.errors import UserError
from novelcap.planning.plans import AnyPlan
from novelcap.sweeps.plan import SweepPlan, main_stage_of

# Allowances in seconds for what is not timed.
START_UP = 30.0  # starting Ray, and writing the report
STAGE_START = 8.0  # starting a stage's workers, and loading its inputs
TRIAL_STAGE_START = 1.0  # the same in a trial's actor, which is already there

Measure = Callable[[Sequence[Turn]], list[Cost]]
Placed = tuple[Stage, Allocation | None]  # None stands for the driver


@dataclass(frozen=True)
class Line:
    """One stage, or all of a sweep's stages of one kind."""

    label: str
    amount: str = ""
    seconds: float = 0.0  # of each
    disk: float = 0.0  # bytes, of each
    memory: float = 0.0  # bytes, in one worker
    allocation: Allocation | None = None
    times: int = 1


@dataclass
class Estimate:
    nodes: Nodes
    lines: list[Line] = field(default_factory=list)
    seconds: float = START_UP
    notes: list[str] = field(default_factory=list)

    @property
    def disk(self) -> float:
        return sum(line.times * line.disk for line in self.lines)


@contextmanager
def machines(address: str | None) -> Iterator[tuple[Nodes, Measure]]:
    """The nodes to estimate for, and how stages are rehearsed on them. Without an address, Ray is not started."""
    if cluster_address(address):
        with ray_session(address):
            from novelcap.cluster.nodes import sizes

            yield sizes(), rehearse_on_a_worker
    else:
        yield this_machine(), _rehearse_here


def _rehearse_here(turns: Sequence[Turn]) -> list[Cost]:
    problem = cuda_problem() if any(turn.gpus for turn in turns) else None
    if problem:
        raise UserError(f"This machine's GPU cannot be used. {problem}")
    return rehearse(turns)


def estimate_job(prepared: Prepared, nodes: Nodes, measure: Measure) -> Estimate:
    """Refuses a job that does not fit the nodes or their GPUs."""
    tested = prepared.job.evaluate.test
    targets: list[tuple[Stage, Resources]] = []
    for run in prepared.fixed:
        wanted = [stage for split, stage in run.plan.scores.items() if split == "val" or tested != "none"]
        targets += [(stage, run.plan.job.resources) for stage in wanted]
    for plan in prepared.sweeps:
        targets += [(stage, plan.job.resources) for stage in plan.shared_stages()]
    missing = {stage.key for stage in upstream((stage for stage, _ in targets), only_missing=True)}
    estimator = _Estimator(nodes)
    sweeps = [_Sweep(plan, estimator, missing, tested) for plan in prepared.sweeps]
    allocations = {id(sweep): sweep.allocation for sweep in sweeps}
    schedule = Schedule(targets, nodes.allocate, lambda: nodes, sweeps, lambda sweep: allocations[id(sweep)])

    placed = [(stage, schedule.allocation(stage)) for stage in schedule.waiting]
    for sweep in sweeps:
        placed += sweep.trial_stages + sweep.test_stages
    turns = [turn_of(stage, allocation) for stage, allocation in placed]
    estimator.costs = {turn.kind: cost for turn, cost in zip(turns, measure(turns) if turns else [], strict=True)}
    estimator.play(schedule)
    for sweep in sweeps:
        if sweep.started:
            estimator.add_lines_of(sweep)
    return estimator.result


class _Sweep:
    """A `TrialSource` with no study. Its trials are taken to be like the plans that probe its space, each in turn."""

    def __init__(self, plan: SweepPlan, estimator: "_Estimator", done_before: set[str], tested: str) -> None:
        self.plan, self.estimator, self.tested, nodes = plan, estimator, tested, estimator.nodes
        self.planned, self.first_stages = plan.space.planned(plan.settings.trials), plan.common_stages
        self.at_once = plan.settings.concurrency or self.planned or sys.maxsize
        self.allocation = nodes.allocate(plan.main_stage, plan.job.resources)
        if not plan.main_stage.trains:
            self.allocation = replace(self.allocation, workers=1)
        self.with_work: list[Sequence[AnyPlan]] = []  # a plan for each seed
        self.trial_stages: list[Placed] = []
        self.test_stages: list[Placed] = []
        self.drawn, self.started, self.began = 0, 0, 0.0
        for seeds in islice(cycle(plan.probes), self.planned or len(plan.probes)):
            missing = upstream((seed.scores["val"] for seed in seeds), only_missing=True)
            own = [(stage, self.allocation) for stage in missing if stage.key not in done_before]
            self.trial_stages += own
            self.with_work += [seeds] * any(needs_ray(stage) for stage, _ in own)
        if self.with_work and tested != "none":
            validation = {stage.key for stage in upstream(seed.scores["val"] for seed in plan.probes[0])}
            for stage in upstream(seed.scores["test"] for seed in plan.probes[0]):
                if stage.key not in validation:
                    allocation = nodes.allocate(stage, plan.job.resources) if needs_ray(stage) else None
                    self.test_stages.append((stage, allocation))

    def next_trial(self) -> Trial | None:
        minutes = self.plan.settings.minutes
        is_late = minutes and self.started and self.estimator.now - self.began >= 60 * minutes
        if is_late or not self.with_work or (self.planned and self.drawn == len(self.with_work)):
            return None
        self.drawn += 1
        seeds = self.with_work[self.drawn % len(self.with_work)]
        return Trial(self.drawn, [seed.scores["val"] for seed in seeds], main_stage_of(seeds[0]), seeds[0].job)

    def trial_started(self, trial: Trial, at_once: int) -> None:
        if not self.started:
            self.began, self.at_once = self.estimator.now, at_once
        self.started += 1

    def should_stop(self, number: int) -> bool:
        return False

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        """There is no study to tell."""

    @cached_property
    def lines(self) -> list[Line]:
        """Of the stages of all trials in `with_work`."""
        start = TRIAL_STAGE_START if self.allocation.workers == 1 else STAGE_START
        return [self.estimator.line(stage, allocation, start) for stage, allocation in self.trial_stages]

    @property
    def trial_seconds(self) -> float:
        return sum(line.seconds for line in self.lines) / len(self.with_work)


class _Estimator:
    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.result, self.now = nodes, Estimate(nodes), 0.0
        self.costs: dict[object, Cost] = {}

    def play(self, schedule: Schedule) -> None:
        ends: list[tuple[float, int, partial[None]]] = []
        order = count()
        while True:
            for work, allocation in schedule.start():
                if isinstance(work, Trial):
                    seconds = cast(_Sweep, schedule.source_of(work)).trial_seconds
                    end = partial(schedule.end_trial, work)
                else:
                    self.result.lines.append(self.line(work, allocation))
                    seconds, end = self.result.lines[-1].seconds, partial(schedule.end, work)
                heapq.heappush(ends, (self.now + seconds, next(order), end))
            if not ends:
                break
            self.now, _, end_first = heapq.heappop(ends)
            end_first()
        self.result.seconds += self.now

    def add_lines_of(self, sweep: _Sweep) -> None:
        """Of the trials that were played, and of the test split, which follows when all of the job's have ended."""
        self.result.lines += _merged(sweep.lines, sweep.started / len(sweep.with_work))
        self.result.notes.append(f"{sweep.plan.row}: {sweep.started} trials, up to {sweep.at_once} at a time.")
        lines = [self.line(stage, allocation) for stage, allocation in sweep.test_stages]
        for line in _merged(lines, sweep.started if sweep.tested == "all" else 1):
            self.result.lines.append(line)
            self.result.seconds += line.times * line.seconds

    def line(self, stage: Stage, allocation: Allocation | None, start: float = STAGE_START) -> Line:
        cost = self.costs[turn_of(stage, allocation).kind]
        if cost.failure:
            self._note(f"{stage.label} is left out of the total: its rehearsal fails ({cost.failure}).")
            return Line(stage.label, "not estimated", start)
        if cost.note:
            self._note(f"{stage.label}: {cost.note}.")
        seconds = cost.seconds + (start if needs_ray(stage) else 0)
        return Line(stage.label, cost.amount, seconds, cost.disk, cost.memory_for(stage), allocation)

    def _note(self, note: str) -> None:
        if note not in self.result.notes:
            self.result.notes.append(note)


def _merged(lines: list[Line], scale: float) -> list[Line]:
    """One line for each label, with the mean time and disk and the largest memory. `scale` multiplies their number."""
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.label, []).append(line)
    return [
        replace(
            group[0],
            amount=group[0].amount if len({line.amount for line in group}) == 1 else "varies",
            seconds=sum(line.seconds for line in group) / len(group),
            disk=sum(line.disk for line in group) / len(group),
            memory=max(line.memory for line in group),
            times=max(1, round(scale * len(group))),
        )
        for group in groups.values()
    ]
