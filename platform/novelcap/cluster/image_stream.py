"""A stream of image batches for fine-tuning, which Ray Data decodes ahead of the training."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import ray

IMAGES_PER_TASK = 32


def stream(load: Callable[[list[str]], np.ndarray], batches: list[list[str]], readers: int = 1) -> Iterator[np.ndarray]:
    """`load` of each batch of paths, computed ahead by that many tasks at a time, and yielded in order.

    Ray Data sends `load` to every task, so it must hold nothing that grows with the data.
    """

    def load_one(item: dict[str, Any]) -> dict[str, Any]:
        return {"pixels": load(json.loads(item["paths"]))}

    if not batches:
        return
    blocks = max(1, min(len(batches), sum(map(len, batches)) // IMAGES_PER_TASK))
    # As JSON, since Arrow refuses a file name that is not UTF-8.
    items = ray.data.from_items([{"paths": json.dumps(batch)} for batch in batches], override_num_blocks=blocks)
    items.context.execution_options.preserve_order = True
    for item in items.map(load_one, compute=ray.data.TaskPoolStrategy(size=max(1, readers))).iter_rows():
        yield np.array(item["pixels"])
