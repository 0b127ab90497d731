"""The base of every stage that gives captions for one split, and of the captioners that are only such a stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Source, Stage
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError, examples
from novelcap.evaluation.predictions import Origin, Predictions
from novelcap.models.contract import AnyCaptioner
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

    def photos_source(self, content: str) -> Source:
        """For `sources`, in a stage that reads its split's photos itself. `content` is their digest."""
        first = self.dataset.path(self.rows[0])
        # In a bucket the digest is made of ETags, which a copy need not share.
        shared = None if is_remote(first) else content
        return Source(f"the {self.split} images", shared, sample=first if first.exists() else None)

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

    def refuse_unreadable(self, images: Sequence[str], max_share: float) -> None:
        """`images` are those of its rows that cannot be read, each with the cause."""
        if len(images) > max_share * len(self.rows) or len(images) == len(self.rows):
            raise UserError(
                f"{len(images):,} of the {len(self.rows):,} {self.split} images cannot be read, over the limit of "
                f"{100 * max_share:g}%: {examples(images)}. Mend the files or the path, or raise data.max_bad_images."
            )

    def write(self, rows: Sequence[int], captions: Sequence[str]) -> dict[str, Any]:
        """Writes the output, and returns the metadata for `finish` to return."""
        table = pa.table({"row": pa.array(rows, pa.int64()), "caption": pa.array(captions, pa.string())})
        pq.write_table(table, self.folder / "captions.parquet")
        return {"skipped": len(self.rows) - len(rows)}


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
