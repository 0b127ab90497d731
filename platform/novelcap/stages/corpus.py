"""Stage: an external corpus as tokenized sentences."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Sharded
from novelcap.config import schema, smoke
from novelcap.data.corpora import corpus_files, sentences, split_sentences
from novelcap.data.dataset import Dataset
from novelcap.data.tokens import split_words
from novelcap.errors import UserError
from novelcap.storage.files import atomic
from novelcap.storage.paths import sizes_and_times, within

_SHARD_BYTES = 16 << 20
_SENTENCES_AT_ONCE = 20_000


class CorpusStage(Sharded):
    """Tokenizes a corpus in shards, without the sentences that equal an evaluation reference."""

    name = "corpus"
    version = 2
    uses_gpu = False

    def __init__(
        self, cache: Cache, title: str, settings: schema.Corpus, data_root: Path, dataset: Dataset, few: bool
    ) -> None:
        self.title, self.settings, self.dataset, self.few = title, settings, dataset, few
        files = corpus_files(within(data_root, settings.path))[: 1 if few else None]
        stamps = [(path.name, *each) for path, each in zip(files, sizes_and_times(files), strict=True)]
        self.groups: list[list[Path]] = []
        room = 0
        for path, (_, size, _) in zip(files, stamps, strict=True):
            if room <= 0:
                self.groups.append([])
                room = _SHARD_BYTES
            self.groups[-1].append(path)
            room -= size
        self.shards = len(self.groups)
        inputs = {"files": stamps, "settings": settings.model_dump(exclude={"path", "weight"}), "few": few}
        super().__init__(cache, [], inputs | {"objects": dataset.objects, "references": self._references()}, title)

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

        def kept(index: int, tally: Counter[str]) -> Iterator[list[str]]:
            for path in self.groups[index]:
                for sentence in sentences(path, self.settings):
                    tally["read"] += 1
                    words = self.dataset.tokenizer(sentence)
                    if not self.settings.min_words <= len(words) <= self.settings.max_words:
                        continue
                    if " ".join(split_words(sentence)) in references:
                        tally["references"] += 1
                    elif self.settings.keep == "all" or not novel.isdisjoint(words):
                        tally["kept"] += 1
                        yield words

        def work(index: int) -> dict[str, Any]:
            tally, counts = Counter[str](), Counter[str]()
            stream = islice(kept(index, tally), smoke.SENTENCES if self.few else None)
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
            return dict(tally)

        return work

    def finish(self) -> dict[str, Any]:
        tally = sum(map(Counter, self.shard_metadata()), Counter[str]())
        if not tally["kept"]:
            raise UserError(
                f"None of the {tally['read']:,} sentences of the corpus '{self.title}' is kept. "
                "Check its keep, min_words and max_words."
            )
        warnings = []
        if dropped := tally["references"]:
            warnings.append(f"Dropped {dropped:,} sentences of '{self.title}' that equal an evaluation reference.")
        return {name: tally[name] for name in ("read", "kept", "references")} | {"warnings": warnings}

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
