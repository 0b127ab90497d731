"""Whether captions name the right novel objects: F1, and ImageNet's Novel and Accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from novelcap.errors import examples
from novelcap.evaluation.benchmark import Benchmark, safe_names
from novelcap.evaluation.counting import Cells, percent, recentred
from novelcap.evaluation.metric import Metric


@dataclass(frozen=True)
class Mentions:
    """Three tables of images by objects."""

    hits: Cells  # named and shown
    named: Cells
    shown: Cells

    def counts(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.hits.totals(weights), self.named.totals(weights), self.shown.totals(weights)


def reference_counts(benchmark: Benchmark) -> np.ndarray:
    """F1 weighs an image by its number of references, as DCC's script does."""
    return np.array([max(1, len(captions)) for captions in benchmark.references], dtype=np.float64)


class _OfMentions(Metric):
    version = 2

    def statistics(self, captions: Sequence[str]) -> Any:
        named = [self.benchmark.mention_matcher(caption) for caption in captions]
        shown = self.benchmark.positives
        hits = [first & second for first, second in zip(named, shown, strict=True)]
        return Mentions(*(Cells.of(sets, len(self.benchmark.objects)) for sets in (hits, named, shown)))


class F1(_OfMentions):
    """For each object, 2tp / (2tp + fp + fn) over all images; and the plain mean of those."""

    name = "f1"
    parts: ClassVar = {"f1_average": "F1"}
    needs = ("objects",)

    def names(self) -> list[str]:
        return self._names

    def aggregate(self, statistics: Mentions, weights: np.ndarray) -> dict[str, float]:
        hits, named, shown = statistics.counts(weights * self._references)
        f1 = percent(2 * hits, named + shown)
        if not shown.all():
            # A resample can lose every image of a rare object. That says nothing about it, so it keeps its F1.
            f1 = np.where(shown > 0, f1, self._on_all_images(statistics))
        return dict(zip(self._names, [float(f1.mean()), *f1.tolist()], strict=True))

    def table(self, statistics: Mentions) -> list[dict[str, Any]]:
        """Each object's counts of images, for the report."""
        counts = statistics.counts(np.ones(len(self.benchmark)))
        return [
            {"object": novel.name, "positives": int(shown), "hits": int(hits), "false_alarms": int(named - hits)}
            | {"recall": float(100 * hits / max(1, shown)), "f1": float(f1)}
            for novel, hits, named, shown, f1 in zip(
                self.benchmark.objects, *counts, self._on_all_images(statistics), strict=True
            )
        ]

    def notes(self) -> list[str]:
        absent = [f"'{name}'" for name, images in self.benchmark.showing.items() if not images]
        return [f"no reference names {examples(absent, 8)}, so its F1 counts as 0."] if absent else []

    def _on_all_images(self, statistics: Mentions) -> np.ndarray:
        hits, named, shown = statistics.counts(self._references)
        return percent(2 * hits, named + shown)

    @cached_property
    def _references(self) -> np.ndarray:
        return reference_counts(self.benchmark)

    @cached_property
    def _names(self) -> list[str]:
        return ["f1_average", *(f"f1/{name}" for name in safe_names(novel.name for novel in self.benchmark.objects))]


class Novel(_OfMentions):
    """The share of classes that are named in at least one caption of their own images."""

    name, title = "novel", "Novel"
    needs = ("classes",)

    def aggregate(self, statistics: Mentions, weights: np.ndarray) -> float:
        hits, _, shown = statistics.counts(weights)
        return 100 * float((hits > 0)[shown > 0].mean())

    def adjust(self, resampled: np.ndarray, value: float) -> np.ndarray:
        return recentred(resampled, value).clip(0, 100)


class Accuracy(_OfMentions):
    """The mean over classes of the share of their images whose caption names them."""

    name, title = "accuracy", "Accuracy"
    needs = ("classes",)

    def aggregate(self, statistics: Mentions, weights: np.ndarray) -> float:
        hits, _, shown = statistics.counts(weights)
        return float(percent(hits, shown)[shown > 0].mean())

    def per_image(self, statistics: Mentions) -> dict[str, np.ndarray]:
        return {self.name: 100.0 * np.bincount(statistics.hits.images, minlength=len(self.benchmark))}


class Repeats(_OfMentions):
    """The share of captions that name one class twice."""

    name, title = "repeats", "Repeats"
    higher_is_better = False
    needs = ("classes",)

    def statistics(self, captions: Sequence[str]) -> list[int]:
        mentions = map(self.benchmark.mention_matcher.occurrences, captions)
        return [100 * (len(named) > len(set(named))) for named in mentions]
