"""Which novel objects a caption must and must not name. Only the detector has a say."""

from collections.abc import Sequence

import torch
from torch import Tensor

from novelcap.data.vocabulary import START, Vocabulary
from novelcap.decoding.beam import beam_search
from novelcap.decoding.consensus import Consensus
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images


def object_scores(scores: Tensor, detected_words: list[int], vocabulary: Vocabulary) -> Tensor:
    """(batch, detected words) to (batch, novel objects): each object's best-scoring form."""
    if not vocabulary.objects:
        return scores[:, :0]
    column = {word: number for number, word in enumerate(detected_words)}
    padded = torch.nn.functional.pad(scores, (0, 1))  # an object that no detector knows scores 0
    forms = [[column.get(word, -1) for word in words] for words in vocabulary.objects.values()]
    return torch.stack([padded[:, columns].amax(1) for columns in forms], dim=1)


def constraints(scores: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    """`required` and `forbidden` for beam search, from `scores` (batch, novel objects)."""
    settings = rules.settings.constraints
    top, objects = scores.topk(min(settings.max_objects, scores.shape[1]))
    objects = objects.masked_fill(top < settings.threshold, -1)
    required = (rules.object_of == objects[:, :, None]) & rules.is_mention
    forbidden = torch.nn.functional.pad(scores < min(settings.forbid_below, settings.threshold), (0, 1))
    return required, forbidden


def constrained_search(model: Captioner, images: Images, rules: Rules, scores: Tensor, seeds: Sequence[int]) -> Tensor:
    """Each constraint doubles the beams and most images have none, so images are searched by their number of them."""
    required, forbidden = constraints(scores, rules)
    counts = required.any(2).sum(1)
    captions = torch.full((len(scores), rules.settings.max_words), START, device=scores.device)
    for count in counts.unique().tolist():
        rows = (counts == count).nonzero()[:, 0]
        chosen, judge = images.select(rows), None
        if rules.settings.consensus:
            judge = Consensus(model, chosen, rules, [seeds[row] for row in rows.tolist()], forbidden[rows])
        captions[rows] = beam_search(model, chosen, rules, required[rows, :count], forbidden[rows], judge)
    return captions
