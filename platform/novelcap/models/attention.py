"""A transformer decoder layer that keeps its keys and values, so that each new word costs one position."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)

    def keys_and_values(self, source: Tensor) -> Tensor:
        """(batch, positions, width) to (batch, 2, heads, positions, head width)."""
        both: Tensor = self.key_value(source).unflatten(2, (2, self.heads, -1))
        return both.permute(0, 2, 3, 1, 4)

    def forward(self, inputs: Tensor, cached: Tensor, causal: bool = False) -> Tensor:
        queries = self.query(inputs).unflatten(2, (self.heads, -1)).transpose(1, 2)
        keys, values = cached.unbind(1)
        attended = scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        outputs: Tensor = self.output(attended.transpose(1, 2).flatten(2))
        return outputs


class DecoderLayer(nn.Module):
    """Attends to the words so far and then to the image. Each part normalises its input, which needs little warm-up."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.to_words, self.to_image = Attention(width, heads), Attention(width, heads)
        self.feed_forward = nn.Sequential(nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, image: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """`hidden` is whole sentences, or one position after `past`. Also returns the words' keys and values."""
        normed = self.norms[0](hidden)
        words = self.to_words.keys_and_values(normed)
        if past is not None:
            words = torch.cat([past, words], dim=3)
        hidden = hidden + self.dropout(self.to_words(normed, words, causal=past is None))
        hidden = hidden + self.dropout(self.to_image(self.norms[1](hidden), image))
        return hidden + self.dropout(self.feed_forward(self.norms[2](hidden))), words
