"""Picks the photos for the report's gallery and gathers what is shown with each."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.objects import mention_matcher
from novelcap.data.splits import stable_order
from novelcap.data.tokens import as_text
from novelcap.driver.runs import Run
from novelcap.stages.inputs import Detections
from novelcap.vision.images import load_rgb

_PER_OUTCOME = 4
_PLAIN = 12
_MOST = 150
_THUMBNAIL = 200


def build_gallery(runs: Sequence[Run]) -> dict[str, Any]:
    """A few hits, misses and false alarms of the best model for each object, captioned by every row of the table."""
    best = next(run for run in runs if run.best)
    shown = {run.row: run for run in reversed(runs) if run.in_table} | {best.row: best}
    shown = {run.row: shown[run.row] for run in runs if run.in_table}
    split = "test" if "test" in best.scores else "val"
    dataset = best.plan.captioner.dataset
    matcher, names = mention_matcher(dataset.objects), [each.name for each in dataset.objects]
    truth = dict(zip(dataset.evaluation_rows(split).tolist(), dataset.objects_in(split), strict=True))

    def outcomes(row: int, caption: str) -> list[tuple[str, str]]:
        named = matcher(caption)
        kinds = {"hit": named & truth[row], "miss": truth[row] - named, "false alarm": named - truth[row]}
        return [(names[index], kind) for kind, found in kinds.items() for index in sorted(found)]

    rows, texts = best.plan.captions[split].captions()
    chosen, taken = list[int](), dict[tuple[str, str], int]()
    for at in stable_order([dataset.photos[row].id for row in rows]):
        found = outcomes(rows[at], texts[at]) or [("", "")]
        if len(chosen) < _MOST and any(taken.get(each, 0) < (_PER_OUTCOME if each[0] else _PLAIN) for each in found):
            chosen.append(at)
            taken |= {each: taken.get(each, 0) + 1 for each in found}

    chosen.sort(key=lambda at: not outcomes(rows[at], texts[at]))
    tables = {name: run.plan.captions[split].table().take(chosen).to_pylist() for name, run in shown.items()}
    detected = _detected(
        next((run for run in (best, *shown.values()) if run.scores[split].detectors), None), split, rows[chosen]
    )
    photos = []
    for place, row in enumerate(rows[chosen].tolist()):
        captions = [
            {
                "words": [as_text([word]) for word in table[place]["words"]],
                "copied": table[place]["copied"],
                "outcomes": outcomes(row, table[place]["caption"]),
            }
            for table in tables.values()
        ]
        references = dataset.photos[row].captions or [f"class: {names[index]}" for index in truth[row]]
        about = {"id": dataset.photos[row].id, "image": _thumbnail(dataset.path(row)), "references": references}
        photos.append(about | {"detected": detected[place], "captions": captions})
    return {
        "split": split,
        "models": list(shown),
        "best": list(shown).index(best.row),
        "objects": names,
        "photos": photos,
    }


def _detected(run: Run | None, split: str, rows: np.ndarray) -> list[list[tuple[str, float]]]:
    if run is None:
        return [[] for _ in rows]
    vocabulary = run.plan.captioner.vocabulary.vocabulary()
    detections = Detections(run.scores[split].detectors, vocabulary, torch.device("cpu"))
    words = [vocabulary.decode([word]) for word in detections.words]
    content = torch.tensor([word not in FUNCTION_WORDS for word in words])
    top = (detections[rows] * content).topk(min(6, len(words)))
    return [
        [(words[column], round(score, 2)) for score, column in zip(scores, columns, strict=True)]
        for scores, columns in zip(top.values.tolist(), top.indices.tolist(), strict=True)
    ]


def _thumbnail(path: Any) -> str:
    image, buffer = load_rgb(path, _THUMBNAIL), io.BytesIO()
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()
