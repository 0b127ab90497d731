"""Ray Data: a stage's shards over an actor pool, and a stream of image batches for fine-tuning."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import ray

from novelcap.cache.stage import Sharded
from novelcap.cluster.nodes import use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.errors import UserError


class _ShardActor:
    """Reads its own files and writes its own output, so no read task competes with the pool for CPUs."""

    def __init__(self, stage: "ray.ObjectRef[Sharded]", allocation: Allocation) -> None:
        self.place = use_allocation(allocation)
        self.stage: Sharded = ray.get(stage)
        self.work = self.stage.shard_worker()

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[str]]:
        try:
            for index in batch["shard"].tolist():
                self.stage.run_shard(self.work, index, self.place)
        except UserError as error:
            return {"mistake": [str(error)]}
        return {"mistake": [""]}


def run_shards(stage: Sharded, allocation: Allocation) -> None:
    if not (missing := stage.missing_shards()):
        return
    shards = ray.data.from_items([{"shard": index} for index in missing], override_num_blocks=len(missing))
    outcomes = shards.map_batches(
        _ShardActor,
        fn_constructor_args=[ray.put(stage), allocation],
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=min(allocation.workers, len(missing)), max_tasks_in_flight_per_actor=2),
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
        # An actor whose node is gone would wait for ever to restart. The runner plans anew instead.
        max_restarts=0,
        max_task_retries=0,
    )
    for outcome in outcomes.iter_rows():
        if outcome["mistake"]:
            raise UserError(outcome["mistake"])


def stream(load: Callable[[np.ndarray], np.ndarray], batches: list[np.ndarray]) -> Iterator[np.ndarray]:
    """`load` of each batch, computed ahead by Ray Data tasks and yielded in order."""

    def load_one(item: dict[str, Any]) -> dict[str, Any]:
        return {"pixels": load(np.asarray(item["rows"]))}

    blocks = max(1, min(len(batches), sum(map(len, batches)) // 32))
    items = ray.data.from_items([{"rows": batch.tolist()} for batch in batches], override_num_blocks=blocks)
    items.context.execution_options.preserve_order = True
    for item in items.map(load_one).iter_rows():
        yield np.array(item["pixels"])
