"""From the names that users give to paths, and where this machine keeps its own files."""

import hashlib
import os
import posixpath
import tempfile
from pathlib import Path
from typing import cast

from novelcap.errors import UserError, redact
from novelcap.storage.places import is_remote

NODE_CACHE = "NOVELCAP_NODE_CACHE"


def resolve_path(name: str | Path) -> Path:
    """A user's folder or s3:// URL, made absolute."""
    scheme, separator, rest = str(name).partition("://")
    if not separator:
        return Path(name).expanduser().resolve()
    if scheme != "s3" or not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise UserError(
            f"{redact(str(name))} is neither a folder nor s3://BUCKET/PREFIX. "
            "The endpoint and the keys come from the usual AWS_* variables."
        )
    from upath import UPath

    # Other nodes change the bucket, so a remembered listing would be wrong.
    return cast(Path, UPath(f"s3://{posixpath.normpath(rest)}", use_listings_cache=False))


def within(root: Path, name: str) -> Path:
    """`name` under `root`, unless it is absolute or a URL."""
    if "://" in name:
        return resolve_path(name)
    path = Path(name).expanduser()
    if path.is_absolute():
        return path
    if not is_remote(root):
        return root / path
    # To a bucket, `.` and `..` are names like any other.
    return resolve_path(f"{root}/{name}")


def stays_inside(name: str) -> bool:
    """Whether a stored file's name, joined to a folder, is in that folder."""
    return ".." not in name.split("/") and not name.startswith("/")


def node_folder() -> Path:
    """This machine's own disk, for copies and scratch files."""
    if os.environ.get(NODE_CACHE):
        folder = Path(os.environ[NODE_CACHE]).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    folder = Path(tempfile.gettempdir()) / f"novelcap-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to another user. Set {NODE_CACHE} to a folder on this node's own disk.")
    return folder


def node_copy(home: Path) -> Path:
    """Where this machine keeps its copy of a shared place."""
    return node_folder() / hashlib.sha256(str(home).encode()).hexdigest()[:12]
