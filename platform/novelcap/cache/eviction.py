"""Keeps a node's copies of cache entries from filling its disk, by deleting those that were used longest ago.

A process that works with copies holds a lock file for as long as it lives, and stamps each copy before it first uses
it. So a copy that was stamped before the oldest living process began is in nobody's hands, and can go. The workspace
keeps the original, which is copied again when it is next needed.
"""

import math
import os
import shutil
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from novelcap.errors import UserError
from novelcap.storage.files import write_text
from novelcap.storage.locks import Busy, held
from novelcap.storage.paths import node_folder
from novelcap.storage.places import place

LIMIT = "NOVELCAP_NODE_CACHE_GB"
_CHECK_SECONDS = 60


@dataclass
class _Reader:
    """This process, as a user of one node cache."""

    lock: ExitStack = field(default_factory=ExitStack)
    copies: set[Path] = field(default_factory=set)
    checked: float = -math.inf


_readers: dict[Path, _Reader] = {}


def keep_while_running(copy: Path) -> None:
    """Call before touching `copy`, the folder NODE_CACHE/WORKSPACE/STAGE/KEY. It stays until this process ends."""
    root = node_folder()
    reader = _readers.setdefault(root, _Reader())
    if copy in reader.copies:
        return
    with held(root / "eviction.lock"):
        now = time.time_ns()
        if not reader.copies:
            reader.lock.enter_context(held(root / "readers" / f"{now}-{uuid.uuid4().hex}.lock"))
        write_text(copy.with_suffix(".used"), str(now))
        reader.copies.add(copy)
        if time.monotonic() - reader.checked > _CHECK_SECONDS:
            reader.checked = time.monotonic()
            _evict(root)


def _evict(root: Path) -> None:
    in_use_from = _oldest_reader(root)
    stamps = sorted((int(stamp.read_text() or 0), stamp) for stamp in root.glob("*/*/[!.]*.used"))
    sizes = {stamp: place(stamp.with_suffix("")).size() for _, stamp in stamps}
    excess = sum(sizes.values()) - _limit(root, sum(sizes.values()))
    for used, stamp in stamps:
        if excess <= 0 or used >= in_use_from:
            return
        copy = stamp.with_suffix("")
        # The manifest goes first, so that a copy which is half deleted is not taken for whole.
        for path in (copy / "manifest.json", copy, stamp):
            place(path).delete()
        excess -= sizes[stamp]


def _oldest_reader(root: Path) -> int:
    """When the oldest process that still uses this node cache began to. Forgets those that have ended."""
    living = []
    for path in (root / "readers").glob("*.lock"):
        try:
            with held(path, wait=False):
                path.unlink()
        except Busy:
            living.append(int(path.stem.partition("-")[0]))
    return min(living, default=0)


def _limit(root: Path, taken: int) -> float:
    given = os.environ.get(LIMIT)
    if not given:
        return (taken + shutil.disk_usage(root).free) / 2
    try:
        return float(given) * 1e9
    except ValueError:
        raise UserError(f"{LIMIT} must be a number of gigabytes, not {given!r}.") from None
