"""METEOR, CIDEr, ROUGE-L and BLEU: how much of a caption its references share. The arithmetic is in evaluation/text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from novelcap.config.schema.evaluation import TextScoring
from novelcap.errors import UserError, examples
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.text import bleu, cider, java, rouge
from novelcap.evaluation.text.base import Implementation, TextMetric
from novelcap.evaluation.text.meteor import metric as meteor
from novelcap.evaluation.text.tokenizer import tokenize


@lru_cache(maxsize=32)
def _tokenized(texts: tuple[str, ...], implementation: Implementation) -> list[str]:
    """Four metrics read the same texts. Only whole lists are remembered, as a text's tokens can depend on the next."""
    return tokenize(texts, implementation)


class _Overlap(Metric):
    settings_class = TextScoring
    needs = ("references",)
    independent = True

    def build(self, references: list[list[str]]) -> TextMetric:
        """From each image's tokenized references."""
        raise NotImplementedError

    def tokenize(self, texts: Sequence[str]) -> list[str]:
        return _tokenized(tuple(texts), self.settings.scorer)

    @cached_property
    def text_metric(self) -> TextMetric:
        references = self.benchmark.references
        tokenized = iter(self.tokenize([caption for captions in references for caption in captions]))
        return self.build([[next(tokenized) for _ in captions] for captions in references])

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return self.text_metric.statistics(self.tokenize(captions))

    def aggregate(self, statistics: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self.aggregate_each(statistics, weights[None]).items()}

    def aggregate_each(self, statistics: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        return self.per_image(weights @ statistics)

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        """A corpus is scored as one image whose statistics are the sum of its images'."""
        return {self.name: self.text_metric.score(statistics)}

    def inputs(self) -> str:
        if self.settings.scorer == "java" and not java.available():
            raise UserError(
                "The Java scorer was asked for, and there is no Java. "
                "Install it (apt install default-jre-headless), or use the python scorer."
            )
        return self.settings.scorer


class Meteor(_Overlap):
    name, title = "meteor", "METEOR"
    on_novel = True

    def build(self, references: list[list[str]]) -> TextMetric:
        return meteor.Meteor(references, self.settings.scorer)


class Cider(_Overlap):
    name, title = "cider", "CIDEr"
    on_novel = True
    independent = False  # an n-gram's weight comes from the whole corpus

    def build(self, references: list[list[str]]) -> TextMetric:
        return cider.Cider(references)

    def notes(self) -> list[str]:
        reason = "CIDEr weighs words by how few images have them, so it needs more than one image"
        if len(self.benchmark) == 1:
            return [f"{reason}: on this single image it is always 0."]
        notes = []
        objects, subsets = _with_one_image(self.benchmark.showing), _with_one_image(self.benchmark.subsets)
        if objects:
            notes.append(f"{reason}. Only one image shows {objects}, which counts as 0 in cider_novel.")
        if subsets:
            notes.append(f"{reason}. The subset {subsets} has only one, so its CIDEr is 0.")
        return notes


def _with_one_image(images_by_name: dict[str, list[int]]) -> str:
    return examples([f"'{name}'" for name, images in images_by_name.items() if len(images) == 1], 8)


class RougeL(_Overlap):
    name, title = "rouge_l", "ROUGE-L"

    def build(self, references: list[list[str]]) -> TextMetric:
        return rouge.RougeL(references)


class Bleu(_Overlap):
    name = "bleu"
    parts: ClassVar = {f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)}

    def build(self, references: list[list[str]]) -> TextMetric:
        return bleu.Bleu(references)

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        return {name: bleu.Bleu.score(statistics, order) for order, name in enumerate(self.parts, 1)}
