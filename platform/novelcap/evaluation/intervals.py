"""Bootstrap intervals over images. Every run sees the same resamples, so any two can be compared in pairs."""

from collections.abc import Iterator, Sequence

import numpy as np


def draws(images: int, resamples: int) -> Iterator[np.ndarray]:
    """For each resample, how often each image was drawn."""
    rng = np.random.default_rng(0)
    for _ in range(resamples):
        yield np.bincount(rng.integers(images, size=images), minlength=images).astype(np.float64)


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The central 95%."""
    return [round(float(bound), 3) for bound in np.percentile(values, [2.5, 97.5])]
