"""The words that a captioner knows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from novelcap.data.english import likely_nouns
from novelcap.data.glove import vectors_for
from novelcap.data.objects import NovelObject
from novelcap.data.tokens import as_text, as_token
from novelcap.earlier.models import upgrade_vocabulary
from novelcap.storage.files import read_versioned, write_json

END, START, UNKNOWN = 0, 1, 2
SPECIAL = ("<end>", "<start>", "<unknown>")
FORMAT = 1
_ARRAYS = ("text_counts", "paired_counts", "nouns", "vectors", "has_vector", "external_counts")


@dataclass
class Vocabulary:
    words: list[str]
    objects: dict[str, list[int]]  # each novel object's forms
    mentions: dict[str, list[int]]  # those forms that the metric counts as naming it
    text_counts: np.ndarray  # (words,) occurrences in the language model's text
    paired_counts: np.ndarray  # (words,) occurrences in paired captions
    nouns: np.ndarray  # (words,) whether paired captions use it as a noun
    vectors: np.ndarray  # (words, width) GloVe, of width 0 without a file
    has_vector: np.ndarray  # (words,)
    external_counts: np.ndarray  # (words,) the part of `text_counts` that is from external corpora

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def novel(self) -> list[int]:
        return sorted({word for forms in self.objects.values() for word in forms})

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.index.get(token, UNKNOWN) for token in tokens]

    def decode(self, words: Iterable[int]) -> str:
        return as_text(self.words[word] for word in words)

    def nearest(self, word: int, candidates: Sequence[int] | np.ndarray, count: int) -> list[int]:
        """The candidates closest to `word` by the cosine of their GloVe vectors."""
        known = np.asarray([other for other in candidates if self.has_vector[other]], dtype=np.int64)
        cosines = self.vectors[known] @ self.vectors[word] / np.linalg.norm(self.vectors[known], axis=1).clip(1e-9)
        return known[np.argsort(-cosines, kind="stable")[:count]].tolist()

    def save(self, folder: Path) -> None:
        lists = {"words": self.words, "objects": self.objects, "mentions": self.mentions}
        write_json(folder / "vocabulary.json", {"format": FORMAT} | lists)
        save_file({name: getattr(self, name) for name in _ARRAYS}, folder / "vocabulary.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        lists = read_versioned(folder / "vocabulary.json", FORMAT)
        arrays = upgrade_vocabulary(load_file(folder / "vocabulary.safetensors"))
        return cls(lists["words"], lists["objects"], lists["mentions"], **arrays)


def commonest(counts: Mapping[str, int], min_count: int = 1) -> list[str]:
    return sorted(
        (word for word, count in counts.items() if count >= min_count), key=lambda word: (-counts[word], word)
    )


def build_vocabulary(
    captions: Sequence[list[str]],
    paired: Sequence[list[str]],
    external: Mapping[str, int],
    objects: Sequence[NovelObject],
    *,
    captions_are_text: bool = True,
    min_count: int = 5,
    max_size: int = 80_000,
    glove: Path | None = None,
) -> Vocabulary:
    """Frequent caption words and every form of every novel object, then external words up to `max_size`."""
    caption_counts = Counter(word for caption in captions for word in caption)
    paired_counts = Counter(word for caption in paired for word in caption)
    chosen = dict.fromkeys(
        [*SPECIAL, *commonest(caption_counts, min_count), *(token for novel in objects for token in novel.tokens)]
    )
    extra = [word for word in commonest(external, min_count) if word not in chosen]
    words = [*chosen, *extra[: max(0, max_size - len(chosen))]]
    index = {word: number for number, word in enumerate(words)}
    vectors, has_vector = (
        vectors_for(words, glove) if glove else (np.zeros((len(words), 0), np.float32), np.zeros(len(words), bool))
    )
    for novel in objects:
        # A rare plural that GloVe lacks means what its singular means.
        forms = [index[token] for token in novel.tokens]
        donors = [form for form in forms if has_vector[form]]
        if donors:
            lacking = [form for form in forms if not has_vector[form]]
            vectors[lacking], has_vector[lacking] = vectors[donors[0]], True
    nouns = likely_nouns(paired, min_count)
    return Vocabulary(
        words,
        objects={novel.name: [index[token] for token in novel.tokens] for novel in objects},
        mentions={
            novel.name: list(dict.fromkeys(index[as_token(form)] for form in novel.mention)) for novel in objects
        },
        text_counts=np.array([caption_counts[word] * captions_are_text + external.get(word, 0) for word in words]),
        paired_counts=np.array([paired_counts[word] for word in words]),
        nouns=np.array([word in nouns for word in words]),
        vectors=vectors,
        has_vector=has_vector,
        external_counts=np.array([external.get(word, 0) for word in words]),
    )
