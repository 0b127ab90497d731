"""Cache entries whose manifests have format 1 or 2, neither of which lists checksums."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.storage.places import place


def upgrade_manifest(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The manifest.json of the entry in `folder`."""
    if content["format"] == 1:
        sizes = {name: stamp.size for name, stamp in place(folder).stamps().items()}
        content = {
            "format": 2,
            "label": f"{content['label']} (earlier release)",
            "build": content["id"],
            "inputs": {},
            "files": {name: sizes[name] for name in content["files"]},
            "metadata": content["facts"],
        }
    places = {name: count for name, count in content.get("places", {}).items() if name != "driver"}
    return {"engine": "an earlier release", "workers": 0, "checksums": {}} | content | {"places": places}


def agrees_with_build(build: str, metadata: Mapping[str, Any], checksums: Callable[[], dict[str, str]]) -> bool:
    """Whether an entry without checksums is as it was written, as far as can be told.

    Format 2 made its build from the files' checksums. A recomputed entry, or one of format 1, has a longer, random one.
    """
    is_random = len(build) != len(digest(""))
    return is_random or build == digest([checksums(), metadata])


def upgrade_start(content: Any) -> Any:
    """An entry's `started` file, which in format 1 held only the time."""
    return {"time": content, "inputs": {}} if isinstance(content, float) else content


def upgrade_shard(record: dict[str, Any]) -> dict[str, Any]:
    """The record of a finished shard, which in format 2 held sizes alone."""
    return {"checksums": {}} | record
