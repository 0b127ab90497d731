"""`novelcap check --estimate`: the time, disk and memory of what a job has yet to compute.

Each stage is rehearsed (checks/rehearsal.py). The job's own schedule is then played through with those times, and the
sweeps follow, as they do in a run.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, cycle, islice

from novelcap.cache.stage import Stage, upstream
from novelcap.checks.cuda import cuda_problem
from novelcap.checks.measure import Cost
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.cluster.preflight import rehearse_on_a_worker, this_machine, turn_of
from novelcap.cluster.resources import Allocation, Nodes, needs_ray
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.config.schema import Resources
from novelcap.driver.prepare import Prepared
from novelcap.errors import UserError
from novelcap.sweeps.plan import SweepPlan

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
    schedule = Schedule(targets, nodes.allocate, lambda: nodes)
    sweeps = [_Sweep(plan, nodes, {stage.key for stage in schedule.waiting}, tested) for plan in prepared.sweeps]

    placed = [(stage, schedule.allocation(stage)) for stage in schedule.waiting]
    for sweep in sweeps:
        placed += sweep.trial_stages + sweep.test_stages
    turns = [turn_of(stage, allocation) for stage, allocation in placed]
    costs = measure(turns) if turns else []

    estimator = _Estimator(nodes, {turn.kind: cost for turn, cost in zip(turns, costs, strict=True)})
    estimator.play(schedule)
    for sweep in sweeps:
        if sweep.trials:
            estimator.add_sweep(sweep)
    return estimator.result


class _Sweep:
    """What a sweep has left to do. Its trials are taken to be like the plans that probe its space, each in turn."""

    def __init__(self, plan: SweepPlan, nodes: Nodes, done_before: set[str], tested: str) -> None:
        self.plan, self.tested, self.planned = plan, tested, plan.space.planned(plan.settings.trials)
        self.trials = 0
        self.trial_stages: list[Placed] = []
        self.test_stages: list[Placed] = []
        self.allocation = nodes.allocate(plan.main_stage, plan.job.resources)
        if not plan.main_stage.trains:
            self.allocation = replace(self.allocation, workers=1)
        for seeds in islice(cycle(plan.probes), self.planned or len(plan.probes)):
            missing = upstream((seed.scores["val"] for seed in seeds), only_missing=True)
            own = [(stage, self.allocation) for stage in missing if stage.key not in done_before]
            self.trial_stages += own
            self.trials += bool(own)
        if self.trials and tested != "none":
            validation = {stage.key for stage in upstream(seed.scores["val"] for seed in plan.probes[0])}
            for stage in upstream(seed.scores["test"] for seed in plan.probes[0]):
                if stage.key not in validation:
                    allocation = nodes.allocate(stage, plan.job.resources) if needs_ray(stage) else None
                    self.test_stages.append((stage, allocation))


class _Estimator:
    def __init__(self, nodes: Nodes, costs: dict[object, Cost]) -> None:
        self.nodes, self.costs, self.result = nodes, costs, Estimate(nodes)

    def play(self, schedule: Schedule) -> None:
        ends: list[tuple[float, int, Stage]] = []
        now, order = 0.0, count()
        while schedule.waiting or schedule.running:
            for stage, allocation in schedule.start():
                line = self._line(stage, allocation)
                self.result.lines.append(line)
                heapq.heappush(ends, (now + line.seconds, next(order), stage))
            now, _, stage = heapq.heappop(ends)
            schedule.end(stage)
        self.result.seconds += now

    def add_sweep(self, sweep: _Sweep) -> None:
        settings, allocation = sweep.plan.settings, sweep.allocation
        start = TRIAL_STAGE_START if allocation.workers == 1 else STAGE_START
        lines = [self._line(stage, allocation, start) for stage, _ in sweep.trial_stages]
        trial_seconds = sum(line.seconds for line in lines) / sweep.trials

        wanted = sweep.trials if sweep.planned else math.inf
        room = self.nodes.room(allocation.cpus, allocation.gpus) // allocation.workers
        at_once = int(min(room, settings.concurrency or wanted))
        rounds_in_time = math.ceil(60 * settings.minutes / trial_seconds) if settings.minutes else math.inf
        trials = int(min(wanted, rounds_in_time * at_once))
        self.result.seconds += math.ceil(trials / at_once) * trial_seconds
        self.result.lines += _merged(lines, trials / sweep.trials)
        self.result.notes.append(f"{sweep.plan.row}: {trials} trials, {at_once} at a time.")

        lines = [self._line(stage, allocation) for stage, allocation in sweep.test_stages]
        for line in _merged(lines, trials if sweep.tested == "all" else 1):
            self.result.lines.append(line)
            self.result.seconds += line.times * line.seconds

    def _line(self, stage: Stage, allocation: Allocation | None, start: float = STAGE_START) -> Line:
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
