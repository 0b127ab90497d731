"""Computes one stage on Ray, and goes on with the nodes that are left when one is lost."""

import time
from collections.abc import Callable
from typing import Any

from novelcap.cache.stage import Ran, Sharded, Stage
from novelcap.cluster import nodes, shards, train
from novelcap.cluster.resources import Allocation
from novelcap.errors import InfrastructureError, UserError, is_infrastructure_error
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained


class RayRunner(Runner):
    """Sends shards to Ray Data and trainings to Ray Train, whatever their size."""

    def __init__(self, allocation: Allocation, wait_minutes: float = 0, say: Callable[[str], None] = print) -> None:
        super().__init__()
        self.allocation, self.wait_minutes, self.say = allocation, wait_minutes, say

    def run_shards(self, stage: Sharded) -> Ran:
        return Ran("Ray Data", self._surviving(shards.run_shards, stage))

    def run_training(self, stage: Trained) -> Ran:
        return Ran("Ray Train", self._surviving(train.run_training, stage))

    def _surviving(self, run: Callable[[Any, Allocation], int], stage: Stage) -> int:
        """Each attempt starts from the shards or the epoch that the last one stored. Returns the last one's workers."""
        while True:
            before = nodes.alive()
            try:
                return run(stage, self.allocation)
            except train.NotPlaced:
                pass
            except Exception as error:
                ours = isinstance(error, UserError) or is_infrastructure_error(error)
                lost = [] if ours or len(before) == 1 else nodes.lost_among(before)
                if not lost:
                    raise
                self.say(f"Lost the node {', '.join(lost)}; {stage.label} goes on without it")
            deadline = time.monotonic() + 60 * self.wait_minutes
            while not (fitting := nodes.sizes().shrunk(self.allocation)):
                if time.monotonic() > deadline:
                    raise InfrastructureError(f"No node is left that {stage.label} fits on. Start one.")
                time.sleep(5)
            self.allocation = fitting
