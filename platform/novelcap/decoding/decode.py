"""From images to captions, by the job's decoding settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import END
from novelcap.decoding.beam import beam_search
from novelcap.decoding.consensus import Consensus
from novelcap.decoding.constraints import constrained_search
from novelcap.decoding.greedy import best_of_samples, greedy
from novelcap.decoding.rules import Rules
from novelcap.errors import UserError
from novelcap.models.contract import Captioner, GeneratingCaptioner, Images
from novelcap.models.text_batch import text_batch

_SCORES_AT_ONCE = 4_000_000
_GENERATED_AT_ONCE = 32


@dataclass(frozen=True)
class Caption:
    text: str
    words: list[str]
    copied: list[float] | None  # for each word, the share of its probability that was copied


def settings_used(settings: Decode) -> dict[str, object]:
    """The settings that the chosen method reads."""
    own = {
        "greedy": set[str](),
        "sample": {"length_penalty"},
        "beam": {"beam_size", "length_penalty", "consensus"},
        "constrained": {"beam_size", "length_penalty", "consensus", "constraints"},
    }[settings.method]
    if settings.draws:
        own |= {"samples", "temperature"}
    return settings.model_dump(
        include=own | {"method", "ban_previous", "ban_repeats", "ban_echo", "name_once", "max_words", "lambda_"}
    )


@torch.inference_mode()
def decode(
    model: Captioner,
    images: Images,
    settings: Decode,
    detected: Tensor | None = None,
    *,
    seeds: Sequence[int] | None = None,
    shares: bool = False,
) -> list[Caption]:
    """`detected` (batch, novel objects) holds the detector's scores, which constrained search needs.

    `seeds` has one seed an image, from `sampling_seeds`. Without them an image's index is its seed.
    """
    model.eval()
    if isinstance(model, GeneratingCaptioner):
        return _generated(model, images, settings)
    if seeds is None:
        seeds = range(len(images.features))
    vocabulary, rules = model.setup.vocabulary, Rules(settings, model.setup, images.features.device)
    width = {"beam": settings.beam_size, "constrained": settings.beam_size * 2**settings.constraints.max_objects}
    size = max(1, _SCORES_AT_ONCE // (len(vocabulary) * width.get(settings.method, 1)))
    captions = []
    for start in range(0, len(images.features), size):
        batch, own_seeds = images.select(slice(start, start + size)), seeds[start : start + size]
        if settings.method == "greedy":
            padded = greedy(model, batch, rules)[0]
        elif settings.method == "sample":
            padded = best_of_samples(model, batch, rules, own_seeds)
        elif settings.method == "beam":
            judge = Consensus(model, batch, rules, own_seeds, None) if settings.consensus else None
            padded = beam_search(model, batch, rules, judge=judge)
        else:
            assert detected is not None
            padded = constrained_search(model, batch, rules, detected[start : start + size], own_seeds)
        rows = [[word for word in row if word != END] for row in padded.tolist()]
        copied = _copy_shares(model, batch, rows) if shares else [None] * len(rows)
        for row, share in zip(rows, copied, strict=True):
            captions.append(Caption(vocabulary.decode(row), [vocabulary.words[word] for word in row], share))
    return captions


def _generated(model: GeneratingCaptioner, images: Images, settings: Decode) -> list[Caption]:
    captions = []
    for start in range(0, len(images.features), _GENERATED_AT_ONCE):
        batch = images.select(slice(start, start + _GENERATED_AT_ONCE))
        texts = model.generate(batch, settings)
        if len(texts) != len(batch.features) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"{type(model).__name__}.generate must return a list with one string for each image.")
        captions += [Caption(text, text.split(), None) for text in texts]
    return captions


def _copy_shares(model: Captioner, images: Images, rows: list[list[int]]) -> list[list[float]] | list[None]:
    sentences = Sentences.of(rows, max(map(len, rows)))
    shares: list[list[float]] = []
    # Every step's scores are held at once here, hence the smaller batches.
    for chosen in np.array_split(np.arange(len(rows)), min(len(rows), 16)):
        text = text_batch(*sentences.padded(chosen), images.features.device)
        by_token = model.copy_shares(images.select(torch.from_numpy(chosen)), text)
        if by_token is None:
            return [None] * len(rows)
        shares += [
            [round(value, 3) for value in part[:-1].tolist()]
            for part in by_token.split(sentences.lengths[chosen].tolist())
        ]
    return shares
