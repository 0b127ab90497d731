"""Stages: each external corpus as tokenized sentences, and the vocabulary with all text encoded."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.config import schema, smoke
from novelcap.data.corpora import corpus_files, sentences, split_sentences
from novelcap.data.dataset import Dataset
from novelcap.data.glove import glove_file, read_glove
from novelcap.data.sentences import Sentences
from novelcap.data.tokens import split_words
from novelcap.data.vocabulary import Vocabulary, build_vocabulary
from novelcap.errors import UserError, examples
from novelcap.files import atomic
from novelcap.pipeline.keys import file_facts
from novelcap.pipeline.stage import Sharded, Stage
from novelcap.pipeline.store import Store
from novelcap.training.batches import TextMix

_SHARD_BYTES = 16 << 20
_SENTENCES_AT_ONCE = 20_000


class CorpusStage(Sharded):
    name = "corpus"
    uses_gpu = False

    def __init__(
        self, store: Store, title: str, settings: schema.Corpus, data_root: Path, dataset: Dataset, few: bool
    ) -> None:
        self.title, self.settings, self.dataset, self.few = title, settings, dataset, few
        files = corpus_files(data_root / Path(settings.path).expanduser())[: 1 if few else None]
        facts = [(path.name, *file_facts(path)) for path in files]
        self.groups: list[list[Path]] = []
        room = 0
        for path, (_, size, _) in zip(files, facts, strict=True):
            if room <= 0:
                self.groups.append([])
                room = _SHARD_BYTES
            self.groups[-1].append(path)
            room -= size
        self.shards = len(self.groups)
        inputs = {"files": facts, "settings": settings.model_dump(exclude={"path", "weight"}), "few": few}
        super().__init__(store, [], inputs | {"objects": dataset.objects, "references": self._references()}, title)

    def _references(self) -> set[str]:
        return {
            caption for photo in self.dataset.captioned.photos if photo.split != "train" for caption in photo.captions
        }

    def check(self) -> None:
        for group in self.groups[:20]:
            list(islice(sentences(group[0], self.settings), 100))

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        references = {
            " ".join(split_words(part)) for text in self._references() for part in (text, *split_sentences(text))
        }
        novel = {token for each in self.dataset.objects for token in each.tokens}

        def kept(index: int, facts: Counter[str]) -> Iterator[list[str]]:
            for path in self.groups[index]:
                for sentence in sentences(path, self.settings):
                    facts["read"] += 1
                    words = self.dataset.tokenizer(sentence)
                    if not self.settings.min_words <= len(words) <= self.settings.max_words:
                        continue
                    if " ".join(split_words(sentence)) in references:
                        facts["references"] += 1
                    elif self.settings.keep == "all" or not novel.isdisjoint(words):
                        facts["kept"] += 1
                        yield words

        def work(index: int) -> dict[str, Any]:
            facts, counts = Counter[str](), Counter[str]()
            stream = islice(kept(index, facts), smoke.SENTENCES if self.few else None)
            layout = pa.schema([("sentence", pa.string())])
            with (
                atomic(self._path(index, "sentences")) as scratch,
                pq.ParquetWriter(scratch, layout, compression="zstd") as writer,
            ):
                while chunk := list(islice(stream, _SENTENCES_AT_ONCE)):
                    counts.update(word for words in chunk for word in words)
                    writer.write_table(pa.table({"sentence": [" ".join(words) for words in chunk]}, layout))
            with atomic(self._path(index, "counts")) as scratch:
                pq.write_table(pa.table({"word": list(counts), "count": list(counts.values())}), scratch)
            return dict(facts)

        return work

    def finish(self) -> dict[str, Any]:
        facts = sum(map(Counter, self.shard_facts()), Counter[str]())
        if not facts["kept"]:
            raise UserError(
                f"None of the {facts['read']:,} sentences of the corpus '{self.title}' is kept. "
                "Check its keep, min_words and max_words."
            )
        dropped = f"Dropped {facts['references']:,} sentences of '{self.title}' that equal an evaluation reference."
        return {name: facts[name] for name in ("read", "kept", "references")} | {
            "warnings": [dropped] * bool(facts["references"])
        }

    def add_counts(self, counts: Counter[str]) -> None:
        for index in range(self.shards):
            table = pq.read_table(self._path(index, "counts"))
            counts.update(dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)))

    def chunks(self) -> Iterator[list[str]]:
        for index in range(self.shards):
            for batch in pq.ParquetFile(self._path(index, "sentences")).iter_batches(_SENTENCES_AT_ONCE):
                yield batch.column(0).to_pylist()

    def _path(self, index: int, what: str) -> Path:
        return self.folder / f"{what}-{index:06d}.parquet"


class VocabularyStage(Stage):
    name = "vocabulary"

    def __init__(
        self, store: Store, dataset: Dataset, settings: schema.Text, corpora: list[CorpusStage], glove: Path | None
    ) -> None:
        self.dataset, self.settings, self.corpora, self.glove = dataset, settings, corpora, glove
        self.captions_are_text = "captions" in settings.corpora
        inputs = settings.model_dump(include={"min_count", "max_vocabulary", "max_words"}) | {
            "train": dataset.digest("train"),
            "paired": dataset.paired_rows,
            "objects": dataset.objects,
            "captions_are_text": self.captions_are_text,
            "glove": glove and [glove.name, file_facts(glove_file(glove))],
        }
        super().__init__(store, corpora, inputs, "+".join(settings.corpora))

    def check(self) -> None:
        if self.glove:
            read_glove(self.glove, (), max_rows=1000)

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
            for chunk in corpus.chunks():
                encoded = (vocabulary.encode(sentence.split(" ")) for sentence in chunk)
                Sentences.of(encoded, settings.max_words).append_to(self.folder / corpus.key)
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


def no_vector_warning(names: list[str], glove: Path) -> str:
    return (
        f"{glove.name} has no vector for {examples(names, 10)}. "
        "Such a word can be neither transferred nor given its neighbours' embedding."
    )
