"""Whether a stage fits on a GPU, from one real step there."""

import math

from novelcap.cache.stage import Stage
from novelcap.checks.measure import Card
from novelcap.errors import UserError

# What CUDA, cuBLAS and cuDNN hold for each process, outside PyTorch's count.
_CONTEXT = 10**9


def needed_on(card: Card, stage: Stage, peak: float) -> float:
    """The bytes that one worker needs there, given the `peak` of its rehearsal. Refuses a stage that does not fit."""
    needed = peak + _CONTEXT
    if needed <= card.memory:
        return needed
    needs = f"needs {needed / 1e9:.1f} GB" if math.isfinite(needed) else "runs out of memory"
    raise UserError(
        f"The stage '{stage.label}' does not fit on the {card.name}, which has {card.memory / 1e9:.1f} GB: "
        f"one step {needs}. {stage.to_shrink}. If another program holds part of the card, end it."
    )
