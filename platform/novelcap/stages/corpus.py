"""Stage: an external corpus as encoded sentences."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Sharded, Source
from novelcap.cache.work import Work
from novelcap.config import schema, smoke
from novelcap.data.corpora import corpus_files, sentences
from novelcap.data.dataset import Dataset
from novelcap.data.references import ReferenceFinder
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import Vocabulary
from novelcap.errors import UserError
from novelcap.storage.digests import content_digest
from novelcap.storage.paths import within
from novelcap.storage.places import atomic, stamps_of
from novelcap.storage.text_files import COMPRESSED
from novelcap.training.workers import Worker

_SHARD_BYTES = 16 << 20
_SENTENCES_AT_ONCE = 20_000
_SAMPLE = 30_000  # sentences that a rehearsal reads
_CHARACTERS_IN_A_COMPRESSED_BYTE = 3


class _Piece(NamedTuple):
    path: Path
    number: int
    of: int


class CorpusStage(Sharded):
    """Tokenizes a corpus in shards, without the sentences that hold an evaluation reference.

    The vocabulary is known only when all shards are counted, so each shard numbers its words in its own way.
    """

    name = "corpus"
    version = 4
    uses_gpu = False
    shard_size = 1

    def __init__(
        self, cache: Cache, title: str, settings: schema.Corpus, data_root: Path, dataset: Dataset, few: bool
    ) -> None:
        self.title, self.settings, self.dataset, self.few = title, settings, dataset, few
        path = within(data_root, settings.path)
        self.files = corpus_files(path)[: 1 if few else None]
        self._sizes = [stamp.size for stamp in stamps_of(self.files)]
        self._groups = _in_shards(self.files, self._sizes)[: 1 if few else None]
        self.items = len(self._groups)
        self.content = content_digest(self.files[0] if few else path, memory=cache.digests)
        inputs = {
            "content": self.content,
            "names": [file.name for file in self.files],  # they tell the format
            "settings": settings.model_dump(exclude={"path", "weight"}),
            "few": few,
        }
        super().__init__(cache, [], inputs | {"objects": dataset.objects, "references": self._references()}, title)

    def _references(self) -> set[str]:
        return {
            caption for photo in self.dataset.captioned.photos if photo.split != "train" for caption in photo.captions
        }

    def check(self) -> None:
        for path in list(dict.fromkeys(group[0].path for group in self._groups))[:20]:
            list(islice(sentences(path, self.settings), 100))

    def sources(self) -> list[Source]:
        return [Source(f"the corpus {self.title}", self.content, digest(self._sizes), self.files[0])]

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        references = ReferenceFinder(self._references())

        def work(index: int) -> dict[str, Any]:
            tally = Counter[str]()
            pieces = (sentences(path, self.settings, number, of) for path, number, of in self._groups[index])
            kept = (words for piece in pieces for words in self._kept(piece, references, tally))
            self._write_shard(index, islice(kept, smoke.SENTENCES if self.few else None))
            return dict(tally)

        return work

    def rehearse(self, worker: Worker) -> Work:
        """Its stand-in is one shard, made from a sample."""
        references, started = ReferenceFinder(self._references()), time.perf_counter()
        sample, scale = self._sample()
        # A sample may hold none of the few sentences that a corpus keeps.
        kept = list(self._kept(sample, references, Counter())) or [["a"]]
        if self.few:
            kept, scale = kept[: smoke.SENTENCES], 1
        self._write_shard(0, iter(kept))
        seconds = (time.perf_counter() - started) / worker.size
        sampled = Work(seconds=seconds, disk=self.entry.size(), metadata={"scale": scale})
        return sampled.scaled(scale, f"{scale * len(kept):,.0f} sentences")

    @property
    def scale(self) -> float:
        """How many of the corpus's sentences each stored one stands for."""
        return float(self.metadata["scale"]) if self.stands_in else 1.0

    def _sample(self) -> tuple[list[str], float]:
        """The first sentences of some files, and the whole corpus's size over theirs."""
        files = list(zip(self.files, self._sizes, strict=True))
        random.Random(0).shuffle(files)
        sample: list[str] = []
        bytes_read = 0.0
        for path, size in files:
            first = list(islice(sentences(path, self.settings), _SAMPLE))
            packing = _CHARACTERS_IN_A_COMPRESSED_BYTE if path.suffix.lower() in (*COMPRESSED, ".parquet") else 1
            stored = sum(len(sentence) + 1 for sentence in first) / packing
            bytes_read += size if len(first) < _SAMPLE else min(size, stored)
            sample += first
            if len(sample) >= _SAMPLE:
                break
        return sample, sum(self._sizes) / bytes_read

    def _kept(self, text: Iterable[str], references: ReferenceFinder, tally: Counter[str]) -> Iterator[list[str]]:
        """The words of each sentence that is kept."""
        novel = {token for novel_object in self.dataset.objects for token in novel_object.tokens}
        for sentence, is_leak in references.flagged(text):
            tally["read"] += 1
            words = self.dataset.tokenizer(sentence)
            if not self.settings.min_words <= len(words) <= self.settings.max_words:
                continue
            if is_leak:
                tally["references"] += 1
            elif self.settings.keep == "all" or not novel.isdisjoint(words):
                tally["kept"] += 1
                yield words

    def _write_shard(self, index: int, kept: Iterator[list[str]]) -> None:
        counts, numbers = Counter[str](), dict[str, int]()
        layout = pa.schema([("sentence", pa.list_(pa.int32()))])
        with (
            atomic(self._path(index, "sentences")) as scratch,
            pq.ParquetWriter(scratch, layout, compression="zstd") as writer,
        ):
            while chunk := list(islice(kept, _SENTENCES_AT_ONCE)):
                counts.update(word for words in chunk for word in words)
                encoded = [[numbers.setdefault(word, len(numbers)) for word in words] for words in chunk]
                writer.write_table(pa.table({"sentence": encoded}, layout))
        with atomic(self._path(index, "counts")) as scratch:
            pq.write_table(pa.table({"word": list(numbers), "count": [counts[word] for word in numbers]}), scratch)

    def finish(self) -> dict[str, Any]:
        tally = sum(map(Counter, self.shard_metadata()), Counter[str]())
        if tally["references"] and not tally["kept"]:
            raise UserError(
                f"No sentence of the corpus '{self.title}' is kept, and {tally['references']:,} hold an evaluation "
                "reference. Give it other text."
            )
        if not tally["kept"]:
            raise UserError(
                f"None of the {tally['read']:,} sentences of the corpus '{self.title}' is kept. "
                "Check its keep, min_words and max_words."
            )
        warnings = []
        if tally["references"]:
            dropped = f"{tally['references']:,} sentences of '{self.title}'"
            warnings.append(f"Dropped {dropped} that hold an evaluation reference.")
        return {name: tally[name] for name in ("read", "kept", "references")} | {"warnings": warnings}

    def counts(self) -> Counter[str]:
        """How often each word occurs."""
        counts = Counter[str]()
        for index in range(1 if self.stands_in else self.shards):
            table = pq.read_table(self._path(index, "counts"))
            counts.update(dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)))
        return counts

    def encoded(self, vocabulary: Vocabulary, max_words: int) -> Iterator[Sentences]:
        for index in range(1 if self.stands_in else self.shards):
            own_words = pq.read_table(self._path(index, "counts"))["word"].to_pylist()
            numbers = np.array(vocabulary.encode(own_words), dtype=np.int32)
            for batch in pq.ParquetFile(self._path(index, "sentences")).iter_batches(_SENTENCES_AT_ONCE):
                column = batch.column(0)
                yield Sentences.cut(numbers[column.flatten().to_numpy()], column.value_lengths().to_numpy(), max_words)

    def _path(self, index: int, what: str) -> Path:
        return self.folder / f"{what}-{index:06d}.parquet"


def _in_shards(files: list[Path], sizes: list[int]) -> list[list[_Piece]]:
    """Small files share a shard, and a large one is cut into several. A compressed one can only be read whole."""
    shards: list[list[_Piece]] = []
    room = 0.0
    for path, size in zip(files, sizes, strict=True):
        pieces = 1 if path.suffix.lower() in COMPRESSED else max(1, size // _SHARD_BYTES)
        for number in range(pieces):
            if room <= 0:
                shards.append([])
                room = _SHARD_BYTES
            shards[-1].append(_Piece(path, number, pieces))
            room -= size / pieces
    return shards
