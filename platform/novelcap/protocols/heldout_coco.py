"""Held-out MSCOCO (Hendricks et al., CVPR 2016): eight objects, on DCC's lists of images."""

from typing import ClassVar

from novelcap.data.objects import NovelObject
from novelcap.data.protocols import BenchmarkRules
from novelcap.data.tokens import dcc_words

# DCC's three word lists differ, and the published numbers depend on it: "buses" is no mention.
_BUS = ("bus", "buses", "busses")
_RACKET = ("racket", "rackets")


class HeldOutCoco(BenchmarkRules):
    name = "heldout-coco"
    objects = (
        NovelObject.of("bottle", ["bottles"]),
        NovelObject("bus", removal=_BUS, positive=_BUS, mention=("bus", "busses")),
        NovelObject.of("couch", ["couches", "sofa", "sofas"]),
        NovelObject.of("microwave", ["microwaves"]),
        NovelObject.of("pizza", ["pizzas"]),
        NovelObject(
            "racket",
            removal=(*_RACKET, "rackett", "racquet", "racquets"),
            positive=(*_RACKET, "rackett", "raquet"),
            mention=(*_RACKET, "racquet", "racquets"),
        ),
        NovelObject.of("suitcase", ["suitcases", "luggage", "luggages"]),
        NovelObject.of("zebra", ["zebras"]),
    )
    published_counts: ClassVar = {
        "training images": 82_783,
        "paired training images": 70_194,
        "val images": 20_252,
        "val positives": 3_018,
        "test images": 20_252,
        "test positives": 3_024,
    }
    official_ids: ClassVar = {"train": "86123ec910e2598d", "val": "ce9380889321f7b8", "test": "c5f702fa0ca50f69"}

    def mention_words(self, caption: str) -> list[str]:
        return dcc_words(caption)
