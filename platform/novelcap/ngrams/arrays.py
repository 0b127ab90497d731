"""Look-ups and joins on arrays of integers, which stand in for Python's loops over dictionaries."""

import numpy as np


def pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two arrays of numbers as one, which sorts by the first and then by the second."""
    return first << 32 | second


def unpair(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def find(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's index in `ordered`, and whether it is there at all."""
    if not len(ordered):
        return np.zeros(len(keys), dtype=np.int64), np.zeros(len(keys), dtype=bool)
    index = np.searchsorted(ordered, keys)
    return index, ordered.take(index, mode="clip") == keys


def ranges(starts: np.ndarray | int, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every `range(start, start + count)`, end to end: which range each number is from, and the number."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (starts + counts - np.cumsum(counts))[which]


def join(left: np.ndarray, right: np.ndarray, limit: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """All `i` and `j` for which `left[i] == right[j]`. Raises MemoryError if there are more than `limit`."""
    order = np.argsort(right)
    ordered = right[order]
    first = np.searchsorted(ordered, left)
    counts = np.searchsorted(ordered, left, side="right") - first
    if counts.sum() > limit:
        raise MemoryError(f"A join would have {counts.sum():,} pairs.")
    i, j = ranges(first, counts)
    return i, order[j]


def run_starts(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = values[1:] != values[:-1]
    return np.flatnonzero(starts)


def first_of_run(values: np.ndarray) -> np.ndarray:
    """For each value, where its run of equal values begins."""
    starts = run_starts(values)
    return np.repeat(starts, np.diff(starts, append=len(values)))


def ratio(above: np.ndarray | float, below: np.ndarray) -> np.ndarray:
    """Zero where `below` is."""
    return np.divide(above, below, out=np.zeros(np.shape(below)), where=below != 0)
