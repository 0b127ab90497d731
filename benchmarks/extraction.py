"""ResNet-18 features of 2,000 COCO-sized JPEGs through Ray Data, against a DataLoader loop and the forward pass."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks import generated
from benchmarks.measure import report, report_rates, timed
from benchmarks.options import sized
from novelcap.cache.entries import Cache
from novelcap.cluster.scheduler import Cluster
from novelcap.config.schema import Backbone, Resources
from novelcap.data.dataset import ImageSet
from novelcap.data.readers.common import Photo
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.features import FeaturesStage
from novelcap.stages.image_files import ImageFiles
from novelcap.vision.saved_backbone import for_inference, load_backbone

NAME, IMAGES, FORWARD_IMAGES = "resnet18.a1_in1k", sized(2000, 16), sized(400, 8)
CORES = len(os.sched_getaffinity(0))


class Clocked(FeaturesStage):
    """Notes when its first shard began, which leaves out the start of Ray and its actors."""

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        work = super().shard_worker()
        return lambda index: {"began": time.time()} | work(index)

    def finish(self) -> dict[str, Any]:
        return super().finish() | {"seconds": time.time() - min(each["began"] for each in self.shard_metadata())}


class Photos(Dataset):
    def __init__(self, paths: list[Path], transform: Callable[[Image.Image], torch.Tensor]) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


@torch.inference_mode()
def plain(paths: list[Path]) -> tuple[float, np.ndarray]:
    model = timm.create_model(f"hf-hub:timm/{NAME}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = DataLoader(Photos(paths, transform), batch_size=32, num_workers=max(1, CORES // 2))
    model(torch.zeros(32, 3, 224, 224))
    return timed(lambda: torch.cat([model(batch) for batch in loader]).numpy())


@torch.inference_mode()
def forward_rate(folder: Path, ready: Any, rates: Any) -> None:
    torch.set_num_threads(1)
    network = for_inference(load_backbone(folder, "crop", 0), torch.device("cpu"))
    network(pixels := torch.randint(0, 256, (4, 224, 224, 3), dtype=torch.uint8))
    ready.wait()
    rates.put(FORWARD_IMAGES / timed(lambda: [network(pixels)[0] for _ in range(FORWARD_IMAGES // 4)])[0])


def forward_alone(folder: Path) -> float:
    """In its fastest arrangement: a process for each core."""
    context = multiprocessing.get_context("spawn")
    ready, rates = context.Barrier(CORES), context.Queue()
    for _ in range(CORES):
        context.Process(target=forward_rate, args=[folder, ready, rates]).start()
    return sum(rates.get() for _ in range(CORES))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), [f"{number:04d}.jpg" for number in range(IMAGES)]
        generated.photos(paths := [folder / file for file in files], (640, 480))
        store, images = Cache(folder / "cache"), ImageSet(folder, [Photo(file, file) for file in files])
        backbone = BackboneStage(store, Backbone(name=f"timm/{NAME}", grid=0), folder)
        stage = Clocked(store, ImageFiles.of(images), backbone, 0)
        with Cluster("local") as cluster:
            cluster.ensure([(stage, Resources(extract={"gpus": 0}))])
        rate, ceiling = IMAGES / stage.metadata["seconds"], forward_alone(backbone.folder)
        seconds, expected = plain(paths)
        # The two crop at slightly different points: torchvision rounds to whole pixels twice.
        cosines = torch.cosine_similarity(torch.tensor(stage.array("pooled")).float(), torch.tensor(expected))
        assert cosines.mean() > 0.98, cosines.mean()
    report_rates(f"extraction (mean cosine {cosines.mean():.3f})", "images/s", rate, IMAGES / seconds, 1.2)
    report(
        "against the forward pass alone",
        f"{ceiling:.1f} images/s",
        f"{rate / ceiling:.0%}",
        "85%",
        rate >= 0.85 * ceiling,
    )


if __name__ == "__main__":
    main()
