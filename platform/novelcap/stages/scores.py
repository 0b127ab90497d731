"""Stage: every metric of one split's predictions, with its interval. It can run on any worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from novelcap.cache.stage import Stage
from novelcap.cache.work import Work
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.detection import detector_table
from novelcap.evaluation.evaluator import Evaluator
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.run_result import ImageScores
from novelcap.stages.predictions import PredictionsStage
from novelcap.storage.files import read_json, write_json
from novelcap.training.workers import Worker

_PER_IMAGE = "per_image.json"


class ScoresStage(Stage):
    """Its metadata holds `metrics`, `intervals`, `objects`, `warnings` and, on validation, `selection`."""

    name = "scores"
    version = 2
    shown = False  # too quick for a line in the terminal

    def __init__(self, captions: PredictionsStage, evaluator: Evaluator, folds: Sequence[Stage] = ()) -> None:
        """The scores of the `folds` are needed, so that whoever asks for the pooled ones gets those too."""
        self.captions, self.evaluator = captions, evaluator
        inputs: dict[str, Any] = {
            "scoring": evaluator.scoring_key(captions.split, captions.rows),
            "resamples": evaluator.settings.resamples,
            "selection": evaluator.selection,
        }
        if evaluator.settings.first_sentence:
            inputs["first_sentence"] = True
        needs = [captions, *captions.detector_stages, *folds]
        super().__init__(captions.cache, needs, inputs, captions.split, evaluator.code)

    def finish(self) -> dict[str, Any]:
        split = self.captions.split
        scores = self.evaluator.score(split, self.predictions())
        write_json(self.folder / "resampled.json", scores.resampled)
        write_json(self.folder / _PER_IMAGE, _rounded(scores.per_image()))
        objects = scores.objects
        if objects and self.captions.detector_stages:
            detector = detector_table(
                [(self._detected(part, split), self._detected(part, "val")) for part in self.captions.parts]
            )
            objects = [line | own for line, own in zip(objects, detector, strict=True)]
        return {
            "metrics": scores.metrics,
            "intervals": scores.intervals,
            "objects": objects,
            "warnings": scores.warnings,
            "selection": self.evaluator.selection_score(scores.metrics) if split == "val" else None,
        }

    def rehearse(self, worker: Worker) -> Work:
        """An allowance, since the cost depends on captions that do not exist yet."""
        captions = len(self.captions.rows)
        seconds = sum(metric.seconds_a_caption for metric in self.evaluator.classes)
        return Work(f"{captions:,} captions", seconds=seconds * captions)

    def predictions(self) -> Predictions:
        """The captions as they are scored."""
        return self.evaluator.as_scored(self.captions.predictions())

    def resampled(self) -> dict[str, list[float]]:
        """Each metric on each bootstrap resample."""
        return dict(read_json(self.folder / "resampled.json"))

    def per_image(self) -> ImageScores:
        """Each image's values. An entry of novelcap 0.1 lacks them, so its captions are scored again."""
        if (self.folder / _PER_IMAGE).is_file():
            return dict(read_json(self.folder / _PER_IMAGE))
        return _rounded(self.evaluator.score(self.captions.split, self.predictions(), intervals=False).per_image())

    def departures(self) -> list[str]:
        """Why these scores cannot stand beside published ones."""
        return self.evaluator.departures(self.captions.split, self.predictions())

    def _detected(self, captions: PredictionsStage, split: str) -> tuple[Benchmark, np.ndarray]:
        rows, scores = captions.detected(split)
        benchmark = self.evaluator.benchmark(split, rows)
        columns = {novel.name: column for column, novel in enumerate(self.evaluator.dataset.objects)}
        return benchmark, scores[:, [columns[novel.name] for novel in benchmark.objects]]


def _rounded(scores: ImageScores) -> ImageScores:
    return {key: {name: round(value, 4) for name, value in values.items()} for key, values in scores.items()}
