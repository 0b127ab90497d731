"""From an image file to the square of pixels that a backbone takes."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from novelcap.storage.places import is_remote, place

# Without a list, Pillow opens all that it knows, and hands EPS to Ghostscript. TGA has no signature, so it is last.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "DIB", "JPEG2000", "PPM", "TGA")
# Medium-format cameras make 102 megapixels. Phones make JPEGs of 200, which are decoded at a fraction of their size.
MAX_MEGAPIXELS, MAX_JPEG_MEGAPIXELS = 110, 210
MAX_SIDE = 65_535  # resizing takes memory for each pixel of a side, however thin the picture is
ImageSource = Path | bytes | Image.Image  # a file, a file's content, or a picture that is already open

register_heif_opener()
# Pillow refuses any picture of more than twice its own limit.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_JPEG_MEGAPIXELS * 10**6 // 2)

# Reading threads take turns at large pictures, so that their memory does not add up.
_LARGE_PIXELS, _ONE_LARGE_PICTURE = 25_000_000, threading.Lock()
_STRIP_ROWS = 256
_TOO_LARGE = f"more than the limit of {MAX_MEGAPIXELS} megapixels, or {MAX_JPEG_MEGAPIXELS} for a JPEG"

# What undoes each EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BadImage(Exception):
    """A file that cannot be read as a whole picture."""


def load_rgb(picture: ImageSource, at_least: int | None = None) -> Image.Image:
    """The picture as a viewer shows it. A big JPEG is decoded smaller, down to `at_least` pixels a side."""
    if not isinstance(picture, bytes | Image.Image) and is_remote(picture):
        picture = _downloaded(picture)
    if isinstance(picture, Image.Image):
        with _failing_as_bad_image():
            check_header(picture)
            return _upright_rgb(picture)
    with _opened(picture) as file:
        if at_least:
            file.draft(None, (at_least, at_least))
        with _ONE_LARGE_PICTURE if file.width * file.height > _LARGE_PIXELS else nullcontext():
            return _upright_rgb(file)


def megapixels_of(content: bytes) -> float:
    """From the file's header alone. Raises `BadImage` for a format or a size that `load_rgb` refuses."""
    with _opened(content) as file:
        return file.width * file.height / 10**6


@contextmanager
def _opened(file: Path | bytes) -> Iterator[Image.Image]:
    """With its header read and checked, and nothing decoded."""
    source = io.BytesIO(file) if isinstance(file, bytes) else file
    with (
        _failing_as_bad_image(),
        warnings.catch_warnings(action="ignore"),
        Image.open(source, formats=FORMATS) as image,
    ):
        check_header(image)
        yield image


@contextmanager
def _failing_as_bad_image() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error
    except Image.UnidentifiedImageError as error:
        raise BadImage("the file is empty or not an image in a supported format") from error
    except (BadImage, MemoryError):
        raise
    except Exception as error:  # decoders raise all kinds of errors on a damaged file
        raise BadImage(" ".join(str(error).split()) or type(error).__name__) from error


def check_header(image: Image.Image) -> None:
    """Raises `BadImage` for a picture that is too large, or that waits to be decoded from an unsupported format."""
    if getattr(image, "tile", None) and image.format not in (*FORMATS, "MPO"):
        raise BadImage(f"{image.format} is not a supported format")
    limit = MAX_JPEG_MEGAPIXELS if image.format in ("JPEG", "MPO") else MAX_MEGAPIXELS
    if image.width * image.height > limit * 10**6:
        raise BadImage(_TOO_LARGE)
    if max(image.size) > MAX_SIDE:
        raise BadImage(f"more than the limit of {MAX_SIDE:,} pixels a side")


def _upright_rgb(image: Image.Image) -> Image.Image:
    """An 8-bit RGB copy, turned as its EXIF says, with any transparency laid on white."""
    image.load()
    # Pillow's exif_transpose also writes the tags back, which fails on any that has the wrong type.
    turn = None
    with suppress(Exception):
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(np.asarray(image))
    image = _on_white(image) if image.has_transparency_data else image.convert("RGB")
    image.info = {}  # or the copy would be turned again if it came back here
    return image if turn is None else image.transpose(turn)


def _on_white(image: Image.Image) -> Image.Image:
    """In strips, since blending holds three copies of what it blends."""
    blended = Image.new("RGB", image.size)
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height))).convert("RGBA")
        blended.paste(Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip), (0, top))
    return blended


def _downloaded(path: Path) -> bytes:
    """Any other failure is the bucket's, and must not be remembered as a bad image."""
    try:
        return place(path).read()
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error


def _eight_bits(values: np.ndarray) -> Image.Image:
    """Scales deep grey values, which Pillow would clip at 255."""
    is_float = values.dtype.kind == "f"
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if not is_float and 255 < high <= 65535:
        return Image.fromarray((values.clip(0) >> 8).astype(np.uint8))
    # Resampling leaves a picture of 0 to 1 slightly outside that range.
    if is_float and low > -0.25 and high < 2:
        values = values * 255.0
    elif low < 0 or high > 255:
        values = (values - low) * (255.0 / ((high - low) or 1))
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes a backbone's input. `fit` is the job's choice, and the rest is the publisher's.

    Args:
        size: The side of the square, in pixels.
        fit: As `backbone.fit`, which replaces it.
        crop_share: How much of the picture a crop keeps.
        interpolation: The name of one of Pillow's filters.
        mean: Of each channel, from 0 to 1. It and `std` are ImageNet's by default.

    Example:
        >>> Preprocessing(size=224, crop_share=0.875)(Path("photo.jpg")).shape
        (224, 224, 3)
    """

    size: int
    fit: str = "crop"
    crop_share: float = 1.0
    interpolation: str = "bicubic"
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    # What `fit: crop` takes `crop_share` of, in timm's words: the shorter side (center), each side (squash), or the
    # longer side (border).
    crop_mode: str = "center"

    def __call__(self, picture: ImageSource) -> np.ndarray:
        """Bytes of shape (size, size, 3). The backbone normalises them on its own device."""
        # The margin of two keeps reduced decoding from showing after the resize.
        image = load_rgb(picture, at_least=2 * self.size)
        resample = Image.Resampling[self.interpolation.upper()]
        square = (self.size, self.size)
        if self.fit == "squash":
            return np.asarray(image.resize(square, resample))
        if self.fit == "pad":
            scale = self.size / max(image.size)
            width, height = (max(1, round(side * scale)) for side in image.size)
            canvas = Image.new("RGB", square, self._mean_colour())
            canvas.paste(image.resize((width, height), resample))
            return np.asarray(canvas)
        return np.asarray(self._cropped(image, resample))

    def _cropped(self, image: Image.Image, resample: Image.Resampling) -> Image.Image:
        """A window on the picture's centre. Where it reaches past the picture, it is filled as timm fills it."""
        sides = {"center": [min(image.size)] * 2, "squash": image.size, "border": [max(image.size)] * 2}
        window_width, window_height = (side * self.crop_share for side in sides[self.crop_mode])
        width, height = min(window_width, image.width), min(window_height, image.height)
        left, top = (image.width - width) / 2, (image.height - height) / 2
        columns = max(1, round(self.size * width / window_width))
        rows = max(1, round(self.size * height / window_height))
        part = image.resize((columns, rows), resample, box=(left, top, left + width, top + height))
        canvas = Image.new(
            "RGB", (self.size, self.size), self._mean_colour() if self.crop_mode == "border" else "black"
        )
        canvas.paste(part, ((self.size - columns) // 2, (self.size - rows) // 2))
        return canvas

    def _mean_colour(self) -> tuple[int, ...]:
        return tuple(round(255 * channel) for channel in self.mean)
