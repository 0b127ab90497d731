"""Arithmetic that several metrics share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cells:
    """A sparse table of ones, with a row for each image and a column for each object or word."""

    images: np.ndarray
    columns: np.ndarray
    width: int

    @classmethod
    def of(cls, sets: Sequence[Collection[int]], width: int) -> "Cells":
        """From each image's columns."""
        cells = np.array([(image, column) for image, columns in enumerate(sets) for column in columns], dtype=np.int64)
        images, columns = np.ascontiguousarray(cells.reshape(-1, 2).T)
        return cls(images, columns, width)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """Each column's sum, when each image counts as often as its weight."""
        return np.bincount(self.columns, weights[self.images], minlength=self.width)


def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Zero where the whole is."""
    return 100 * part / np.where(whole > 0, whole, 1)


def recentred(resampled: np.ndarray, value: float) -> np.ndarray:
    """A resample lacks a third of the images, so it counts too few distinct things. Only its spread is kept."""
    return np.asarray(resampled - np.median(resampled) + value)
