"""Stage: each image's pooled and region features.

They are stored in the order of the images' names, whatever split or order a job gives them, so that such jobs share one
entry. A set of images that overlaps an earlier one copies what that one holds, and extracts only the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from novelcap.cache.entries import Cache, Entry
from novelcap.cache.keys import digest
from novelcap.cache.manifest import Manifest
from novelcap.cache.stage import Source
from novelcap.data.dataset import Dataset
from novelcap.devices import default_device
from novelcap.earlier.features import earlier_build, fingerprints_as_in
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.image_arrays import ImageArrays
from novelcap.stages.image_files import ImageFiles
from novelcap.storage.files import read_json, write_json
from novelcap.training.arrays import Rows
from novelcap.vision.backbones import preprocessing_of
from novelcap.vision.extraction import ImageReader, extract
from novelcap.vision.pixels import read_pixels
from novelcap.vision.saved_backbone import for_inference, load_backbone

_FINGERPRINTS, _DONORS = "images.npy", "donors.json"


@dataclass(frozen=True)
class _Donor:
    """An earlier entry that holds some of a stage's images."""

    entry: Entry
    positions: np.ndarray  # where it holds each of the stage's images, or -1


class FeaturesStage(ImageArrays):
    name = "features"
    scratch = (*ImageArrays.scratch, _DONORS)
    timed_on_cpu = 8

    def __init__(self, cache: Cache, files: ImageFiles, backbone: BackboneStage, max_bad: float) -> None:
        self.files, self.backbone, self.max_bad = files, backbone, max_bad
        self.fit, self.grid, self.images = backbone.settings.fit, backbone.settings.grid, len(files.row_at)
        self.view = files.order_digest
        self._donors: list[_Donor] = []
        self._to_extract = np.ones(self.images, dtype=bool)
        inputs = {"images": digest(files.fingerprints(cache.digests)), "fit": self.fit, "grid": self.grid}
        super().__init__(cache, [backbone], inputs, files.images.root.name, backbone.code)

    @property
    def fingerprints(self) -> np.ndarray:
        return self.files.fingerprints(self.cache.digests)

    def sources(self) -> list[Source]:
        return [self.files.source(self.cache.digests)]

    def inspect(self, thorough: bool) -> list[str]:
        return self.files.open_images(self.max_bad, thorough)

    def prepare(self) -> None:
        super().prepare()
        self._donors, self._to_extract = [], np.ones(self.images, dtype=bool)
        for entry, manifest in self._entries_to_copy_from():
            held = np.load(entry.folder / _FINGERPRINTS)
            # An image that could not be read is tried again.
            bad = manifest.metadata["bad"]
            position = {fingerprint: at for at, fingerprint in enumerate(held.tolist()) if str(at) not in bad}
            wanted = fingerprints_as_in(entry, manifest, self.files)
            positions = np.array([position.get(fingerprint, -1) for fingerprint in wanted.tolist()])
            if (self._to_extract & (positions >= 0)).any():
                self._donors.append(_Donor(entry, positions))
                self._to_extract &= positions < 0
            if not self._to_extract.any():
                break
        plan = {"donors": [donor.entry.key for donor in self._donors], "to_extract": digest(self._to_extract)}
        if plan != self._interrupted_plan():
            self.entry.drop(self.scratch)
        write_json(self.entry.home / _DONORS, plan)

    def missing_shards(self) -> list[int]:
        return [index for index in super().missing_shards() if len(self._extracted_by(index))]

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        device, images = default_device(), self.files.images
        network = for_inference(load_backbone(self.backbone.folder, self.fit, self.grid), device)
        reader = ImageReader(network.preprocessing, device)

        def rows_of(shard: int | None) -> list[int]:
            return [] if shard is None else self.files.row_at[self._extracted_by(shard)].tolist()

        def work(index: int) -> dict[str, Any]:
            positions, rows = self._extracted_by(index), rows_of(index)
            reader.upcoming = list(map(images.path, rows_of(self.next_shard)))
            (pooled, regions), bad = extract(network, reader, list(map(images.path, rows)), device)
            self.write_shard(index, "pooled", pooled)
            self.write_shard(index, "regions", regions)
            causes = {str(positions[at]): f"{images.photos[rows[at]].file} ({bad[at]})" for at in sorted(bad)}
            if causes:
                self.files.refuse_too_many(list((self._bad_so_far() | causes).values()), self.max_bad)
            return {"bad": causes}

        return work

    def read_shard(self, index: int, name: str) -> np.ndarray:
        """The shard's own rows, with those of the donors between them."""
        positions = self.shard_rows(index)
        extracted = self._to_extract[positions]
        parts = [(extracted, super().read_shard(index, name))] if extracted.any() else []
        for donor in self._donors:
            there = donor.positions[positions]
            parts.append((there >= 0, np.load(donor.entry.folder / f"{name}.npy", mmap_mode="r")[there[there >= 0]]))
        shard = np.empty((len(positions), *parts[0][1].shape[1:]), parts[0][1].dtype)
        for where, values in parts:
            shard[where] = values
        return shard

    def finish(self) -> dict[str, Any]:
        self.join_shards("pooled")
        self.join_shards("regions")
        np.save(self.folder / _FINGERPRINTS, self.fingerprints)
        bad = self._bad_so_far()
        warnings = [f"Skipped {cause}." for cause in bad.values()]
        return {"network": self._network(self.input_builds()), "bad": bad, "warnings": warnings}

    def worked_images(self) -> int:
        """Without those that it copied from an earlier entry."""
        return int(self._to_extract.sum())

    def bad_rows(self) -> np.ndarray:
        bad = self.metadata["bad"]
        self.files.refuse_too_many(list(bad.values()), self.max_bad)
        return np.flatnonzero(np.isin(self.files.position_of, list(map(int, bad))))

    def _network(self, input_builds: dict[str, str]) -> str:
        """All that an image's features depend on, apart from the image."""
        return digest([self.version, input_builds, self.fit, self.grid])

    def _entries_to_copy_from(self) -> list[tuple[Entry, Manifest]]:
        """Those of the same weights, whichever file or commit they came from.

        An interrupted run keeps to the ones that its shards were planned around.
        """
        same_weights = {*self.input_builds().values(), earlier_build(self.backbone)}
        donors = {}
        for entry in [] if self.forced else self.cache.entries(self.name):
            manifest = Manifest.read(entry.home)
            if not manifest or manifest.metadata.get("network") != self._network(manifest.inputs):
                continue
            if same_weights.issuperset(manifest.inputs.values()) and entry.complete:
                donors[entry.key] = entry, manifest
        planned = self._interrupted_plan().get("donors")
        if planned is not None and donors.keys() >= set(planned):
            return [donors[key] for key in planned]
        return list(donors.values())

    def _interrupted_plan(self) -> dict[str, Any]:
        try:
            return dict(read_json(self.entry.home / _DONORS))
        except (FileNotFoundError, ValueError):
            return {}

    def _extracted_by(self, shard: int) -> np.ndarray:
        positions = self.shard_rows(shard)
        return positions[self._to_extract[positions]]

    def _bad_so_far(self) -> dict[str, str]:
        return {position: cause for shard in self.shard_metadata() for position, cause in shard["bad"].items()}


class _InDatasetOrder(Rows):
    def __init__(self, parts: list[np.ndarray], positions: np.ndarray, device: torch.device) -> None:
        super().__init__(parts, device)
        self.positions = positions

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return super().__getitem__(self.positions[rows])


@dataclass(frozen=True)
class Features:
    """The features of a data set's rows: one stage for the captioned images, and one for the class folders."""

    stages: Sequence[FeaturesStage | GivenFeaturesStage]

    @property
    def backbone(self) -> BackboneStage | None:
        """None for the user's own features."""
        return self.stages[0].backbone if isinstance(self.stages[0], FeaturesStage) else None

    def rows(self, name: str, device: torch.device) -> Rows:
        positions, offset = [], 0
        for stage in self.stages:
            positions.append(offset + stage.files.position_of)
            offset += stage.images
        return _InDatasetOrder([stage.array(name) for stage in self.stages], np.concatenate(positions), device)

    def pixel_reader(self, dataset: Dataset) -> Callable[[np.ndarray], np.ndarray]:
        """From rows to their photos as the backbone is given them, (rows, size, size, 3)."""
        assert self.backbone
        preprocessing = preprocessing_of(self.backbone.settings)
        return lambda rows: read_pixels(preprocessing, [str(dataset.path(row)) for row in rows])

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without the images that could not be read."""
        bad, offset = [], 0
        for stage in self.stages:
            bad.append(offset + stage.bad_rows())
            offset += len(stage.files.position_of)
        return rows[~np.isin(rows, np.concatenate(bad))]
