"""The private memory of a job's largest process, on inputs of the paper's scale."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import generated, jobs
from benchmarks.footprint import peak_private_gb
from benchmarks.measure import report, timed
from benchmarks.options import sized
from novelcap.data.glove import vectors_for

LIMIT_GB = 8
COCO_IMAGES, CLASS_IMAGES, CLASSES = sized((123_287, 658_000, 634), (300, 120, 4))
GLOVE_ROWS, CORPUS_WORDS, PAPERS_SIZE = sized((2_200_000, 100_000_000, 1024), (1000, 10_000, 16))
_SHORT = {"max_steps": 20}
# Neither more steps nor longer captions would take more memory.
_BRIEF = {
    "detector": {"train": _SHORT},
    "text": {"train": _SHORT},
    "train": _SHORT,
    "decode": {"max_words": 3},
    "evaluate": {"test": "all"},
}


def run(job: Path) -> None:
    jobs.run(jobs.command(job))


def run_on_generated_features(job: Path) -> None:
    jobs.make_features(job, 4096, (1, 512))
    run(job)


def coco(folder: Path) -> Path:
    steps = {"max_steps": 2, "batch_size": PAPERS_SIZE}
    papers = {
        "model": {"words": "one_hot", "embedding": PAPERS_SIZE, "hidden": PAPERS_SIZE},
        "text": {"train": steps},
        "train": steps | {"text_batch_size": PAPERS_SIZE},
    }
    return generated.job_file(
        folder, "coco", data=generated.captioned(folder / "data", COCO_IMAGES, 8800), **_BRIEF | papers
    )


def imagenet(folder: Path) -> Path:
    classes = [folder / "classes" / f"class{name}" for name in generated.words(CLASSES)]
    for each in classes:
        each.mkdir(parents=True)
    generated.photos((classes[at % CLASSES] / f"{at}.jpg" for at in range(CLASS_IMAGES)), (32, 32))
    data = generated.captioned(folder / "data", 1000, 1000) | {"held_out": None, "classes": {"root": "classes"}}
    return generated.job_file(folder, "imagenet", data=data, classifier={"train": _SHORT}, **_BRIEF)


def glove(folder: Path) -> Path:
    numbers = " ".join(f"{value:.5f}" for value in np.random.default_rng(0).normal(0, 0.3, 300))
    with (path := folder / "glove.txt").open("w") as file:
        file.writelines(f"{word} {numbers}\n" for word in generated.words(GLOVE_ROWS))
    return path


def read_glove(path: Path) -> None:
    assert vectors_for(generated.words(GLOVE_ROWS)[::27], path)[1].all()


def corpus(folder: Path) -> Path:
    (folder / "text").mkdir()
    words = 0
    for part in range(10):
        text = "\n".join(generated.texts(CORPUS_WORDS // 100, CORPUS_WORDS // 200, np.random.default_rng(part)))
        (folder / "text" / f"{part}.txt").write_text(text)
        words += text.count(" ") + text.count("\n") + 1
    assert words >= CORPUS_WORDS, words
    data = generated.captioned(folder / "data", 1000, 1000) | {"corpora": {"large": {"path": "text"}}}
    text = {"text": {"corpora": ["captions", "large"], "train": _SHORT}}
    return generated.job_file(folder, "corpus", data=data, **_BRIEF | text)


CASES: dict[str, tuple[Callable[[Path], Path], Callable[[Path], Any]]] = {
    f"a job on {COCO_IMAGES:,} images with five captions each, {PAPERS_SIZE:,} wide": (coco, run_on_generated_features),
    f"a job on {CLASS_IMAGES:,} images of {CLASSES} classes": (imagenet, run_on_generated_features),
    f"a job with a corpus of {CORPUS_WORDS:,} words": (corpus, run),
    f"every 27th word of a GloVe file of {GLOVE_ROWS:,} rows by 300": (glove, read_glove),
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
