"""The paper's ImageNet protocol: the novel objects are classes, whose images have a label and no references."""

from collections.abc import Sequence

from novelcap.data.protocols import BenchmarkRules
from novelcap.data.readers.common import Photo


class ImageNet(BenchmarkRules):
    name = "imagenet"
    selection = ("accuracy",)

    def departures(self, photos: Sequence[Photo], seeded: bool) -> list[str]:
        return ["the paper's list of ImageNet classes is not public, so these are other classes"]
