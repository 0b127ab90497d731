"""What the named protocols look like on their full data."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from novelcap.data.readers.common import Photo


@dataclass(frozen=True)
class FullProtocol:
    totals: dict[str, int]
    ids: dict[str, str]  # for each split, `ids_digest` of its official list

    def departures(self, photos: Sequence[Photo], seeded: bool) -> list[str]:
        if seeded:
            return ["a seeded split in place of the official lists"]
        differing = [
            split
            for split, digest in self.ids.items()
            if ids_digest([photo.id for photo in photos if photo.split == split]) != digest
        ]
        return [f"other images than the official lists' in {', '.join(differing)}"] if differing else []


def ids_digest(ids: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(sorted(ids)).encode()).hexdigest()[:16]


def _totals(*counts: int) -> dict[str, int]:
    names = (
        "training images",
        "paired training images",
        "val images",
        "val positives",
        "test images",
        "test positives",
    )
    return dict(zip(names, counts, strict=True))


FULL_PROTOCOLS = {
    "heldout-coco": FullProtocol(
        _totals(82_783, 70_194, 20_252, 3_018, 20_252, 3_024),
        {"train": "86123ec910e2598d", "val": "ce9380889321f7b8", "test": "c5f702fa0ca50f69"},
    ),
    "heldout-flickr8k": FullProtocol(
        {"training images": 6_000, "val images": 1_000, "test images": 1_000},
        {"train": "36510bd90ccee351", "val": "51c9cff8a4e3cd84", "test": "dcb37c9f44f9c087"},
    ),
}

# The images in train, val and test of the official splits whose ids are not recorded here.
_OFFICIAL_SIZES = {
    "Karpathy's COCO": (82_783, 5_000, 5_000),
    "Karpathy's COCO with restval": (113_287, 5_000, 5_000),
    "Karpathy's Flickr30k": (29_000, 1_014, 1_000),
    "nocaps": (118_287, 4_500, 10_600),
}


def is_official_split(photos: Sequence[Photo]) -> bool:
    """Whether the photos are split as a benchmark was published. Its lists then stay as they are, faults included."""
    sizes = Counter(photo.split for photo in photos)
    if (sizes["train"], sizes["val"], sizes["test"]) in _OFFICIAL_SIZES.values():
        return True
    return any(not full.departures(photos, seeded=False) for full in FULL_PROTOCOLS.values())
