"""Computes a stage's shards with Ray Data, on a pool of actors.

Each worker reads its own files and writes its own output, so no read task competes with the pool for CPUs. Workers that
find no room at first join as other stages end. They return an error of ours instead of raising it, since Ray would put
a traceback into its message.
"""

import pickle
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import ray
import ray.data

from novelcap.cache.stage import Sharded
from novelcap.cluster.actor_exit import skip_destructors_at_exit
from novelcap.cluster.nodes import use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.errors import InfrastructureError, UserError

_LONGEST_TASK = 16  # shards


class _ShardWorker:
    def __init__(self, stage: "ray.ObjectRef[Sharded]", allocation: Allocation) -> None:
        self.stage: Sharded = ray.get(stage)
        self.allocation = allocation
        skip_destructors_at_exit()

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        try:
            place, work = self._loaded
            self.stage.run_shards(work, np.ravel(batch["shards"][0]).tolist(), place)
        except (UserError, InfrastructureError) as error:
            return {"error": [pickle.dumps(error)]}
        return {"error": [pickle.dumps(None)]}

    @cached_property
    def _loaded(self) -> tuple[str, Callable[[int], dict[str, Any]]]:
        return use_allocation(self.allocation), self.stage.shard_worker()


def _in_tasks(shards: list[int], workers: int) -> Iterator[list[int]]:
    """A worker reads ahead only within a task. The tasks get shorter, so that all workers end together."""
    while shards:
        size = min(_LONGEST_TASK, max(1, len(shards) // (4 * workers)))
        yield shards[:size]
        shards = shards[size:]


def run_shards(stage: Sharded, allocation: Allocation) -> int:
    """Computes the shards that the stage lacks. Returns how many workers did."""
    missing = stage.missing_shards()
    if not missing:  # a node was lost just after the last
        return allocation.workers
    workers = min(allocation.workers, len(missing))
    tasks = [{"shards": shards} for shards in _in_tasks(missing, workers)]
    shards = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    outcomes = shards.map_batches(
        _ShardWorker,
        fn_constructor_args=[ray.put(stage), allocation],
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
        # An actor whose node is gone would wait for ever to restart. The runner plans anew instead.
        max_restarts=0,
        max_task_retries=0,
    )
    for outcome in outcomes.iter_rows():
        error = pickle.loads(outcome["error"])
        if error:
            raise error
    return workers
