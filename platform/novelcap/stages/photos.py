"""Stage: the photos of Parquet files or tars, unpacked. It runs while a job is planned, since the plan reads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.packed import read_unpacked, unpack
from novelcap.data.readers.common import Listing
from novelcap.errors import examples
from novelcap.storage.digests import content_digest
from novelcap.storage.paths import within


class PhotosStage(Stage):
    name = "photos"

    def __init__(self, cache: Cache, settings: schema.Paired, root: Path, shards: Sequence[str]) -> None:
        self.settings, self.root, self.shards = settings, root, shards
        contents = {shard: content_digest(within(root, shard), memory=cache.digests) for shard in shards}
        super().__init__(cache, [], {"shards": contents, "column": settings.image_column}, "(unpacked)")

    def finish(self) -> dict[str, Any]:
        return {"notes": unpack(self.root, self.shards, self.settings.image_column, self.folder)}

    def listing(self) -> Listing:
        """The photos' files are relative to the entry's home."""
        listing = read_unpacked(
            self.entry.home, self.settings.caption_column, f"{self.root} ({examples(self.shards, 1)})"
        )
        listing.notes += [f"the photos in {examples(self.shards)} are read from a copy in the workspace's cache."]
        listing.notes += self.metadata["notes"]
        return listing
