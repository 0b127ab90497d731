"""The seeds of sampled decoding. An image's draws depend on the run's seed and on its own pixels, not on its batch."""

import hashlib
from collections.abc import Iterable

from novelcap.config.schema import Decode
from novelcap.vision.images import BadImage, ImageSource, load_rgb


def sampling_seeds(settings: Decode, seed: int, images: Iterable[ImageSource]) -> list[int] | None:
    """One seed for each image, or None if the method draws nothing.

    Features would be cheaper to hash, but their last bits change with the batch and the device.
    """
    if not settings.draws:
        return None
    seeds = []
    for image in images:
        try:
            pixels = load_rgb(image).tobytes()
        except BadImage:
            pixels = b""  # feature extraction reports it, and its caption is dropped
        seeds.append(int.from_bytes(hashlib.sha256(b"%d/" % seed + pixels).digest()[:8]))
    return seeds
