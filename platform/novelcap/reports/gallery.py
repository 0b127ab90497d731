"""Picks the photos for the report's gallery, and gathers each row's caption of them, for details.json.

The page answers questions such as "where does NOC miss a zebra?" and "where does LSTM-C beat NOC on CIDEr?". Each
question has a list of the images that answer it. Photos are taken from all lists in turn, so that every question has
an example before any has a second.
"""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, permutations
from pathlib import Path
from typing import Any

import numpy as np

from novelcap.data.splits import stable_order
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.run_result import Scores
from novelcap.reports.tables import Table
from novelcap.vision.images import BadImage, load_rgb

_PER_QUESTION = 6
_AT_RANDOM = 12
_MOST_PHOTOS = 600
_MOST_BYTES = 11_000_000  # of photos and captions, which leaves the whole page under 15 MB
_BYTES_A_CAPTION = 300  # room for the copied shares and the detector's scores that a job adds
_THUMBNAIL = 200  # pixels

Outcomes = list[tuple[str, str]]  # each is an object's name, and hit, miss or false alarm
Answers = dict[str, list[int]]  # the images that answer a question about each object, or about each metric


@dataclass(frozen=True)
class _Captioned:
    """One row's work on each image of the benchmark."""

    captions: list[str]
    outcomes: list[Outcomes]
    errors: list[set[str]]  # the objects that it misses or names falsely
    values: dict[str, np.ndarray]  # by metric, and NaN where the image has none

    @classmethod
    def of(cls, scores: Scores, benchmark: Benchmark, metrics: Sequence[str]) -> "_Captioned":
        by_id, per_image = scores.predictions().captions, scores.per_image()
        captions = [by_id[key] for key in benchmark.ids]
        outcomes = _outcomes(benchmark, captions)
        errors = [{name for name, kind in of_image if kind != "hit"} for of_image in outcomes]
        values = {
            metric: np.array([per_image.get(key, {}).get(metric, np.nan) for key in benchmark.ids])
            for metric in metrics
        }
        return cls(captions, outcomes, errors, values)

    def shown(self, image: int) -> dict[str, Any]:
        scores = {metric: float(column[image]) for metric, column in self.values.items() if np.isfinite(column[image])}
        words = self.captions[image].split()
        return {"words": words, "copied": None, "outcomes": self.outcomes[image], "scores": scores}


def build_gallery(table: Table, benchmark: Benchmark) -> dict[str, Any] | None:
    """Examples of every row's hits, misses and false alarms, and of where each row beats each other.

    The human row is left out, since every photo shows its references.
    """
    runs = [row.shown_run for row in table.contenders]
    if not runs:
        return None
    scores = [run.splits[table.split] for run in runs]
    shared = set.intersection(*(set(of_row.predictions().captions) for of_row in scores))
    benchmark = benchmark.take([at for at in stable_order(benchmark.ids) if benchmark.ids[at] in shared])
    measured = {metric for of_image in scores[0].per_image().values() for metric in of_image}
    directions = {metric: table.results.direction(metric) for metric in table.headline(brief=False)}
    metrics = [metric for metric, direction in directions.items() if direction and metric in measured]
    rows = [_Captioned.of(of_row, benchmark, metrics) for of_row in scores]

    questions = [images for row in rows for images in _by_outcome(row)]
    wins = {}
    for first, second in permutations(range(len(rows)), 2):
        on_objects = _wins_on_objects(rows[first], rows[second])
        on_metrics = {metric: _wins_on(metric, directions[metric], rows[first], rows[second]) for metric in metrics}
        questions += [images[:_PER_QUESTION] for images in (*on_objects.values(), *on_metrics.values())]
        wins[f"{first},{second}"] = {
            "any_object": len(set().union(*on_objects.values())),
            "objects": {name: len(images) for name, images in on_objects.items()},
            "metrics": {metric: len(images) for metric, images in on_metrics.items()},
        }
    chosen = _in_turns([*questions, *([image] for image in range(min(_AT_RANDOM, len(benchmark))))])
    return {
        "split": table.split,
        "models": [run.row for run in runs],
        "best": next((index for index, run in enumerate(runs) if run.best), 0),
        "detector": None,
        "objects": [novel.name for novel in benchmark.objects] if "objects" in benchmark.offers else [],
        "metrics": metrics,
        "wins": wins,  # on how many images of the whole split the first of two rows beats the second
        "photos": _photos(benchmark, rows, chosen[:_MOST_PHOTOS]),
    }


def _outcomes(benchmark: Benchmark, captions: Sequence[str]) -> list[Outcomes]:
    if "objects" not in benchmark.offers:
        return [[] for _ in captions]
    outcomes = []
    for caption, present in zip(captions, benchmark.positives, strict=True):
        named = benchmark.mention_matcher(caption)
        kinds = {"hit": named & present, "miss": present - named, "false alarm": named - present}
        outcomes.append([(benchmark.objects[index].name, kind) for kind in kinds for index in sorted(kinds[kind])])
    return outcomes


def _by_outcome(row: _Captioned) -> Iterable[list[int]]:
    """The images of each object's hits, of its misses and of its false alarms."""
    images = defaultdict(list)
    for image, outcomes in enumerate(row.outcomes):
        for outcome in outcomes:
            images[outcome].append(image)
    return images.values()


def _wins_on_objects(winner: _Captioned, loser: _Captioned) -> Answers:
    images = defaultdict(list)
    for image, errors in enumerate(loser.errors):
        for name in sorted(errors - winner.errors[image]):
            images[name].append(image)
    return images


def _wins_on(metric: str, direction: int, winner: _Captioned, loser: _Captioned) -> list[int]:
    """The largest lead first."""
    lead = direction * (winner.values[metric] - loser.values[metric])
    ahead = np.flatnonzero(lead > 0)
    return list(ahead[np.argsort(-lead[ahead], kind="stable")].tolist())


def _in_turns(questions: Sequence[list[int]]) -> list[int]:
    """The first image of every list, then the second, and so on.

    Lists in the benchmark's order tend to start with the same images, so few photos answer many questions.
    """
    turns = [images[turn] for turn in range(_PER_QUESTION) for images in questions if turn < len(images)]
    return list(dict.fromkeys(turns))


def _photos(benchmark: Benchmark, rows: Sequence[_Captioned], chosen: list[int]) -> list[dict[str, Any]]:
    """As many of the chosen as the page has room for."""
    paths = [benchmark.images[image] if "images" in benchmark.offers else None for image in chosen]
    with ThreadPoolExecutor(8) as pool:  # a bucket is slow to answer
        thumbnails = list(pool.map(_thumbnail, paths))
    photos = [
        {
            "id": benchmark.ids[image],
            "image": thumbnail,
            "references": benchmark.references[image] or _class_of(benchmark, image),
            "detected": [],
            "object_scores": [],
            "captions": [row.shown(image) for row in rows],
        }
        for image, thumbnail in zip(chosen, thumbnails, strict=True)
    ]
    sizes = accumulate(len(json.dumps(photo)) + _BYTES_A_CAPTION * len(rows) for photo in photos)
    return [photo for photo, size in zip(photos, sizes, strict=True) if size <= _MOST_BYTES]


def _class_of(benchmark: Benchmark, image: int) -> list[str]:
    return [f"class: {benchmark.objects[index].name}" for index in benchmark.positives[image]]


def _thumbnail(path: Path | None) -> str | None:
    if not path:
        return None
    try:
        image = load_rgb(path, _THUMBNAIL)
    except BadImage:  # a job of results files needs no photos
        return None
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()
