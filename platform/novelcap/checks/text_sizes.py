"""How much text a job will have, known before its corpora are read. A corpus is judged by a sample."""

import random
import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from novelcap.data.corpora import sentences
from novelcap.data.glove import read_glove
from novelcap.data.vocabulary import SPECIAL, commonest
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.paths import sizes_and_times

_SAMPLE = 30_000  # sentences
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".parquet"}
_CHARACTERS_IN_A_COMPRESSED_BYTE = 3
# Heaps' law: the number of distinct words grows as about this power of a text's length.
_VOCABULARY_GROWTH = 0.6


@dataclass(frozen=True)
class TextSize:
    lengths: dict[int, float]  # how many sentences have each number of words
    counts: Counter[str]  # of the words in the sample
    scale: float  # the whole text's size over the sample's
    seconds: float  # to read and tokenize all of it, on one core

    @property
    def sentences(self) -> float:
        return sum(self.lengths.values())

    def words(self, at_most: int) -> float:
        """With each sentence cut to `at_most`."""
        return sum(min(length, at_most) * count for length, count in self.lengths.items())


@dataclass(frozen=True)
class VocabularySize:
    words: int
    vector_width: int
    captions: TextSize
    corpora: dict[str, TextSize]


_known: dict[str, TextSize] = {}


def corpus_size(stage: CorpusStage) -> TextSize:
    if stage.key not in _known:
        _known[stage.key] = _sample(stage)
    return _known[stage.key]


def _sample(stage: CorpusStage) -> TextSize:
    files, settings = stage.files, stage.settings
    sized = [(path, size) for path, (size, _) in zip(files, sizes_and_times(files), strict=True)]
    random.Random(0).shuffle(sized)
    novel = {token for each in stage.dataset.objects for token in each.tokens}
    started, kept, read, bytes_read = time.perf_counter(), [], 0, 0.0
    for path, size in sized:
        found = list(islice(sentences(path, settings), _SAMPLE))
        for words in map(stage.dataset.tokenizer, found):
            wanted = settings.keep == "all" or not novel.isdisjoint(words)
            if wanted and settings.min_words <= len(words) <= settings.max_words:
                kept.append(words)
        if len(found) < _SAMPLE:
            bytes_read += size
        else:
            packing = _CHARACTERS_IN_A_COMPRESSED_BYTE if path.suffix in _COMPRESSED else 1
            bytes_read += min(size, sum(len(sentence) + 1 for sentence in found) / packing)
        read += len(found)
        if read >= _SAMPLE:
            break
    return _size_of(kept, sum(size for _, size in sized) / bytes_read, started)


def _size_of(sample: list[list[str]], scale: float, started: float) -> TextSize:
    lengths = {length: scale * count for length, count in Counter(map(len, sample)).items()}
    counts = Counter(word for words in sample for word in words)
    return TextSize(lengths, counts, scale, scale * (time.perf_counter() - started))


def vocabulary_size(stage: VocabularyStage) -> VocabularySize:
    dataset, settings = stage.dataset, stage.settings
    if stage.key not in _known:
        started = time.perf_counter()
        texts = (text for row in dataset.captioned_rows("train") for text in dataset.photos[row].captions)
        _known[stage.key] = _size_of(list(map(dataset.tokenizer, texts)), 1.0, started)
    captions, corpora = _known[stage.key], {corpus.title: corpus_size(corpus) for corpus in stage.corpora}
    novel = [token for each in dataset.objects for token in each.tokens]
    own = {*SPECIAL, *novel, *commonest(captions.counts, settings.min_count)}
    external = sum(
        len(set(commonest(corpus.counts, settings.min_count)) - own) * corpus.scale**_VOCABULARY_GROWTH
        for corpus in corpora.values()
    )
    words = max(len(own), min(settings.max_vocabulary, round(len(own) + external)))
    vector_width = read_glove(stage.glove, (), max_rows=20)[1] if stage.glove else 0
    return VocabularySize(stage.metadata["words"] if stage.done else words, vector_width, captions, corpora)
