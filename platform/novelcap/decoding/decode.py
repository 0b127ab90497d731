"""From images to captions, by the job's decoding settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.sentences import Sentences
from novelcap.decoding.beam import beam_search
from novelcap.decoding.consensus import Consensus
from novelcap.decoding.constraints import constrained_search
from novelcap.decoding.greedy import best_of_samples, greedy
from novelcap.decoding.rules import Rules
from novelcap.errors import UserError
from novelcap.models.contract import Captioner, GeneratingCaptioner, Images
from novelcap.models.spelling import spelling_of

_SCORES_AT_ONCE = 4_000_000
_GENERATED_AT_ONCE = 32
# A pretrained language model keeps megabytes of keys and values for each unfinished caption.
_SPELT_AT_ONCE = 256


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
    vocabulary, rules = model.setup.vocabulary, Rules(settings, model, images.features.device)
    size = _images_at_once(rules)
    captions = []
    for start in range(0, len(images.features), size):
        batch, own_seeds = images.select(slice(start, start + size)), seeds[start : start + size]
        if settings.method == "greedy":
            padded = greedy(model, batch, rules)[0][:, 0]
        elif settings.method == "sample":
            padded = best_of_samples(model, batch, rules, own_seeds)
        elif settings.method == "beam":
            judge = Consensus(model, batch, rules, own_seeds, None) if settings.consensus else None
            padded = beam_search(model, batch, rules, judge=judge)
        else:
            assert detected is not None
            padded = constrained_search(model, batch, rules, detected[start : start + size], own_seeds)
        rows = rules.tree.words(padded)
        copied = _copy_shares(model, batch, rows) if shares else [None] * len(rows)
        for row, share in zip(rows, copied, strict=True):
            captions.append(Caption(vocabulary.decode(row), [vocabulary.words[word] for word in row], share))
    return captions


def _images_at_once(rules: Rules) -> int:
    settings = rules.settings
    beams = {"beam": settings.beam_size, "constrained": settings.beam_size * 2**settings.constraints.max_objects}
    drafts_of_an_image = max(beams.get(settings.method, 1), settings.samples if settings.draws else 1)
    drafts = _SCORES_AT_ONCE // len(rules.tree)
    return max(1, (drafts if rules.tree.flat else min(drafts, _SPELT_AT_ONCE)) // drafts_of_an_image)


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
    """A word of several tokens has the share of its first."""
    sentences, spelling = Sentences.of(rows, max(map(len, rows))), spelling_of(model)
    shares: list[list[float]] = []
    # Every step's scores are held at once here, hence the smaller batches.
    for chosen in np.array_split(np.arange(len(rows)), min(len(rows), 16)):
        words, real = sentences.padded(chosen)
        text = spelling.text(words, real, images.features.device)
        by_token = model.copy_shares(images.select(torch.from_numpy(chosen)), text)
        if by_token is None:
            return [None] * len(rows)
        tokens = spelling.lengths[words[real]]
        by_word = by_token.cpu()[np.cumsum(tokens) - tokens]
        shares += [
            [round(value, 3) for value in part[:-1].tolist()]
            for part in by_word.split(sentences.lengths[chosen].tolist())
        ]
    return shares
