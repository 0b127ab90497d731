"""The private memory of one process on inputs of the paper's scale. Each case runs in a fresh process."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import generated
from benchmarks.measure import private_gb, report, sampling
from novelcap.config.loader import load_job
from novelcap.data.glove import vectors_for
from novelcap.driver.prepare import Prepared, prepare
from novelcap.pipeline.features import FeaturesStage
from novelcap.pipeline.runner import Runner
from novelcap.pipeline.store import Store

LIMIT_GB = 8
_SHORT = {"max_steps": 20}


def prepared(job: Path) -> Prepared:
    return prepare(load_job(job), Store(job.parent / "cache"), job.parent)


def make_features(job: Path, width: int, regions: tuple[int, int]) -> FeaturesStage:
    """Generated ones, stored as extraction stores them."""

    class Generated(Runner):
        def run_shards(self, stage: Any) -> None:
            rng = np.random.default_rng(0)
            shapes = {"pooled": (width,), "regions": regions}
            arrays = {name: rng.random((stage.shard_size, *shape)).astype(np.float16) for name, shape in shapes.items()}

            def work(index: int) -> dict[str, Any]:
                for name, array in arrays.items():
                    stage.write_shard(index, name, array[: len(stage.shard_rows(index))])
                return {"bad": {}}

            for index in stage.missing_shards():
                stage.run_shard(work, index, self.place)

    Generated().ensure([stage := prepared(job).plans[0].captioner.features.stages[0]])
    return stage


def coco(folder: Path) -> Path:
    data = generated.captioned(folder / "data", 123_287, 8800)
    return generated.job_file(
        folder, "coco", data=data, text={"train": _SHORT}, detector={"train": _SHORT}, train=_SHORT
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


def flickr(folder: Path) -> Path:
    return generated.job_file(folder, "flickr", data=generated.captioned(folder / "data", 8000, 1000))


def read_every_feature(job: Path, regions: int = 64) -> None:
    """What a driver and then a trial do with features: join the shards, and read every row."""
    make_features(job, 768, (regions, 384))
    rows = prepared(job).plans[0].captioner.features.rows("regions", torch.device("cpu"))
    for batch in np.array_split(np.arange(rows.shape[0]), rows.shape[0] * regions // 4096):
        rows[batch]


def read_ten_times_the_features(job: Path) -> None:
    read_every_feature(job, 640)


CASES: dict[str, tuple[Callable[[Path], Path], Callable[[Path], Any]]] = {
    "123,287 images with 616,435 captions, up to a validated captioner": (coco, train_on_coco),
    "listing and planning 658,000 class images": (imagenet, prepared),
    "81,000 words from a GloVe file of 2.2 million rows by 300": (glove, read_glove),
    "a corpus of 100 million words, up to the language model's first steps": (corpus, train_on_corpus),
    "joining and reading 0.4 GB of features": (flickr, read_every_feature),
    "joining and reading 3.9 GB of features": (flickr, read_ten_times_the_features),
}


def measure(what: str) -> None:
    make, use = CASES[what]
    with tempfile.TemporaryDirectory() as name:
        made, peaks, started = make(Path(name)), [0.0], time.perf_counter()
        (process := multiprocessing.get_context("spawn").Process(target=use, args=[made])).start()
        with sampling(lambda: peaks.append(private_gb(process.pid)), 0.02):
            process.join()
        assert process.exitcode == 0
        figures = f"{max(peaks):.2f} GB, {time.perf_counter() - started:.0f} s"
    report(what, figures, "", f"{LIMIT_GB} GB", max(peaks) <= LIMIT_GB)


if __name__ == "__main__":
    for case in CASES:
        measure(case)
