"""From an image file to the square of pixels that a backbone takes."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from novelcap.storage.paths import is_remote, read_bytes

MAX_PIXELS = 150_000_000


class BadImage(Exception):
    """A file that cannot be read as a whole picture."""


def load_rgb(path: Path, at_least: int | None = None) -> Image.Image:
    """The picture as a viewer shows it. A big JPEG is decoded smaller, down to `at_least` pixels a side."""
    source = _downloaded(path) if is_remote(path) else path
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                file.draft(None, (at_least, at_least))
            return _to_rgb(ImageOps.exif_transpose(file))
    except Image.DecompressionBombError as error:
        raise BadImage(f"more than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error
    except Image.UnidentifiedImageError as error:
        raise BadImage("the file is empty or not an image") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise BadImage(str(error)) from error


def _downloaded(path: Path) -> io.BytesIO:
    """Any other failure is the bucket's, and must not be remembered as a bad image."""
    try:
        return io.BytesIO(read_bytes(path))
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit values at 255 instead of scaling them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@dataclass(frozen=True)
class Preprocessing:
    size: int
    fit: str
    crop_share: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, path: Path) -> np.ndarray:
        """Bytes of shape (size, size, 3). The backbone normalises them on its own device."""
        # The margin of two keeps reduced decoding from showing after the resize.
        image = load_rgb(path, at_least=2 * self.size)
        resample = Image.Resampling[self.interpolation.upper()]
        square = (self.size, self.size)
        if self.fit == "squash":
            return np.asarray(image.resize(square, resample))
        if self.fit == "pad":
            scale = self.size / max(image.size)
            width, height = (max(1, round(side * scale)) for side in image.size)
            canvas = Image.new("RGB", square, tuple(round(255 * channel) for channel in self.mean))
            canvas.paste(image.resize((width, height), resample))
            return np.asarray(canvas)
        side = min(image.size) * self.crop_share
        left, top = (image.width - side) / 2, (image.height - side) / 2
        return np.asarray(image.resize(square, resample, box=(left, top, left + side, top + side)))
