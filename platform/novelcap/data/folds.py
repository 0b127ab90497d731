"""Cross-validation: every image is tested once, by a model that has neither trained nor been selected on it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from novelcap.config.schema import Paired
from novelcap.data.dataset import Dataset
from novelcap.data.splits import shuffled_copies
from novelcap.errors import UserError


@dataclass
class CrossValidation(Dataset):
    """What the folds' captions are pooled over. An index is the same image here and in every fold.

    Its test split is every image, and its validation split is the folds' together. Nothing trains on it: its training
    split is the first fold's, and serves only to be counted.
    """

    folds: list[Dataset] = field(default_factory=list)

    @property
    def protocol(self) -> str:
        return f"{self.folds[0].protocol}-{len(self.folds)}-fold"

    @property
    def published_counts(self) -> Mapping[str, int]:
        return {}

    def captioned_indices(self, split: str) -> np.ndarray:
        folds = self.folds[:1] if split == "train" else self.folds
        return np.sort(np.concatenate([fold.captioned_indices(split) for fold in folds]))

    def digest(self, split: str) -> str:
        return hashlib.sha256(repr([fold.digest(split) for fold in self.folds]).encode()).hexdigest()[:20]


def cross_validation(dataset: Dataset, settings: Paired) -> CrossValidation:
    """A fold validates on images that the next one tests, so no image validates twice and those captions pool too."""
    assert settings.folds
    count, images = settings.folds, len(dataset.photos)
    order = shuffled_copies(dataset.photos, settings.split_seed)
    if len(order) < 3 * count:
        raise UserError(f"{len(order)} images are too few for {count} folds. Lower data.paired.folds.")
    parts = [order[number::count] for number in range(count)]
    departures = [*dataset.departures, f"{count}-fold cross-validation over all images"]

    def with_splits(splits: list[str]) -> Dataset:
        photos = [replace(photo, split=split) for photo, split in zip(dataset.photos, splits, strict=True)]
        captioned = replace(dataset.captioned, photos=photos)
        return Dataset(captioned, dataset.objects, departures=departures, rules=dataset.rules)

    folds = []
    for number, tested in enumerate(parts):
        splits = np.full(images, "train")
        validating = max(1, round(settings.val_share * (len(order) - len(tested))))
        splits[np.concatenate(tested)] = "test"
        splits[np.concatenate(parts[(number + 1) % count][:validating])] = "val"
        folds.append(with_splits(splits.tolist()))
        if not len(folds[-1].paired_indices):
            raise UserError(f"Every training image of fold {number + 1} names a novel object, so it has no pairs.")
    everything = with_splits(["test"] * images).captioned
    everything.notes = [*everything.notes, "the training counts are the first fold's, and the others are all folds'."]
    if len(order) < images:
        everything.notes.append(f"{images - len(order):,} images are copies of others, and go to the same folds.")
    return CrossValidation(everything, dataset.objects, departures=departures, rules=dataset.rules, folds=folds)
