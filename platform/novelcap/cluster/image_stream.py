"""A stream of image batches for fine-tuning, which Ray Data decodes ahead of the training."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import ray

IMAGES_PER_TASK = 32
# Ray Data stores every task's input before it runs the first, so a long epoch is cut into data sets of this many.
_TASKS_PER_DATASET = 256


def stream(load: Callable[[list[str]], np.ndarray], batches: list[list[str]], readers: int = 1) -> Iterator[np.ndarray]:
    """`load` of each batch of paths, computed ahead by that many tasks at a time, and yielded in order.

    Ray Data sends `load` to every task, so it must hold nothing that grows with the data.
    """

    def load_one(item: dict[str, Any]) -> dict[str, Any]:
        return {"pixels": load(json.loads(item["paths"]))}

    per_task = max(1, IMAGES_PER_TASK // max(map(len, batches), default=1))
    per_dataset = per_task * _TASKS_PER_DATASET
    for start in range(0, len(batches), per_dataset):
        # As JSON, since Arrow refuses a file name that is not UTF-8.
        rows = [{"paths": json.dumps(batch)} for batch in batches[start : start + per_dataset]]
        items = ray.data.from_items(rows, override_num_blocks=math.ceil(len(rows) / per_task))
        items.context.execution_options.preserve_order = True
        for item in items.map(load_one, compute=ray.data.TaskPoolStrategy(size=max(1, readers))).iter_rows():
            yield np.array(item["pixels"])
