"""How good a detector is on its own, which tells a failure to see from a failure to say."""

import numpy as np

_THRESHOLDS = np.arange(1, 20) / 20


def average_precision(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Percentages for each column of (images, objects). Equal scores are one step of the curve."""
    found = np.zeros(scores.shape[1])
    for index, (column, present) in enumerate(zip(scores.T, truth.T, strict=True)):
        if len(positives := np.sort(column[present])):
            hits = len(positives) - np.searchsorted(positives, positives)
            found[index] = 100 * np.mean(hits / (len(column) - np.searchsorted(np.sort(column), positives)))
    return found


def f1_at(threshold: float, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    found = scores >= threshold
    hits, named, positives = (np.einsum("i,ij->j", weights, cells) for cells in (found & truth, found, truth))
    return np.asarray(200 * hits / np.maximum(named + positives, 1))


def best_threshold(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """One threshold for all objects. Choose it on validation."""
    return float(max(_THRESHOLDS, key=lambda threshold: f1_at(threshold, scores, truth, weights).mean()))
