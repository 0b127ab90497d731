"""Stage: the captions of all folds for one split, each image's from the model of its own fold."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.work import Work
from novelcap.data.dataset import Dataset
from novelcap.stages.predictions import PredictionsStage
from novelcap.stages.split_captions import CaptionsStage
from novelcap.training.workers import Worker


class PooledCaptionsStage(PredictionsStage):
    origin = "trained"

    def __init__(self, dataset: Dataset, folds: Sequence[CaptionsStage]) -> None:
        self.dataset, self.folds, self.split = dataset, folds, folds[0].split
        self.rows = dataset.evaluation_indices(self.split)
        # A sweep over models may pick one with a detector in some folds only.
        if all(fold.detector_stages for fold in folds):
            self.detector_stages = [stage for fold in folds for stage in fold.detector_stages]
        super().__init__(folds[0].cache, folds, {"rows": self.rows}, f"{self.split}, all folds")

    @property
    def parts(self) -> Sequence[PredictionsStage]:
        return self.folds

    def rehearse(self, worker: Worker) -> Work:
        return Work()  # joining the folds' tables takes no time

    def finish(self) -> dict[str, Any]:
        table = pa.concat_tables(fold.table() for fold in self.folds).sort_by("row")
        pq.write_table(table, self.folder / "captions.parquet")
        return {"skipped": len(self.rows) - len(table)}

    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for fold in self.folds for caveat in fold.caveats()))
