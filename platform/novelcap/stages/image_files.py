"""What the file system says of a set of images, asked once. An image counts by its name, size and time of change."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from novelcap.cache.keys import digest
from novelcap.data.dataset import ImageSet
from novelcap.errors import UserError, examples
from novelcap.storage.paths import sizes_and_times


@dataclass(frozen=True)
class ImageFiles:
    """A row is an image's number in its set, and a position is its file's number in the order of names."""

    images: ImageSet
    empty: list[str]  # the names of missing and empty files
    fingerprints: np.ndarray  # by position
    row_at: np.ndarray  # by position
    position_of: np.ndarray  # by row
    digest: str  # the same for the same files in any order
    order_digest: str
    sizes_digest: str  # of names and sizes alone, which a copy of the files has too

    @classmethod
    def of(cls, images: ImageSet, generated_as: str = "") -> "ImageFiles":
        """`generated_as` names generated images, whose sizes and times then do not count."""
        row_of = {photo.file: row for row, photo in enumerate(images.photos)}
        names = sorted(row_of)
        found = list(zip(names, sizes_and_times(images.path(row_of[name]) for name in names), strict=True))
        identities = [(name, generated_as) if generated_as else (name, *file) for name, file in found]
        fingerprints = np.array([hashlib.sha256(repr(each).encode()).digest() for each in identities], dtype="S16")
        position = {name: at for at, name in enumerate(names)}
        position_of = np.array([position[photo.file] for photo in images.photos], dtype=np.int64)
        return cls(
            images,
            [name for name, (size, _) in found if not size],
            fingerprints,
            np.array([row_of[name] for name in names], dtype=np.int64),
            position_of,
            digest(fingerprints),
            digest(position_of),
            digest([(name, size) for name, (size, _) in found]),
        )

    def sample(self) -> list[Path]:
        """The first file that is there, if any."""
        empty = set(self.empty)
        first = next((row for row, photo in enumerate(self.images.photos) if photo.file not in empty), None)
        return [] if first is None else [self.images.path(first)]

    def refuse_too_many(self, bad: Sequence[str], max_share: float) -> None:
        refuse_too_many_bad(bad, len(self.images.photos), self.images.root, max_share)


def refuse_too_many_bad(bad: Sequence[str], total: int, root: Path, max_share: float) -> None:
    if len(bad) > max_share * total:
        raise UserError(
            f"{len(bad):,} of the {total:,} images in {root} cannot be read, "
            f"over the limit of {100 * max_share:g}%: {examples(bad)}. "
            "Mend the files or the path, or raise data.max_bad_images."
        )
