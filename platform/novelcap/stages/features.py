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
from novelcap.data.dataset import Dataset
from novelcap.devices import default_device
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.image_arrays import ImageArrays
from novelcap.stages.image_files import ImageFiles
from novelcap.storage.files import read_json, write_json
from novelcap.training.arrays import Rows
from novelcap.vision.extraction import extract
from novelcap.vision.pixels import read_pixels

_FINGERPRINTS, _DONORS = "images.npy", "donors.json"


@dataclass(frozen=True)
class _Donor:
    """An earlier entry that holds some of a stage's images."""

    entry: Entry
    positions: np.ndarray  # where it holds each of the stage's images, or -1


class FeaturesStage(ImageArrays):
    name = "features"
    scratch = (*ImageArrays.scratch, _DONORS)

    def __init__(self, cache: Cache, files: ImageFiles, backbone: BackboneStage, max_bad: float) -> None:
        self.files, self.backbone, self.max_bad = files, backbone, max_bad
        self.fit, self.grid, self.images = backbone.settings.fit, backbone.settings.grid, len(files.fingerprints)
        self.view = files.order_digest
        self._donors: list[_Donor] = []
        self._to_extract = np.ones(self.images, dtype=bool)
        inputs = {"images": files.digest, "fit": self.fit, "grid": self.grid}
        super().__init__(cache, [backbone], inputs, files.images.root.name)

    def prepare(self) -> None:
        super().prepare()
        self._donors, self._to_extract = [], np.ones(self.images, dtype=bool)
        for entry, bad in self._entries_to_copy_from():
            held = np.load(entry.folder / _FINGERPRINTS)
            # An image that could not be read is tried again.
            position = {each: at for at, each in enumerate(held.tolist()) if str(at) not in bad}
            positions = np.array([position.get(each, -1) for each in self.files.fingerprints.tolist()])
            if (self._to_extract & (positions >= 0)).any():
                self._donors.append(_Donor(entry, positions))
                self._to_extract &= positions < 0
            if not self._to_extract.any():
                break
        write_json(self.entry.home / _DONORS, [donor.entry.key for donor in self._donors])

    def missing_shards(self) -> list[int]:
        return [index for index in super().missing_shards() if len(self._extracted_by(index))]

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        from novelcap.vision.saved_backbone import for_inference, load_backbone

        device, images = default_device(), self.files.images
        network = for_inference(load_backbone(self.backbone.folder, self.fit, self.grid), device)

        def work(index: int) -> dict[str, Any]:
            positions = self._extracted_by(index)
            rows = self.files.row_at[positions].tolist()
            (pooled, regions), bad = extract(network, network.preprocessing, list(map(images.path, rows)), device)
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
        np.save(self.folder / _FINGERPRINTS, self.files.fingerprints)
        bad = self._bad_so_far()
        return {"network": self._network(), "bad": bad, "warnings": [f"Skipped {cause}." for cause in bad.values()]}

    def bad_rows(self) -> np.ndarray:
        bad = self.metadata["bad"]
        self.files.refuse_too_many(list(bad.values()), self.max_bad)
        return np.flatnonzero(np.isin(self.files.position_of, list(map(int, bad))))

    def _network(self) -> str:
        """Equal for entries that would give one image the same features."""
        return digest([self.version, self.input_builds(), self.fit, self.grid])

    def _entries_to_copy_from(self) -> list[tuple[Entry, dict[str, str]]]:
        """Each with its unreadable images. An interrupted run keeps to those that its shards were planned around."""
        found, network = {}, self._network()
        for entry in [] if self.forced else self.cache.entries(self.name):
            if (manifest := entry.manifest()) and manifest.metadata.get("network") == network:
                found[entry.key] = entry, manifest.metadata["bad"]
        try:
            return [found[key] for key in read_json(self.entry.home / _DONORS)]
        except (FileNotFoundError, ValueError, KeyError):
            self.entry.drop(self.scratch)
            return list(found.values())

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
        from novelcap.vision.backbones import preprocessing_of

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
