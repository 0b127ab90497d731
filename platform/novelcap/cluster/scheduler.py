"""Computes stages and trials on a Ray cluster, as many at once as fit. Ray starts only if there is work for it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from novelcap.cache.stage import Stage
from novelcap.checks.node import Needs
from novelcap.cluster.events import Events
from novelcap.cluster.preflight import card_shares, check_nodes
from novelcap.cluster.resources import Allocation, Nodes, needs_ray, refuse_idle_workers
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.cluster.trial import Trial, TrialSource
from novelcap.config.schema import Resources
from novelcap.errors import UserError, is_infrastructure_error
from novelcap.stages.runner import Runner

if TYPE_CHECKING:
    from novelcap.cluster.tune import TrialPool


class Cluster:
    """A job's connection to Ray: the one at `address`, or an embedded one. It lasts until the `with` block ends."""

    def __init__(
        self,
        address: str | None,
        on_start: Callable[[Stage], None] = lambda stage: None,
        say: Callable[[str], None] = lambda text: None,
        needs: Needs | None = None,
    ) -> None:
        self.address, self.on_start, self.say, self.needs = address, on_start, say, needs
        self._stack = ExitStack()
        self._seen: set[str] = set()  # every node so far
        self._said: set[str] = set()
        self._shrank = False

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def nodes(self) -> Nodes:
        """Starts Ray the first time, and checks each node that is new."""
        if not self._seen:
            self._stack.enter_context(ray_session(self.address))
        from novelcap.cluster import nodes

        alive = {node["NodeID"] for node in nodes.alive()}
        if alive - self._seen and self.needs:
            # On one machine the driver has already used the storage, so only GPUs are left to prove.
            worth_checking = cluster_address(self.address) or (self.needs.gpus and nodes.sizes().gpus)
            for warning in check_nodes(self.needs) if worth_checking else []:
                self.say(f"warning: {warning}")
        self._shrank |= bool(self._seen - alive)
        self._seen |= alive
        return nodes.sizes()

    def allocate(self, stage: Stage, resources: Resources) -> Allocation:
        """Refuses a request that does not fit, after giving an autoscaler `wait_minutes` to make room."""
        refuse_idle_workers(stage, resources)
        deadline, asked = time.monotonic() + 60 * resources.wait_minutes, False
        while True:
            nodes = self.nodes()
            try:
                return nodes.allocate(stage, resources, self._shrank)
            except UserError:
                if time.monotonic() >= deadline:
                    raise
            if not asked:
                from ray.autoscaler.sdk import request_resources

                minutes, allocation = resources.wait_minutes, nodes.for_stage(stage, resources)
                self.say(f"Waiting up to {minutes:g} min for the cluster to fit resources.{stage.resources}")
                request_resources(bundles=[allocation.bundle] * allocation.workers + [{"CPU": 1}] * allocation.readers)
                self._stack.callback(request_resources, bundles=[])
                asked = True
            time.sleep(2)

    def allocate_trial(self, sweep: TrialSource) -> Allocation:
        """For each of a sweep's trials. By default, small trainings share a GPU."""
        main_stage, resources = sweep.plan.main_stage, sweep.plan.job.resources
        allocation = self.allocate(main_stage, resources)
        if not main_stage.trains:
            return replace(allocation, workers=1)
        on_gpu = [stage for stage in sweep.plan.trial_stages() if needs_ray(stage) and stage.uses_gpu]
        shares = self._card_shares([(stage, allocation) for stage in on_gpu])
        if not shares or any(stage.key not in shares for stage in on_gpu):
            return allocation
        return self.nodes().packed(resources.train, sweep.at_once, max(shares.values()))

    def ensure(
        self, targets: Iterable[tuple[Stage, Resources]], sweeps: Sequence[TrialSource] = ()
    ) -> dict[str, Exception]:
        """Computes the targets and what they need, and beside them the sweeps' trials.

        Returns the error of each stage that failed or could not start. Only a training's own failure is survived; any
        other is raised, since it would fail every row.
        """
        work = _Work(self, targets, sweeps)
        # A request that cannot fit is refused here, before any worker starts.
        self._card_shares([(stage, work.schedule.allocation(stage)) for stage in work.schedule.waiting])
        work.run()
        return work.schedule.errors

    def _card_shares(self, stages: Sequence[tuple[Stage, Allocation | None]]) -> dict[str, float]:
        on_gpus = [(stage, allocation) for stage, allocation in stages if allocation and allocation.gpus]
        return card_shares(on_gpus, self.on_start, self._say_once) if on_gpus else {}

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)


class _Work:
    """One call of `Cluster.ensure`. Each stage runs in a thread, and all trials in Ray Tune's."""

    def __init__(
        self, cluster: Cluster, targets: Iterable[tuple[Stage, Resources]], sweeps: Sequence[TrialSource]
    ) -> None:
        self.cluster, self.sweeps, self.events = cluster, sweeps, Events()
        self.schedule = Schedule(targets, cluster.allocate, cluster.nodes, sweeps, self._allocate_trial)
        self._pool: TrialPool | None = None

    def run(self) -> None:
        if self.sweeps and any(map(needs_ray, self.schedule.waiting)):
            self._allocate_trial(self.sweeps[0])
        try:
            with closing(self.events.turns()) as turns:
                for _ in turns:
                    self._start_what_fits()
                    if not self.schedule.running:
                        break
        finally:
            self.events.closed = True
            if self._pool:
                self._pool.close()

    def _start_what_fits(self) -> None:
        started = self.schedule.start()
        for work, allocation in started:
            if isinstance(work, Trial):
                assert self._pool and allocation
                self._pool.idle_actors_may_go = False
                self._pool.start(work, allocation)
            else:
                if not work.done:  # it may count again, now that a damaged input has been mended
                    self.cluster.on_start(work)
                threading.Thread(target=self._compute, args=[self._runner(work, allocation), work], daemon=True).start()
        if self._pool and any(allocation and isinstance(work, Stage) for work, allocation in started):
            self._pool.idle_actors_may_go = True

    def _allocate_trial(self, sweep: TrialSource) -> Allocation:
        return self._trial_allocations[self.sweeps.index(sweep)]

    @cached_property
    def _trial_allocations(self) -> list[Allocation]:
        """For all sweeps at once and before anything runs, since measuring a trial's memory takes a free GPU."""
        allocations = [self.cluster.allocate_trial(sweep) for sweep in self.sweeps]
        from novelcap.cluster.tune import TrialPool

        shared = {id(value): value for sweep in self.sweeps for value in sweep.plan.shared_objects()}
        self._pool = TrialPool(self.schedule, self.events, list(shared.values()))
        return allocations

    def _runner(self, stage: Stage, allocation: Allocation | None) -> Runner:
        if not allocation:
            return Runner()
        # Imported here, not by the stages' threads: two that import Ray's libraries at once can deadlock.
        from novelcap.cluster.ray_runner import RayRunner

        return RayRunner(allocation, self.schedule.resources(stage).wait_minutes, self.cluster.say)

    def _compute(self, runner: Runner, stage: Stage) -> None:
        try:
            runner.compute(stage)
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", stage.label)
            if not stage.trains or is_infrastructure_error(error):
                self.events.fail(error)
            else:
                self.events.ask(partial(self.schedule.end, stage, error))
        else:
            self.events.ask(partial(self.schedule.end, stage))
