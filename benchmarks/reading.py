"""What a reading task of fine-tuning costs, with few images in the data set and with many."""

import os
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.generated import photos
from benchmarks.measure import report
from novelcap.cluster.image_stream import IMAGES_PER_TASK, stream
from novelcap.cluster.start import embedded_ray
from novelcap.vision.images import Preprocessing
from novelcap.vision.pixels import read_pixels

SIZES, TASKS, SKIPPED = (8_000, 440_000), 20, 4
VGG_AT_565 = Preprocessing(565, "pad", 1.0, "bilinear", (0.5,) * 3, (0.5,) * 3)


def task_seconds(files: list[Path], images: int, log: Path) -> tuple[float, float]:
    """CPU seconds from the start of one task to that of the next, in the reader and in the training's process."""
    read = partial(read_pixels, VGG_AT_565)

    def load(paths: list[str]) -> np.ndarray:
        with log.open("a") as file:
            file.write(f"{os.getpid()} {time.process_time()}\n")
        return read(paths)

    batches = [[str(files[index % len(files)])] for index in range(images)]
    received = [time.process_time() for _ in islice(stream(load, batches), TASKS * IMAGES_PER_TASK + 1)]
    starts = np.loadtxt(log)[::IMAGES_PER_TASK][SKIPPED:TASKS]
    same_reader = np.diff(starts[:, 0]) == 0
    in_training = np.diff(received[::IMAGES_PER_TASK][SKIPPED:]).mean()
    return float(np.median(np.diff(starts[:, 1])[same_reader])), float(in_training)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, embedded_ray(gpus=0):
        photos(files := [Path(folder, f"{index}.jpg") for index in range(50)], (640, 480))
        few, many = (task_seconds(files, images, Path(folder, f"{images}.log")) for images in SIZES)
    for where, before, after in zip(("the reader", "the training's process"), few, many, strict=True):
        figures = f"{after:.3f} s with {SIZES[1]:,} images against {before:.3f} s with {SIZES[0]:,}"
        report(
            f"CPU time of a reading task, in {where}", figures, f"{after / before:.2f}x", "1.2x", after < 1.2 * before
        )


if __name__ == "__main__":
    main()
