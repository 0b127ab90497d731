"""coco-base's detector recipe against its authors' one image a step, for the same images seen.

It fine-tunes ResNet-18 on one epoch of Flickr8k's real photos, from NOVELCAP_DATA, with the batch split over two
workers of Ray Train. The measure is the mean average precision of the detector's words on the validation photos.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import report
from benchmarks.options import sized
from novelcap.cache.entries import Cache
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import embedded_ray
from novelcap.config.loader import load_job, with_settings
from novelcap.evaluation.detection import average_precision
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.storage.workspace import data_root
from novelcap.vision.saved_detector import load_detector

IMAGES, LEAST_POSITIVES = sized(6000, 48), 10
SMALL = {
    # The cached features are not used, so they are as cheap as can be.
    "backbone": {"name": "timm/resnet18.a1_in1k", "image_size": 32, "grid": 0},
    "detector.finetune.image_size": 96,
    "detector.bias": None,  # its authors' is for 144 regions
}
ONE_IMAGE = {"detector.train": {"batch_size": 1, "rate": 1.5625e-5, "momentum": 0.99}}


def mean_ap(cache: Cache, changes: dict, workers: int) -> tuple[float, int]:
    """In percent, and the number of words that it is over."""
    recipe = load_job("coco-base").job.detector.model_dump()
    job = with_settings(load_job("flickr8k-base").job, {"detector": recipe})
    job = with_settings(with_settings(job, SMALL), changes)
    steps = IMAGES // job.detector.train.batch_size
    length = {"detector.train": {"max_steps": steps, "step_every": steps // 3}}
    job = with_settings(job, length | {"resources.detector": {"workers": workers, "cpus": 1, "gpus": 0}})
    stage = Planner(job, cache, data_root(None)).plan(job, 0).captioner.objects[0].detector
    Runner().ensure(stage.needs)
    with Cluster(None) as cluster:
        assert not cluster.ensure([(stage, job.resources)])
    rows = stage.dataset.evaluation_indices("val")
    scores = load_detector(stage.folder, torch.device("cpu")).detect({}, rows, list(map(stage.dataset.path, rows)))
    words = [
        {word for text in stage.dataset.photos[row].captions for word in stage.dataset.tokenizer(text)} for row in rows
    ]
    truth = np.array([[word in own for word in stage.words] for own in words])
    common = truth.sum(0) >= LEAST_POSITIVES
    return float(average_precision(scores.float().numpy()[:, common], truth[:, common]).mean()), int(common.sum())


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, embedded_ray(cpus=3, gpus=0):
        cache = Cache(Path(folder))
        (ours, words), (theirs, _) = mean_ap(cache, {}, workers=2), mean_ap(cache, ONE_IMAGE, workers=1)
    figures = f"{ours:.2f} at batch 16 against {theirs:.2f} at batch 1"
    report(f"mean AP of {words} words", figures, f"{ours - theirs:+.2f}", "within 1 point", ours > theirs - 1)


if __name__ == "__main__":
    main()
