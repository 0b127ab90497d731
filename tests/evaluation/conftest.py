import json
from pathlib import Path

import pytest

from novelcap.config import schema
from novelcap.data.dataset import load_dataset
from novelcap.data.readers.common import Photo
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.registry import metric_class
from novelcap.evaluation.scoring import Scorer


@pytest.fixture
def write(tmp_path):
    """Writes JSON into the test's folder."""

    def run(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return run


@pytest.fixture
def write_captions(write):
    """Writes {image id: a caption or several} in COCO's format: as references if `images` says more of each."""

    def run(name, captions, images=None):
        listed = {key: [each] if isinstance(each, str) else each for key, each in captions.items()}
        records = [{"image_id": key, "caption": text} for key, texts in listed.items() for text in texts]
        if images is None:
            return write(name, records)
        entries = [{"id": key, "file_name": f"{key}.png"} | images.get(key, {}) for key in listed]
        return write(name, {"images": entries, "annotations": records})

    return run


@pytest.fixture
def measure():
    """Scores captions by the named metrics alone."""

    def run(names, captions, references=None, resamples=0, origin="file", fields=None, **benchmark):
        references, fields = references or [[] for _ in captions], fields or [{} for _ in captions]
        photos = [Photo(str(at), f"{at}.png", list(each), fields=fields[at]) for at, each in enumerate(references)]
        scorer = Scorer(
            Benchmark("test", photos, **benchmark), list(map(metric_class, names)), schema.Evaluate(), Path()
        )
        return scorer(Predictions({str(at): text for at, text in enumerate(captions)}, origin), resamples)

    return run


@pytest.fixture
def dataset(project):
    """Generated scenes, with `star` and `ring` held out."""
    return load_dataset(schema.Data(paired={"kind": "coco", "root": "scenes"}, held_out=["star", "ring"]), project.data)
