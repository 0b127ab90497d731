"""Held-out Flickr8k: novelcap's own small counterpart of held-out MSCOCO, on Flickr8k's official lists."""

from typing import ClassVar

from novelcap.data.objects import NovelObject
from novelcap.data.protocols import BenchmarkRules


class HeldOutFlickr8k(BenchmarkRules):
    name = "heldout-flickr8k"
    objects = (
        NovelObject.of("bench", ["benches"]),
        NovelObject.of("boat", ["boats"]),
        NovelObject.of("frisbee", ["frisbees"]),
        NovelObject.of("horse", ["horses"]),
        NovelObject.of("motorcycle", ["motorcycles", "motorbike", "motorbikes"]),
        NovelObject.of("pool", ["pools"]),
        NovelObject.of("skateboard", ["skateboards"]),
        NovelObject.of("swing", ["swings"]),
    )
    published_counts: ClassVar = {"training images": 6_000, "val images": 1_000, "test images": 1_000}
    official_ids: ClassVar = {"train": "36510bd90ccee351", "val": "51c9cff8a4e3cd84", "test": "dcb37c9f44f9c087"}
