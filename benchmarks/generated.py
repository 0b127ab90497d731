"""Generated data of the real shape: photos, captions, word vectors and class folders. None of it means anything."""

import itertools
import json
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

# How many in a thousand COCO captions have 7, 8, ... 21 or more words.
_LENGTHS = np.array([8, 157, 213, 214, 157, 102, 60, 35, 20, 12, 7, 5, 3, 2, 6])
NOVEL_RANKS = (150, 250)


def words(count: int) -> list[str]:
    letters = itertools.product(string.ascii_lowercase, repeat=5)
    return ["".join(reversed(each)) for each in itertools.islice(letters, count)]


def sentences(count: int, vocabulary: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Word numbers by Zipf's law, at COCO's lengths."""
    lengths = 7 + rng.choice(len(_LENGTHS), count, p=_LENGTHS / _LENGTHS.sum())
    shares = 1 / np.arange(1, vocabulary + 1)
    return np.split(rng.choice(vocabulary, lengths.sum(), p=shares / shares.sum()), np.cumsum(lengths)[:-1])


def texts(count: int, vocabulary: int, rng: np.random.Generator) -> list[str]:
    spelling = np.array(words(vocabulary), dtype=object)
    return [" ".join(spelling[each]) for each in sentences(count, vocabulary, rng)]


def photos(paths: Iterable[Path], size: tuple[int, int], distinct: int = 50) -> None:
    """JPEGs with detail at several scales, about as large as a photo's.

    Beyond `distinct` the pictures repeat. A number after each file's end keeps a job from taking them for copies.
    """
    rng, first = np.random.default_rng(0), list[bytes]()
    for number, path in enumerate(paths):
        if number >= distinct:
            path.write_bytes(first[number % distinct] + str(number).encode())
            continue
        layers = [
            np.asarray(Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size, 3)) * share
            for side, share in ((4, 0.6), (40, 0.25), (400, 0.15))
        ]
        Image.fromarray(sum(layers).astype(np.uint8)).save(path, quality=95)
        first.append(path.read_bytes())


def captioned(
    folder: Path, images: int, vocabulary: int, size: tuple[int, int] = (64, 64), captions: list[str] | None = None
) -> dict[str, Any]:
    """Five captions an image, in COCO's format. Returns a job's `data`, with Flickr8k's shares."""
    (folder / "photos").mkdir(parents=True)
    photos((folder / "photos" / f"{number}.jpg" for number in range(images)), size)
    captions = captions or texts(5 * images, vocabulary, np.random.default_rng(0))
    content = {
        "images": [{"id": number, "file_name": f"photos/{number}.jpg"} for number in range(images)],
        "annotations": [{"image_id": number // 5, "caption": text} for number, text in enumerate(captions)],
    }
    (folder / "captions.json").write_text(json.dumps(content))
    paired = {"kind": "coco", "root": str(folder), "captions": "captions.json", "val_share": 0.125, "test_share": 0.125}
    return {"paired": paired, "held_out": {words(vocabulary)[rank]: [] for rank in NOVEL_RANKS}}


def job_file(folder: Path, name: str, **sections: Any) -> Path:
    """With a backbone that costs next to nothing, unless `sections` name another."""
    defaults = {
        "backbone": {"name": "timm/test_resnet", "weights": "random", "image_size": 64, "grid": 2},
        "detector": {"train": {"epochs": 1}},
        "text": {"train": {"epochs": 1}},
        "model": {"words": "one_hot", "embedding": 64, "hidden": 192},
        "train": {"epochs": 1, "text_batch_size": 32},
        "evaluate": {"test": "none"},
    }
    (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(defaults | sections))
    return path
