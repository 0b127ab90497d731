"""Picks the photos for the report's gallery, and gathers each row's caption of them, for details.json."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from novelcap.data.splits import stable_order
from novelcap.evaluation.benchmark import Benchmark
from novelcap.reports.tables import Table
from novelcap.vision.images import BadImage, load_rgb

_PER_OUTCOME = 4
_PLAIN = 12
_MOST = 150
_THUMBNAIL = 200

Outcomes = list[tuple[str, str]]  # each is an object's name, and hit, miss or false alarm


def build_gallery(table: Table, benchmark: Benchmark) -> dict[str, Any]:
    """A few hits, misses and false alarms of the best row for each object, captioned by every row of the table."""
    runs = [row.shown_run for row in table.ours]
    lead = next((index for index, run in enumerate(runs) if run.best), 0)
    by_id = [run.splits[table.split].predictions().captions for run in runs]
    benchmark = benchmark.take([at for at, key in enumerate(benchmark.ids) if all(key in own for own in by_id)])
    captions = [[own[key] for key in benchmark.ids] for own in by_id]
    outcomes = [_outcomes(benchmark, own) for own in captions]
    photos = [
        {
            "id": benchmark.ids[at],
            "image": _thumbnail(benchmark.images[at]) if "images" in benchmark.offers else None,
            "references": benchmark.references[at] or _class_of(benchmark, at),
            "detected": [],
            "captions": [
                {"words": captions[row][at].split(), "copied": None, "outcomes": outcomes[row][at]}
                for row in range(len(runs))
            ],
        }
        for at in _choose(benchmark, outcomes[lead])
    ]
    objects = [novel.name for novel in benchmark.objects]
    models = [run.row for run in runs]
    return {"split": table.split, "models": models, "best": lead, "objects": objects, "photos": photos}


def _outcomes(benchmark: Benchmark, captions: Sequence[str]) -> list[Outcomes]:
    if "objects" not in benchmark.offers:
        return [[] for _ in captions]
    matcher, outcomes = benchmark.mention_matcher, []
    for caption, present in zip(captions, benchmark.positives, strict=True):
        named = matcher(caption)
        kinds = {"hit": named & present, "miss": present - named, "false alarm": named - present}
        outcomes.append([(benchmark.objects[index].name, kind) for kind in kinds for index in sorted(kinds[kind])])
    return outcomes


def _choose(benchmark: Benchmark, outcomes: Sequence[Outcomes]) -> list[int]:
    """Indices of the benchmark's images. Those that bear on a novel object come first."""
    telling, plain, taken = list[int](), list[int](), Counter[tuple[str, str]]()
    for at in stable_order(benchmark.ids):
        if not outcomes[at]:
            plain.append(at)
        elif any(taken[outcome] < _PER_OUTCOME for outcome in outcomes[at]):
            telling.append(at)
            taken.update(outcomes[at])
    return [*telling, *plain[:_PLAIN]][:_MOST]


def _class_of(benchmark: Benchmark, at: int) -> list[str]:
    return [f"class: {benchmark.objects[index].name}" for index in benchmark.positives[at]]


def _thumbnail(path: Path) -> str | None:
    try:
        image = load_rgb(path, _THUMBNAIL)
    except BadImage:  # a job of results files needs no photos
        return None
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()
