"""How good a detector is on its own, which tells a failure to see from a failure to say."""

from collections.abc import Sequence

import numpy as np

from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.metrics.objects import reference_counts

_THRESHOLDS = np.arange(1, 20) / 20

Detected = tuple[Benchmark, np.ndarray]  # with a detector's scores: (images, novel objects)


def detector_table(folds: Sequence[tuple[Detected, Detected]]) -> list[dict[str, float]]:
    """Each object's average precision, and its F1 at the threshold that is best on validation.

    Each fold is its measured images and its validation images, and has its own threshold. Most jobs have one.
    """
    parts = [
        (*_evidence(*measured), np.full((len(measured[0]), 1), best_threshold(*_evidence(*validation))))
        for measured, validation in folds
    ]
    scores, truth, weights, thresholds = map(np.concatenate, zip(*parts, strict=True))
    columns = zip(f1_at(thresholds, scores, truth, weights), average_precision(scores, truth), strict=True)
    return [{"detector_f1": float(f1), "detector_ap": float(precision)} for f1, precision in columns]


def _evidence(benchmark: Benchmark, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    truth = np.zeros(scores.shape, dtype=bool)
    for column, images in enumerate(benchmark.showing.values()):
        truth[images, column] = True
    return scores, truth, reference_counts(benchmark)


def average_precision(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Percentages for each column of (images, objects). Equal scores are one step of the curve."""
    precisions = np.zeros(scores.shape[1])
    for index, (column, present) in enumerate(zip(scores.T, truth.T, strict=True)):
        positives = np.sort(column[present])
        if len(positives):
            hits = len(positives) - np.searchsorted(positives, positives)
            precisions[index] = 100 * np.mean(hits / (len(column) - np.searchsorted(np.sort(column), positives)))
    return precisions


def f1_at(threshold: float | np.ndarray, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    detected = scores >= threshold
    hits, named, positives = (np.einsum("i,ij->j", weights, cells) for cells in (detected & truth, detected, truth))
    return np.asarray(200 * hits / np.maximum(named + positives, 1))


def best_threshold(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """One threshold for all objects. Choose it on validation."""
    return float(max(_THRESHOLDS, key=lambda threshold: f1_at(threshold, scores, truth, weights).mean()))
