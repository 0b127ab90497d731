"""Which words each detector learns, and on which training images."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from novelcap.data.dataset import Dataset
from novelcap.data.english import FUNCTION_WORDS, likely_nouns
from novelcap.data.tokens import as_token
from novelcap.data.vocabulary import commonest
from novelcap.storage.pickling import Sendable


@dataclass
class ImageWords(Sendable):
    """The words of the training images. Nothing here reads a validation or test image."""

    dataset: Dataset

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(word for image in self.dataset.captioned_indices("train") for word in self._words(image))

    @cached_property
    def nouns(self) -> set[str]:
        photos, tokenizer = self.dataset.photos, self.dataset.tokenizer
        images = self.dataset.captioned_indices("train")
        return likely_nouns((tokenizer(caption) for image in images for caption in photos[image].captions), min_count=1)

    @property
    def class_words(self) -> list[str]:
        return [as_token(held_out.name) for held_out in self.dataset.objects] if self.dataset.classes else []

    @property
    def novel(self) -> list[str]:
        return [token for held_out in self.dataset.objects for token in held_out.tokens]

    def for_mil(self, count: int, min_count: int) -> list[str]:
        """The commonest caption words and the held-out words. Class words have their own detector."""
        frequent = commonest(self.counts, min_count)
        if self.dataset.classes:
            return _without(frequent, self.novel)[:count]
        return list(dict.fromkeys(frequent[:count] + self.novel))

    def names_of(self, words: Sequence[str]) -> dict[str, str]:
        """For the nouns and novel words among `words`, the name to look for. An object's forms share its name."""
        names = {noun: noun for noun in self.nouns}
        names |= {token: as_token(held_out.name) for held_out in self.dataset.objects for token in held_out.tokens}
        return {word: names[word] for word in words if word in names}

    def for_lexical(self, count: int, min_count: int, listed: Sequence[str] | None) -> list[str]:
        """DCC's concepts, from a list or else the commonest content words, with the novel words."""
        if listed is None:
            concepts = _without(commonest(self.counts, min_count), FUNCTION_WORDS)[:count]
        else:
            concepts = [word for word in map(as_token, listed) if self.counts[word] >= min_count]
        return list(dict.fromkeys(_without(concepts, self.novel) + (self.class_words or self.novel)))

    def label_sets(self, images: np.ndarray, words: Sequence[str], merge_forms: bool = False) -> dict[int, list[int]]:
        """By image, the indexes in `words` of those that it has. `merge_forms` makes one form imply the others."""
        labels = {word: [index] for index, word in enumerate(words)}
        if merge_forms:
            for held_out in self.dataset.objects:
                together = [labels[token][0] for token in held_out.tokens if token in labels]
                labels |= dict.fromkeys(held_out.tokens, together)
        return {
            int(image): sorted({label for word in self._words(image) for label in labels.get(word, ())})
            for image in images
        }

    def _words(self, image: int) -> list[str]:
        photo = self.dataset.photos[image]
        assert photo.split == "train"
        if not photo.captions:
            return [
                as_token(self.dataset.objects[self.dataset.labels[image - len(self.dataset.captioned.photos)]].name)
            ]
        return [word for caption in photo.captions for word in self.dataset.tokenizer(caption)]


def _without(words: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    dropped = set(unwanted)
    return [word for word in words if word not in dropped]
