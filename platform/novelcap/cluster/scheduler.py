"""Runs a plan's stages, as many at once as fit. Ray starts only if there is work for it."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from novelcap.cache.stage import Sharded, Stage, upstream
from novelcap.cluster.preflight import Needs, check_nodes
from novelcap.cluster.ray_runner import RayRunner, needs_ray, needs_ray_train
from novelcap.cluster.resources import Allocation, Nodes
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.config.schema import Request, Resources
from novelcap.errors import UserError, is_infrastructure_error
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained


class Cluster:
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
        self._shrank = False

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def nodes(self) -> Nodes:
        if not self._seen:
            self._stack.enter_context(ray_session(self.address))
        from novelcap.cluster import nodes

        alive = {node["NodeID"] for node in nodes.alive()}
        if alive - self._seen and self.needs and cluster_address(self.address):
            for warning in check_nodes(self.needs):
                self.say(f"warning: {warning}")
        self._shrank |= bool(self._seen - alive)
        self._seen |= alive
        return nodes.sizes()

    def allocate(self, stage: Stage, resources: Resources, together: int = 1) -> Allocation:
        """Refuses a request that does not fit, after giving an autoscaler `wait_minutes` to make room."""
        deadline, asked = time.monotonic() + 60 * resources.wait_minutes, False
        while True:
            nodes, spare, section = self.nodes(), 0, "extract"
            if isinstance(stage, Trained):
                spare, section = int(stage.streams_images), stage.resources
                allocation = nodes.for_training(getattr(resources, section), together, spare)
            else:
                assert isinstance(stage, Sharded)
                allocation = nodes.for_shards(
                    resources.extract if stage.uses_gpu else Request(), stage.shards, stage.uses_gpu
                )
            if self._shrank:
                allocation = nodes.shrunk(allocation) or allocation
            try:
                nodes.refuse_misfit(allocation, section, spare)
                return allocation
            except UserError:
                if time.monotonic() >= deadline:
                    raise
            if not asked:
                from ray.autoscaler.sdk import request_resources

                self.say(f"Waiting up to {resources.wait_minutes:g} min for the cluster to fit resources.{section}")
                request_resources(bundles=[allocation.bundle] * allocation.workers + [{"CPU": 1}] * spare)
                self._stack.callback(request_resources, bundles=[])
                asked = True
            time.sleep(2)

    def ensure(self, targets: Iterable[tuple[Stage, Resources]]) -> dict[str, Exception]:
        """Computes the targets and what they need. Returns the error of each stage that failed or could not start.

        Only a training's own failure is survived; any other is raised, since it would fail every row.
        """
        targets = list(targets)
        resources = {stage.key: wanted for target, wanted in targets for stage in upstream([target], only_missing=True)}
        waiting = upstream([target for target, _ in targets], only_missing=True)
        for stage in filter(needs_ray, waiting):
            self.allocate(stage, resources[stage.key])
        running: dict[str, float] = {}  # the share of the cluster that each holds
        ended: queue.Queue[tuple[Stage, Exception | None]] = queue.Queue()
        errors: dict[str, Exception] = {}
        while waiting or running:
            for stage in list(waiting):
                if failed := [errors[need.key] for need in stage.needs if need.key in errors]:
                    errors[stage.key] = failed[0]
                    waiting.remove(stage)
            busy = running.keys() | {stage.key for stage in waiting}
            ready = [stage for stage in waiting if not any(need.key in busy for need in stage.needs)]
            for stage in ready:
                together = len(running) + sum(isinstance(each, Trained) for each in ready if each in waiting)
                runner, share = self._runner(stage, resources[stage.key], together)
                if running and sum(running.values()) + share > 1 + 1e-9:
                    break  # in order, or a stage that needs the whole cluster would wait for all the others
                waiting.remove(stage)
                running[stage.key] = share
                self.on_start(stage)
                threading.Thread(target=_compute, args=[runner, stage, ended], daemon=True).start()
            if running:
                stage, error = ended.get()
                del running[stage.key]
                if error and (not isinstance(stage, Trained) or is_infrastructure_error(error)):
                    raise error
                if error:
                    errors[stage.key] = error
        return errors

    def _runner(self, stage: Stage, resources: Resources, together: int) -> tuple[Runner, float]:
        if not needs_ray(stage):
            # These two read the user's files: a mistake in one should end the job before anything long starts.
            return Runner(), float(stage.name in ("backbone", "vocabulary"))
        alone = not isinstance(stage, Trained) or stage.streams_images
        allocation = self.allocate(stage, resources, 1 if alone else together)
        # Imported here because two threads importing Ray's libraries at once can deadlock.
        from novelcap.cluster import data, task  # noqa: F401

        if isinstance(stage, Trained) and needs_ray_train(stage, allocation):
            from novelcap.cluster import train  # noqa: F401

        share = 1.0 if alone else allocation.workers / max(1, self.nodes().room(allocation.cpus, allocation.gpus))
        return RayRunner(allocation, resources.wait_minutes, self.say), share


def _compute(runner: Runner, stage: Stage, ended: "queue.Queue[tuple[Stage, Exception | None]]") -> None:
    try:
        runner.compute(stage)
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", stage.label)
        ended.put((stage, error))
    else:
        ended.put((stage, None))
