"""What is known of a set of image files, asked once. An image counts by its name and its content."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from novelcap.cache.keys import digest
from novelcap.cache.stage import Source
from novelcap.data.dataset import ImageSet
from novelcap.errors import UserError, examples
from novelcap.storage.digests import photo_digests
from novelcap.storage.paths import within
from novelcap.storage.places import is_remote, stamps_of
from novelcap.vision.images import BadImage, load_rgb

# Decoding takes a few milliseconds an image, so a larger set is sampled unless asked.
_OPENED_BY_DEFAULT = 10_000


@dataclass
class ImageFiles:
    """A row is an image's number in its set, and a position is its file's number in the order of names."""

    images: ImageSet
    empty: list[str]  # the names of missing and empty files
    row_at: np.ndarray  # by position
    position_of: np.ndarray  # by row
    order_digest: str
    sizes_digest: str  # of names and sizes alone
    generated_as: str  # names generated images, whose files then need not be read
    _fingerprints: np.ndarray | None = None

    @classmethod
    def of(cls, images: ImageSet, generated_as: str = "") -> "ImageFiles":
        row_of = {photo.file: row for row, photo in enumerate(images.photos)}
        names = sorted(row_of)
        sizes = [stamp.size for stamp in stamps_of(images.path(row_of[name]) for name in names)]
        position = {name: at for at, name in enumerate(names)}
        position_of = np.array([position[photo.file] for photo in images.photos], dtype=np.int64)
        return cls(
            images,
            [name for name, size in zip(names, sizes, strict=True) if not size],
            np.array([row_of[name] for name in names], dtype=np.int64),
            position_of,
            digest(position_of),
            digest(list(zip(names, sizes, strict=True))),
            generated_as,
        )

    def names(self) -> list[str]:
        """By position."""
        return [self.images.photos[row].file for row in self.row_at.tolist()]

    def paths(self) -> list[Path]:
        """By position."""
        return [self.images.path(row) for row in self.row_at.tolist()]

    def fingerprints(self, memory: Path) -> np.ndarray:
        """Of each file's name and content, by position. `memory` is the folder that remembers the files' digests."""
        if self._fingerprints is None:
            names = self.names()
            contents = [self.generated_as] * len(names) if self.generated_as else photo_digests(self.paths(), memory)
            self._fingerprints = fingerprints_of(zip(names, contents, strict=True))
        return self._fingerprints

    def source(self, memory: Path) -> Source:
        """Photos in a bucket have no digest that a copy shares."""
        kind = "captioned" if any(photo.captions for photo in self.images.photos) else "class"
        content = None if is_remote(self.images.root) else digest(self.fingerprints(memory))
        empty = set(self.empty)
        present = (self.images.path(row) for row, photo in enumerate(self.images.photos) if photo.file not in empty)
        return Source(f"the {kind} images", content, self.sizes_digest, next(present, None))

    def open_images(self, max_bad: float, every_image: bool) -> list[str]:
        """Warnings about those that cannot be read. Refuses a share of them over `max_bad`."""
        names = [photo.file for photo in self.images.photos]
        sampled = not every_image and len(names) > _OPENED_BY_DEFAULT
        chosen = list(dict.fromkeys(self.empty + names[:: len(names) // 1000 if sampled else 1]))
        with ThreadPoolExecutor() as pool:
            causes = pool.map(_problem, (within(self.images.root, name) for name in chosen))
            bad = [f"{name} ({cause})" for name, cause in zip(chosen, causes, strict=True) if cause]
        self.refuse_too_many(bad, max_bad)
        warnings = [f"Will skip {image}." for image in bad]
        if sampled:
            warnings.append(
                f"Only {len(chosen):,} of the {len(names):,} images in {self.images.root} were opened; "
                "--all-images opens all."
            )
        return warnings

    def refuse_too_many(self, bad: Sequence[str], max_share: float) -> None:
        refuse_too_many_bad(bad, len(self.images.photos), self.images.root, max_share)


def _problem(path: Path) -> str | None:
    try:
        load_rgb(path, at_least=32)
    except BadImage as error:
        return str(error)
    return None


def fingerprints_of(identities: Iterable[tuple[str | int, ...]]) -> np.ndarray:
    return np.array([hashlib.sha256(repr(identity).encode()).digest() for identity in identities], dtype="S16")


def refuse_too_many_bad(bad: Sequence[str], total: int, root: Path, max_share: float) -> None:
    if len(bad) > max_share * total:
        raise UserError(
            f"{len(bad):,} of the {total:,} images in {root} cannot be read, "
            f"over the limit of {100 * max_share:g}%: {examples(bad)}. "
            "Mend the files or the path, or raise data.max_bad_images."
        )
