"""METEOR, CIDEr, ROUGE-L and BLEU: how much of a caption its references share. The arithmetic is in evaluation/text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from novelcap.config.schema.evaluation import Implementation, TextScoring
from novelcap.errors import UserError, examples
from novelcap.evaluation.metric import Metric, OfCounts
from novelcap.evaluation.text import bleu, java
from novelcap.evaluation.text.meteor import metric as meteor
from novelcap.evaluation.text.rouge import rouge_l
from novelcap.evaluation.text.tokenizer import tokenize
from novelcap.ngrams import cider


@lru_cache(maxsize=32)
def _tokenized(texts: tuple[str, ...], implementation: Implementation) -> list[str]:
    """Four metrics read the same texts. Only whole lists are remembered, as a text's tokens can depend on the next."""
    return tokenize(texts, implementation)


class OfTokens(Metric):
    """A metric that compares a caption with its references after PTB tokenization."""

    settings_class = TextScoring
    needs = ("references",)
    independent = True

    def tokenize(self, texts: Sequence[str]) -> list[str]:
        return _tokenized(tuple(texts), self.settings.scorer)

    @cached_property
    def references(self) -> list[list[str]]:
        """Each image's tokenized references."""
        references = self.benchmark.references
        tokenized = iter(self.tokenize([caption for captions in references for caption in captions]))
        return [[next(tokenized) for _ in captions] for captions in references]

    def inputs(self) -> Any:
        if self.settings.scorer == "java" and not java.available():
            raise UserError(
                "The Java scorer was asked for, and there is no Java. "
                "Install it (apt install default-jre-headless), or use the python scorer."
            )
        return self.settings.scorer


class Meteor(OfTokens, OfCounts):
    name, title = "meteor", "METEOR"
    on_novel = True

    @cached_property
    def _meteor(self) -> meteor.Meteor:
        return meteor.Meteor(self.references, self.settings.scorer)

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return self._meteor.statistics(self.tokenize(captions))

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: meteor.Meteor.score(statistics)}


class Cider(OfTokens):
    name, title = "cider", "CIDEr"
    on_novel = True
    independent = False  # an n-gram's weight comes from the whole corpus

    @cached_property
    def _cider(self) -> cider.Cider:
        return cider.Cider([[text.split() for text in texts] for texts in self.references])

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return self._cider.scores([text.split() for text in self.tokenize(captions)], np.arange(len(captions)))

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


class RougeL(OfTokens):
    name, title = "rouge_l", "ROUGE-L"

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return 100 * np.array(list(map(rouge_l, self.tokenize(captions), self.references)))


class Bleu(OfTokens, OfCounts):
    name = "bleu"
    parts: ClassVar = {f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)}

    @cached_property
    def _bleu(self) -> bleu.Bleu:
        return bleu.Bleu(self.references)

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return self._bleu.statistics(self.tokenize(captions))

    def per_image(self, statistics: np.ndarray) -> dict[str, np.ndarray]:
        return {name: bleu.Bleu.score(statistics, order) for order, name in enumerate(self.parts, 1)}
