"""Models in the format of Hugging Face's transformers, which is an optional dependency."""

import importlib.util
from pathlib import Path
from typing import Any

from novelcap.errors import UserError, cause_of
from novelcap.storage.paths import files_in, is_remote, within


def require_transformers(purpose: str) -> None:
    if importlib.util.find_spec("transformers") is None:
        raise UserError(f"{purpose} needs the transformers package: pip install 'novelcap[transformers]'.")


def locate(name: str, data_root: Path) -> str:
    """A folder under the data root or the current folder, if there is one; otherwise a name on the Hub."""
    for folder in (within(data_root, name), Path(name).expanduser()):
        if not is_remote(folder) and folder.is_dir():
            return str(folder.resolve())
    return name


def identity(source: str) -> Any:
    """For a cache key: a folder's files, or the name on the Hub."""
    return sorted(files_in(Path(source), deep=False).items()) if Path(source).is_dir() else source


def load(loader: str, source: str, **arguments: Any) -> Any:
    """`loader` names a class of transformers, such as `AutoProcessor`. No code from the Hub is run."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return getattr(transformers, loader).from_pretrained(source, trust_remote_code=False, **arguments)
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0][:300] or cause_of(error)
        raise UserError(f"Cannot load '{source}' from a folder or from the Hugging Face Hub: {reason}") from error
