"""A job's data, including photos that a stage must first write: generated scenes, or those packed in shards."""

from dataclasses import dataclass
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.config.schema import Job, Paired
from novelcap.data.dataset import Dataset, ImageSet, load_dataset, read_captioned
from novelcap.data.folds import cross_validation
from novelcap.data.packed import find_shards
from novelcap.data.readers.common import Listing
from novelcap.stages.photos import PhotosStage
from novelcap.stages.scenes import ScenesStage
from novelcap.storage.paths import within


@dataclass(frozen=True)
class _Source:
    """Where the captioned photos lie as files."""

    settings: Paired
    listing: Listing | None = None  # unless the settings' reader makes it
    written_by: str = ""  # the key of the stage that wrote the photos, if one did


def _compute(stage: Stage) -> None:
    from novelcap.stages.runner import Runner  # it loads PyTorch, which a mere look at the captions can do without

    Runner().compute(stage)


def _source(job: Job, cache: Cache, data_root: Path) -> _Source:
    settings = job.data.paired
    if job.backbone.features:
        settings = settings.model_copy(update={"needs_photos": False})
    if settings.kind == "scenes":
        scenes = ScenesStage(cache, settings)
        _compute(scenes)
        return _Source(settings.model_copy(update={"root": str(scenes.entry.home / "scenes")}), None, scenes.key)
    root = within(data_root, settings.root)
    shards = find_shards(settings, root)
    if not shards:
        return _Source(settings)
    photos = PhotosStage(cache, settings, root, shards)
    _compute(photos)
    return _Source(settings.model_copy(update={"root": str(photos.entry.home)}), photos.listing(), photos.key)


def read_data(job: Job, cache: Cache, data_root: Path) -> Dataset:
    """The job's images, captions and objects, split as its protocol says."""
    source = _source(job, cache, data_root)
    settings = job.data.model_copy(update={"paired": source.settings})
    dataset = load_dataset(settings, data_root, job.smoke, source.listing)
    dataset.captioned.written_by = source.written_by
    if settings.paired.kind == "scenes":
        dataset.departures.append("generated scenes, not photographs")
    return cross_validation(dataset, settings.paired) if settings.paired.folds else dataset


def read_pairs(job: Job, cache: Cache, data_root: Path) -> ImageSet:
    """The job's captioned images alone, which can be read before its objects or classes are chosen."""
    source = _source(job, cache, data_root)
    return read_captioned(source.settings, data_root, source.listing)[0]
