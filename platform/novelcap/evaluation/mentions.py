"""Whether captions name the right objects: F1, and ImageNet's Novel and Accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from novelcap.data.objects import NovelObject, mention_matcher
from novelcap.evaluation.names import metric_names


@dataclass(frozen=True)
class _Cells:
    """A sparse (images, objects) table of ones."""

    images: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, sets: Sequence[set[int]]) -> "_Cells":
        cells = np.array(
            [(image, each) for image, objects in enumerate(sets) for each in objects], dtype=np.int64
        ).reshape(-1, 2)
        return cls(cells[:, 0], cells[:, 1])

    def totals(self, weights: np.ndarray, objects: int) -> np.ndarray:
        return np.bincount(self.objects, weights[self.images], minlength=objects)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return 100 * top / np.where(bottom > 0, bottom, 1)


class Mentions:
    """Captions against the truth. `draws`, where taken, is how often each image counts, for the bootstrap."""

    def __init__(
        self, objects: Sequence[NovelObject], truth: Sequence[set[int]], captions: Sequence[str], weights: np.ndarray
    ) -> None:
        matcher = mention_matcher(objects)
        found = [matcher.occurrences(caption) for caption in captions]
        self.objects, self.weights, self.named = objects, weights, [set(each) for each in found]
        self.repeats = 100 * float(np.mean([len(each) > len(set(each)) for each in found]))
        hits = [named & positive for named, positive in zip(self.named, truth, strict=True)]
        self._cells = [_Cells.of(sets) for sets in (hits, self.named, truth)]

    def counts(self, draws: np.ndarray | None = None, weighted: bool = False) -> list[np.ndarray]:
        """For each object: hits, images that name it, and images that have it."""
        weights = (self.weights if weighted else np.ones(len(self.weights))) * (1 if draws is None else draws)
        return [cells.totals(weights, len(self.objects)) for cells in self._cells]

    def f1(self, draws: np.ndarray | None = None) -> np.ndarray:
        """2tp / (2tp + fp + fn) over all images, each weighted by its number of references."""
        hits, named, positives = self.counts(draws, weighted=True)
        return _ratio(2 * hits, named + positives)

    def f1_average(self, draws: np.ndarray | None = None) -> float:
        if draws is None:
            return float(self.f1().mean())
        # A resample can lose every image of a rare object. That says nothing about it, so it keeps its F1.
        hits, named, positives = self.counts(draws, weighted=True)
        lost = positives == 0
        return float(np.where(lost, self.f1() if lost.any() else 0, _ratio(2 * hits, named + positives)).mean())

    def accuracy(self, draws: np.ndarray | None = None) -> float:
        hits, _, positives = self.counts(draws)
        return float(_ratio(hits, positives)[positives > 0].mean())

    def metrics(self, imagenet: bool) -> dict[str, float]:
        metrics = {"f1_average": self.f1_average()}
        metrics |= {f"f1/{name}": float(f1) for name, f1 in zip(metric_names(self.objects), self.f1(), strict=True)}
        if imagenet:
            hits, _, positives = self.counts()
            metrics |= {
                "novel": 100 * float((hits > 0)[positives > 0].mean()),
                "accuracy": self.accuracy(),
                "repeats": self.repeats,
            }
        return metrics

    def table(self) -> list[dict[str, str | float]]:
        return [
            {"object": each.name, "positives": int(positives), "hits": int(hits), "false_alarms": int(named - hits)}
            | {"recall": float(100 * hits / max(1, positives)), "f1": float(f1)}
            for each, hits, named, positives, f1 in zip(self.objects, *self.counts(), self.f1(), strict=True)
        ]
