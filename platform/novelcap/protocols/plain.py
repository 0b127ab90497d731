"""Plain captioning: no object is novel, and every pair is kept."""

from novelcap.data.protocols import BenchmarkRules


class Plain(BenchmarkRules):
    name = "plain"
    objects = ()
    official_sizes = (
        (82_783, 5_000, 5_000),  # Karpathy's COCO
        (113_287, 5_000, 5_000),  # the same with restval
        (29_000, 1_014, 1_000),  # Karpathy's Flickr30k
    )
