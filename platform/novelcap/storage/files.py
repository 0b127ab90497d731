"""novelcap's own text and JSON files, written so that a crash cannot leave one half done."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from novelcap.errors import UserError
from novelcap.storage.places import place


class DamagedFile(UserError):
    """One of novelcap's own files is cut short, or is not what its name says."""


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` once the block ends without error."""
    draft, old = (path.with_name(f".{word}-{uuid.uuid4().hex[:8]}") for word in ("draft", "old"))
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            path.rename(old)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    place(path).write(text.encode())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(place(path).read())


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    """Reads one of novelcap's own JSON files, refusing a format from a later release."""
    try:
        content: dict[str, Any] = read_json(path)
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged, or was not written by novelcap.") from error
    if version > supported:
        raise UserError(f"{path} has format {version}, and this novelcap reads up to {supported}. Upgrade novelcap.")
    return content
