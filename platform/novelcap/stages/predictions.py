"""The base of every stage that gives captions for one split, and of the captioners that are only such a stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Sharded, Source, Stage
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError, examples
from novelcap.evaluation.predictions import Origin, Predictions
from novelcap.models.contract import AnyCaptioner
from novelcap.storage.digests import photo_digests
from novelcap.storage.places import is_remote


class PredictionsStage(Stage):
    """Its output is captions.parquet, with at least the columns `row` (of the data set) and `caption`."""

    name = "captions"
    origin: ClassVar[Origin]

    dataset: Dataset
    split: str
    rows: np.ndarray  # the rows of the data set that it sets out to caption
    detector_stages: Sequence[Stage] = ()  # what `detected` reads; empty if no detector stands behind the captions

    @property
    def parts(self) -> Sequence["PredictionsStage"]:
        """The stages that each hold one model's captions: the folds', or else this one."""
        return [self]

    def detected(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The usable rows of this split or of `val`, and the detector's scores for them: (rows, novel objects)."""
        raise NotImplementedError

    def caveats(self) -> list[str]:
        """What about the captions' source keeps their scores from standing beside published ones."""
        return []

    def table(self) -> pa.Table:
        return pq.read_table(self.folder / "captions.parquet")

    def captions(self) -> tuple[np.ndarray, list[str]]:
        """The rows that have a caption, and their captions."""
        table = self.table()
        return table["row"].to_numpy(), table["caption"].to_pylist()

    def predictions(self) -> Predictions:
        by_id = {self.dataset.photos[row].id: caption for row, caption in zip(*self.captions(), strict=True)}
        return Predictions(by_id, self.origin, self.caveats())

    @property
    def skipped(self) -> int:
        return int(self.metadata["skipped"])

    def write(self, rows: Sequence[int], captions: Sequence[str]) -> dict[str, Any]:
        """Writes the output, and returns the metadata for `finish` to return."""
        table = pa.table({"row": pa.array(rows, pa.int64()), "caption": pa.array(captions, pa.string())})
        pq.write_table(table, self.folder / "captions.parquet")
        return {"skipped": len(self.rows) - len(rows)}


class PhotoCaptionsStage(PredictionsStage, Sharded):
    """Shows a split's photos to someone else's model. Those that cannot be read are skipped, up to a limit."""

    origin = "pretrained"

    def __init__(
        self, job: "Captioning", split: str, model_name: str, inputs: dict[str, Any], needs: Sequence[Stage] = ()
    ) -> None:
        self.dataset, self.split, self.rows = job.dataset, split, job.dataset.evaluation_indices(split)
        self.items, self.max_bad = len(self.rows), job.max_bad_images
        self.paths = [self.dataset.path(row) for row in self.rows]
        self.files = [self.dataset.photos[row].file for row in self.rows]
        self.digests = photo_digests(self.paths, job.cache.digests)  # empty for a photo that is missing
        photos = {"origin": self.origin, "rows": self.rows, "files": self.files, "images": digest(self.digests)}
        super().__init__(job.cache, needs, inputs | photos, f"{split} by {model_name}")

    def sources(self) -> list[Source]:
        first = self.paths[0]
        content = None if is_remote(first) else digest(self.digests)  # a copy need not share a bucket's ETags
        return [Source(f"the {self.split} images", content, sample=first if first.exists() else None)]

    def skip(self, unreadable: Sequence[str]) -> list[str]:
        """Returns a warning for each of these images, which come with their causes. Refuses too many."""
        if len(unreadable) > self.max_bad * self.items or len(unreadable) == self.items:
            raise UserError(
                f"{len(unreadable):,} of the {self.items:,} {self.split} images cannot be read, over the limit of "
                f"{100 * self.max_bad:g}%: {examples(unreadable)}. "
                "Mend the files or the path, or raise data.max_bad_images."
            )
        return [f"Skipped {image}." for image in unreadable]


@dataclass(frozen=True)
class Captioning:
    """What a captioner that is not trained may know of its job, beside its own settings."""

    cache: Cache
    dataset: Dataset
    data_root: Path
    max_bad_images: float
    smoke: bool


class UntrainedCaptioner(AnyCaptioner):
    """A row whose captions come from elsewhere. Its settings are the job's `model.options`."""

    trains = False

    @classmethod
    def stage(cls, settings: Any, split: str, job: Captioning) -> PredictionsStage | None:
        """The stage that gives its captions for `val` or `test`, or None if it has none for that split."""
        raise NotImplementedError
