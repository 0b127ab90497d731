"""From what a notebook holds, such as frames, arrays and classes, to what the readers of files take."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from novelcap.data.readers.any_file import CaptionSource, InMemory
from novelcap.data.readers.fields import Fields
from novelcap.errors import UserError


def plain(value: Any) -> Any:
    """With lists for arrays and tuples, text for paths, and `module:Class` for classes."""
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {key if isinstance(key, tuple) else plain(key): plain(inner) for key, inner in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Collection) and not isinstance(value, str):
        return [plain(inner) for inner in (sorted(value) if isinstance(value, set | frozenset) else value)]
    return value


def caption_source(given: Any, name: str) -> CaptionSource:
    """A path as it is, and anything else as the JSON file that it would make. Messages call that `<name>`."""
    if isinstance(given, str):
        return Path(given)
    if isinstance(given, os.PathLike):
        return given if isinstance(given, Path) else Path(given)
    if hasattr(given, "to_pandas"):  # Polars, Arrow and Hugging Face
        given = given.to_pandas()
    if hasattr(given, "reset_index"):
        given = _table(given)
    if not isinstance(given, Collection):
        raise UserError(f"<{name}> is {given!r:.40}. Give a file, a dictionary, a list of records or a frame.")
    try:
        return InMemory(f"<{name}>", json.dumps(plain(given), default=str))
    except TypeError as error:
        raise UserError(f"<{name}> has a key that is no image's id: {error}.") from error


def seeds_of(system: Any, fields: Fields) -> list[Any]:
    """The captions of each of a system's seeds. A list of records, or of pairs of an id and a caption, is one seed."""

    def is_whole(part: Any) -> bool:
        if isinstance(part, Mapping):
            names = [str(key) for key in part]
            return len(part) > 1 and not (fields.image_fields(names) and fields.caption_fields(names))
        if isinstance(part, list | tuple):
            return all(isinstance(record, Mapping | list | tuple) for record in part)
        return True

    return list(system) if isinstance(system, list | tuple) and system and all(map(is_whole, system)) else [system]


def _table(frame: Any) -> dict[str, Any]:
    """A frame or a series as `columns` and `data`. Its `index` names the images only if no column does."""
    if frame.ndim == 1:
        frame = frame.to_frame("caption")
    named_levels = [level for level in frame.index.names if level and level not in frame.columns]
    index = frame.index
    frame = frame.reset_index(named_levels) if named_levels else frame
    cells = frame.astype(object).where(frame.notna(), None)
    return {"columns": frame.columns, "index": index, "data": cells.to_numpy()}
