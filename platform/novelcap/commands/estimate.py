"""`novelcap check --estimate`: the time, disk and memory of what a job has yet to compute.

Each stage's real step is timed at the job's shapes and multiplied by its number of steps. The job's own scheduler is
then played through with those times, and the sweeps follow, as they do in a run.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, cycle, islice

from novelcap.cache.stage import Sharded, Stage, upstream
from novelcap.checks.cards import needed_on, refuse_oversized
from novelcap.checks.cuda import cuda_problem
from novelcap.checks.measure import Cost, Step, cost_of
from novelcap.checks.work import work_of
from novelcap.cluster.preflight import costs_on_a_worker, this_machine
from novelcap.cluster.resources import Allocation, Nodes, section_of
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.config.schema import Resources
from novelcap.driver.prepare import Prepared
from novelcap.errors import UserError
from novelcap.planning.plans import TrainedPlan
from novelcap.stages.trained import Trained
from novelcap.sweeps.plan import SweepPlan

# Allowances in seconds for what is not timed.
START_UP = 30.0  # starting Ray, and writing the report
STAGE_START = 8.0  # starting a stage's workers, and loading its inputs
TRIAL_STAGE_START = 1.0  # the same in a trial's actor, which is already there
SCORING = 0.002  # one caption

Measure = Callable[[Step, Allocation], Cost]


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
    """The nodes to estimate for, and how a step is measured on them. Without an address, Ray is not started."""
    if cluster_address(address):
        with ray_session(address):
            from novelcap.cluster.nodes import sizes

            yield sizes(), lambda step, allocation: costs_on_a_worker([step], allocation, timed=True)[0]
    else:
        yield this_machine(), _measure_here


def _measure_here(step: Step, allocation: Allocation) -> Cost:
    if allocation.gpus and (problem := cuda_problem()):
        raise UserError(f"This machine's GPU cannot be used. {problem}")
    return cost_of(step, allocation.gpus > 0, allocation.cpus, timed=True)


def estimate_job(prepared: Prepared, nodes: Nodes, measure: Measure) -> Estimate:
    """Refuses a job that does not fit the nodes or their GPUs."""
    estimator, tested = _Estimator(nodes, measure), prepared.job.evaluate.test
    splits = ["val"] if tested == "none" else ["val", "test"]
    targets: list[tuple[Stage, Resources]] = [
        (part, run.plan.job.resources)
        for run in prepared.fixed
        for split, stage in run.plan.captions.items()
        if split in splits
        for part in stage.parts
    ]
    for sweep in prepared.sweeps:
        targets += [(stage, sweep.job.resources) for stage in sweep.shared_stages()]
    estimator.add_stages(targets)
    for sweep in prepared.sweeps:
        estimator.add_sweep(sweep, tested)
    return estimator.result


class _Estimator:
    def __init__(self, nodes: Nodes, measure: Measure) -> None:
        self.nodes, self.measure, self.result = nodes, measure, Estimate(nodes)
        self._costs: dict[str, Cost] = {}
        self._counted: set[str] = set()

    def add_stages(self, targets: list[tuple[Stage, Resources]]) -> None:
        schedule = Schedule(targets, self._allocate, lambda: self.nodes)
        ends: list[tuple[float, int, Stage]] = []
        now, order = 0.0, count()
        while schedule.waiting or schedule.running:
            for stage, allocation in schedule.start():
                line = self._line(stage, allocation)
                self.result.lines.append(line)
                self._counted.add(stage.key)
                heapq.heappush(ends, (now + line.seconds, next(order), stage))
            now, _, stage = heapq.heappop(ends)
            schedule.end(stage)
        self.result.seconds += now

    def add_sweep(self, sweep: SweepPlan, tested: str) -> None:
        """The trials are taken to be like the plans that probe the space: each listed or extreme value in turn."""
        settings, resources = sweep.settings, sweep.job.resources
        planned = sweep.space.planned(settings.trials)
        trials = [self._uncounted(plans) for plans in islice(cycle(sweep.probes), planned or len(sweep.probes))]
        if not (trials := [stages for stages in trials if stages]):
            return
        together = settings.concurrency or (len(trials) if planned else self.nodes.cpus)
        allocation = self._allocate(sweep.captioner, resources)
        at_once = min(together, self.nodes.room(allocation.cpus, allocation.gpus) // allocation.workers)
        start = TRIAL_STAGE_START if allocation.workers == 1 else STAGE_START
        lines = [self._line(stage, allocation, start) for stages in trials for stage in stages]
        each = sum(line.seconds for line in lines) / len(trials)
        rounds = math.ceil(len(trials) / at_once) if planned else math.inf
        if settings.minutes:
            rounds = min(rounds, math.ceil(60 * settings.minutes / each))
        ran = min(len(trials), int(rounds) * at_once) if planned else int(rounds) * at_once
        self.result.seconds += rounds * each
        self.result.lines += _merged(lines, ran / len(trials))
        self.result.notes.append(f"{sweep.row}: {ran} trials, {at_once} at a time.")
        if tested != "none":
            stages = [part for plan in sweep.probes[0] for part in plan.captions["test"].parts]
            lines = [self._line(stage, self._allocate(stage, resources)) for stage in stages]
            for line in _merged(lines, ran if tested == "all" else 1):
                self.result.lines.append(line)
                self.result.seconds += line.times * line.seconds

    def _uncounted(self, plans: list[TrainedPlan]) -> list[Stage]:
        missing = upstream((part for plan in plans for part in plan.captions["val"].parts), only_missing=True)
        return [stage for stage in missing if stage.key not in self._counted]

    def _allocate(self, stage: Stage, resources: Resources) -> Allocation:
        allocation = self.nodes.for_stage(stage, resources)
        self.nodes.refuse_misfit(allocation, section_of(stage))
        return allocation

    def _line(self, stage: Stage, allocation: Allocation | None, start: float = STAGE_START) -> Line:
        workers = allocation.workers if allocation else 1
        if not (work := work_of(stage, workers)):
            return self._unknown(stage, "novelcap has no step to time for it")
        seconds, memory, disk = work.seconds, 0.0, work.disk
        if work.steps and allocation:
            costs = [self._cost(step, allocation) for step, _ in work.steps]
            if failures := [cost.failure for cost in costs if cost.failure]:
                return self._unknown(stage, f"its step fails on generated data ({failures[0]})")
            seconds += sum(units * cost.seconds for (_, units), cost in zip(work.steps, costs, strict=True))
            memory = max(cost.peak for cost in costs)
            if card := costs[0].card:
                refuse_oversized(stage, card, memory := needed_on(card, work, costs))
            if isinstance(stage, Trained):
                disk += costs[0].weights
        if isinstance(stage, Sharded):
            seconds /= workers
        if stage.name == "captions":
            seconds += SCORING * work.steps[0][1]
        if allocation:
            seconds += start
        return Line(stage.label, work.amount, seconds, disk, memory, allocation)

    def _cost(self, step: Step, allocation: Allocation) -> Cost:
        if (name := repr((step, allocation.cpus, allocation.gpus))) not in self._costs:
            self._costs[name] = self.measure(step, allocation)
        return self._costs[name]

    def _unknown(self, stage: Stage, why: str) -> Line:
        if (note := f"{stage.label} is left out of the total: {why}.") not in self.result.notes:
            self.result.notes.append(note)
        return Line(stage.label, "not estimated", STAGE_START)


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
