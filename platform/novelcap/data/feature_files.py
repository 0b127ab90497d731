"""Features that a user already has: an array for each image, under its id or its file's name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile

import numpy as np
from safetensors import SafetensorError, safe_open

from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, cause_of, examples
from novelcap.storage.places import is_remote, place

# What the usual region extractors call the features in an image's .npz, beside its boxes.
_FIELDS = ("features", "feat", "x")


class FeatureFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        if is_remote(path) or not (path.is_dir() or (path.is_file() and path.suffix in (".npz", ".safetensors"))):
            raise UserError(f"backbone.features must be a local folder, .npz or .safetensors file, and {path} is none.")

    def sizes(self) -> list[int]:
        """Of its files, in the order of their names."""
        stamps = place(self.path).stamps() if self.path.is_dir() else {"": place(self.path).stamp()}
        return [stamps[name].size for name in sorted(stamps)]

    def reader(self, photos: list[Photo]) -> Callable[[int], np.ndarray]:
        """A function from a photo's number to its (regions, width). Refuses photos that have no features."""
        with self._reading(self.path.name):
            names, load = self._contents()
        stored = [next((names[key] for key in _keys(photo) if key in names), "") for photo in photos]
        lacking = [photo.id for photo, name in zip(photos, stored, strict=True) if not name]
        if lacking:
            raise UserError(
                f"{self.path} has no features for {len(lacking):,} of the {len(photos):,} images: {examples(lacking)}. "
                f"They are found by an image's id or file name, and it holds {examples(list(names)) or 'none'}."
            )

        def read(number: int) -> np.ndarray:
            with self._reading(stored[number]):
                array = np.asarray(load(stored[number]), dtype=np.float32)
            if not array.size or not array.ndim or not (np.abs(array) <= np.finfo(np.float16).max).all():
                raise UserError(
                    f"The features {stored[number]} in {self.path} are empty, NaN or beyond float16's range."
                )
            return array.reshape(-1, array.shape[-1])

        return read

    def other_arrays(self) -> list[str]:
        """What an image's .npz holds beside its features, going by the first."""
        names = self._contents()[0].values() if self.path.is_dir() else []
        first = next((name for name in names if name.endswith(".npz")), None)
        if not first:
            return []
        with self._reading(first), np.load(self.path / first) as archive:
            return [name for name in archive if name not in _FIELDS] if len(archive) > 1 else []

    def _contents(self) -> tuple[dict[str, str], Callable[[str], Any]]:
        """From keys to stored names, and a reader of those."""
        if self.path.is_dir():
            files = [name for name in sorted(place(self.path).stamps()) if name.endswith((".npy", ".npz"))]
            return {PurePosixPath(name).stem: name for name in files}, self._read_file
        if self.path.suffix == ".npz":
            archive = np.load(self.path)
            return {name: name for name in archive}, archive.__getitem__
        tensors = safe_open(self.path, "pt")  # NumPy has no bfloat16
        return {name: name for name in tensors.keys()}, lambda name: tensors.get_tensor(name).float()  # noqa: SIM118

    def _read_file(self, name: str) -> Any:
        if name.endswith(".npy"):
            return np.load(self.path / name)
        with np.load(self.path / name) as archive:
            fields = [field for field in _FIELDS if field in archive] or list(archive)
            if len(fields) != 1:
                raise UserError(f"{self.path / name} holds {examples(fields)}. Give one array, or name it `features`.")
            return archive[fields[0]]

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, EOFError, BadZipFile, SafetensorError) as error:
            raise UserError(f"Cannot read the features {name} in {self.path}: {cause_of(error)}") from error


def _keys(photo: Photo) -> tuple[str, ...]:
    file = PurePosixPath(photo.file)
    return photo.id, file.name, file.stem
