"""Word representations: a learnt embedding of the one-hot vector, frozen GloVe, or the two side by side."""

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.config.schema.model import BorrowingSettings, LanguageSettings
from novelcap.data.vocabulary import Vocabulary


class WordVectors(nn.Module):
    glove: Tensor

    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        learnt = settings.embedding if "one_hot" in settings.words else 0
        glove = torch.tensor(vocabulary.vectors if "glove" in settings.words else vocabulary.vectors[:, :0])
        self.embedding = nn.Parameter(0.1 * torch.randn(len(vocabulary), learnt), requires_grad=learnt > 0)
        self.register_buffer("glove", glove)
        self.width = learnt + glove.shape[1]

    def forward(self, words: Tensor) -> Tensor:
        """(...) word numbers to (..., width)."""
        parts = [nn.functional.embedding(words, part) for part in (self.embedding, self.glove) if part.shape[1]]
        return torch.cat(parts, dim=-1)

    def table(self) -> Tensor:
        """(vocabulary, width)."""
        return torch.cat([self.embedding, self.glove], dim=1)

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
