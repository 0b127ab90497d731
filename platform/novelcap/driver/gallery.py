"""A job's gallery. Its stages know more than the captions' text: what was copied, and what the detector saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.tokens import as_text
from novelcap.evaluation.job_results import JobResults
from novelcap.planning.runs import Run
from novelcap.reports.gallery import build_gallery
from novelcap.reports.tables import main_tables
from novelcap.stages.inputs import Detections
from novelcap.stages.split_captions import CaptionsStage

_DETECTED_WORDS = 6

Photos = dict[int, dict[str, Any]]  # the gallery's, by their index in the data set


def job_gallery(results: JobResults, runs: Sequence[Run]) -> dict[str, Any] | None:
    """On the split of the report's main table. None if no captioner finished."""
    tables = main_tables(results)
    if not tables or not tables[0].contenders:
        return None
    table, runs_by_key = tables[0], {run.key: run for run in runs}
    shown = [runs_by_key[row.shown_run.key] for row in table.contenders]
    scores = shown[0].scores[table.split]
    gallery = build_gallery(table, scores.evaluator.benchmark(table.split))
    assert gallery

    dataset = scores.captions.dataset
    index_of = {dataset.photos[index].id: int(index) for index in scores.captions.rows}
    photos = {index_of[photo["id"]]: photo for photo in gallery["photos"]}
    for position, run in enumerate(shown):
        for model in run.plan.models:
            _add_copying(photos, position, model.captions[table.split])
    with_detector = [run for run in shown if run.plan.captions[table.split].detector_stages]
    if with_detector:
        run = max(with_detector, key=lambda run: run.best)
        gallery["detector"] = run.row
        for model in run.plan.models:
            _add_detections(photos, model.captions[table.split])
    return gallery


def _add_copying(photos: Photos, position: int, captions: CaptionsStage) -> None:
    """Gives each photo's caption at `position` the model's own words, and the share of each that was copied."""
    for line in captions.table().to_pylist():
        if line["row"] in photos and "words" in line:
            caption = photos[line["row"]]["captions"][position]
            caption["words"] = [as_text([word]) for word in line["words"]]
            caption["copied"] = [round(share, 3) for share in line["copied"]] if line["copied"] else None


def _add_detections(photos: Photos, captions: CaptionsStage) -> None:
    """The detector's likeliest words, and its score for each novel object that the photo bears on."""
    indices = np.intersect1d(list(photos), captions.rows)  # a fold has only some of the photos
    if not len(indices):
        return
    vocabulary = captions.captioner.vocabulary.vocabulary()
    detections = Detections(captions.detectors, vocabulary, torch.device("cpu"))
    words = [vocabulary.decode([word]) for word in detections.words]
    is_content = torch.tensor([word not in FUNCTION_WORDS for word in words])
    names = [novel.name for novel in captions.dataset.objects]
    for index, of_words, of_objects in zip(indices, detections[indices], detections.of_objects(indices), strict=True):
        photo = photos[index]
        top = (of_words * is_content).topk(min(_DETECTED_WORDS, len(words)))
        photo["detected"] = [(words[column], round(float(score), 2)) for score, column in zip(*top, strict=True)]
        concerned = {name for caption in photo["captions"] for name, _ in caption["outcomes"]}
        photo["object_scores"] = [
            (name, round(float(score), 2)) for name, score in zip(names, of_objects, strict=True) if name in concerned
        ]
