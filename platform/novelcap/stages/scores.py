"""Stage: every metric of one split's captions. It runs on the driver, beside the one warm METEOR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from novelcap.cache.stage import Stage
from novelcap.data.dataset import Dataset
from novelcap.evaluation import detection
from novelcap.evaluation.scorer import Scorer, WarmMeteor
from novelcap.evaluation.selection import QuickScorer, image_weights
from novelcap.evaluation.text import java
from novelcap.stages.inputs import Detections
from novelcap.stages.split_captions import CaptionsStage
from novelcap.storage.files import read_json, write_json


class ScorerCache:
    """Keeps the references' statistics from one run to the next."""

    def __init__(self, meteor: WarmMeteor) -> None:
        self.meteor = meteor
        self._scorers: dict[tuple[str, bytes], Scorer] = {}

    def warm_up(self, dataset: Dataset) -> None:
        """METEOR loads while the first trials train, since no trial starts while one is scored."""
        if not dataset.classes and java.available():
            self.meteor()

    def scorer(self, dataset: Dataset, split: str, rows: np.ndarray) -> Scorer:
        key = (dataset.digest(split), rows.tobytes())
        if key not in self._scorers:
            self._scorers[key] = Scorer(
                [dataset.photos[row].captions for row in rows], dataset.objects, dataset.objects_in(split, rows)
            )
        return self._scorers[key]


class ScoresStage(Stage):
    name = "scores"

    def __init__(self, captions: CaptionsStage, judge: ScorerCache, resamples: int, selection: Sequence[str]) -> None:
        self.captions, self.judge, self.resamples, self.selection = captions, judge, resamples, selection
        self.dataset, self.detectors = captions.captioner.dataset, captions.constrainers or captions.captioner.objects
        inputs = {"references": self.dataset.digest(captions.split), "java": java.available(), "resamples": resamples}
        super().__init__(
            captions.store, [captions, captions.captioner.vocabulary, *self.detectors], inputs, captions.split
        )

    def finish(self) -> dict[str, Any]:
        rows, captions = self.captions.captions()
        scorer = self.judge.scorer(self.dataset, self.captions.split, rows)
        scores = scorer(captions, self.judge.meteor, self.resamples)
        write_json(self.folder / "resampled.json", scores.resampled)
        if self.detectors:
            for line, own in zip(scores.objects, self._detector_table(rows), strict=True):
                line.update(own)
        chosen_by = [scores.metrics[name] for name in self.selection]
        selection = sum(value or 0.0 for value in chosen_by)
        if None in chosen_by:
            selection = QuickScorer(scorer.objects, scorer.truth, scorer.references)(captions, self.selection)[
                "selection"
            ]
        return {
            "metrics": scores.metrics,
            "intervals": scores.intervals,
            "objects": scores.objects,
            "selection": selection,
        }

    def resampled(self) -> dict[str, list[float]]:
        return dict(read_json(self.folder / "resampled.json"))

    def _detector_table(self, rows: np.ndarray) -> list[dict[str, float]]:
        trained = self.captions.captioner
        detections = Detections(self.detectors, trained.vocabulary.vocabulary(), torch.device("cpu"))

        def evidence(split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            scorer = self.judge.scorer(self.dataset, split, rows)
            truth = np.zeros((len(rows), len(scorer.objects)), dtype=bool)
            for image, present in enumerate(scorer.truth):
                truth[image, list(present)] = True
            return detections.of_objects(rows).numpy(), truth, image_weights(scorer.references)

        threshold = detection.best_threshold(
            *evidence("val", trained.features.usable(self.dataset.evaluation_rows("val")))
        )
        scores, truth, weights = evidence(self.captions.split, rows)
        columns = zip(
            detection.f1_at(threshold, scores, truth, weights), detection.average_precision(scores, truth), strict=True
        )
        return [{"detector_f1": float(f1), "detector_ap": float(precision)} for f1, precision in columns]
