"""The SHA-256 of a file's or a folder's content, read once and then remembered.

A remembered digest holds while the file's `Stamp` is the same.
"""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from novelcap.errors import InfrastructureError, UserError
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.paths import node_folder
from novelcap.storage.places import Stamp, place, stamps_of

FORMAT = 1
# Some file systems count time in steps of up to two seconds, so a second write that soon may leave the stamp as it is.
SETTLE_SECONDS = 2.0
_AT_ONCE = 8
_WORTH_A_NOTE = 2e9  # bytes to read


def content_digest(path: Path, deep: bool = True, memory: Path | None = None) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files. Copying them does not change it.

    Args:
        path: A file or a folder, on a disk or in a bucket. Hidden files and folders in a folder do not count.
        deep: Whether the files in a folder's subfolders count.
        memory: The folder in which digests are remembered. By default it is on this machine's own disk.

    Example:
        inputs = {"weights": content_digest(data_root / "vgg16.pth", memory=cache.digests)}
    """
    try:
        if not path.is_dir():
            return remembered_digests(path, {"": place(path).stamp()}, lambda _: read_digest(path), memory)[""]
        stamps = {name: stamp for name, stamp in place(path).stamps(deep).items() if not _is_hidden(name)}
        digests = file_digests(path, stamps, memory)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror or type(error).__name__}.") from error
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


def refuse_changed(path: Path, planned: str, deep: bool = True, memory: Path | None = None) -> None:
    """Call it after reading a file or folder whose `content_digest` was `planned` when a key was made from it."""
    if content_digest(path, deep, memory) != planned:
        raise InfrastructureError(f"{path} changed while the job was running. Run the job again.")


def file_digests(folder: Path, stamps: Mapping[str, Stamp], memory: Path | None = None) -> dict[str, str]:
    """The SHA-256 of some of a folder's files, whose stamps have just been taken."""
    return remembered_digests(folder, stamps, lambda name: read_digest(folder / name), memory)


def photo_digests(paths: Sequence[Path], memory: Path | None = None) -> list[str]:
    """A digest of each file's content, or "" for one that is missing or cannot be opened.

    It is the SHA-256 of a file on a disk. In a bucket it is the ETag, so that a whole data set is not downloaded.
    """
    stamps = dict(zip((str(path.absolute()) for path in paths), stamps_of(paths), strict=True))
    digests = {name: stamp.mark for name, stamp in stamps.items() if stamp.is_etag or not stamp.mark}
    on_disk = {name: stamp for name, stamp in stamps.items() if name not in digests}
    if on_disk:
        common_folder = Path(os.path.commonpath([min(on_disk), max(on_disk)]))
        digests |= remembered_digests(common_folder, on_disk, _digest_if_readable, memory)
    return [digests[str(path.absolute())] for path in paths]


def read_digest(path: Path) -> str:
    """A file's SHA-256, whatever is remembered."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))


def remembered_digests(
    folder: Path, stamps: Mapping[str, Stamp], read: Callable[[str], str], memory: Path | None
) -> dict[str, str]:
    """Calls `read` with the name of each file whose stamp is not the one that is remembered for `folder`.

    `read` gives the file's digest, or "" if it has none.
    """
    record = (memory or node_folder() / "digests") / f"{hashlib.sha256(os.fsencode(str(folder))).hexdigest()[:32]}.json"
    remembered: dict[str, list[str]] = {}  # the mark and the digest of each file, by name
    with suppress(OSError, UserError, KeyError):
        remembered = read_versioned(record, FORMAT)["files"]
    digests = {}
    for name, stamp in stamps.items():
        mark, digest = remembered.get(name, ("", ""))
        if mark == stamp.mark:
            digests[name] = digest

    unread = [name for name in stamps if name not in digests]
    settled = [name for name in unread if time.time() - stamps[name].ctime >= SETTLE_SECONDS]
    size = sum(stamps[name].size for name in unread)
    if size > _WORTH_A_NOTE:
        print(f"Reading {size / 1e9:.0f} GB in {folder} once, to know it by its content.", file=sys.stderr)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        digests.update(zip(unread, pool.map(read, unread), strict=True))

    learnt = {name: [stamps[name].mark, digests[name]] for name in settled if digests[name]}
    if learnt:
        with suppress(OSError):  # a full disk only makes the next run slower
            write_json(record, {"format": FORMAT, "files": remembered | learnt})
    return digests


def _digest_if_readable(name: str) -> str:
    try:
        return read_digest(Path(name))
    except OSError:
        return ""
