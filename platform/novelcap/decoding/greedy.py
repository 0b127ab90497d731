"""Decoding one word at a time: the likeliest, or a sample."""

import torch
from torch import Tensor

from novelcap.data.vocabulary import END, START
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images


def greedy(
    model: Captioner, images: Images, rules: Rules, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Words (batch, steps), padded with the end token, and their log-probability. With a generator it samples."""
    state, closed = model.start(images), rules.nothing_closed(images)
    count, device = len(closed), closed.device
    captions = torch.full((count, rules.settings.max_words), END, device=device)
    totals = torch.zeros(count, device=device)
    alive, words = torch.arange(count, device=device), torch.full((count,), START, device=device)
    for position in range(rules.settings.max_words):
        scores, state = model.step(words, state)
        scores = rules.allowed(scores.float(), words, closed)
        if generator is None:
            words = scores.argmax(1)
        else:
            words = torch.multinomial((scores / rules.settings.temperature).softmax(1), 1, generator=generator)[:, 0]
        captions[alive, position] = words
        totals[alive] += scores.gather(1, words[:, None])[:, 0]
        closed = rules.after(closed, words)
        going = (words != END).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(alive):
            alive, words, closed, state = alive[going], words[going], closed[going], model.reorder(state, going)
    return captions, totals


def best_of_samples(model: Captioner, images: Images, rules: Rules, seed: int) -> Tensor:
    """NOC's decoder: the likeliest of several samples."""
    generator = torch.Generator(images.features.device).manual_seed(seed)
    draws = [greedy(model, images, rules, generator) for _ in range(rules.settings.samples)]
    captions, totals = (torch.stack(parts) for parts in zip(*draws, strict=True))
    scores = totals / ((captions != END).sum(2) + 1) ** rules.settings.length_penalty
    return captions[scores.argmax(0), torch.arange(captions.shape[1])]
