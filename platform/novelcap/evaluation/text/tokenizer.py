"""Captions as the standard metrics read them."""

from collections.abc import Sequence

from novelcap.evaluation.text import java
from novelcap.evaluation.text.base import Implementation


def tokenize(texts: Sequence[str], implementation: Implementation = "python") -> list[str]:
    """Each text's Penn Treebank tokens in lower case, without punctuation, joined by spaces."""
    return java.ptb_tokenize(texts)
