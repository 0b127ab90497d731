"""nocaps (Agrawal et al., ICCV 2019): train on all of COCO's pairs, and caption Open Images' photos."""

from collections import Counter
from collections.abc import Sequence

from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.protocols import BenchmarkRules
from novelcap.data.readers.common import Photo

_DOMAINS = ("in-domain", "near-domain", "out-domain")
_MAX_MENTIONS = 1_000


class Nocaps(BenchmarkRules):
    name = "nocaps"
    holds_out = False
    selection = ("cider",)
    official_sizes = ((118_287, 4_500, 10_600),)

    def novel_among(self, listed: Sequence[NovelObject], captions: Sequence[str]) -> list[NovelObject]:
        """Those that the training captions seldom name."""
        matcher = Matcher([novel.forms for novel in listed])
        mentions = Counter(index for caption in captions for index in matcher.occurrences(caption))
        return [novel for index, novel in enumerate(listed) if mentions[index] <= _MAX_MENTIONS]

    @classmethod
    def recognized_subsets(cls, photos: Sequence[Photo]) -> list[str]:
        return ["domain"] if all(photo.fields.get("domain") in _DOMAINS for photo in photos) else []
