"""A rehearsal of every stage of the paper's three jobs, at their full shapes, with random weights.

The data is generated, with few images but the real numbers of words and classes. Every sentence has the most words
allowed. `python -m benchmarks.full_shapes [JOB...] [--stage NAME]` takes a part.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks import generated
from benchmarks.measure import report
from benchmarks.options import is_tiny, sized
from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage, upstream
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.config import schema
from novelcap.config.loader import load_job, with_settings
from novelcap.devices import default_device
from novelcap.planning.planner import Planner

JOBS = ("coco-figure4", "coco-table1", "imagenet634-table2")
LIMIT_GB = 8
CAPTION_WORDS, CORPUS_WORDS, CLASSES, VECTOR_WIDTH = sized((8800, 80_000, 634, 300), (300, 400, 3, 8))
_TINY = {
    "backbone.name": "timm/test_resnet",
    "detector.finetune.image_size": 64,
    "classifier.finetune.image_size": 64,
    "classifier.train.batch_size": 4,
    "model.hidden": 16,
    "model.embedding": 16,
    "text.train.batch_size": 4,
    "train.batch_size": 4,
    "train.text_batch_size": 4,
}


def cycled(count: int, length: int, vocabulary: int) -> list[str]:
    """Sentences in which every word is equally common, so that a small text has a whole vocabulary."""
    words = np.array(generated.words(vocabulary), dtype=object)
    order = np.concatenate(
        [np.random.default_rng(turn).permutation(vocabulary) for turn in range(count * length // vocabulary + 1)]
    )
    return [" ".join(each) for each in words[order[: count * length]].reshape(count, length)]


def write_data(folder: Path) -> dict:
    """Returns `data` for the held-out protocol, and leaves the other's classes and corpus beside it."""
    images = CAPTION_WORDS // 3
    data = generated.captioned(
        folder / "captioned", images, CAPTION_WORDS, (640, 480), cycled(5 * images, 20, CAPTION_WORDS)
    )
    classes = [folder / "classes" / f"class{name}" for name in generated.words(CLASSES)]
    for each in classes:
        each.mkdir(parents=True)
    generated.photos((each / f"{number}.jpg" for each in classes for number in range(8)), (500, 375), distinct=4)
    (folder / "corpus.txt").write_text("\n".join(cycled(CORPUS_WORDS // 4, 20, CORPUS_WORDS)))
    (folder / "vectors.txt").write_text(f"the {' '.join(['0.5'] * VECTOR_WIDTH)}\n")
    return data | {"glove": "vectors.txt"}


def stages_of(name: str, data: dict, folder: Path) -> Iterator[tuple[str, Stage]]:
    """Each with the name of its row."""
    planner = None
    for row in load_job(name).rows:
        own = {"corpora": {title: {"path": "corpus.txt"} for title in row.job.data.corpora}}
        if row.job.data.classes:
            own |= {"held_out": None, "classes": {"root": "classes"}}
        job = row.job.model_copy(update={"data": schema.Data(**data | own)})
        job = with_settings(job, {"lexical.concepts": None} | (_TINY if is_tiny() else {}))
        planner = planner or Planner(job, Cache(folder / "cache"), folder)
        for stage in upstream([planner.plan(job, 0).captions["val"]]):
            yield row.name or "every trial", stage


def main(names: Sequence[str] = JOBS, only: Sequence[str] = ()) -> None:
    on_gpu = default_device().type == "cuda"
    with tempfile.TemporaryDirectory() as folder:
        data, turns = write_data(Path(folder)), {}
        for name in names:
            for row, stage in stages_of(name, data, Path(folder)):
                if stage.uses_gpu and (not only or stage.name in only):
                    turn = Turn(stage, cpus=torch.get_num_threads(), gpus=on_gpu)
                    turns.setdefault(turn.kind, (f"{name}, {row}, {stage.label}", turn))
        costs = rehearse([turn for _, turn in turns.values()], timed=on_gpu)
    for (what, _), cost in zip(turns.values(), costs, strict=True):
        assert not cost.failure, f"{what}: {cost.failure}"
        pace = f"{cost.seconds:.3g} s for {cost.amount}" if on_gpu else ""
        report(what, f"{cost.peak / 1e9:.2f} GB at the peak", pace, f"{LIMIT_GB} GB", cost.peak / 1e9 < LIMIT_GB)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.full_shapes")
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--stage", action="append", default=[], help="only this stage; may be repeated")
    arguments = parser.parse_args()
    main(arguments.jobs, arguments.stage)
