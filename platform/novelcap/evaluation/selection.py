"""The quick validation score that picks an epoch. It needs no Java, so every machine picks the same one."""

from collections.abc import Sequence

import numpy as np

from novelcap.data.objects import NovelObject
from novelcap.data.tokens import Tokenizer
from novelcap.evaluation.mentions import Mentions
from novelcap.evaluation.text.cider import Cider


def image_weights(references: Sequence[Sequence[str]]) -> np.ndarray:
    return np.array([max(1, len(captions)) for captions in references], dtype=np.float64)


class QuickScorer:
    """F1 exactly, and CIDEr on the training tokenizer's words instead of PTB's."""

    def __init__(
        self, objects: Sequence[NovelObject], truth: Sequence[set[int]], references: Sequence[Sequence[str]]
    ) -> None:
        self.objects, self.truth, self.weights = objects, truth, image_weights(references)
        self._tokenizer = Tokenizer()
        self._cider = Cider([self._plain(captions) for captions in references]) if any(references) else None

    def __call__(self, captions: Sequence[str], selection: Sequence[str]) -> dict[str, float]:
        metrics = Mentions(self.objects, self.truth, captions, self.weights).metrics(imagenet=self._cider is None)
        if self._cider:
            metrics["cider"] = float(self._cider.per_image(self._plain(captions)).mean())
        metrics["selection"] = sum(metrics[name] for name in selection)
        return {name: value for name, value in metrics.items() if not name.startswith("f1/")}

    def _plain(self, sentences: Sequence[str]) -> list[str]:
        return [" ".join(self._tokenizer(sentence)) for sentence in sentences]
