"""A transformer decoder that attends to an image's features and to its detected words, and can copy those words.

The image is a short sequence: its pooled features, a summary of all the detector's scores, the best-scoring words, and
its regions. One softmax covers the vocabulary and a pointer at each of those words, so a word that is both detected and
known gets the sum of its two probabilities.
"""

import math
from typing import Self

import torch
from pydantic import NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config.schema import Fraction, Settings
from novelcap.config.schema.model import ModelSettings
from novelcap.data.english import FUNCTION_WORDS
from novelcap.models.attention import DecoderLayer
from novelcap.models.chunks import sum_in_chunks
from novelcap.models.contract import Captioner, Extra, Images, Setup, State, Text

_NEVER = -1e4  # a logit. Minus infinity would make the smoothed loss NaN.


class TransformerOptions(Settings):
    layers: PositiveInt = 2
    """Decoder layers."""
    width: PositiveInt = 192
    """The width of each layer, and of the word embedding."""
    heads: PositiveInt = 4
    """Attention heads. They must divide `width`."""
    dropout: Fraction = 0.1
    """Dropout on the inputs, and on what each layer adds."""
    image_dropout: Fraction = 0.3
    """Dropout on the image's features."""
    regions: NonNegativeInt = 3
    """The stored regions are averaged down to this many cells a side, which it attends to. 0 leaves them out."""
    detections: PositiveInt = 10
    """How many of the detector's best-scoring content words it attends to and can copy."""
    label_smoothing: Fraction = 0.0
    """The share of each target that is spread over all words."""
    novel_in_pairs: bool = False
    """Whether a novel word counts as a wrong answer in real pairs. False leaves it out of their softmax."""

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class TransformerSettings(ModelSettings):
    transformer: TransformerOptions = TransformerOptions()
    """The transformer's own settings."""


class Transformer(Captioner):
    """A decoder that attends to an image's features and detected words, and can copy those words."""

    name = "transformer"
    title = "Transformer"
    track = "closed"
    detector = "objects"
    settings_class = TransformerSettings

    columns: Tensor  # (content words,) the columns of `Images.objects` that it reads
    column_words: Tensor  # (content words,)
    in_pairs: Tensor  # (vocabulary,) the words that compete in a real pair's softmax

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.own, vocabulary = self.settings.transformer, setup.vocabulary
        width, words = self.own.width, setup.detected_words
        # A form that no sentence has is never a target, so pointing at it could not be learnt.
        known = vocabulary.text_counts + vocabulary.paired_counts > 0
        for forms in vocabulary.objects.values():
            known[forms[0]] = True
        columns = [at for at, word in enumerate(words) if known[word] and vocabulary.words[word] not in FUNCTION_WORDS]
        in_pairs = torch.ones(len(vocabulary), dtype=torch.bool)
        in_pairs[[word for word in vocabulary.novel if not vocabulary.paired_counts[word]]] = self.own.novel_in_pairs
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("column_words", torch.tensor(words)[columns], persistent=False)
        self.register_buffer("in_pairs", in_pairs, persistent=False)

        self.embedding = nn.Parameter(torch.randn(len(vocabulary), width) / math.sqrt(width))  # also the output weights
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        self.pooled, self.summary = nn.Linear(setup.feature_width, width), nn.Linear(len(columns), width)
        self.confidence = nn.Linear(2, width)
        if self.own.regions:
            self.regions = nn.Linear(setup.region_width, width)
            self.region_places = nn.Parameter(0.1 * torch.randn(self.own.regions**2, width))
        self.image_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            DecoderLayer(width, self.own.heads, self.own.dropout) for _ in range(self.own.layers)
        )
        self.pointer = nn.Linear(width, width)
        self.dropout, self.image_dropout = nn.Dropout(self.own.dropout), nn.Dropout(self.own.image_dropout)

    @classmethod
    def extra_inputs(cls, settings: TransformerSettings) -> tuple[Extra, ...]:
        return ("regions",) if settings.transformer.regions else ()

    def start(self, images: Images) -> State:
        """The detected words, their keys, and for each layer the image's cache and then the words' empty one."""
        detected, keys, caches = self._encode(images)
        return detected, keys, *caches, *(cache[:, :, :, :0] for cache in caches)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        detected, keys, *caches = state
        image, past = caches[: len(self.layers)], caches[len(self.layers) :]
        hidden, past = self._decode(words[:, None], image, past)
        terms = torch.cat([self._generated(hidden[:, 0]), self._pointed(hidden, keys)[:, 0]], 1).float().log_softmax(1)
        generated, copied = terms.split([len(self.embedding), detected.shape[1]], dim=1)
        merged = generated.scatter(1, detected, torch.logaddexp(generated.gather(1, detected), copied))
        return merged, (detected, keys, *image, *past)

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        return self._loss(images, text, self.in_pairs)

    def imagined_loss(self, images: Images, text: Text) -> Tensor:
        return self._loss(images, text, torch.ones_like(self.in_pairs))

    def log_likelihoods(self, images: Images, text: Text) -> Tensor:
        generated, copied, _ = self._target_terms(torch.ones_like(self.in_pairs), *self._per_token(images, text))
        return torch.logaddexp(generated, copied)

    def copy_shares(self, images: Images, text: Text) -> Tensor:
        generated, copied, _ = self._target_terms(torch.ones_like(self.in_pairs), *self._per_token(images, text))
        return torch.sigmoid(copied - generated)

    def _encode(self, images: Images) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The best words (batch, detections), their keys for the pointer, and each layer's keys and values."""
        scores = images.objects[:, self.columns]
        best, which = scores.topk(min(self.own.detections, len(self.columns)))
        detected = self.column_words[which]
        tokens = [
            self._embed(detected) + self.confidence(torch.stack([4 * best, best.clamp(min=1e-3).log()], dim=2)),
            self.pooled(self.image_dropout(self.standardize(images.features)))[:, None],
            self.summary(self.image_dropout(scores.sqrt()))[:, None],
        ]
        if images.regions is not None and self.own.regions:
            cells = _averaged_down(images.regions, self.own.regions)
            cells = self.regions(self.image_dropout(functional.layer_norm(cells, cells.shape[2:])))
            tokens.append(cells + self.region_places[: cells.shape[1]])
        memory = self.dropout(self.image_norm(torch.cat(tokens, dim=1)))
        caches = [layer.to_image.keys_and_values(memory) for layer in self.layers]  # type: ignore[union-attr, operator]
        return detected, self.pointer(memory[:, : detected.shape[1]]), caches

    def _decode(
        self, words: Tensor, image: list[Tensor], past: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        first = 0 if past is None else past[0].shape[3]
        places = torch.arange(first, first + words.shape[1], device=words.device)
        hidden, caches = self.dropout(self._embed(words) + _sinusoids(places, self.own.width)), []
        for number, layer in enumerate(self.layers):
            hidden, cache = layer(hidden, image[number], None if past is None else past[number])
            caches.append(cache)
        return self.output_norm(hidden), caches

    def _embed(self, words: Tensor) -> Tensor:
        return functional.embedding(words, self.embedding) * math.sqrt(self.own.width)

    def _generated(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.embedding, self.word_bias)

    def _pointed(self, hidden: Tensor, keys: Tensor) -> Tensor:
        """(batch, steps, detections)."""
        return hidden @ keys.transpose(1, 2) / math.sqrt(self.own.width)

    def _loss(self, images: Images, text: Text, competing: Tensor) -> Tensor:
        def loss(*per_token: Tensor) -> Tensor:
            generated, copied, mean = self._target_terms(competing, *per_token)
            smoothing: float = self.own.label_smoothing
            return -((1 - smoothing) * torch.logaddexp(generated, copied) + smoothing * mean).sum()

        return sum_in_chunks(loss, len(competing), *self._per_token(images, text))

    def _per_token(self, images: Images, text: Text) -> tuple[Tensor, ...]:
        """The arguments of `_target_terms`."""
        detected, keys, image = self._encode(images)
        hidden, _ = self._decode(text.inputs, image)
        return text.real(hidden), text.real(self._pointed(hidden, keys)), detected[text.owners], text.targets

    def _target_terms(
        self, competing: Tensor, hidden: Tensor, pointed: Tensor, detected: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(tokens,) log-probabilities: of generating each target, of copying it, and the mean word's."""
        bias = self.word_bias.masked_fill(~competing, _NEVER)
        logits = functional.linear(hidden, self.embedding, bias).float()
        pointed = pointed.float().masked_fill(~competing[detected], _NEVER)
        total = torch.logaddexp(logits.logsumexp(1), pointed.logsumexp(1))
        copied = pointed.masked_fill(detected != targets[:, None], _NEVER).logsumexp(1)
        generated = logits.gather(1, targets[:, None])[:, 0]
        # From the weights, which saves a pass over all the logits.
        share = competing / competing.sum()
        mean = hidden @ (share @ self.embedding) + share @ self.word_bias
        return generated - total, copied - total, mean - total


def _sinusoids(places: Tensor, width: int) -> Tensor:
    """(places, width). Unlike learnt positions, they set no limit on a caption's length."""
    angles = places[:, None] * 100 ** -torch.linspace(0, 1, (width + 1) // 2, device=places.device)
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


def _averaged_down(regions: Tensor, side: int) -> Tensor:
    """To at most `side` squared regions. A square number of them is taken for a grid."""
    count = regions.shape[1]
    if count <= side**2:
        return regions
    old = math.isqrt(count)
    if old**2 != count:
        return regions[:, : side**2]
    grid = regions.unflatten(1, (old, old)).permute(0, 3, 1, 2)
    return functional.adaptive_avg_pool2d(grid, side).flatten(2).transpose(1, 2)
