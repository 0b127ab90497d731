"""Memory against the size of the features: the driver's when it joins them, and two trials' when they read them."""

import multiprocessing
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from benchmarks import generated
from benchmarks.footprint import peak_private_gb, private_gb
from benchmarks.jobs import make_features, prepared
from benchmarks.measure import report
from benchmarks.options import sized

IMAGES, CHANNELS, READERS = sized(80_000, 256), 384, 2


def read_all(job: Path, together: Any, answers: Any) -> None:
    """As a trial reads them. Answers with its share of the mapped pages, and what reading added to its own memory."""
    features = prepared(job).plans[0].captioner.features
    before, rows = private_gb("self"), features.rows("regions", torch.device("cpu"))
    for batch in np.array_split(np.arange(IMAGES), IMAGES // 64):
        rows[batch]
    together.wait()
    mapped = sum(each.pss for each in psutil.Process().memory_maps() if each.path.endswith("regions.npy"))
    answers.put((mapped / 1e9, private_gb("self") - before))
    together.wait()


def measure(regions: int) -> tuple[float, float, float]:
    """Gigabytes: the features, the driver's peak, and what the readers hold of them together."""
    with tempfile.TemporaryDirectory() as name:
        job = generated.job_file(Path(name), "features", data=generated.captioned(Path(name) / "data", IMAGES, 1000))
        driver = peak_private_gb(make_features, job, 768, (regions, CHANNELS))
        context = multiprocessing.get_context("spawn")
        together, answers = context.Barrier(READERS), context.Queue()
        for _ in range(READERS):
            context.Process(target=read_all, args=[job, together, answers]).start()
        held = sum(sum(answers.get(timeout=1800)) for _ in range(READERS))
    return IMAGES * regions * CHANNELS * 2 / 1e9, driver, held


def main() -> None:
    (small, first, _), (large, second, held) = measure(6), measure(60)
    figures = f"{first:.2f} GB with {small:.1f} GB of features, and {second:.2f} GB with {large:.1f} GB"
    report("the driver", figures, f"{second / first:.2f}x", "under 1.1x", second < 1.1 * first)
    figures = f"{held:.2f} GB together, of {large:.2f} GB"
    report(f"{READERS} readers", figures, f"{held / large:.2f} copies", "one copy", held < 1.1 * large)


if __name__ == "__main__":
    main()
