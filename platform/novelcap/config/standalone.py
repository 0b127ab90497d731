"""A job written out so that it runs anywhere: with nothing left to inherit, and its search spaces beside it."""

from pathlib import Path
from typing import Any

from novelcap.config import dotted
from novelcap.config.loader import JobFile
from novelcap.storage.files import write_text
from novelcap.storage.text_files import read_text


def standalone_job(file: JobFile, folder: Path) -> dict[str, Any]:
    """Copies the search spaces into `folder`, and returns the settings for a job file there."""
    names: dict[Path, str] = {}
    settings, rows = file.job.model_dump(), {}
    for row in file.rows:
        changes = dotted.flatten(settings["rows"][row.name]) if row.name else {}
        if row.space:
            path = row.space.path.resolve()
            changes["sweep.space"] = names.setdefault(path, f"spaces/{len(names)}/{path.name}")
            write_text(folder / names[path], read_text(path))
        if row.name:
            rows[row.name] = changes
        else:
            settings = dotted.apply(settings, changes)
    return settings | {"rows": rows}
