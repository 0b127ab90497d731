"""Stages whose output is arrays with a row for each image."""

import math
from functools import cached_property

import numpy as np

from novelcap.cache.stage import Sharded, Stage
from novelcap.cache.work import Work
from novelcap.storage.places import atomic
from novelcap.training.workers import Worker


def read_array(stage: Stage, name: str, images: int) -> np.ndarray:
    """Maps a stage's NAME.npy into memory. A stand-in holds only a few images, so its first stands for all."""
    array = np.asarray(np.load(stage.folder / f"{name}.npy", mmap_mode="r"))
    return np.broadcast_to(array[0], (images, *array.shape[1:])) if stage.stands_in else array


class ImageArrays(Sharded):
    """Each shard writes its rows of some named arrays, and `finish` joins them."""

    images: int

    @property
    def items(self) -> int:  # type: ignore[override]
        return self.images

    @cached_property
    def shard_size(self) -> int:  # type: ignore[override]
        return min(256, max(4, math.ceil(self.images / 8)))

    def rehearse(self, worker: Worker) -> Work:
        work = super().rehearse(worker)
        for path in list(self.folder.glob("shard-*.npy")):
            path.rename(self.folder / path.name.partition(".")[2])
        return work

    def write_shard(self, index: int, name: str, array: np.ndarray) -> None:
        with atomic(self.shard_path(index, f"{name}.npy")) as scratch:
            np.save(scratch, array)

    def read_shard(self, index: int, name: str) -> np.ndarray:
        return np.asarray(np.load(self.shard_path(index, f"{name}.npy")))

    def join_shards(self, name: str) -> None:
        """One file to map, written a shard at a time so that memory does not grow with it."""
        with atomic(self.folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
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
        return read_array(self, name, self.images)
