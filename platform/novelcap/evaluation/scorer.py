"""All metrics for one set of images, with what depends only on the references done once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer, cook_refs, cook_test

from novelcap.data.objects import NovelObject
from novelcap.evaluation.intervals import interval, resample
from novelcap.evaluation.mentions import Mentions
from novelcap.evaluation.names import PTB_METRICS
from novelcap.evaluation.selection import image_weights
from novelcap.evaluation.text import java
from novelcap.evaluation.text.cider import Cider
from novelcap.evaluation.text.rouge import rouge_l


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float | None]
    resampled: dict[str, list[float]]
    objects: list[dict[str, Any]]

    @property
    def intervals(self) -> dict[str, list[float]]:
        return {name: interval(values) for name, values in self.resampled.items()}


class Scorer:
    """Images without references are scored by the ImageNet protocol."""

    def __init__(
        self, references: Sequence[Sequence[str]], objects: Sequence[NovelObject], truth: Sequence[set[int]]
    ) -> None:
        self.references, self.objects, self.truth = references, objects, truth
        self.imagenet = not any(references)

    def __call__(self, captions: Sequence[str], meteor: Callable[[], java.Meteor], resamples: int = 0) -> Scores:
        metrics: dict[str, float | None] = {}
        statistics: dict[str, Callable[[np.ndarray], float]] = {}
        table: list[dict[str, Any]] = []
        if self.objects:
            mentions = Mentions(self.objects, self.truth, captions, image_weights(self.references))
            metrics |= mentions.metrics(self.imagenet)
            statistics["f1_average"], table = mentions.f1_average, mentions.table()
            if self.imagenet:
                statistics["accuracy"] = mentions.accuracy
        if not self.imagenet:
            metrics |= dict.fromkeys(name for name in PTB_METRICS if self.objects or not name.endswith("_novel"))
            if java.available():
                found, ciders = self._ptb_metrics(captions, meteor())
                metrics |= found
                statistics["cider"] = lambda draws: float(draws @ ciders) / len(ciders)
        return Scores(metrics, resample(statistics, len(captions), resamples) if resamples else {}, table)

    def _ptb_metrics(self, raw: Sequence[str], meteor: java.Meteor) -> tuple[dict[str, float], np.ndarray]:
        captions = java.ptb_tokenize(raw)
        alignments, ciders = meteor.statistics(captions, self._tokenized), self._cider.per_image(captions)
        metrics = {"meteor": meteor.score(alignments), "cider": float(ciders.mean())}
        if self._subsets:
            metrics["meteor_novel"] = float(
                np.mean([meteor.score([alignments[at] for at in rows]) for rows, _ in self._subsets])
            )
            by_object = [cider.per_image([captions[at] for at in rows]).mean() for rows, cider in self._subsets]
            metrics["cider_novel"] = float(np.mean(by_object))
        metrics["rouge_l"] = 100 * float(
            np.mean([rouge_l(*pair) for pair in zip(captions, self._tokenized, strict=True)])
        )
        bleu = BleuScorer(n=4)
        bleu.crefs = self._bleu_references
        bleu.ctest = [cook_test(*pair) for pair in zip(captions, self._bleu_references, strict=True)]
        metrics |= {f"bleu{n}": 100 * value for n, value in enumerate(bleu.compute_score("closest")[0], 1)}
        return metrics, ciders

    @cached_property
    def _tokenized(self) -> list[list[str]]:
        flat = iter(java.ptb_tokenize([caption for captions in self.references for caption in captions]))
        return [[next(flat) for _ in captions] for captions in self.references]

    @cached_property
    def _cider(self) -> Cider:
        return Cider(self._tokenized)

    @cached_property
    def _bleu_references(self) -> list[Any]:
        return [cook_refs(captions) for captions in self._tokenized]

    @cached_property
    def _subsets(self) -> list[tuple[list[int], Cider]]:
        """Each object's positives, scored as a corpus of their own, as a stock run on that subset would."""
        subsets = [
            [at for at, present in enumerate(self.truth) if index in present] for index in range(len(self.objects))
        ]
        return [(rows, Cider([self._tokenized[at] for at in rows])) for rows in subsets if rows]


class WarmMeteor:
    """Starts METEOR at first use and keeps it until the block ends."""

    def __init__(self) -> None:
        self._meteor: java.Meteor | None = None

    def __call__(self) -> java.Meteor:
        self._meteor = self._meteor or java.Meteor()
        return self._meteor

    def __enter__(self) -> "WarmMeteor":
        return self

    def __exit__(self, *_: object) -> None:
        if self._meteor:
            self._meteor.close()
        self._meteor = None
