"""VGG-16 as novelcap runs it, against plain convolutions in PyTorch's default layout, and the decoding that feeds it.

It needs neither Ray nor MLflow.
"""

import copy
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn

from benchmarks import generated
from benchmarks.measure import report, report_rates, timed
from benchmarks.options import sized
from novelcap.config.loader import load_job
from novelcap.devices import default_device, mixed_precision
from novelcap.training.loop import make_optimizer
from novelcap.vision.backbones import Backbone, build
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.detectors.mil import Mil

JOB, DEVICE = load_job("coco-base").job, default_device()
ON_GPU = DEVICE.type == "cuda"
REPEATS, LARGE = 10 if ON_GPU else 1, sized(565, 256)


def plain_copy(backbone: Backbone) -> Backbone:
    plain = copy.deepcopy(backbone).to(memory_format=torch.contiguous_format)
    for module in plain.modules():
        if isinstance(module, nn.Conv2d):
            module.__class__ = nn.Conv2d
    plain.network.register_forward_pre_hook(lambda network, inputs: inputs[0].contiguous())
    return plain


def photos(count: int, side: int) -> torch.Tensor:
    return torch.randint(256, (count, side, side, 3), dtype=torch.uint8, device=DEVICE)


def rate_of(work, images: int) -> float:
    if ON_GPU:
        work()
    return REPEATS * images / timed(lambda: [work() for _ in range(REPEATS)])[0]


@torch.inference_mode()
def compare_forward(ours: Backbone, plain: Backbone, count: int, side: int) -> None:
    pixels = photos(count, side)
    with mixed_precision(DEVICE):
        found, expected = (network.eval()(pixels[:1])[0].float() for network in (ours, plain))
        assert (found - expected).norm() < 0.05 * expected.norm()
        rates = [rate_of(lambda network=network: network(pixels), count) for network in (ours, plain)]
    report_rates(f"VGG-16 at {side} pixels", "images/s", *rates, 1)


def fine_tuning_rate(backbone: Backbone, batch: int) -> float:
    head = Mil(DetectorSetup(JOB.detector, generated.words(1000), {"regions": 4096})).to(DEVICE)
    moving = {
        name: weight for name, weight in nn.ModuleList([backbone, head]).named_parameters() if weight.requires_grad
    }
    optimizer = make_optimizer(moving, JOB.detector.train.model_copy(update={"rate": 1e-9}))
    pixels, targets = photos(batch, LARGE), (torch.rand(batch, 1000, device=DEVICE) < 0.02).float()

    def step() -> None:
        optimizer.zero_grad()
        with mixed_precision(DEVICE):
            loss = head.loss(backbone.train()(pixels)[1], targets, torch.ones_like(targets))
        loss.backward()
        optimizer.step()

    return rate_of(step, batch)


def report_decoding(backbone: Backbone) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.jpg" for number in range(sized(256, 4))]
        generated.photos(paths, (640, 480))
        for threads in sorted({min(8, os.cpu_count() or 1), min(32, os.cpu_count() or 1)}):
            with ThreadPoolExecutor(threads) as pool:
                rate = rate_of(lambda pool=pool: list(pool.map(backbone.preprocessing, paths)), len(paths))
            report(f"decoding 640×480 JPEGs on {threads} threads", f"{rate:,.0f} images/s")


def main() -> None:
    ours = build(JOB.backbone.model_copy(update={"grid": None}))
    ours.train_from(JOB.detector.finetune.from_block)
    plain = plain_copy(ours.to(DEVICE))
    compare_forward(ours, plain, 128 if ON_GPU else sized(4, 1), 224)
    compare_forward(ours, plain, 20 if ON_GPU else 1, LARGE)
    batch = JOB.detector.train.batch_size if ON_GPU else sized(2, 1)
    rates = fine_tuning_rate(ours, batch), fine_tuning_rate(plain, 1)
    report_rates(f"fine-tuning at batch {batch}, against the plain network at batch 1", "images/s", *rates, 1)
    report_decoding(ours)


if __name__ == "__main__":
    main()
