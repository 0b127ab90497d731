import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from novelcap.data.folders import image_files
from novelcap.inference.given_images import named_picture
from novelcap.package import PACKAGE_FOLDER
from novelcap.vision.images import BadImage, Preprocessing, load_rgb, megapixels_of

ORANGE = (230, 120, 30)


def picture():
    """Wider than tall, orange on the left and black on the right."""
    image = Image.new("RGB", (64, 32))
    image.paste(ORANGE, (0, 0, 32, 32))
    return image


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture().rotate(90, expand=True), {"format": "JPEG", "exif": exif}


FORMS = {
    "cmyk": (lambda: (picture().convert("CMYK"), {"format": "JPEG"}), ORANGE),
    "palette": (lambda: (picture().quantize(), {"format": "GIF"}), ORANGE),
    "png named jpg": (lambda: (picture(), {"format": "PNG"}), ORANGE),
    "opaque alpha": (lambda: (picture().convert("RGBA"), {"format": "PNG"}), ORANGE),
    "clear alpha": (lambda: (Image.new("RGBA", (64, 32), (9, 9, 9, 0)), {"format": "PNG"}), (255, 255, 255)),
    "grey": (lambda: (Image.new("L", (64, 32), 90), {"format": "JPEG"}), (90, 90, 90)),
    "16-bit": (lambda: (Image.fromarray(np.full((32, 64), 90 * 257, np.uint16)), {"format": "PNG"}), (90, 90, 90)),
    "exif": (rotated, ORANGE),
    "avif": (lambda: (picture(), {"format": "AVIF", "quality": 100}), ORANGE),
    "floats to 1": (lambda: (Image.new("F", (64, 32), 90 / 255), {"format": "TIFF"}), (90, 90, 90)),
    "floats to 255": (lambda: (Image.new("F", (64, 32), 90), {"format": "TIFF"}), (90, 90, 90)),
    "measurements": (lambda: (picture().convert("F").point(lambda x: x * 40 - 9), {"format": "TIFF"}), (255,) * 3),
    "small 32-bit": (lambda: (Image.new("I", (64, 32), 90), {"format": "TIFF"}), (90, 90, 90)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_picture_becomes_the_right_rgb(tmp_path, form):
    make, left = FORMS[form]
    image, options = make()
    image.save(tmp_path / "a.jpg", **options)
    loaded = load_rgb(tmp_path / "a.jpg")
    assert (loaded.mode, loaded.size) == ("RGB", (64, 32))
    assert loaded.getpixel((8, 16)) == pytest.approx(left, abs=4)


def test_a_folders_pictures_are_listed_whatever_their_kind(tmp_path):
    names = ["a.JPG", "b.avif", "c.jfif", "d.HEIC", "e.tiff"]
    for name in [*names, "._a.JPG", "notes.txt"]:
        (tmp_path / name).touch()
    assert image_files(tmp_path) == names


def test_a_phones_heic(tmp_path):
    pillow_heif.from_pillow(picture()).save(tmp_path / "a.HEIC", quality=95)
    assert load_rgb(tmp_path / "a.HEIC").getpixel((8, 16)) == pytest.approx(ORANGE, abs=4)


def test_a_mistyped_exif_tag_does_not_hide_the_picture_or_its_orientation(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 4, b"abc\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    picture().rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, dpi=(72, 72))
    loaded = load_rgb(tmp_path / "a.jpg")
    assert (loaded.size, loaded.getpixel((8, 16))) == ((64, 32), pytest.approx(ORANGE, abs=4))


def test_bytes_and_open_pictures_give_the_files_pixels(tmp_path):
    image, options = rotated()
    image.save(path := tmp_path / "a.jpg", **options)
    with Image.open(path) as opened:
        for same in (path.read_bytes(), opened, load_rgb(path)):
            np.testing.assert_array_equal(load_rgb(same), load_rgb(path))


def test_bad_files_say_why(tmp_path):
    whole = io.BytesIO()
    Image.effect_noise((200, 200), 50).save(whole, "JPEG")
    (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[:2000])
    (tmp_path / "empty.jpg").touch()
    Image.new("1", (20_000, 10_000)).save(tmp_path / "huge.png")
    for name, cause in {
        "cut.jpg": "truncated",
        "empty.jpg": "empty",
        "gone.jpg": "missing",
        "huge.png": "110 megapixels",
    }.items():
        with pytest.raises(BadImage, match=cause):
            load_rgb(tmp_path / name)


@pytest.mark.parametrize("kind", ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "GIF", "BMP", "DIB", "JPEG2000", "PPM", "TGA"])
def test_each_documented_format_is_read(kind):
    picture().save(file := io.BytesIO(), kind)
    assert load_rgb(file.getvalue()).getpixel((8, 16)) == pytest.approx(ORANGE, abs=6)


@pytest.mark.parametrize("kind", ["EPS", "PDF", "PCX", "ICO", "SGI", "IM", "DDS"])
def test_no_other_format_is_opened_whatever_its_name(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *_: pytest.fail("Ghostscript was started"))
    picture().save(tmp_path / "a.jpg", kind)
    for source in (tmp_path / "a.jpg", (tmp_path / "a.jpg").read_bytes()):
        with pytest.raises(BadImage, match="not an image in a supported format"):
            load_rgb(source)


def test_an_eps_that_the_caller_has_opened_is_not_decoded_either(monkeypatch):
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *_: pytest.fail("Ghostscript was started"))
    picture().save(file := io.BytesIO(), "EPS")
    _, source = named_picture(Image.open(file), 0)
    with pytest.raises(BadImage, match="EPS is not a supported format"):
        load_rgb(source)


def test_no_other_module_opens_images():
    openers = [path.name for path in PACKAGE_FOLDER.rglob("*.py") if "Image.open(" in path.read_text()]
    assert openers == ["images.py"]


def png_header(width, height):
    """A PNG that claims this size, and holds one pixel."""
    Image.new("RGBA", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


@pytest.mark.parametrize(
    ("size", "cause"),
    [((12_200, 12_200), "110 megapixels"), ((60_000, 60_000), "110 megapixels"), ((1, 10**8), "65,535 pixels a side")],
)
def test_a_huge_picture_is_refused_by_its_header(size, cause):
    with pytest.raises(BadImage, match=cause):
        load_rgb(png_header(*size))


def test_the_largest_photos_of_cameras_and_phones_are_read():
    assert megapixels_of(png_header(11_648, 8_736)) == pytest.approx(101.8, abs=0.1)
    Image.new("L", (16_320, 12_240), 90).save(file := io.BytesIO(), "JPEG")
    assert load_rgb(file.getvalue(), at_least=448).size == (2040, 1530)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white_from_top_to_bottom(mode):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(600, 20, 4), dtype=np.uint8))
    noise.convert(mode).save(file := io.BytesIO(), "PNG")
    whole = Image.alpha_composite(Image.new("RGBA", noise.size, "white"), Image.open(file).convert("RGBA"))
    np.testing.assert_array_equal(load_rgb(file.getvalue()), whole.convert("RGB"))


@pytest.mark.parametrize(("fit", "bottom_left"), [("squash", ORANGE), ("crop", ORANGE), ("pad", (51, 51, 51))])
def test_fitting_to_a_square(tmp_path, fit, bottom_left):
    picture().save(tmp_path / "a.png")
    pixels = Preprocessing(16, fit, 1.0, "bilinear", (0.2,) * 3, (1.0,) * 3)(tmp_path / "a.png")
    assert pixels.shape == (16, 16, 3)
    assert (tuple(pixels[1, 1]), tuple(pixels[1, 14]), tuple(pixels[14, 1])) == (ORANGE, (0, 0, 0), bottom_left)
