"""Models on the Hugging Face Hub, or in a folder in the format of transformers, which is an optional dependency.

A model's source is a folder's path, or NAME@COMMIT on the Hub. Either way it is the same weights on every node.
"""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from novelcap.errors import UserError, cause_of
from novelcap.storage import digests
from novelcap.storage.paths import within
from novelcap.storage.places import is_remote


def require_transformers(purpose: str, packages: Iterable[str] = ("transformers",)) -> None:
    """For the packages of the `transformers` extra."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UserError(f"{purpose} needs the {package} package: pip install 'novelcap[transformers]'.")


def folder_of(name: str, data_root: Path) -> str | None:
    """The folder of that name under the data root or the current folder, if there is one."""
    for folder in (within(data_root, name), Path(name).expanduser()):
        if not is_remote(folder) and folder.is_dir():
            return str(folder.resolve())
    return None


def locate(name: str, data_root: Path) -> str:
    """The source of a folder, or of NAME or NAME@REVISION on the Hub. A job uses `cache.hub_commits` instead."""
    return folder_of(name, data_root) or f"{name.partition('@')[0]}@{local_commit(name) or latest_commit(name)}"


def local_commit(name: str) -> str | None:
    """The commit that the Hub's cache on this machine has for NAME or NAME@REVISION. It uses no network."""
    try:
        return _resolve(name, local_files_only=True)
    except (OSError, ValueError, LookupError):
        return None


def latest_commit(name: str) -> str:
    """Asks the Hub, and takes the local cache's answer if the Hub cannot be reached."""
    try:
        return _resolve(name, local_files_only=False)
    except (OSError, ValueError, LookupError) as error:
        raise UserError(
            f"Cannot find '{name}' as a folder or on the Hugging Face Hub: {_reason(error)}\n"
            "Without internet access, give a local folder, or for a backbone set backbone.weights to a local file."
        ) from error


def identity(source: str, memory: Path | None = None) -> str:
    """For a cache key: the digest of a folder's content, or NAME@COMMIT."""
    return digests.content_digest(Path(source), deep=False, memory=memory) if Path(source).is_dir() else source


def refuse_changed(source: str, planned: str, memory: Path | None = None) -> None:
    """Call it after loading a source whose `identity` was `planned` when a key was made from it."""
    if Path(source).is_dir():
        digests.refuse_changed(Path(source), planned, deep=False, memory=memory)


def load(loader: str, source: str, **arguments: Any) -> Any:
    """`loader` names a class of transformers, such as `AutoProcessor`. No code from the Hub is run."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    if "@" in source and not Path(source).is_dir():
        source, _, arguments["revision"] = source.rpartition("@")
    try:
        return getattr(transformers, loader).from_pretrained(source, trust_remote_code=False, **arguments)
    except (OSError, ValueError, ImportError) as error:
        raise UserError(
            f"Cannot load '{source}' from a folder or from the Hugging Face Hub: {_reason(error)}"
        ) from error


def _resolve(name: str, local_files_only: bool) -> str:
    from huggingface_hub import resolve_revision
    from huggingface_hub.errors import RevisionResolutionError

    repository, _, revision = name.partition("@")
    try:
        return resolve_revision(repository, revision=revision or None, local_files_only=local_files_only).resolved
    except RevisionResolutionError as error:
        raise LookupError(error) from error


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or cause_of(error)
