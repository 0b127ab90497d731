"""METEOR's statistics and its formula."""

from collections.abc import Sequence

import numpy as np

from novelcap.evaluation.text import java
from novelcap.evaluation.text.base import Implementation, ratio

_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_WEIGHTS = (1.0, 0.6, 0.8, 0.6)


class Meteor:
    def __init__(self, references: Sequence[Sequence[str]], implementation: Implementation = "python") -> None:
        self._references = references

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        rows = java.meteor_statistics(captions, self._references)
        rows[(rows[:, 21:23] == rows[:, :2]).all(axis=1) & (rows[:, 20] == 1), 20] = 0
        return rows

    @staticmethod
    def score(summed: np.ndarray) -> np.ndarray:
        lengths = _DELTA * (summed[..., :2] - summed[..., 2:4]) + (1 - _DELTA) * summed[..., 2:4]
        matched = sum(
            weight * (_DELTA * summed[..., at : at + 2] + (1 - _DELTA) * summed[..., at + 2 : at + 4])
            for at, weight in zip(range(4, 20, 4), _WEIGHTS, strict=True)
        )
        precision, recall = np.moveaxis(ratio(np.asarray(matched), lengths), -1, 0)
        mean = ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall)
        return 100 * mean * (1 - _GAMMA * ratio(summed[..., 20], summed[..., 21:23].mean(axis=-1)) ** _BETA)
