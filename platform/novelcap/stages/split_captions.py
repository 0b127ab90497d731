"""Stage: a trained captioner's captions for one split."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from novelcap.cache.entries import Cache
from novelcap.cache.keys import non_defaults
from novelcap.cache.stage import Sharded, Stage
from novelcap.cache.work import Work
from novelcap.config import schema
from novelcap.decoding.decode import decode, settings_used
from novelcap.decoding.seeds import sampling_seeds
from novelcap.devices import default_device
from novelcap.models.contract import GeneratingCaptioner
from novelcap.models.registry import captioner_class
from novelcap.stages.captioner import CaptionerStage
from novelcap.stages.inputs import Detections
from novelcap.stages.objects import ObjectsStage
from novelcap.stages.predictions import PredictionsStage
from novelcap.stages.training_record import TrainingRecord
from novelcap.storage.places import atomic
from novelcap.training.workers import Worker

LAYOUT = pa.schema(
    [
        ("row", pa.int64()),
        ("caption", pa.string()),
        ("words", pa.list_(pa.string())),
        ("copied", pa.list_(pa.float64())),
    ]
)


class CaptionsStage(PredictionsStage, Sharded):
    origin = "trained"
    version = 3
    shard_size = 256

    def __init__(
        self,
        cache: Cache,
        captioner: CaptionerStage,
        settings: schema.Decode,
        constrainers: list[ObjectsStage],
        split: str,
    ) -> None:
        """`constrainers` are the detectors that constrained search obeys."""
        self.captioner, self.settings, self.constrainers, self.split = captioner, settings, constrainers, split
        self.dataset, self.rows = captioner.dataset, captioner.dataset.evaluation_indices(split)
        self.detectors = constrainers or captioner.objects  # those whose scores are reported beside the captions'
        if self.detectors:
            self.detector_stages = [captioner.vocabulary, *captioner.features.stages, *self.detectors]
        self.items = len(self.rows)
        needs: list[Stage] = [captioner, captioner.vocabulary, *captioner.features.stages, *captioner.objects]
        needs += [*constrainers, *filter(None, [captioner.frozen])]
        decoding = {name: value for name, value in non_defaults(settings).items() if name in settings_used(settings)}
        if issubclass(captioner_class(captioner.job.model.kind), GeneratingCaptioner):
            decoding = non_defaults(settings)  # its own search may read any of them
        super().__init__(cache, needs, {"decode": decoding, "rows": self.rows}, split, captioner.model_code)

    @property
    def heading(self) -> str:
        return f"{self.label}, of {self.captioner.label}"

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        trained, device = self.captioner, default_device()
        vocabulary = trained.vocabulary.vocabulary()
        model = trained.load(device, self.settings.lambda_)
        images = trained.image_inputs(device)
        constrainers = Detections(self.constrainers, vocabulary, device)

        def work(index: int) -> dict[str, Any]:
            rows = trained.features.usable(self.rows[self.shard_rows(index)])
            detected = constrainers.of_objects(rows) if self.constrainers else None
            seeds = sampling_seeds(self.settings, trained.seed, map(self.dataset.path, rows))
            captions = decode(model, images(rows), self.settings, detected, seeds=seeds, shares=True)
            columns = {
                "row": rows,
                "caption": [caption.text for caption in captions],
                "words": [caption.words for caption in captions],
                "copied": [caption.copied for caption in captions],
            }
            with atomic(self.shard_path(index, "parquet")) as scratch:
                pq.write_table(pa.table(columns, LAYOUT), scratch)
            return {}

        return work

    def rehearse(self, worker: Worker) -> Work:
        brief = copy(self)
        if self.captioner.stands_in:
            brief.settings = self.captioner.at_usual_length(self.settings)
        return Sharded.rehearse(brief, worker)

    def finish(self) -> dict[str, Any]:
        table = pa.concat_tables(pq.read_table(self.shard_path(index, "parquet")) for index in range(self.shards))
        pq.write_table(table, self.folder / "captions.parquet")
        return {"skipped": len(self.rows) - len(table)}

    def caveats(self) -> list[str]:
        return TrainingRecord.of(self.captioner).caveats(self.dataset)

    def detected(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        rows = self.captioner.features.usable(self.dataset.evaluation_indices(split))
        detections = Detections(self.detectors, self.captioner.vocabulary.vocabulary(), torch.device("cpu"))
        return rows, detections.of_objects(rows).numpy()
