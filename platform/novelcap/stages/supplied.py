"""Stages: captions that no model here computes. They come from a results file, or are the references themselves."""

from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.config.schema import Settings
from novelcap.config.schema.job import ResultFiles
from novelcap.data.caption_files import read_results
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError
from novelcap.stages.predictions import Captioning, PredictionsStage, UntrainedCaptioner
from novelcap.storage.paths import within


class Files(UntrainedCaptioner):
    """Results files. The `predictions` section is short for this kind and its options."""

    name = "predictions"
    settings_class = ResultFiles

    @classmethod
    def stage(cls, settings: ResultFiles, split: str, job: Captioning) -> PredictionsStage | None:
        file = getattr(settings, split)
        if not file:
            return None
        return FileCaptionsStage(job.cache, job.dataset, split, within(job.data_root, file), job.smoke)


class Human(UntrainedCaptioner):
    """The references themselves, each scored against the others."""

    name = "human"
    track = "human"  # type: ignore[assignment]  # people are ranked with no system

    @classmethod
    def stage(cls, settings: Settings, split: str, job: Captioning) -> PredictionsStage | None:
        if split == "test" and not HumanCaptionsStage.possible(job.dataset, split):
            return None
        return HumanCaptionsStage(job.cache, job.dataset, split)


class FileCaptionsStage(PredictionsStage):
    """The file is read when the job is planned, so that a wrong one is refused before anything is trained."""

    origin = "file"

    def __init__(self, cache: Cache, dataset: Dataset, split: str, path: Path, smoke: bool = False) -> None:
        """A `smoke` run has only a few of the file's images."""
        self.dataset, self.split, self.rows = dataset, split, dataset.evaluation_indices(split)
        photos = [dataset.photos[row] for row in self.rows]
        try:
            results = read_results(path, photos, source=f"the {split} split", by_id=smoke, common=smoke)
        except UserError as error:
            if " --" not in str(error):
                raise
            raise UserError(
                f"{error} Those flags are for `novelcap score`. For a row, give the file just `file_name` and "
                "`caption` for each image of the split."
            ) from error
        self._captions = {
            int(row): results.captions[photo.id]
            for row, photo in zip(self.rows, photos, strict=True)
            if photo.id in results.captions
        }
        messages = [] if smoke else results.notes + results.warnings
        # They are in the key, which must stay the same when the data folder moves.
        self._warnings = [message.replace(str(path), path.name) for message in messages]
        inputs = {"origin": self.origin, "rows": self.rows, "captions": self._captions, "warnings": self._warnings}
        super().__init__(cache, [], inputs, f"{split} from {path.name}")

    def finish(self) -> dict[str, Any]:
        return self.write(list(self._captions), list(self._captions.values())) | {"warnings": self._warnings}


class HumanCaptionsStage(PredictionsStage):
    """Holds each image's first reference, for display. The scorer takes every reference against the others."""

    origin = "references"

    def __init__(self, cache: Cache, dataset: Dataset, split: str) -> None:
        self.dataset, self.split, self.rows = dataset, split, dataset.evaluation_indices(split)
        super().__init__(cache, [], {"origin": self.origin, "references": dataset.digest(split)}, f"{split} by people")

    @staticmethod
    def possible(dataset: Dataset, split: str) -> bool:
        """Not where the references are hidden, as in nocaps' test split."""
        return any(len(dataset.photos[row].captions) > 1 for row in dataset.evaluation_indices(split))

    def check(self) -> None:
        if not self.possible(self.dataset, self.split):
            raise UserError(
                f"The human row scores each reference against the others, and no {self.split} image has two. "
                "Remove that row."
            )

    def finish(self) -> dict[str, Any]:
        self.check()
        rows = [row for row in self.rows.tolist() if len(self.dataset.photos[row].captions) > 1]
        return self.write(rows, [self.dataset.photos[row].captions[0] for row in rows])
