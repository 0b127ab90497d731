"""The stages that depend on no split: image features and external text. All rows, trials and folds share them."""

from functools import cached_property
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.config.schema import Job
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError, examples
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.features import Features, FeaturesStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.image_files import ImageFiles
from novelcap.storage.paths import within


class SharedInputs:
    def __init__(self, cache: Cache, dataset: Dataset, data_root: Path) -> None:
        self.cache, self.dataset, self.data_root = cache, dataset, data_root
        self._corpora: dict[str, CorpusStage] = {}
        self._given: dict[tuple[Path, int], Features] = {}

    @cached_property
    def files(self) -> list[ImageFiles]:
        """Looked at only when a row needs them, so that a job of results files needs no photos."""
        files = [ImageFiles.of(self.dataset.captioned, self.dataset.captioned.written_by)]
        if self.dataset.classes:
            files.append(ImageFiles.of(self.dataset.classes))
        return files

    def features(self, job: Job) -> Features:
        if job.backbone.features:
            return self._given_features(self.path(job.backbone.features), job.backbone.grid)
        for files in self.files:
            files.refuse_too_many([f"{name} (missing or empty)" for name in files.empty], job.data.max_bad_images)
        backbone = BackboneStage(self.cache, job.backbone, self.data_root)
        return Features([FeaturesStage(self.cache, files, backbone, job.data.max_bad_images) for files in self.files])

    def corpus(self, job: Job, name: str) -> CorpusStage:
        settings = job.data.corpora[name]
        key = digest([name, settings])
        if key not in self._corpora:
            self._corpora[key] = CorpusStage(self.cache, name, settings, self.data_root, self.dataset, job.smoke)
        return self._corpora[key]

    def glove(self, job: Job) -> Path | None:
        if not job.data.glove:
            return None
        path = self.path(job.data.glove)
        matches = sorted(path.parent.glob(path.name)) if "*" in path.name else []
        if len(matches) > 1:
            raise UserError(f"data.glove matches {examples(match.name for match in matches)}. Name one of them.")
        return matches[0] if matches else path

    def path(self, name: str) -> Path:
        return within(self.data_root, name)

    def _given_features(self, path: Path, grid: int) -> Features:
        """Planned once for all rows and seeds, since its key lists a file for each image."""
        if (path, grid) not in self._given:
            stages = [GivenFeaturesStage(self.cache, files, path, grid) for files in self.files]
            self._given[path, grid] = Features(stages)
        return self._given[path, grid]
