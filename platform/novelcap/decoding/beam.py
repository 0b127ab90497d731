"""Beam search, batched over images, with optional constraints (Anderson et al., EMNLP 2017).

Each image has one beam for each subset of its constraints, holding the captions that have met exactly that subset.
Without constraints there is one subset, and this is plain beam search.

A caption joins the next subset at a name's first token, and is then bound to finish that name. So the name's later
tokens, however unlikely, compete only with captions that have paid for it too.
"""

import torch
from torch import Tensor

from novelcap.data.vocabulary import END, START
from novelcap.decoding.consensus import Judge
from novelcap.decoding.rules import Drafts, Rules
from novelcap.models.contract import Captioner, Images


def beam_search(
    model: Captioner,
    images: Images,
    rules: Rules,
    required: Tensor | None = None,
    forbidden: Tensor | None = None,
    judge: Judge | None = None,
) -> Tensor:
    """Captions (batch, words), padded as `Drafts` are.

    `required` (batch, constraints, nodes) marks the words that meet each constraint; a word meets at most one.
    `forbidden` (batch, objects + 1) marks objects that may not be named.
    `judge` chooses among the whole captions that the search meets, in place of their probability.
    """
    settings, tree, device, count = rules.settings, rules.tree, rules.device, len(images.features)
    if required is None:
        required = torch.zeros(count, 0, len(tree), dtype=torch.bool, device=device)
    subsets, beam = 2 ** required.shape[1], settings.beam_size
    bits = 2 ** torch.arange(required.shape[1], device=device)
    met = (torch.arange(subsets, device=device)[:, None] & bits) > 0  # (subsets, constraints)
    towards = tree.leading_to(required)
    begins_name, only_name = towards & (tree.parent < 0), towards & ~tree.leading_to(tree.is_whole & ~required)

    alive = torch.arange(count, device=device)
    spread = alive.repeat_interleave(subsets * beam)
    state, drafts = model.reorder(model.start(images), spread), rules.empty_drafts(count, forbidden).select(spread)
    totals = torch.full((count, subsets, beam), -torch.inf, device=device)
    totals[:, 0, 0] = 0
    best = torch.full((count, subsets), -torch.inf, device=device)
    best_words = torch.full((count, subsets, settings.max_words), START, device=device)
    likeliest = best.clone()  # the same as `best` without a judge

    def finish(ends: Tensor) -> None:
        """`ends` is each open caption's log-probability of ending here."""
        lengths = (drafts.lengths + 1).clamp(max=settings.max_words).view_as(totals)
        scores, whole = (totals + ends) / lengths**settings.length_penalty, drafts.words.unflatten(0, totals.shape)
        likeliest[alive] = torch.maximum(likeliest[alive], scores.amax(2))
        top, which = (judge(alive, whole, scores, ends) if judge else scores).max(2)
        better = top > best[alive]
        winners = whole.take_along_dim(which[:, :, None, None], dim=2)[:, :, 0]
        best[alive] = torch.where(better, top, best[alive])
        best_words[alive] = torch.where(better[:, :, None], winners, best_words[alive])

    for _ in range(rules.steps):
        scores, state = model.step(drafts.last_tokens, state)
        scores = drafts.allowed(scores).unflatten(0, totals.shape)
        finish(scores[..., END])
        scores[..., END] = -torch.inf
        totals, parents, nodes = _advance(scores, totals, begins_name[alive], only_name[alive])
        # Scores only fall, so an image is done once no open caption can beat its best whole one.
        target = (required[alive].any(2) * bits).sum(1)
        reachable = totals.flatten(1).amax(1) / settings.max_words**settings.length_penalty
        going = (reachable > likeliest[alive, target]).nonzero()[:, 0]
        if not len(going):
            break
        rows = (parents + subsets * beam * torch.arange(len(alive), device=device)[:, None, None])[going].flatten()
        alive, totals = alive[going], totals[going]
        state, drafts = model.reorder(state, rows), drafts.after(rows, nodes[going].flatten())
        _bind(drafts, required, alive, met, met[parents[going] // beam])
    else:
        finish(torch.zeros_like(totals))

    most_met = torch.where(best > -torch.inf, met.sum(1), -1).amax(1, keepdim=True)
    return best_words[torch.arange(count), best.masked_fill(met.sum(1) != most_met, -torch.inf).argmax(1)]


def _advance(scores: Tensor, totals: Tensor, begins_name: Tensor, only_name: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (images, subsets, beam, nodes) to the next totals, parents and nodes, each (images, subsets, beam).

    The last two arguments are (images, constraints, nodes): the first tokens of each name, which may move a caption to
    the next subset, and the nodes that lead to nothing else, which must.
    """
    _, subsets, beam, size = scores.shape
    scores += totals[..., None]
    kept = []
    for subset in range(subsets):
        sources = [(subset, scores[:, subset])]
        for constraint in range(begins_name.shape[1]):
            bit = 1 << constraint
            if subset & bit:
                moving = scores[:, subset ^ bit].masked_fill(~begins_name[:, constraint, None], -torch.inf)
                sources.append((subset ^ bit, moving))
            else:
                sources[0] = (subset, sources[0][1].masked_fill(only_name[:, constraint, None], -torch.inf))
        tops = [(source, *candidates.flatten(1).topk(beam)) for source, candidates in sources]
        values, order = torch.cat([values for _, values, _ in tops], dim=1).topk(beam)
        indexes = torch.cat([indexes + source * beam * size for source, _, indexes in tops], dim=1).gather(1, order)
        kept.append((values, indexes // size, indexes % size))
    values, parents, nodes = (torch.stack(parts, dim=1) for parts in zip(*kept, strict=True))
    return values, parents, nodes


def _bind(drafts: Drafts, required: Tensor, alive: Tensor, met: Tensor, met_before: Tensor) -> None:
    """A word that has just moved its caption to another subset must become that name, and any other must not.

    `met` is (subsets, constraints), and `met_before` (images, subsets, beam, constraints) is that of each one's parent.
    """
    if drafts.banned_now is None:
        return
    banned = drafts.banned_now.unflatten(0, met_before.shape[:3])
    for constraint in range(required.shape[1]):
        name, has_met = required[alive, constraint, None, None], met[:, constraint, None, None]
        just_met = has_met & ~met_before[..., constraint, None]
        banned |= (just_met & ~name) | (~has_met & name)
