"""Stage: an external corpus as encoded sentences."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Sharded
from novelcap.config import schema, smoke
from novelcap.data.corpora import corpus_files, sentences
from novelcap.data.dataset import Dataset
from novelcap.data.references import ReferenceFinder
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import Vocabulary
from novelcap.errors import UserError
from novelcap.storage.digests import content_digest
from novelcap.storage.files import atomic
from novelcap.storage.paths import sizes_and_times, within
from novelcap.storage.text_files import COMPRESSED

_SHARD_BYTES = 16 << 20
_SENTENCES_AT_ONCE = 20_000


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

    def __init__(
        self, cache: Cache, title: str, settings: schema.Corpus, data_root: Path, dataset: Dataset, few: bool
    ) -> None:
        self.title, self.settings, self.dataset, self.few = title, settings, dataset, few
        path = within(data_root, settings.path)
        self.files = corpus_files(path)[: 1 if few else None]
        sizes = [size for size, _ in sizes_and_times(self.files)]
        self._groups = _in_shards(self.files, sizes)[: 1 if few else None]
        self.shards = len(self._groups)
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

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        references = ReferenceFinder(self._references())
        novel = {token for each in self.dataset.objects for token in each.tokens}

        def kept(index: int, tally: Counter[str]) -> Iterator[list[str]]:
            for path, piece, pieces in self._groups[index]:
                for sentence, is_leak in references.flagged(sentences(path, self.settings, piece, pieces)):
                    tally["read"] += 1
                    words = self.dataset.tokenizer(sentence)
                    if not self.settings.min_words <= len(words) <= self.settings.max_words:
                        continue
                    if is_leak:
                        tally["references"] += 1
                    elif self.settings.keep == "all" or not novel.isdisjoint(words):
                        tally["kept"] += 1
                        yield words

        def work(index: int) -> dict[str, Any]:
            tally, counts, numbers = Counter[str](), Counter[str](), dict[str, int]()
            stream = islice(kept(index, tally), smoke.SENTENCES if self.few else None)
            layout = pa.schema([("sentence", pa.list_(pa.int32()))])
            with (
                atomic(self._path(index, "sentences")) as scratch,
                pq.ParquetWriter(scratch, layout, compression="zstd") as writer,
            ):
                while chunk := list(islice(stream, _SENTENCES_AT_ONCE)):
                    counts.update(word for words in chunk for word in words)
                    encoded = [[numbers.setdefault(word, len(numbers)) for word in words] for words in chunk]
                    writer.write_table(pa.table({"sentence": encoded}, layout))
            with atomic(self._path(index, "counts")) as scratch:
                pq.write_table(pa.table({"word": list(numbers), "count": [counts[word] for word in numbers]}), scratch)
            return dict(tally)

        return work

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
        if dropped := tally["references"]:
            warnings.append(f"Dropped {dropped:,} sentences of '{self.title}' that hold an evaluation reference.")
        return {name: tally[name] for name in ("read", "kept", "references")} | {"warnings": warnings}

    def add_counts(self, counts: Counter[str]) -> None:
        for index in range(self.shards):
            table = pq.read_table(self._path(index, "counts"))
            counts.update(dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)))

    def encoded(self, vocabulary: Vocabulary, max_words: int) -> Iterator[Sentences]:
        for index in range(self.shards):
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
