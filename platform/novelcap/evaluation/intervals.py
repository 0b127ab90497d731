"""Bootstrap intervals over images. Every run sees the same resamples, so any two can be compared in pairs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np


def draws(images: int, resamples: int) -> Iterator[np.ndarray]:
    """For each resample, how often each image was drawn."""
    rng = np.random.default_rng(0)
    for _ in range(resamples):
        yield np.bincount(rng.integers(images, size=images), minlength=images).astype(np.float64)


def resample(
    statistics: Mapping[str, Callable[[np.ndarray], float]], images: int, resamples: int
) -> dict[str, list[float]]:
    """Each statistic on each resample. A statistic takes how often each image was drawn."""
    rng = np.random.default_rng(0)
    values: dict[str, list[float]] = {name: [] for name in statistics}
    for _ in range(resamples):
        draws = np.bincount(rng.integers(images, size=images), minlength=images)
        for name, statistic in statistics.items():
            values[name].append(round(float(statistic(draws)), 3))
    return values


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The central 95%."""
    return [round(float(bound), 3) for bound in np.percentile(values, [2.5, 97.5])]


def paired_test(first: Sequence[float], second: Sequence[float]) -> tuple[list[float], float]:
    """The interval of first minus second, and the two-sided p-value of no difference."""
    differences = np.subtract(first, second)
    smaller_tail = min((differences <= 0).sum(), (differences >= 0).sum())
    return interval(differences), min(1.0, float(2 * (smaller_tail + 1) / (len(differences) + 1)))
