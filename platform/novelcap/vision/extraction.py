"""Runs a network over image files, reading ahead, and going on past a bad file."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from novelcap.devices import mixed_precision, to_device
from novelcap.storage.places import is_remote
from novelcap.vision.images import BadImage, ImageSource, Preprocessing

# Pixels in a batch. A CPU is fastest when the activations stay in its cache.
_PIXELS = {"cpu": 4 * 224**2, "cuda": 128 * 224**2}
_DOWNLOADS = 16


class ImageReader:
    """Decodes one batch ahead of the one in use. Keep it between calls of `extract`, and it reads across them too."""

    def __init__(self, preprocessing: Preprocessing, device: torch.device) -> None:
        self.preprocessing, self.batch_size = preprocessing, max(1, _PIXELS[device.type] // preprocessing.size**2)
        self.upcoming: Sequence[Path] = ()  # the files of the next call, as far as they are known
        self._begun: dict[Path, Future[np.ndarray]] = {}

    def batches(self, images: Sequence[ImageSource], bad: dict[int, str]) -> Iterator[np.ndarray]:
        """A bad image is black, and `bad` gets its index and the cause."""
        # A thread that reads from a bucket mostly waits.
        pool = ThreadPoolExecutor(max(torch.get_num_threads(), _DOWNLOADS if any(map(is_remote, images[:1])) else 1))
        size, side = self.batch_size, self.preprocessing.size

        def begin(image: ImageSource) -> Future[np.ndarray]:
            begun = self._begun.pop(image, None) if isinstance(image, Path) else None
            return begun or pool.submit(self.preprocessing, image)

        ahead = list(map(begin, images[:size]))
        for start in range(0, len(images), size):
            current, ahead = ahead, list(map(begin, images[start + size : start + 2 * size]))
            if not ahead:
                self._begun = {path: begin(path) for path in self.upcoming[:size]}
            pixels = np.zeros((len(current), side, side, 3), np.uint8)
            for index, decoding in enumerate(current):
                try:
                    pixels[index] = decoding.result()
                except BadImage as error:
                    bad[start + index] = str(error)
            yield pixels
        pool.shutdown(wait=False)


@torch.inference_mode()
def extract(
    network: Callable[[Tensor], Sequence[Tensor]],
    reader: Preprocessing | ImageReader,
    images: Sequence[ImageSource],
    device: torch.device,
) -> tuple[list[np.ndarray], dict[int, str]]:
    """Each of the network's outputs as float16, a row for each image, and the cause for each bad one's index."""
    if isinstance(reader, Preprocessing):
        reader = ImageReader(reader, device)
    outputs, bad = [], dict[int, str]()
    for pixels in reader.batches(images, bad):
        with mixed_precision(device):
            outputs.append([part.float().clamp(-65504, 65504).half() for part in network(to_device(pixels, device))])
    return [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)], bad
