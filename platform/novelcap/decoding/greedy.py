"""Decoding one token at a time: the likeliest, or a sample."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from novelcap.data.vocabulary import END, START
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images


def greedy(
    model: Captioner, images: Images, rules: Rules, draws: Tensor | None = None, forbidden: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Captions (batch, samples, words), padded as `Drafts` are, and their log-probabilities (batch, samples).

    With `draws` (batch, samples, steps), uniform in (0, 1], it samples each token instead of taking the likeliest.
    An image's samples that agree so far are one draft, so the model computes their common beginning once.
    """
    count, per_image, nodes = len(images.features), 1 if draws is None else draws.shape[1], len(rules.tree)
    state, drafts = model.start(images), rules.empty_drafts(count, forbidden)
    alive = torch.arange(count * per_image, device=rules.device)  # the samples that have not ended
    draft_of, image_of = alive // per_image, torch.arange(count, device=rules.device)  # by sample, and by draft
    captions, totals = drafts.words[draft_of], torch.zeros(len(alive), device=rules.device)
    for position in range(rules.steps):
        scores, state = model.step(drafts.last_tokens, state)
        scores = drafts.allowed(scores)
        if draws is None:
            chosen = scores.argmax(1)
        else:
            cumulative = (scores / rules.settings.temperature).softmax(1).cumsum(1, dtype=torch.double)
            targets = draws[image_of, :, position] * cumulative[:, -1:]
            chosen = torch.searchsorted(cumulative, targets)[draft_of, alive % per_image]
        totals[alive] += scores[draft_of, chosen]
        going = chosen != END
        alive = alive[going]
        if not len(alive):
            break
        ways, draft_of = (draft_of * nodes + chosen)[going].unique(return_inverse=True)
        parents = ways // nodes
        if per_image > 1 or len(parents) < len(scores):
            state = model.reorder(state, parents)
        drafts, image_of = drafts.after(parents, ways % nodes), image_of[parents]
        captions[alive] = drafts.words[draft_of]
    return captions.unflatten(0, (count, per_image)), totals.view(count, per_image)


def samples(
    model: Captioner, images: Images, rules: Rules, seeds: Sequence[int], forbidden: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """As `greedy`, with a generator for each image, so that its draws do not depend on the others in the batch."""
    shape = (rules.settings.samples, rules.steps)
    draws = 1 - np.stack([np.random.default_rng(seed).random(shape) for seed in seeds])
    return greedy(model, images, rules, torch.from_numpy(draws).to(rules.device), forbidden)


def best_of_samples(model: Captioner, images: Images, rules: Rules, seeds: Sequence[int]) -> Tensor:
    """NOC's decoder: the likeliest of several samples."""
    captions, totals = samples(model, images, rules, seeds)
    scores = totals / ((captions != START).sum(2) + 1) ** rules.settings.length_penalty
    return captions[torch.arange(len(captions)), scores.argmax(1)]
