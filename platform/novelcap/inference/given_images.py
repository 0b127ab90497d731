"""The forms in which a program may hand over an image: a path, a file's bytes, a PIL image or an array."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from novelcap.errors import UserError
from novelcap.vision.images import BadImage, ImageSource, check_header

GivenImage = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray
_BYTES = (bytes, bytearray, memoryview)


def one_or_many(images: GivenImage | Iterable[GivenImage]) -> Iterable[Any]:
    if isinstance(images, np.ndarray):
        many = images.ndim == 4 or (images.ndim == 1 and images.dtype.kind in "OSU")  # a batch, or a column of paths
    else:
        many = isinstance(images, Iterable) and not isinstance(images, (str, io.IOBase, *_BYTES))
    return images if many else [images]  # type: ignore[return-value]


def named_picture(image: Any, index: int) -> tuple[str, ImageSource]:
    """What to call the image in results and messages, and the image in a form that the backbones read."""
    if isinstance(image, str | os.PathLike):
        image = Path(image)
    if hasattr(image, "read_bytes"):  # a path, here or in a bucket
        return str(image), image
    name = f"image {index}"
    if isinstance(image, io.IOBase):
        image = image.read()
    if isinstance(image, _BYTES):
        return name, bytes(image)
    if isinstance(image, Image.Image):
        # Pillow reads an opened file late, and the reading threads would clash over an image that is given twice.
        with suppress(OSError, BadImage):  # the thread that reads it says why
            check_header(image)
            image.load()
        return name, image
    if isinstance(image, np.ndarray):
        return name, _from_array(image, name)
    raise UserError(
        f"Cannot caption {name}, of type {type(image).__name__}. "
        "Give a path, a file's bytes, a PIL image or a NumPy array."
    )


def _from_array(array: np.ndarray, name: str) -> Image.Image:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))):
        raise UserError(
            f"Cannot caption {name}, an array of shape {array.shape}. "
            "Give (height, width) or (height, width, channels), with 1, 3 (RGB) or 4 (RGBA) channels."
        )
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise UserError(f"Cannot caption {name}, an array of {array.dtype}. Give uint8, or floats from 0 to 1.")
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
