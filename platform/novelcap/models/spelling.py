"""The vocabulary's words in a captioner's own tokens.

All text is stored as words, and the bans, constraints, rewards and metrics are about words. A captioner with a
tokenizer says how it spells each one. For any other, a word is a token.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from novelcap.data.tokens import as_text
from novelcap.data.vocabulary import END, SPECIAL, START, UNKNOWN
from novelcap.errors import UserError, examples
from novelcap.models.contract import Captioner, Text
from novelcap.models.text_batch import text_batch
from novelcap.ngrams.arrays import ranges


def spelt_by(tokenizer: Any, words: Sequence[str]) -> list[list[int]]:
    """What `Captioner.spell` returns, for a tokenizer of the transformers package.

    Example:
        >>> def spell(self, words):
        ...     return novelcap.spelt_by(self.tokenizer, words)
    """
    # Tokenizers mark the space before a word in different ways, so each word is read after another.
    texts = [as_text(["a", "?" if word == SPECIAL[UNKNOWN] else word]) for word in words]
    before, *encoded = tokenizer(["a", *texts], add_special_tokens=False)["input_ids"]
    end = tokenizer.eos_token_id
    start = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    spellings = []
    for word, tokens in zip(words, encoded, strict=True):
        own = tokens[len(before) :]
        if word in (SPECIAL[END], SPECIAL[START]):
            own = [end if word == SPECIAL[END] else start]
        elif word not in SPECIAL and tokenizer.unk_token_id in own:
            own = []
        spellings.append(own)
    return spellings


class Spelling:
    """One captioner's tokens for each word. A word without any is never said, and is read as the unknown word."""

    def __init__(self, model: Captioner) -> None:
        self.vocabulary = vocabulary = model.setup.vocabulary
        own = model.spell(vocabulary.words)
        self.by_word = own is None
        self.tokens = [[word] for word in range(len(vocabulary))] if own is None else own
        lacking = [name for name, forms in vocabulary.mentions.items() if not any(self.tokens[form] for form in forms)]
        if lacking:
            raise UserError(f"The model's tokenizer cannot spell {examples(lacking)}, so no caption could name that.")
        read = [tokens or self.tokens[UNKNOWN] for tokens in self.tokens]
        self.lengths = np.array([len(tokens) for tokens in read])
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._all = np.array([token for tokens in read for token in tokens])

    def text(self, words: np.ndarray, real: np.ndarray, device: torch.device) -> Text:
        """From (batch, steps) padded words, and which of them are real."""
        if self.by_word:
            return text_batch(words, real, device)
        lengths = (self.lengths[words] * real).sum(1)
        real_tokens = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.full(real_tokens.shape, self.tokens[END][0])
        tokens[real_tokens] = self._all[ranges(self._starts[words[real]], self.lengths[words[real]])[1]]
        return text_batch(tokens, real_tokens, device, self.tokens[START][0])


_spellings: WeakKeyDictionary[Captioner, Spelling] = WeakKeyDictionary()


def spelling_of(model: Captioner) -> Spelling:
    """Worked out once for each model."""
    if model not in _spellings:
        _spellings[model] = Spelling(model)
    return _spellings[model]
