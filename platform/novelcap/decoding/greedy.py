"""Decoding one word at a time: the likeliest, or a sample."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from novelcap.data.vocabulary import END, START
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images


def greedy(
    model: Captioner, images: Images, rules: Rules, draws: Tensor | None = None, closed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Words (batch, steps), padded with the end token, and their log-probability.

    With `draws` (batch, steps), uniform in (0, 1], it samples each word instead of taking the likeliest.
    """
    state, closed = model.start(images), rules.nothing_closed(images) if closed is None else closed
    count, device = len(closed), closed.device
    captions = torch.full((count, rules.settings.max_words), END, device=device)
    totals = torch.zeros(count, device=device)
    alive, words = torch.arange(count, device=device), torch.full((count,), START, device=device)
    for position in range(rules.settings.max_words):
        scores, state = model.step(words, state)
        scores = rules.allowed(scores.float(), captions[alive, :position], closed)
        if draws is None:
            words = scores.argmax(1)
        else:
            cumulative = (scores / rules.settings.temperature).softmax(1).double().cumsum(1)
            words = torch.searchsorted(cumulative, draws[alive, position, None] * cumulative[:, -1:])[:, 0]
        captions[alive, position] = words
        totals[alive] += scores.gather(1, words[:, None])[:, 0]
        closed = rules.after(closed, words)
        going = (words != END).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(alive):
            alive, words, closed, state = alive[going], words[going], closed[going], model.reorder(state, going)
    return captions, totals


def samples(
    model: Captioner, images: Images, rules: Rules, seeds: Sequence[int], closed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Words (samples, batch, steps) and their log-probabilities (samples, batch)."""
    shape = (rules.settings.samples, rules.settings.max_words)
    # Each image has its own generator, so that its draws do not depend on the others in the batch.
    draws = 1 - np.stack([np.random.default_rng(seed).random(shape) for seed in seeds], axis=1)
    draws_by_sample = torch.from_numpy(draws).to(images.features.device)
    drawn = [greedy(model, images, rules, sample_draws, closed) for sample_draws in draws_by_sample]
    captions, totals = (torch.stack(parts) for parts in zip(*drawn, strict=True))
    return captions, totals


def best_of_samples(model: Captioner, images: Images, rules: Rules, seeds: Sequence[int]) -> Tensor:
    """NOC's decoder: the likeliest of several samples."""
    captions, totals = samples(model, images, rules, seeds)
    scores = totals / ((captions != END).sum(2) + 1) ** rules.settings.length_penalty
    return captions[scores.argmax(0), torch.arange(captions.shape[1])]
