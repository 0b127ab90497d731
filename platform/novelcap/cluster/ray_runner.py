"""Computes one stage on Ray, and goes on with the nodes that are left when one is lost."""

import time
from collections.abc import Callable
from typing import Any

from novelcap.cache.stage import Sharded, Stage
from novelcap.cluster.resources import Allocation
from novelcap.errors import InfrastructureError, UserError, is_infrastructure_error
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained


class NotPlaced(Exception):
    """A training's workers found no room in time."""


def needs_ray(stage: Stage) -> bool:
    return isinstance(stage, Trained) or (isinstance(stage, Sharded) and stage.worth_a_cluster)


def needs_ray_train(stage: Trained, allocation: Allocation) -> bool:
    """Ray Train starts five processes for each training, which a lone worker that only prepares for one can skip."""
    return stage.name == "captioner" or stage.streams_images or allocation.workers > 1


class RayRunner(Runner):
    """Shards go to Ray Data and trainings to Ray Train."""

    def __init__(
        self,
        allocation: Allocation,
        wait_minutes: float = 0,
        say: Callable[[str], None] = print,
    ) -> None:
        super().__init__()
        self.allocation, self.wait_minutes, self.say = allocation, wait_minutes, say

    def run_shards(self, stage: Sharded) -> None:
        from novelcap.cluster.data import run_shards

        self._surviving(run_shards, stage) if stage.worth_a_cluster else super().run_shards(stage)

    def run_training(self, stage: Trained) -> None:
        if needs_ray_train(stage, self.allocation):
            from novelcap.cluster.train import run_training as run
        else:
            from novelcap.cluster.task import run_training as run
        self._surviving(run, stage)

    def _surviving(self, run: Callable[[Any, Allocation], None], stage: Stage) -> None:
        """Each attempt starts from the shards or the epoch that the last one stored."""
        from novelcap.cluster import nodes

        while True:
            before = nodes.alive()
            try:
                return run(stage, self.allocation)
            except NotPlaced:
                pass
            except Exception as error:
                ours = isinstance(error, UserError) or is_infrastructure_error(error)
                if ours or len(before) == 1 or not (lost := nodes.lost_among(before)):
                    raise
                self.say(f"Lost the node {', '.join(lost)}; {stage.label} goes on without it")
            deadline = time.monotonic() + 60 * self.wait_minutes
            while not (fitting := nodes.sizes().shrunk(self.allocation)):
                if time.monotonic() > deadline:
                    raise InfrastructureError(f"No node is left that {stage.label} fits on. Start one.")
                time.sleep(5)
            self.allocation = fitting
