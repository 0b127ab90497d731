"""A job's report folder: the latest run at its top, and earlier ones with other settings beneath."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from novelcap.storage.files import read_versioned

FORMAT = 1
RESULTS = "results.json"
EARLIER = "earlier"


def current_results(folder: Path) -> dict[str, Any] | None:
    """None unless the folder holds a whole report."""
    whole = (folder / RESULTS).exists() and (folder / "index.html").exists()
    return read_versioned(folder / RESULTS, FORMAT) if whole else None


@contextmanager
def replacing_report(folder: Path, identity: str) -> Iterator[Path]:
    """Yields a draft that becomes the report. What stood there is kept, unless it had the same `identity`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as name:
        draft = Path(name)
        yield draft
        if (folder / RESULTS).exists() and (old := read_versioned(folder / RESULTS, FORMAT)["identity"]) != identity:
            when = time.strftime("%Y%m%d-%H%M%S", time.localtime((folder / RESULTS).stat().st_mtime))
            _move(folder, folder / EARLIER / f"{when}-{old[:8]}")
        _move(draft, folder)


def _move(source: Path, target: Path) -> None:
    paths = [path for path in source.iterdir() if path.name != EARLIER]
    target.mkdir(parents=True, exist_ok=True)
    # The results move last, so that a kill on the way leaves a move that the next run finishes.
    for path in sorted(paths, key=lambda path: path.name == RESULTS):
        if (target / path.name).is_dir():
            shutil.rmtree(target / path.name)
        path.replace(target / path.name)
