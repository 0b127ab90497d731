"""Stages whose output is arrays with a row for each image."""

import math
from pathlib import Path

import numpy as np

from novelcap.cache.stage import Sharded
from novelcap.storage.files import atomic


class ImageArrays(Sharded):
    images: int

    @property
    def shard_size(self) -> int:
        return min(256, max(4, math.ceil(self.images / 8)))

    @property
    def shards(self) -> int:  # type: ignore[override]
        return math.ceil(self.images / self.shard_size)

    def shard_rows(self, index: int) -> np.ndarray:
        return np.arange(index * self.shard_size, min(self.images, (index + 1) * self.shard_size))

    def write_shard(self, index: int, name: str, array: np.ndarray) -> None:
        with atomic(self.shard_path(index, f"{name}.npy")) as scratch:
            np.save(scratch, array)

    def read_shard(self, index: int, name: str) -> np.ndarray:
        return np.asarray(np.load(self.shard_path(index, f"{name}.npy")))

    def join_shards(self, name: str) -> None:
        """One file to map, written a shard at a time so that memory does not grow with it."""
        with atomic(self._path(name)) as scratch, scratch.open("wb") as file:
            for index in range(self.shards):
                shard = self.read_shard(index, name)
                if index == 0:
                    header = {
                        "descr": shard.dtype.str,
                        "fortran_order": False,
                        "shape": (self.images, *shard.shape[1:]),
                    }
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(shard.tobytes())

    def array(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self._path(name), mmap_mode="r"))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npy"
