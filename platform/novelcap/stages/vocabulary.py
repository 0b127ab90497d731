"""Stage: the vocabulary, with all text encoded."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Source, Stage
from novelcap.cache.work import Work
from novelcap.config import schema
from novelcap.data.dataset import Dataset
from novelcap.data.glove import glove_file, read_glove, refuse_foreign_words, vectors_for
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import Vocabulary, build_vocabulary, commonest
from novelcap.errors import examples
from novelcap.stages.corpus import CorpusStage
from novelcap.storage.digests import content_digest
from novelcap.storage.places import stamps_of
from novelcap.training.batches import TextMix
from novelcap.training.workers import Worker

_PHOTOS_CHECKED = 1000
# Heaps' law: the number of distinct words grows as about this power of a text's length.
_VOCABULARY_GROWTH = 0.6


class VocabularyStage(Stage):
    """Chooses the words, looks up their vectors, and stores the captions and the corpora as their numbers."""

    name = "vocabulary"

    def __init__(
        self, cache: Cache, dataset: Dataset, settings: schema.Text, corpora: list[CorpusStage], glove: Path | None
    ) -> None:
        self.dataset, self.settings, self.corpora, self.glove = dataset, settings, corpora, glove
        self.captions_are_text = "captions" in settings.corpora
        self.glove_content = content_digest(glove_file(glove), memory=cache.digests) if glove else None
        inputs = settings.model_dump(include={"min_count", "max_vocabulary", "max_words"}) | {
            "train": dataset.digest("train"),
            "paired": dataset.paired_indices,
            "objects": dataset.objects,
            "captions_are_text": self.captions_are_text,
            "glove": glove and [glove.name, self.glove_content],
        }
        super().__init__(cache, corpora, inputs, "+".join(settings.corpora))

    def check(self) -> None:
        if self.glove:
            read_glove(self.glove, (), max_rows=1000)
            photos = (self.dataset.photos[row] for row in self.dataset.paired_indices[:_PHOTOS_CHECKED])
            words = {word for photo in photos for text in photo.captions for word in self.dataset.tokenizer(text)}
            novel = {token for novel in self.dataset.objects for token in novel.tokens}
            refuse_foreign_words(self.glove, set(filter(str.isalpha, words)) | novel)

    def inspect(self, thorough: bool) -> list[str]:
        if not self.glove:
            return []
        tokens = [token for novel in self.dataset.objects for token in novel.tokens]
        has_vector = dict(zip(tokens, vectors_for(tokens, self.glove)[1], strict=True))
        lacking = [novel.name for novel in self.dataset.objects if not any(map(has_vector.get, novel.tokens))]
        return self._warnings(lacking)

    def sources(self) -> list[Source]:
        if not self.glove:
            return []
        sizes = digest([stamp.size for stamp in stamps_of([self.glove])])
        return [Source(f"the word vectors {self.glove.name}", self.glove_content, sizes)]

    def finish(self) -> dict[str, Any]:
        captions, external = self._tokenized(), Counter[str]()
        for corpus in self.corpora:
            external.update(corpus.counts())
        vocabulary = self._build(captions, external, self.glove)
        self._store(vocabulary, captions)
        lacking = [name for name, forms in vocabulary.objects.items() if not vocabulary.has_vector[forms].any()]
        return {"words": len(vocabulary), "warnings": self._warnings(lacking)}

    def rehearse(self, worker: Worker) -> Work:
        """With random vectors, and made-up words in place of those that a corpus has beyond its sample."""
        started, min_count = time.perf_counter(), self.settings.min_count
        captions, external = self._tokenized(), Counter[str]()
        own_words = commonest(Counter(word for caption in captions for word in caption), min_count)
        for corpus in self.corpora:
            counts = corpus.counts()
            new_words = set(commonest(counts, min_count)).difference(own_words)
            unseen = round(len(new_words) * (corpus.scale**_VOCABULARY_GROWTH - 1))
            external.update(counts)
            external.update({f"{corpus.title}{number}": min_count for number in range(unseen)})
        vocabulary = self._build(captions, external, None)
        if self.glove:
            width = read_glove(self.glove, (), max_rows=20)[1]
            vocabulary.vectors = 0.3 * np.random.default_rng(0).standard_normal((len(vocabulary), width), np.float32)
            vocabulary.has_vector[:] = True
        self._store(vocabulary, captions)
        disk: float = self.entry.size()
        for corpus in self.corpora:
            disk += (corpus.scale - 1) * sum(path.stat().st_size for path in self.folder.glob(f"{corpus.key}.*"))
        return Work(f"{len(vocabulary):,} words", seconds=time.perf_counter() - started, disk=disk)

    def _caption_rows(self) -> np.ndarray:
        photos = self.dataset.photos
        return np.array([row for row in self.dataset.captioned_indices("train") for _ in photos[row].captions])

    def _tokenized(self) -> list[list[str]]:
        photos = [self.dataset.photos[row] for row in self.dataset.captioned_indices("train")]
        return [self.dataset.tokenizer(text) for photo in photos for text in photo.captions]

    def _build(self, captions: list[list[str]], external: Counter[str], glove: Path | None) -> Vocabulary:
        paired = np.flatnonzero(np.isin(self._caption_rows(), self.dataset.paired_indices))
        return build_vocabulary(
            captions,
            [captions[index] for index in paired],
            external,
            self.dataset.objects,
            captions_are_text=self.captions_are_text,
            min_count=self.settings.min_count,
            max_size=self.settings.max_vocabulary,
            glove=glove,
        )

    def _store(self, vocabulary: Vocabulary, captions: list[list[str]]) -> None:
        vocabulary.save(self.folder)
        np.save(self.folder / "caption_rows.npy", self._caption_rows())
        for unfinished in [*self.folder.glob("*.words"), *self.folder.glob("*.lengths")]:
            unfinished.unlink()
        Sentences.of(map(vocabulary.encode, captions), self.settings.max_words).append_to(self.folder / "captions")
        for corpus in self.corpora:
            for chunk in corpus.encoded(vocabulary, self.settings.max_words):
                chunk.append_to(self.folder / corpus.key)

    def _warnings(self, without_vector: list[str]) -> list[str]:
        if not (self.glove and without_vector):
            return []
        return [
            f"{self.glove.name} has no vector for {examples(without_vector, 10)}. "
            "Such a word can be neither transferred nor given its neighbours' embedding."
        ]

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.folder)

    def captions(self) -> tuple[Sentences, np.ndarray]:
        """Every training caption, and the row of its image."""
        return Sentences.load(self.folder / "captions"), np.load(self.folder / "caption_rows.npy")

    def text(self, weights: list[float]) -> TextMix:
        """The language model's text. `weights` are those of the external corpora."""
        weights = [weight * corpus.scale for weight, corpus in zip(weights, self.corpora, strict=True)]
        stems = ["captions"] * self.captions_are_text + [corpus.key for corpus in self.corpora]
        return TextMix([Sentences.load(self.folder / stem) for stem in stems], [1.0] * self.captions_are_text + weights)

    def unpaired_text(self, weights: list[float]) -> TextMix | None:
        """`text` without the captions that keep their image. None if that leaves nothing."""
        text = self.text(weights)
        corpora = list(text.corpora)
        if self.captions_are_text:
            removed = ~np.isin(self.captions()[1], self.dataset.paired_indices)
            corpora[0] = corpora[0].subset(np.flatnonzero(removed))
        kept = [number for number, corpus in enumerate(corpora) if len(corpus)]
        if not kept:
            return None
        return TextMix([corpora[number] for number in kept], [text.weights[number] for number in kept])
