"""Runs a network over image files, reading ahead, and going on past a bad file."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from novelcap.devices import mixed_precision, to_device
from novelcap.storage.places import is_remote
from novelcap.vision.images import BadImage, ImageSource, Preprocessing

# Pixels in a batch. A CPU is fastest when the activations stay in its cache.
_PIXELS = {"cpu": 4 * 224**2, "cuda": 128 * 224**2}
_DOWNLOADS = 16


@torch.inference_mode()
def extract(
    network: Callable[[Tensor], Sequence[Tensor]],
    preprocessing: Preprocessing,
    images: Sequence[ImageSource],
    device: torch.device,
) -> tuple[list[np.ndarray], dict[int, str]]:
    """Each of the network's outputs as float16, a row for each image, and the cause for each bad one's index."""
    bad: dict[int, str] = {}

    def load(index: int) -> np.ndarray:
        try:
            return preprocessing(images[index])
        except BadImage as error:
            bad[index] = str(error)
            return np.zeros((preprocessing.size, preprocessing.size, 3), np.uint8)

    outputs = []
    size = max(1, _PIXELS[device.type] // preprocessing.size**2)
    # A thread that reads from a bucket mostly waits.
    threads = max(torch.get_num_threads(), _DOWNLOADS if any(map(is_remote, images[:1])) else 1)
    for pixels in _batches(load, len(images), size, threads):
        with mixed_precision(device):
            outputs.append([part.float().clamp(-65504, 65504).half() for part in network(to_device(pixels, device))])
    return [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)], bad


def _batches(load: Callable[[int], np.ndarray], count: int, size: int, threads: int) -> Iterator[np.ndarray]:
    with ThreadPoolExecutor(threads) as pool:
        ahead = pool.map(load, range(min(size, count)))
        for start in range(0, count, size):
            current, ahead = ahead, pool.map(load, range(start + size, min(start + 2 * size, count)))
            yield np.stack(list(current))
