"""Which code and data a result came from."""

import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from novelcap.data.dataset import Dataset
from novelcap.errors import redact
from novelcap.package import PACKAGE_FOLDER, __version__

_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "ray", "optuna", "mlflow", "pycocoevalcap")


def provenance(dataset: Dataset, commits: Mapping[str, str] | None = None) -> dict[str, str]:
    """`commits` are those of the models on the Hub that a run has used, by NAME or NAME@REVISION."""
    versions = code_versions() | {f"data.{split}": dataset.digest(split) for split in ("train", "val", "test")}
    # MLflow takes no @ in a tag's name.
    return versions | {"hub." + name.replace("@", "/"): commit for name, commit in (commits or {}).items()}


@cache
def code_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    with suppress(PackageNotFoundError):
        libraries["transformers"] = version("transformers")
    return {"novelcap": __version__, "python": platform.python_version()} | _commit() | libraries


def without_passwords(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: without_passwords(value) for key, value in settings.items()}
    return redact(settings) if isinstance(settings, str) else settings


def _commit() -> dict[str, str]:
    checkout = PACKAGE_FOLDER.parents[1]
    if PACKAGE_FOLDER.parent.name != "platform" or not (checkout / ".git").exists():
        return {}
    try:
        done = subprocess.run(
            ["git", "describe", "--always", "--dirty", "--abbrev=12"], cwd=checkout, capture_output=True, text=True
        )
    except OSError:
        return {}
    return {"commit": done.stdout.strip()} if done.stdout.strip() else {}
