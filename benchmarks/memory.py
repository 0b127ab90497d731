"""The private memory of one process on inputs of the paper's scale. Each case runs in a fresh process."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import generated
from benchmarks.jobs import make_features, prepared
from benchmarks.measure import peak_private_gb, report, timed
from novelcap.data.glove import vectors_for
from novelcap.pipeline.runner import Runner

LIMIT_GB = 8
_SHORT = {"max_steps": 20}


def coco(folder: Path) -> Path:
    data = generated.captioned(folder / "data", 123_287, 8800)
    steps = {"max_steps": 2, "batch_size": 1024}
    return generated.job_file(
        folder,
        "coco",
        data=data,
        text={"train": steps},
        detector={"train": _SHORT},
        model={"words": "one_hot", "embedding": 1024, "hidden": 1024},
        train=steps | {"text_batch_size": 1024},
        decode={"max_words": 3},
    )


def train_on_coco(job: Path) -> None:
    make_features(job, 4096, (4, 512))
    Runner().ensure([prepared(job).plans[0].captioner])


def imagenet(folder: Path) -> Path:
    classes = [folder / "classes" / f"class{name}" for name in generated.words(634)]
    for each in classes:
        each.mkdir(parents=True)
    generated.photos((classes[at % 634] / f"{at}.jpg" for at in range(658_000)), (32, 32))
    data = generated.captioned(folder / "data", 1000, 1000) | {"held_out": None, "classes": {"root": "classes"}}
    return generated.job_file(folder, "imagenet", data=data)


def glove(folder: Path) -> Path:
    numbers = " ".join(f"{value:.5f}" for value in np.random.default_rng(0).normal(0, 0.3, 300))
    with (path := folder / "glove.txt").open("w") as file:
        file.writelines(f"{word} {numbers}\n" for word in generated.words(2_200_000))
    return path


def read_glove(path: Path) -> None:
    assert vectors_for(generated.words(2_200_000)[::27], path)[1].all()


def corpus(folder: Path) -> Path:
    (folder / "text").mkdir()
    for part in range(10):
        lines = generated.texts(950_000, 500_000, np.random.default_rng(part))
        (folder / "text" / f"{part}.txt").write_text("\n".join(lines))
    data = generated.captioned(folder / "data", 1000, 1000) | {"corpora": {"large": {"path": "text"}}}
    return generated.job_file(folder, "corpus", data=data, text={"corpora": ["captions", "large"], "train": _SHORT})


def train_on_corpus(job: Path) -> None:
    Runner().ensure([language := prepared(job).plans[0].captioner.language])
    assert language.vocabulary.vocabulary().text_counts.sum() > 80e6


CASES: dict[str, tuple[Callable[[Path], Path], Callable[[Path], Any]]] = {
    "123,287 images with 616,435 captions, up to a validated captioner 1,024 wide": (coco, train_on_coco),
    "listing and planning 658,000 class images": (imagenet, prepared),
    "81,000 words from a GloVe file of 2.2 million rows by 300": (glove, read_glove),
    "a corpus of 100 million words, up to the language model's first steps": (corpus, train_on_corpus),
}


def measure(what: str) -> None:
    make, use = CASES[what]
    with tempfile.TemporaryDirectory() as name:
        made = make(Path(name))
        seconds, peak = timed(lambda: peak_private_gb(use, made))
    report(what, f"{peak:.2f} GB, {seconds:.0f} s", "", f"{LIMIT_GB} GB", peak <= LIMIT_GB)


if __name__ == "__main__":
    for case in CASES:
        measure(case)
