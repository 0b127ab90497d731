"""A job's report folder: the latest run at its top, and earlier ones with other settings beneath."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from novelcap.evaluation.image_table import image_table, write_image_table
from novelcap.evaluation.job_results import JobResults
from novelcap.reports.results_file import FORMAT, as_json, per_image_path, read_results
from novelcap.storage.files import DamagedFile, read_versioned, write_json

RESULTS = "results.json"
DETAILS = "details.json"  # the resampled scores, the gallery and the timeline, which would swamp results.json
PAGE = "index.html"
EARLIER = "earlier"


def write_results(
    folder: Path, results: JobResults, gallery: dict[str, Any] | None, timeline: Sequence[dict[str, Any]] = ()
) -> None:
    """Writes each run's captions and their scores, and the two files that `render` makes the rest from."""
    resampled = {}
    for run in results.runs:
        for scores in run.splits.values():
            predictions = scores.predictions()
            write_json(folder / str(scores.captions), predictions.records())
            per_image = scores.per_image() if run.in_table else {}
            if per_image:
                write_image_table(
                    image_table(predictions.captions, per_image), per_image_path(folder / str(scores.captions))
                )
            if scores.resampled:
                resampled[scores.captions] = scores.resampled
    write_json(
        folder / DETAILS, {"format": FORMAT, "resampled": resampled, "gallery": gallery, "timeline": list(timeline)}
    )
    write_json(folder / RESULTS, as_json(results), indent=1)


def open_results(path: Path) -> JobResults:
    """A results file, with the resampled scores that lie beside it. A copy of the file alone has none."""
    details = stored_details(path.parent)
    return read_results(path, details["resampled"] if details else None)


def stored_results(folder: Path) -> JobResults | None:
    """Without the resampled scores. None if the file is missing or damaged."""
    with suppress(FileNotFoundError, DamagedFile):
        return read_results(folder / RESULTS)
    return None


def stored_details(folder: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged."""
    with suppress(FileNotFoundError, DamagedFile):
        details = read_versioned(folder / DETAILS, FORMAT)
        if details.keys() >= {"resampled", "gallery"}:
            return details
    return None


def whole_results(folder: Path) -> JobResults | None:
    """As `stored_results`, but None too if any other part of the report is missing or cut short."""
    results = stored_results(folder)
    if not results or not stored_details(folder) or not _ends_with(folder / PAGE, b"</html>"):
        return None
    captions = [folder / str(scores.captions) for run in results.runs for scores in run.splits.values()]
    return results if all(_ends_with(path, b"]") for path in captions) else None


@contextmanager
def replacing_report(folder: Path, identity: str) -> Iterator[Path]:
    """Yields a draft that becomes the report. What stood there is kept, unless it had the same `identity`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as name:
        draft = Path(name)
        yield draft
        if (folder / RESULTS).exists():
            old = stored_results(folder)
            old_identity = old.identity if old else "damaged"
            if old_identity != identity:
                when = time.strftime("%Y%m%d-%H%M%S", time.localtime((folder / RESULTS).stat().st_mtime))
                _move(folder, folder / EARLIER / f"{when}-{old_identity[:8]}")
        _move(draft, folder)


def _ends_with(path: Path, ending: bytes) -> bool:
    return path.is_file() and path.read_bytes().rstrip().endswith(ending)


def _move(source: Path, target: Path) -> None:
    paths = [path for path in source.iterdir() if path.name != EARLIER]
    target.mkdir(parents=True, exist_ok=True)
    # The results move last, so that a kill on the way leaves a move that the next run finishes.
    for path in sorted(paths, key=lambda path: path.name == RESULTS):
        if (target / path.name).is_dir():
            shutil.rmtree(target / path.name)
        path.replace(target / path.name)
