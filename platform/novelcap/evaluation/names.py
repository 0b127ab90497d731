"""Metric names, the same in files, in `score --json` and in MLflow."""

import re
from collections.abc import Sequence

from novelcap.data.objects import NovelObject

PTB_METRICS = ("meteor", "meteor_novel", "cider", "cider_novel", "rouge_l", "bleu1", "bleu2", "bleu3", "bleu4")
TITLES = {
    "f1_average": "F1",
    "meteor": "METEOR",
    "meteor_novel": "METEOR novel",
    "cider": "CIDEr",
    "cider_novel": "CIDEr novel",
    "rouge_l": "ROUGE-L",
    "novel": "Novel",
    "accuracy": "Accuracy",
    "repeats": "Repeats",
} | {f"bleu{n}": f"BLEU-{n}" for n in range(1, 5)}


def metric_names(objects: Sequence[NovelObject]) -> list[str]:
    """Objects' names with what MLflow would refuse turned into `_`, kept distinct."""
    names: dict[str, None] = {}
    for each in objects:
        name = re.sub(r"[^\w.\- ]", "_", each.name)[:200]
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
