"""Imagined inputs: what an image with a given sentence's words would look like to a captioner.

A ridge regression maps a bag of words to pooled features, detector log-odds and the mean region. An image whose
captions were removed joins the fit through random subsets of its labels alone, so it never meets a sentence of its own.
A prediction is smoother than any real input, so the error on a random real pair is added to it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Imagined
from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.vocabulary import SPECIAL, Vocabulary
from novelcap.devices import to_device
from novelcap.models.contract import Images
from novelcap.training.captioner_data import CaptionerData

_COMMONEST = 2000  # content words in the bag, beside the novel ones
_SUBSETS = 5  # of each image's labels, as a paired image has five captions
_SUBSET_WORDS = 7  # about the content words of a caption
_PAIRS = 100_000  # more would barely change the fit
_AT_ONCE = 1024


class Imagination:
    def __init__(self, data: CaptionerData, vocabulary: Vocabulary, settings: Imagined, seed: int) -> None:
        self.data, self.noise = data, settings.noise
        words = _bag_words(vocabulary)
        # Words outside the bag land in one last column, which is then set to 1 and serves as the intercept.
        self.column = np.full(len(vocabulary), len(words))
        self.column[words] = np.arange(len(words))
        self.width, rng = len(words) + 1, np.random.default_rng(seed)
        gram, moments = torch.zeros(()), torch.zeros(())
        for sentences, rows in self._examples(rng):
            targets = _as_vector(data.images(rows))
            bags = self._bags(sentences, targets.device).to_sparse()
            gram, moments = gram + bags.T @ bags.to_dense(), moments + bags.T @ targets
        penalty = torch.full((self.width,), settings.ridge, device=gram.device)
        penalty[-1] = 0
        self.weights = torch.linalg.solve((gram + penalty.diag()).double(), moments.double()).float()

    def __call__(self, sentences: np.ndarray, donors: np.ndarray) -> Images:
        """Inputs for `sentences` (batch, steps). Each takes its error from the pair that `donors` numbers."""
        real, device = self.data.images(self.data.caption_rows[donors]), self.weights.device
        with torch.autocast(device.type, enabled=False):
            wanted = self._bags(sentences, device) @ self.weights
            expected = self._bags(self.data.captions.padded(donors)[0], device) @ self.weights
        imagined = wanted + self.noise * (_as_vector(real) - expected)
        features, rest = imagined.tensor_split([real.features.shape[1]], dim=1)
        log_odds, mean_region = rest.tensor_split([real.objects.shape[1]], dim=1)
        if real.regions is None:
            return Images(features, log_odds.sigmoid())
        spread = real.regions - real.regions.mean(1, keepdim=True)
        return Images(features, log_odds.sigmoid(), mean_region[:, None] + self.noise * spread)

    def _examples(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of padded words, and the row of each one's image."""
        data = self.data
        pairs = np.sort(rng.permutation(data.pairs)[:_PAIRS])
        for start in range(0, len(pairs), _AT_ONCE):
            chosen = pairs[start : start + _AT_ONCE]
            yield data.captions.padded(chosen)[0], data.caption_rows[chosen]
        rows = np.repeat(data.image_only, _SUBSETS)
        for start in range(0, len(rows), _AT_ONCE):
            chosen = rows[start : start + _AT_ONCE]
            subsets = np.zeros((len(chosen), _SUBSET_WORDS), np.int64)
            for subset, row in zip(subsets, chosen.tolist(), strict=True):
                labels = [word for word in data.image_words.sets[row] if self.column[word] < self.width - 1]
                drawn = rng.permutation(labels)[:_SUBSET_WORDS]
                subset[: len(drawn)] = drawn
            yield subsets, chosen

    def _bags(self, sentences: np.ndarray, device: torch.device) -> Tensor:
        bags = torch.zeros(len(sentences), self.width, device=device)
        bags[:, -1] = 1
        return bags.scatter_(1, to_device(self.column[sentences], device), 1.0)


def _bag_words(vocabulary: Vocabulary) -> list[int]:
    """The vocabulary lists the captions' words first, commonest first."""
    unwanted = {*SPECIAL, *FUNCTION_WORDS}
    content = [number for number, word in enumerate(vocabulary.words) if word not in unwanted]
    return sorted({*content[:_COMMONEST], *vocabulary.novel})


def _as_vector(images: Images) -> Tensor:
    parts = [images.features, images.objects.logit(eps=1e-4)]
    return torch.cat(parts if images.regions is None else [*parts, images.regions.mean(1)], dim=1)
