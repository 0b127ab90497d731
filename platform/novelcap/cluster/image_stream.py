"""A stream of image batches for fine-tuning, which Ray Data decodes ahead of the training."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import ray

_IMAGES_PER_TASK = 32


def stream(load: Callable[[Any], np.ndarray], batches: Sequence[Any], readers: int = 1) -> Iterator[np.ndarray]:
    """`load` of each batch, computed ahead by that many Ray Data tasks and yielded in order.

    Ray Data sends `load` to every task, so it must hold nothing that grows with the data.
    """

    def load_one(item: dict[str, Any]) -> dict[str, Any]:
        return {"pixels": load(pickle.loads(item["batch"]))}

    if not batches:
        return
    blocks = max(1, min(len(batches), sum(map(len, batches)) // _IMAGES_PER_TASK))
    items = ray.data.from_items([{"batch": pickle.dumps(batch)} for batch in batches], override_num_blocks=blocks)
    items.context.execution_options.preserve_order = True
    for item in items.map(load_one, compute=ray.data.TaskPoolStrategy(size=max(1, readers))).iter_rows():
        yield np.array(item["pixels"])
