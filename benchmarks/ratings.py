"""How well the metrics agree with people: Kendall's tau-c on Flickr8k's expert ratings.

    python -m benchmarks.ratings DATA [METRIC ...]

DATA holds flickr8k/ and ratings/ExpertAnnotations.txt. `image_text` takes about ten minutes of one core.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from novelcap.config.schema import Evaluate, Paired
from novelcap.data.dataset import read_captioned
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.registry import metric_class, with_settings


def rated_captions(data: Path) -> tuple[Benchmark, list[str], np.ndarray]:
    """An image, a caption and three ratings for each line, except where the caption is one of the image's own."""
    images, _ = read_captioned(Paired(kind="flickr8k", root="flickr8k"), data)
    by_name = {Path(photo.file).name: photo for photo in images.photos}
    photos, captions, ratings = [], [], []
    for line in (data / "ratings" / "ExpertAnnotations.txt").read_text().splitlines():
        image, caption_id, *three = line.split()
        source, _, number = caption_id.partition("#")
        if (caption := by_name[source].captions[int(number)]) not in by_name[image].captions:
            photos.append(by_name[image])
            captions.append(caption)
            ratings.append([int(rating) for rating in three])
    return Benchmark("ratings", photos, root=images.root), captions, np.array(ratings)


def agreement(data: Path, name: str) -> float:
    """Tau-c in percent, with each rating as a row. `name` is a metric whose statistics are an array."""
    benchmark, captions, ratings = rated_captions(data)
    chosen = with_settings(metric_class(name), Evaluate())
    metric = chosen.part(benchmark, chosen.settings, data)
    scores = [metric.aggregate_each(row[None], np.ones((1, 1)))[name][0] for row in metric.statistics(captions)]
    return 100 * float(kendalltau(np.repeat(scores, 3), ratings.ravel(), variant="c").statistic)


if __name__ == "__main__":
    for each in sys.argv[2:] or ["bleu4", "meteor", "cider", "image_text"]:
        print(f"{each}: {agreement(Path(sys.argv[1]), each):.1f}", flush=True)
