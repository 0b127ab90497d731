"""Computes a stage's shards on a pool of workers: Ray Data's actors, or plain tasks if the stage is small.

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

from novelcap.cache.stage import Sharded
from novelcap.cluster.nodes import reuses_processes, use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.errors import InfrastructureError, UserError

# Ray Data starts three processes besides its workers, which takes longer than this many shards do.
FEW_SHARDS = 16


class _ShardWorker:
    def __init__(self, stage: "ray.ObjectRef[Sharded]", allocation: Allocation) -> None:
        self.stage: Sharded = ray.get(stage)
        self.allocation = allocation

    def run(self, indices: list[int]) -> Exception | None:
        try:
            node, work = self._loaded
            for index in indices:
                self.stage.run_shard(work, index, node)
        except (UserError, InfrastructureError) as error:
            return error
        return None

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {"error": [pickle.dumps(self.run(batch["shard"].tolist()))]}

    @cached_property
    def _loaded(self) -> tuple[str, Callable[[int], dict[str, Any]]]:
        return use_allocation(self.allocation), self.stage.shard_worker()


def uses_ray_data(stage: Sharded) -> bool:
    return stage.shards > FEW_SHARDS or not reuses_processes()


def run_shards(stage: Sharded, allocation: Allocation) -> None:
    if missing := stage.missing_shards():
        run = _on_actors if uses_ray_data(stage) else _on_tasks
        for error in run(ray.put(stage), missing, min(allocation.workers, len(missing)), allocation):
            if error:
                raise error


def _on_actors(
    stage: "ray.ObjectRef[Sharded]", shards: list[int], workers: int, allocation: Allocation
) -> Iterator[Exception | None]:
    items = ray.data.from_items([{"shard": index} for index in shards], override_num_blocks=len(shards))
    outcomes = items.map_batches(
        _ShardWorker,
        fn_constructor_args=[stage, allocation],
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
        # An actor whose node is gone would wait for ever to restart. The runner plans anew instead.
        max_restarts=0,
        max_task_retries=0,
    )
    return (pickle.loads(outcome["error"]) for outcome in outcomes.iter_rows())


def _on_tasks(
    stage: "ray.ObjectRef[Sharded]", shards: list[int], workers: int, allocation: Allocation
) -> list[Exception | None]:
    # In a list, since Ray would replace a bare reference by its value.
    @ray.remote(num_cpus=allocation.cpus, max_retries=0)
    def run(held: list["ray.ObjectRef[Sharded]"], part: list[int]) -> Exception | None:
        return _ShardWorker(held[0], allocation).run(part)

    return list(ray.get([run.remote([stage], shards[first::workers]) for first in range(workers)]))
