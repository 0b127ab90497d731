"""Whether a stage fits on a GPU, from one real step there."""

import math
from collections.abc import Sequence

from novelcap.cache.stage import Stage
from novelcap.checks.measure import Card, Cost
from novelcap.checks.work import Work
from novelcap.errors import UserError

# What CUDA, cuBLAS and cuDNN hold for each process, outside PyTorch's count.
_CONTEXT = 10**9
_SMALLER = {
    "detector": "Lower its train.batch_size or finetune.image_size, or raise resources.detector.workers",
    "language": "Lower text.train.batch_size or text.max_vocabulary, or raise resources.train.workers",
    "captioner": "Lower train.batch_size and train.text_batch_size, or raise resources.train.workers",
}


def needed_on(card: Card, work: Work, costs: Sequence[Cost]) -> float:
    """The bytes that one worker needs there, given the costs of its steps. Infinite if one ran out of memory."""
    kept_on_card = work.arrays if work.arrays < card.memory / 4 else 0
    return max(cost.peak for cost in costs) + kept_on_card + _CONTEXT


def refuse_oversized(stage: Stage, card: Card, needed: float) -> None:
    if needed <= card.memory:
        return
    needs = f"needs {needed / 1e9:.1f} GB" if math.isfinite(needed) else "runs out of memory"
    smaller = _SMALLER.get(stage.name, "Use a smaller model or image size")
    raise UserError(
        f"The stage '{stage.label}' does not fit on the {card.name}, which has {card.memory / 1e9:.1f} GB: "
        f"one step {needs}. {smaller}. If another program holds part of the card, end it."
    )
