"""Picks the photos for the report's gallery and gathers what is shown with each."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.objects import mention_matcher
from novelcap.data.splits import stable_order
from novelcap.data.tokens import as_text
from novelcap.evaluation.benchmark import Benchmark
from novelcap.planning.runs import Run
from novelcap.stages.inputs import Detections
from novelcap.stages.split_captions import CaptionsStage
from novelcap.vision.images import BadImage, load_rgb

_PER_OUTCOME = 4
_PLAIN = 12
_MOST = 150
_THUMBNAIL = 200
_DETECTED_WORDS = 6

Outcomes = list[tuple[str, str]]  # each is an object's name, and hit, miss or false alarm


def build_gallery(runs: Sequence[Run]) -> dict[str, Any]:
    """A few hits, misses and false alarms of the best model for each object, captioned by every row of the table."""
    in_table = [run for run in runs if run.in_table]
    lead = next((run for run in in_table if run.best), in_table[0])
    split = "test" if "test" in lead.scores else "val"
    shown: dict[str, Run] = {}
    for run in in_table:
        if split in run.scores and (run is lead or run.row not in shown):
            shown[run.row] = run
    stages = {name: run.plan.captions[split] for name, run in shown.items()}
    lines = {name: {line["row"]: line for line in stage.table().to_pylist()} for name, stage in stages.items()}
    rows = np.array([row for row in lines[lead.row] if all(row in each for each in lines.values())], dtype=np.int64)
    benchmark = lead.scores[split].evaluator.benchmark(split, rows)
    outcomes = {
        name: object_outcomes(benchmark, [each[row]["caption"] for row in rows]) for name, each in lines.items()
    }

    chosen = choose_photos(benchmark, outcomes[lead.row])
    photos = [
        {
            "id": benchmark.ids[at],
            "image": thumbnail(benchmark.images[at]),
            "references": benchmark.references[at] or _class_of(benchmark, at),
            "detected": [],
            "captions": [shown_caption(lines[name][rows[at]], outcomes[name][at]) for name in shown],
        }
        for at in chosen
    ]
    with_detector = next((name for name in (lead.row, *shown) if stages[name].detector_stages), None)
    for model in shown[with_detector].plan.models if with_detector else []:
        if len(own := np.flatnonzero(np.isin(rows[chosen], model.captions[split].rows))):
            _add_detections([photos[at] for at in own], model.captions[split], rows[chosen][own])
    return {
        "split": split,
        "models": list(shown),
        "best": list(shown).index(lead.row),
        "detector": with_detector,
        "objects": [each.name for each in benchmark.objects],
        "photos": photos,
    }


def object_outcomes(benchmark: Benchmark, captions: Sequence[str]) -> list[Outcomes]:
    if "objects" not in benchmark.offers:
        return [[] for _ in captions]
    matcher, found = mention_matcher(benchmark.objects), []
    for caption, present in zip(captions, benchmark.positives, strict=True):
        named = matcher(caption)
        kinds = {"hit": named & present, "miss": present - named, "false alarm": named - present}
        found.append([(benchmark.objects[index].name, kind) for kind, each in kinds.items() for index in sorted(each)])
    return found


def choose_photos(benchmark: Benchmark, outcomes: Sequence[Outcomes]) -> list[int]:
    """Indices of the benchmark's images. Those that bear on a novel object come first."""
    telling, plain, taken = list[int](), list[int](), Counter[tuple[str, str]]()
    for at in stable_order(benchmark.ids):
        if not outcomes[at]:
            plain.append(at)
        elif any(taken[each] < _PER_OUTCOME for each in outcomes[at]):
            telling.append(at)
            taken.update(outcomes[at])
    return [*telling, *plain[:_PLAIN]][:_MOST]


def _class_of(benchmark: Benchmark, at: int) -> list[str]:
    return [f"class: {benchmark.objects[index].name}" for index in benchmark.positives[at]]


def shown_caption(line: dict[str, Any], outcomes: Outcomes) -> dict[str, Any]:
    """Only a captioner trained here tells its words apart, and how much of each was copied."""
    words = [as_text([word]) for word in line["words"]] if "words" in line else line["caption"].split()
    return {"words": words, "copied": line.get("copied"), "outcomes": outcomes}


def _add_detections(photos: list[dict[str, Any]], captions: CaptionsStage, rows: np.ndarray) -> None:
    """The detector's likeliest words, and its score for each novel object that the photo bears on."""
    vocabulary = captions.captioner.vocabulary.vocabulary()
    detections = Detections(captions.detectors, vocabulary, torch.device("cpu"))
    words = [vocabulary.decode([word]) for word in detections.words]
    is_content = torch.tensor([word not in FUNCTION_WORDS for word in words])
    names = [each.name for each in captions.dataset.objects]
    for photo, of_words, of_objects in zip(photos, detections[rows], detections.of_objects(rows), strict=True):
        top = (of_words * is_content).topk(min(_DETECTED_WORDS, len(words)))
        photo["detected"] = [(words[column], round(float(score), 2)) for score, column in zip(*top, strict=True)]
        concerned = {name for caption in photo["captions"] for name, _ in caption["outcomes"]}
        photo["object_scores"] = [
            (name, round(float(score), 2)) for name, score in zip(names, of_objects, strict=True) if name in concerned
        ]


def thumbnail(path: Path) -> str | None:
    try:
        image = load_rgb(path, _THUMBNAIL)
    except BadImage:  # a job of results files needs no photos
        return None
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()
