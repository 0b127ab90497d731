"""Word representations: a learnt embedding of the one-hot vector, frozen GloVe, or the two side by side."""

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.config.schema.model import BorrowingSettings, LanguageSettings
from novelcap.data.vocabulary import Vocabulary


def aligned(size: int) -> int:
    """The next size for which a GPU has its fastest matrix kernels."""
    multiple = 64 if size > 512 else 8
    return size + -size % multiple


def padded(tensor: Tensor, *sizes: int) -> Tensor:
    """With zeros after its last dimensions, up to these sizes."""
    extra = [amount for at, size in enumerate(reversed(sizes), 1) for amount in (0, size - tensor.shape[-at])]
    return nn.functional.pad(tensor, extra) if any(extra) else tensor


class WordVectors(nn.Module):
    glove: Tensor

    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        learnt = settings.embedding if "one_hot" in settings.words else 0
        glove = torch.tensor(vocabulary.vectors if "glove" in settings.words else vocabulary.vectors[:, :0])
        self.embedding = nn.Parameter(0.1 * torch.randn(len(vocabulary), learnt), requires_grad=learnt > 0)
        self.register_buffer("glove", glove)
        self.width = learnt + glove.shape[1]
        self._kept: tuple[object, Tensor] | None = None  # the padded table, and the state that it was made from

    def forward(self, words: Tensor) -> Tensor:
        """(...) word numbers to (..., width)."""
        parts = [nn.functional.embedding(words, part) for part in (self.embedding, self.glove) if part.shape[1]]
        return torch.cat(parts, dim=-1)

    def table(self) -> Tensor:
        """(vocabulary, width)."""
        return torch.cat([self.embedding, self.glove], dim=1)

    def padded_table(self) -> Tensor:
        """The table with zeros up to aligned sizes, and at least one spare row. It is kept while it cannot change."""
        sizes = aligned(len(self.embedding) + 1), aligned(self.width)
        if self.embedding.requires_grad and torch.is_grad_enabled():
            self._kept = None
            return padded(self.table(), *sizes)
        state = [(part.device, part.dtype, part._version) for part in (self.embedding, self.glove)]
        if not self._kept or self._kept[0] != state:
            with torch.inference_mode(False), torch.no_grad():  # so that training can use what decoding made
                self._kept = state, padded(self.table(), *sizes)
        return self._kept[1]

    def train(self, mode: bool = True) -> "WordVectors":
        self._kept = None
        return super().train(mode)

    @torch.no_grad()
    def borrow(self, word: int, donors: list[int], whole: bool) -> None:
        self.embedding[word] = self.embedding[donors].mean(0)
        if whole:
            self.glove[word] = self.glove[donors].mean(0)


def usable_counts(settings: BorrowingSettings, vocabulary: Vocabulary) -> np.ndarray:
    """(words,) occurrences in the text that is trusted to give a novel word its vector."""
    if settings.external_words == "own":
        return vocabulary.text_counts
    return np.asarray(vocabulary.text_counts - vocabulary.external_counts)


def donors_of_unseen_words(settings: BorrowingSettings, vocabulary: Vocabulary) -> dict[int, list[int]]:
    """For each novel word with too little text to learn an embedding from, its nearest seen nouns by GloVe."""
    nouns = np.setdiff1d(np.flatnonzero(vocabulary.nouns & vocabulary.has_vector), vocabulary.novel)
    counts = usable_counts(settings, vocabulary)
    unseen = [word for word in vocabulary.novel if counts[word] < settings.borrow_below]
    if not len(nouns):
        return {}
    return {
        word: vocabulary.nearest(word, nouns, settings.neighbours) for word in unseen if vocabulary.has_vector[word]
    }
