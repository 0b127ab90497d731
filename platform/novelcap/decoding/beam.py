"""Beam search, batched over images, with optional constraints (Anderson et al., EMNLP 2017).

Each image has one beam for each subset of its constraints, holding the captions that have met exactly that subset.
Without constraints there is one subset, and this is plain beam search.
"""

import torch
from torch import Tensor

from novelcap.data.vocabulary import END, START
from novelcap.decoding.consensus import Judge
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images


def beam_search(
    model: Captioner,
    images: Images,
    rules: Rules,
    required: Tensor | None = None,
    closed: Tensor | None = None,
    judge: Judge | None = None,
) -> Tensor:
    """Words (batch, steps), padded with the end token.

    `required` (batch, constraints, vocabulary) marks the words that meet each constraint; a word meets at most one.
    `closed` (batch, objects + 1) marks objects that may not be named.
    `judge` chooses among the whole captions that the search meets, in place of their probability.
    """
    settings, count, device = rules.settings, len(images.features), images.features.device
    if required is None:
        required = torch.zeros(count, 0, len(rules.object_of), dtype=torch.bool, device=device)
    subsets, beam = 2 ** required.shape[1], settings.beam_size
    bits = 2 ** torch.arange(required.shape[1], device=device)
    met = ((torch.arange(subsets, device=device)[:, None] & bits) > 0).sum(1)  # (subsets,) constraints met

    alive = torch.arange(count, device=device)
    spread = alive.repeat_interleave(subsets * beam)
    state = model.reorder(model.start(images), spread)
    closed = (rules.nothing_closed(images) if closed is None else closed)[spread]
    words = torch.full_like(spread, START)
    prefixes = torch.full((len(spread), settings.max_words), END, device=device)
    totals = torch.full((count, subsets, beam), -torch.inf, device=device)
    totals[:, 0, 0] = 0
    best = torch.full((count, subsets), -torch.inf, device=device)
    best_words = torch.full((count, subsets, settings.max_words), END, device=device)
    likeliest = best.clone()  # the same as `best` without a judge

    def finish(ends: Tensor, length: int) -> None:
        """`ends` is each open caption's log-probability of ending here."""
        scores, whole = (totals + ends) / length**settings.length_penalty, prefixes.view(len(alive), subsets, beam, -1)
        likeliest[alive] = torch.maximum(likeliest[alive], scores.amax(2))
        top, which = (judge(alive, whole, scores, ends) if judge else scores).max(2)
        better = top > best[alive]
        winners = whole.take_along_dim(which[:, :, None, None], dim=2)[:, :, 0]
        best[alive] = torch.where(better, top, best[alive])
        best_words[alive] = torch.where(better[:, :, None], winners, best_words[alive])

    for position in range(settings.max_words):
        scores, state = model.step(words, state)
        scores = rules.allowed(scores.float(), prefixes[:, :position], closed).view(len(alive), subsets, beam, -1)
        finish(scores[..., END], position + 1)
        scores[..., END] = -torch.inf
        totals, parents, words = _advance(scores, totals, required[alive])
        # Scores only fall, so an image is done once no open caption can beat its best whole one.
        target = (required[alive].any(2) * bits).sum(1)
        reachable = totals.flatten(1).amax(1) / settings.max_words**settings.length_penalty
        going = (reachable > likeliest[alive, target]).nonzero()[:, 0]
        parents = (parents + subsets * beam * torch.arange(len(alive), device=device)[:, None, None])[going].flatten()
        alive, totals, words = alive[going], totals[going], words[going].flatten()
        if not len(alive):
            break
        state, closed, prefixes = model.reorder(state, parents), rules.after(closed[parents], words), prefixes[parents]
        prefixes[:, position] = words
    else:
        finish(torch.zeros_like(totals), settings.max_words)

    most_met = torch.where(best > -torch.inf, met, -1).amax(1, keepdim=True)
    return best_words[torch.arange(count), best.masked_fill(met != most_met, -torch.inf).argmax(1)]


def _advance(scores: Tensor, totals: Tensor, required: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (images, subsets, beam, vocabulary) to the next totals, parents and words, each (images, subsets, beam)."""
    _, subsets, beam, size = scores.shape
    scores += totals[..., None]
    kept = []
    for subset in range(subsets):
        sources = [(subset, scores[:, subset])]
        for constraint in range(required.shape[1]):
            meets, bit = required[:, constraint, None], 1 << constraint
            if subset & bit:
                sources.append((subset ^ bit, scores[:, subset ^ bit].masked_fill(~meets, -torch.inf)))
            else:
                sources[0] = (subset, sources[0][1].masked_fill(meets, -torch.inf))
        tops = [(source, *candidates.flatten(1).topk(beam)) for source, candidates in sources]
        values, order = torch.cat([values for _, values, _ in tops], dim=1).topk(beam)
        indexes = torch.cat([indexes + source * beam * size for source, _, indexes in tops], dim=1).gather(1, order)
        kept.append((values, indexes // size, indexes % size))
    values, parents, words = (torch.stack(parts, dim=1) for parts in zip(*kept, strict=True))
    return values, parents, words
