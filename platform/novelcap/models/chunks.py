"""Losses over a large vocabulary, computed a chunk of tokens at a time.

1,024 sentences are about 12,000 tokens. With 80,000 words each copy of their scores takes 4 GB, and a loss makes
several. So a chunk's scores are dropped once its loss is known, and computed again in the backward pass.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# 512 MB of float32. A typical batch on COCO's own vocabulary is one chunk, and pays for no second pass.
SCORES_AT_ONCE = 2**27


def sum_in_chunks(loss: Callable[..., Tensor], words: int, *per_token: Tensor) -> Tensor:
    """`loss(*per_token)`, for a loss that sums over tokens, scores `words` words for each and draws nothing random."""
    size = max(1, SCORES_AT_ONCE // words)
    if len(per_token[0]) <= size:
        return loss(*per_token)
    chunks = zip(*(tensor.split(size) for tensor in per_token), strict=True)
    losses = [checkpoint(loss, *chunk, use_reentrant=False, preserve_rng_state=False) for chunk in chunks]
    return torch.stack(losses).sum()


def cross_entropy(logits: Callable[..., Tensor], words: int, targets: Tensor, *per_token: Tensor) -> Tensor:
    """The summed cross-entropy of `logits(*per_token)`, which is (tokens, words)."""

    def loss(targets: Tensor, *inputs: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(logits(*inputs), targets, reduction="sum")

    return sum_in_chunks(loss, words, targets, *per_token)
