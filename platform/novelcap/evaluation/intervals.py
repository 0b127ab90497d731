"""Bootstrap intervals over images. Every run sees the same resamples, so any two can be compared in pairs."""

from collections.abc import Iterator, Sequence

import numpy as np

_AT_ONCE = 100  # resamples; 50,000 images then take 40 MB


def draws(images: int, resamples: int) -> Iterator[np.ndarray]:
    """How often each image was drawn in each resample, in blocks of (some resamples, images)."""
    rng = np.random.default_rng(0)
    for start in range(0, resamples, _AT_ONCE):
        drawn = rng.integers(images, size=(min(_AT_ONCE, resamples - start), images))
        yield np.array([np.bincount(row, minlength=images) for row in drawn], dtype=np.float64)


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The central 95%."""
    return [round(float(bound), 3) for bound in np.percentile(values, [2.5, 97.5])]
