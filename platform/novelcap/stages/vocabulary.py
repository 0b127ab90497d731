"""Stage: the vocabulary, with all text encoded."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.dataset import Dataset
from novelcap.data.glove import glove_file, read_glove, refuse_foreign_words
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import Vocabulary, build_vocabulary
from novelcap.errors import examples
from novelcap.stages.corpus import CorpusStage
from novelcap.storage.digests import content_digest
from novelcap.training.batches import TextMix

_PHOTOS_CHECKED = 1000


class VocabularyStage(Stage):
    name = "vocabulary"

    def __init__(
        self, cache: Cache, dataset: Dataset, settings: schema.Text, corpora: list[CorpusStage], glove: Path | None
    ) -> None:
        self.dataset, self.settings, self.corpora, self.glove = dataset, settings, corpora, glove
        self.captions_are_text = "captions" in settings.corpora
        self.glove_content = content_digest(glove_file(glove), memory=cache.digests) if glove else None
        inputs = settings.model_dump(include={"min_count", "max_vocabulary", "max_words"}) | {
            "train": dataset.digest("train"),
            "paired": dataset.paired_rows,
            "objects": dataset.objects,
            "captions_are_text": self.captions_are_text,
            "glove": glove and [glove.name, self.glove_content],
        }
        super().__init__(cache, corpora, inputs, "+".join(settings.corpora))

    def check(self) -> None:
        if self.glove:
            read_glove(self.glove, (), max_rows=1000)
            photos = (self.dataset.photos[row] for row in self.dataset.paired_rows[:_PHOTOS_CHECKED])
            words = {word for photo in photos for text in photo.captions for word in self.dataset.tokenizer(text)}
            novel = {token for novel in self.dataset.objects for token in novel.tokens}
            refuse_foreign_words(self.glove, set(filter(str.isalpha, words)) | novel)

    def finish(self) -> dict[str, Any]:
        dataset, settings = self.dataset, self.settings
        rows = np.array([row for row in dataset.captioned_rows("train") for _ in dataset.photos[row].captions])
        captions = [
            dataset.tokenizer(text) for row in dataset.captioned_rows("train") for text in dataset.photos[row].captions
        ]
        external = Counter[str]()
        for corpus in self.corpora:
            corpus.add_counts(external)
        vocabulary = build_vocabulary(
            captions,
            [captions[index] for index in np.flatnonzero(np.isin(rows, dataset.paired_rows))],
            external,
            dataset.objects,
            captions_are_text=self.captions_are_text,
            min_count=settings.min_count,
            max_size=settings.max_vocabulary,
            glove=self.glove,
        )
        vocabulary.save(self.folder)
        np.save(self.folder / "caption_rows.npy", rows)
        for unfinished in [*self.folder.glob("*.words"), *self.folder.glob("*.lengths")]:
            unfinished.unlink()
        Sentences.of(map(vocabulary.encode, captions), settings.max_words).append_to(self.folder / "captions")
        for corpus in self.corpora:
            for chunk in corpus.encoded(vocabulary, settings.max_words):
                chunk.append_to(self.folder / corpus.key)
        lacking = [name for name, forms in vocabulary.objects.items() if not vocabulary.has_vector[forms].any()]
        return {
            "words": len(vocabulary),
            "warnings": [no_vector_warning(lacking, self.glove)] if lacking and self.glove else [],
        }

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.folder)

    def captions(self) -> tuple[Sentences, np.ndarray]:
        """Every training caption, and the row of its image."""
        return Sentences.load(self.folder / "captions"), np.load(self.folder / "caption_rows.npy")

    def text(self, weights: list[float]) -> TextMix:
        """The language model's text. `weights` are those of the external corpora."""
        stems = ["captions"] * self.captions_are_text + [corpus.key for corpus in self.corpora]
        return TextMix([Sentences.load(self.folder / stem) for stem in stems], [1.0] * self.captions_are_text + weights)

    def unpaired_text(self, weights: list[float]) -> TextMix | None:
        """`text` without the captions that keep their image. None if that leaves nothing."""
        text = self.text(weights)
        corpora = list(text.corpora)
        if self.captions_are_text:
            removed = ~np.isin(self.captions()[1], self.dataset.paired_rows)
            corpora[0] = corpora[0].subset(np.flatnonzero(removed))
        kept = [number for number, corpus in enumerate(corpora) if len(corpus)]
        return TextMix([corpora[each] for each in kept], [text.weights[each] for each in kept]) if kept else None


def no_vector_warning(names: list[str], glove: Path) -> str:
    return (
        f"{glove.name} has no vector for {examples(names, 10)}. "
        "Such a word can be neither transferred nor given its neighbours' embedding."
    )
