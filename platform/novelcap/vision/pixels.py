"""What a reading task of fine-tuning runs. It is apart from the networks so that a reader need not import PyTorch."""

from pathlib import Path

import numpy as np

from novelcap.storage.paths import within
from novelcap.vision.images import Preprocessing


def read_pixels(preprocessing: Preprocessing, paths: list[str]) -> np.ndarray:
    """Bytes (paths, size, size, 3). Each path is a file's or an s3:// URL."""
    return np.stack([preprocessing(within(Path(), path)) for path in paths])
