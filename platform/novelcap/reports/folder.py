"""A job's report folder: the latest run at its top, and earlier ones with other settings beneath."""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from novelcap.storage.files import read_json, read_versioned

FORMAT = 1
RESULTS = "results.json"
DETAILS = "details.json"
PAGE = "index.html"
EARLIER = "earlier"
_REQUIRED_KEYS = {RESULTS: {"format", "job", "rows", "identity"}, DETAILS: {"format", "resampled", "gallery"}}


def read_if_whole(path: Path) -> dict[str, Any] | None:
    """A folder's results.json or details.json, or None if it is missing or damaged. A later format is refused."""
    try:
        content = read_json(path)
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return None
    if content["format"] > FORMAT:
        return read_versioned(path, FORMAT)
    return content if content.keys() >= _REQUIRED_KEYS[path.name] else None


def current_results(folder: Path) -> dict[str, Any] | None:
    """None unless the folder holds a whole report."""
    results = read_if_whole(folder / RESULTS)
    if not results or not read_if_whole(folder / DETAILS) or not _ends_with(folder / PAGE, b"</html>"):
        return None
    captions = [folder / row["captions"] for row in results["rows"] if row["captions"]]
    return results if all(_ends_with(path, b"]") for path in captions) else None


def read_results(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A results file, and the resampled scores that lie beside it. A copy of the file alone has none."""
    details = read_if_whole(path.with_name(DETAILS))
    return read_versioned(path, FORMAT), details["resampled"] if details else {}


def _ends_with(path: Path, ending: bytes) -> bool:
    return path.is_file() and path.read_bytes().rstrip().endswith(ending)


def caption_files(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """A path in the folder for each row of results.json, such as `captions/lstm-c-trial3-seed1-test.json`."""
    seeded = {row["row"] for row in rows if row["seed"] not in (None, 0)}
    paths: dict[str, None] = {}
    for row in rows:
        # In lower case, since some file systems do not tell the cases apart.
        stem = "-".join(re.findall(r"\w+(?:\.\d+)?", row["row"].lower()))[:50] or "row"
        if row["trial"] is not None:
            stem += f"-trial{row['trial']}"
        if row["row"] in seeded:
            stem += f"-seed{row['seed']}"
        path, copies = f"captions/{stem}-{row['split']}.json", 1
        while path in paths:
            copies += 1
            path = f"captions/{stem}-{copies}-{row['split']}.json"
        paths[path] = None
    return list(paths)


@contextmanager
def replacing_report(folder: Path, identity: str) -> Iterator[Path]:
    """Yields a draft that becomes the report. What stood there is kept, unless it had the same `identity`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as name:
        draft = Path(name)
        yield draft
        if (folder / RESULTS).exists():
            old = read_if_whole(folder / RESULTS) or {"identity": "damaged"}
            if old["identity"] != identity:
                when = time.strftime("%Y%m%d-%H%M%S", time.localtime((folder / RESULTS).stat().st_mtime))
                _move(folder, folder / EARLIER / f"{when}-{old['identity'][:8]}")
        _move(draft, folder)


def _move(source: Path, target: Path) -> None:
    paths = [path for path in source.iterdir() if path.name != EARLIER]
    target.mkdir(parents=True, exist_ok=True)
    # The results move last, so that a kill on the way leaves a move that the next run finishes.
    for path in sorted(paths, key=lambda path: path.name == RESULTS):
        if (target / path.name).is_dir():
            shutil.rmtree(target / path.name)
        path.replace(target / path.name)
