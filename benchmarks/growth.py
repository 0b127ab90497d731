"""A whole job at one and ten times Flickr8k's size: its time, and the driver's private memory."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import generated, jobs
from benchmarks.footprint import private_gb
from benchmarks.measure import report
from benchmarks.options import sized

IMAGES = sized(8000, 200)


def measure(images: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = generated.job_file(
            folder,
            "growth",
            data=generated.captioned(folder / "data", images, 1000),
            detector={"words": 100, "train": {"epochs": 1}},
            model={"words": "one_hot", "embedding": 16, "hidden": 32},
        )
        started, peaks = time.perf_counter(), [0.0]
        with (output := folder / "output.txt").open("w") as file:
            driver = subprocess.Popen(jobs.command(job), stdout=file, stderr=file)
        while driver.poll() is None:
            peaks.append(private_gb(driver.pid))
            time.sleep(0.1)
        assert driver.returncode == 0, output.read_text()
        found = {"job, s": time.perf_counter() - started, "driver, GB": max(peaks)}
        for path in sorted(folder.glob("workspace/cache/*/*/manifest.json")):
            manifest = json.loads(path.read_text())
            found[f"{path.parents[1].name}, s"] = manifest["seconds"]
        return found


def main() -> None:
    small, large = measure(IMAGES), measure(10 * IMAGES)
    for what, first in small.items():
        linear = ("10x or less", large[what] <= 10 * first) if what == "job, s" else ()
        figures = f"{first:.1f} at {IMAGES:,} images and {large[what]:.1f} at {10 * IMAGES:,}"
        report(what, figures, f"{large[what] / max(first, 0.1):.1f}x", *linear)


if __name__ == "__main__":
    main()
