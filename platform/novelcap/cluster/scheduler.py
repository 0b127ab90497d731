"""Computes stages on a Ray cluster, as many at once as fit. Ray starts only if there is work for it."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from novelcap.cache.stage import Stage
from novelcap.checks.node import Needs
from novelcap.cluster.preflight import card_shares, check_nodes
from novelcap.cluster.resources import Allocation, Nodes, needs_ray, refuse_idle_workers
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.config.schema import Resources
from novelcap.errors import UserError, is_infrastructure_error
from novelcap.stages.runner import Runner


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

    def allocate_trial(
        self, main_stage: Stage, stages: Sequence[Stage], resources: Resources, together: int = 1
    ) -> Allocation:
        """For one of `together` trials, which compute such `stages`. By default, small trainings share a GPU."""
        allocation = self.allocate(main_stage, resources)
        if not main_stage.trains:
            return replace(allocation, workers=1)
        on_gpu = [stage for stage in stages if needs_ray(stage) and stage.uses_gpu]
        shares = self._card_shares([(stage, allocation) for stage in on_gpu])
        if not shares or any(stage.key not in shares for stage in on_gpu):
            return allocation
        return self.nodes().packed(resources.train, together, max(shares.values()))

    def ensure(self, targets: Iterable[tuple[Stage, Resources]]) -> dict[str, Exception]:
        """Computes the targets and what they need. Returns the error of each stage that failed or could not start.

        Only a training's own failure is survived; any other is raised, since it would fail every row.
        """
        schedule = Schedule(targets, self.allocate, self.nodes)
        # A request that cannot fit is refused here, before any worker starts.
        self._card_shares([(stage, schedule.allocation(stage)) for stage in schedule.waiting])
        ended: queue.Queue[tuple[Stage, Exception | None]] = queue.Queue()
        while schedule.waiting or schedule.running:
            for stage, allocation in schedule.start():
                runner = self._runner(allocation, schedule.resources(stage))
                if not stage.done:  # it may count again, now that a damaged input has been mended
                    self.on_start(stage)
                threading.Thread(target=_compute, args=[runner, stage, ended], daemon=True).start()
            stage, error = ended.get()
            if error and (not stage.trains or is_infrastructure_error(error)):
                raise error
            schedule.end(stage, error)
        return schedule.errors

    def _card_shares(self, stages: Sequence[tuple[Stage, Allocation | None]]) -> dict[str, float]:
        on_gpus = [(stage, allocation) for stage, allocation in stages if allocation and allocation.gpus]
        return card_shares(on_gpus, self.on_start, self._say_once) if on_gpus else {}

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def _runner(self, allocation: Allocation | None, resources: Resources) -> Runner:
        if not allocation:
            return Runner()
        # Imported here, not by the stages' threads: two that import Ray's libraries at once can deadlock.
        from novelcap.cluster.ray_runner import RayRunner

        return RayRunner(allocation, resources.wait_minutes, self.say)


def _compute(runner: Runner, stage: Stage, ended: "queue.Queue[tuple[Stage, Exception | None]]") -> None:
    try:
        runner.compute(stage)
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", stage.label)
        ended.put((stage, error))
    else:
        ended.put((stage, None))
