"""Scores any predictions on any benchmark: the one path for trained models, pretrained ones, files and people."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from novelcap.config.schema import Evaluate
from novelcap.data.tokens import split_words
from novelcap.errors import UserError, examples
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.image_table import image_scores
from novelcap.evaluation.intervals import draws, interval
from novelcap.evaluation.measurement import Measurement
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.metrics.objects import F1
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.registry import metric_class, with_settings
from novelcap.evaluation.run_result import Scores
from novelcap.ngrams.cider import length_penalty
from novelcap.registry import is_built_in

_MEND = {
    "references": "reference captions, and these images have none",
    "objects": "novel objects: name them with --objects, or in data.held_out",
    "classes": "images that each have a class, as data.classes gives",
    "images": "the image files: name their folder with --images",
}
_KEPT_BY_LENGTH = 0.4  # if the length penalty leaves less of CIDEr than this, it decides the score
_RESAMPLED_OBJECTS = 24  # beyond so many, each object's F1 keeps its interval, but not the megabytes behind it


@dataclass(frozen=True)
class _Turn:
    """What one caption for each image scored. Predictions take one turn, and the references one each."""

    metrics: dict[str, float]
    resampled: dict[str, np.ndarray]
    objects: list[dict[str, Any]]
    statistics: list[tuple[Metric, Any]]


def metric_classes(benchmark: Benchmark, wanted: Iterable[str | type[Metric]]) -> list[type[Metric]]:
    """The benchmark's own metrics, then the `wanted` ones. Refuses one of those that the benchmark cannot serve."""
    added = [metric_class(name) for name in wanted]
    for metric in added:
        for need in metric.needs:
            if need not in benchmark.offers:
                raise UserError(f"The metric {metric.name} needs {_MEND.get(need, repr(need))}.")
    classes = list(dict.fromkeys([*map(metric_class, benchmark.rules.metrics), *added]))
    for name, count in Counter(name for metric in classes for name in metric.titles()).items():
        if count > 1:
            raise UserError(f"Two metrics have the name '{name}'. Give one of them another.")
    return classes


class Scorer:
    """The metrics of one benchmark. What depends only on the references is worked out once, at first use."""

    def __init__(
        self, benchmark: Benchmark, classes: Sequence[type[Metric]], settings: Evaluate, data_root: Path
    ) -> None:
        """Metrics whose needs the benchmark does not meet are left out, as on a split with hidden references."""
        self.benchmark, self.settings, self.data_root = benchmark, settings, data_root
        offers = benchmark.offers
        self._choices = [with_settings(metric, settings) for metric in classes if offers.issuperset(metric.needs)]
        self.metrics = [choice.part(benchmark, choice.settings, data_root) for choice in self._choices]
        self._measurements = [Measurement(metric) for metric in self.metrics]

    def names(self) -> list[str]:
        """Every value that it gives."""
        return [name for measurement in self._measurements for name in measurement.names()]

    def inputs(self) -> dict[str, Any]:
        """Each metric's version and inputs, for a cache key. Refuses a metric whose files or programs are missing."""
        inputs = {metric.name: [metric.version, metric.inputs()] for metric in self.metrics}
        for choice in self._choices:
            # A built-in metric's `inputs` hold what its settings come to.
            if choice.part.settings_class.model_fields and not is_built_in(choice.part):
                inputs[choice.name].append(choice.identity(None))
        return inputs

    def notes(self) -> list[str]:
        """Why values on this benchmark could mislead, whatever the captions."""
        return [note for metric in self.metrics for note in metric.notes()]

    def __call__(self, predictions: Predictions, resamples: int = 0) -> Scores:
        """Without `resamples` there are no intervals."""
        if predictions.origin == "references":
            count = max(map(len, self.benchmark.references))
            turns = [self._references_turn(turn, resamples) for turn in range(count)]
        else:
            turns = [self._turn([predictions.captions[key] for key in self.benchmark.ids], resamples)]
        metrics = {name: fmean(turn.metrics[name] for turn in turns) for name in _shared(t.metrics for t in turns)}
        resampled = {
            name: [round(value, 3) for value in np.mean([turn.resampled[name] for turn in turns], axis=0).tolist()]
            for name in _shared(turn.resampled for turn in turns)
        }
        intervals = {name: interval(values) for name, values in resampled.items()}
        if len(self.benchmark.objects) > _RESAMPLED_OBJECTS:
            resampled = {name: values for name, values in resampled.items() if not name.startswith("f1/")}
        per_image = cache(lambda: image_scores(self.benchmark.ids, _mean_per_image(turns)))
        return Scores(
            metrics,
            intervals,
            resampled,
            _mean_table(turns),
            self._warnings(predictions),
            per_image,
            lambda: predictions,
        )

    def values(self, captions: Sequence[str]) -> dict[str, float]:
        """The metrics alone, for one caption of each image in the benchmark's order."""
        return self._turn(captions, resamples=0).metrics

    def _turn(self, captions: Sequence[str], resamples: int) -> _Turn:
        turn = _Turn({}, {}, [], [])
        for measurement in self._measurements:
            metric = measurement.metric
            statistics, values = measurement.measure(captions)
            measured = {name: float(value[0]) for name, value in values(np.ones((1, len(captions)))).items()}
            if set(measured) != set(measurement.names()) or not all(map(math.isfinite, measured.values())):
                raise UserError(
                    f"The metric {metric.name} must give a finite number for {examples(measurement.names())}, "
                    f"and it gave {examples(f'{name}={value}' for name, value in measured.items())}."
                )
            turn.metrics.update(measured)
            turn.statistics.append((metric, statistics))
            if isinstance(metric, F1):
                turn.objects.extend(metric.table(statistics))
            if resamples:
                blocks = [values(weights) for weights in draws(len(captions), resamples)]
                for name, value in measured.items():
                    column = np.concatenate([block[name] for block in blocks])
                    # A resample on which a metric has no value, as with 0 / 0, says nothing about it.
                    turn.resampled[name] = metric.adjust(np.where(np.isfinite(column), column, value), value)
        return turn

    def _references_turn(self, turn: int, resamples: int) -> _Turn:
        others, captions = self.benchmark.leave_out(turn)
        scorer = Scorer(others, [type(metric) for metric in self.metrics], self.settings, self.data_root)
        return scorer._turn(captions, resamples)

    def _warnings(self, predictions: Predictions) -> list[str]:
        warnings, images = [], len(self.benchmark)
        words = {key: split_words(predictions.captions[key]) for key in self.benchmark.ids}
        empty = [key for key in words if not words[key]]
        if empty:
            warnings.append(f"{len(empty):,} of the {images:,} captions are empty or hold no word ({examples(empty)}).")
        # A model trained here has never seen these references, so its matches are earned.
        if predictions.origin in ("file", "pretrained"):
            copies = sum(words[photo.id] in map(split_words, photo.captions) for photo in self.benchmark.photos)
            if copies > images / 4:
                warnings.append(
                    f"{copies:,} of the {images:,} captions equal one of their image's references, which inflates "
                    "the scores. To score people, use the human row."
                )
        if predictions.origin != "references" and "cider" in self.names():
            warnings += _length_warning([len(words[key]) for key in self.benchmark.ids], self.benchmark.references)
        return warnings


def _length_warning(lengths: Sequence[int], references: Sequence[Sequence[str]]) -> list[str]:
    pairs = [
        (length, len(split_words(text))) for length, texts in zip(lengths, references, strict=True) for text in texts
    ]
    ours, theirs = np.array(pairs).T
    kept = length_penalty(ours - theirs).mean()
    if kept > _KEPT_BY_LENGTH or ours.mean() < theirs.mean():
        return []
    return [
        f"The captions average {ours.mean():.0f} words and the references {theirs.mean():.0f}. CIDEr penalizes a "
        f"difference in length, and keeps about {kept:.0%} of these captions' score. To score only the first sentence "
        "of each, pass --first-sentence, or set evaluate.first_sentence in a job."
    ]


def _shared(tables: Iterable[dict[str, Any]]) -> list[str]:
    first, *others = tables
    return [name for name in first if all(name in other for other in others)]


def _mean_per_image(turns: Sequence[_Turn]) -> dict[str, np.ndarray]:
    tables = [
        {
            name: values
            for metric, statistics in turn.statistics
            for name, values in metric.per_image(statistics).items()
        }
        for turn in turns
    ]
    return {name: np.mean([table[name] for table in tables], axis=0) for name in _shared(tables)}


def _mean_table(turns: Sequence[_Turn]) -> list[dict[str, Any]]:
    if len(turns) == 1:
        return turns[0].objects
    return [
        lines[0] | {key: fmean(line[key] for line in lines) for key in lines[0] if key != "object"}
        for lines in zip(*(turn.objects for turn in turns), strict=True)
    ]
