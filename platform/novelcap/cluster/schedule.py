"""Decides which stages start next. It knows neither Ray nor the clock, so a simulation can drive it.

Every ready stage that fits starts, in the pipeline's order; one that does not fit holds up none behind it. Ray places
the workers, so only the cluster's totals are counted here.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from novelcap.cache.stage import Stage, upstream
from novelcap.cluster.resources import Allocation, Nodes, needs_ray
from novelcap.config.schema import Resources

Allocate = Callable[[Stage, Resources], Allocation]


class Schedule:
    """The stages that some targets still need: waiting, running or failed."""

    def __init__(self, targets: Iterable[tuple[Stage, Resources]], allocate: Allocate, nodes: Callable[[], Nodes]):
        targets = list(targets)
        self._allocate, self._nodes = allocate, nodes
        self._resources = {
            stage.key: wanted for target, wanted in targets for stage in upstream([target], only_missing=True)
        }
        self.waiting = upstream([target for target, _ in targets], only_missing=True)
        self.running: dict[str, Allocation | None] = {}  # None stands for the driver
        self.errors: dict[str, Exception] = {}

    def resources(self, stage: Stage) -> Resources:
        return self._resources[stage.key]

    def allocation(self, stage: Stage) -> Allocation | None:
        if not needs_ray(stage):
            return None
        return self._allocate(stage, self.resources(stage))

    def ready(self) -> list[Stage]:
        unfinished = self.running.keys() | {stage.key for stage in self.waiting}
        return [stage for stage in self.waiting if not any(need.key in unfinished for need in stage.needs)]

    def start(self) -> list[tuple[Stage, Allocation | None]]:
        """The stages to start now, which count as running from here on."""
        started = []
        for stage in self.ready():
            allocation = self.allocation(stage)
            if self._fits(stage, allocation):
                self.waiting.remove(stage)
                self.running[stage.key] = allocation
                started.append((stage, allocation))
        return started

    def end(self, stage: Stage, error: Exception | None = None) -> None:
        """An error also fails every stage that needs this one."""
        del self.running[stage.key]
        if error:
            self.errors[stage.key] = error
            for later in list(self.waiting):
                if any(need.key in self.errors for need in later.needs):
                    self.errors[later.key] = error
                    self.waiting.remove(later)

    def _fits(self, stage: Stage, allocation: Allocation | None) -> bool:
        if allocation is None:
            # One at a time, since the driver's threads share PyTorch's random state.
            return None not in self.running.values()
        held = [taken for taken in self.running.values() if taken]
        if not held:
            return True
        if not stage.trains:
            # One worker is enough to begin. Ray starts the others as room comes free.
            allocation = replace(allocation, workers=1)
        nodes = self._nodes()
        cpus = allocation.total_cpus + sum(taken.total_cpus for taken in held)
        gpus = allocation.total_gpus + sum(taken.total_gpus for taken in held)
        return cpus <= nodes.cpus and (not allocation.gpus or gpus <= nodes.gpus + 1e-9)
